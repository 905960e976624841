package gate

import (
	"context"
	"sync"
	"time"
)

// backgroundPatience is how long a step is retried in the background after its call has ended.
const backgroundPatience = time.Hour

// A taskKind is a kind of background task. Each kind has its own limit, so that the many unanswered claims of an
// outage cannot crowd out the recording of results.
type taskKind int

const (
	lateWorks taskKind = iota
	unsentSteps
	unansweredClaims
	taskKinds
)

const maxTasksOfAKind = 4096

// A background owns the goroutines that outlast the calls which started them.
type background struct {
	ctx    context.Context
	cancel context.CancelFunc
	tasks  sync.WaitGroup

	mu      sync.Mutex
	running [taskKinds]int
	closed  bool
}

func newBackground() *background {
	b := new(background)
	b.ctx, b.cancel = context.WithCancel(context.Background())
	return b
}

// start runs task, unless there are too many of its kind or the gate is shutting down.
func (b *background) start(kind taskKind, task func(context.Context)) (started bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.closed || b.running[kind] == maxTasksOfAKind {
		return false
	}
	b.running[kind]++
	b.tasks.Go(func() {
		task(b.ctx)
		b.mu.Lock()
		defer b.mu.Unlock()
		b.running[kind]--
	})
	return true
}

func (b *background) shutdown(ctx context.Context) {
	b.mu.Lock()
	b.closed = true
	b.mu.Unlock()
	defer context.AfterFunc(ctx, b.cancel)()
	b.tasks.Wait()
}
