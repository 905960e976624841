// Package lag estimates how long events have waited for us, where their input cannot tell.
package lag

import "time"

// An Estimate is the delay that our stalls have caused upstream. A writer that
// was held up delivers its backlog afterwards, and nothing marks where that ends.
// So the delay stands until the input goes quiet, or until we have run for as
// long again, by when a writer that delivers at twice its usual rate has caught up.
type Estimate struct {
	stalled, ran time.Duration
}

// minRun is the least running that ends a delay.
const minRun = time.Second

// Stalled adds time in which the input was held up.
func (e *Estimate) Stalled(d time.Duration) { e.stalled += d }

// Ran adds time in which the input flowed freely.
func (e *Estimate) Ran(d time.Duration) {
	e.ran += d
	if e.stalled == 0 || e.ran >= max(e.stalled, minRun) {
		e.Quiet()
	}
}

// Quiet notes that the input has nothing waiting.
func (e *Estimate) Quiet() { *e = Estimate{} }

// Delay returns how long the next event may have waited.
func (e *Estimate) Delay() time.Duration { return e.stalled }
