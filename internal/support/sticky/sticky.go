// Package sticky keeps the first error of something that must do no more work after one.
package sticky

import "sync/atomic"

// An Error may be used from any goroutine. The zero value holds none.
type Error struct{ first atomic.Pointer[error] }

// Set records err, unless it is nil or an error is recorded already. It always returns err.
func (e *Error) Set(err error) error {
	if err != nil {
		e.first.CompareAndSwap(nil, new(err))
	}
	return err
}

// Err returns the first error that was set.
func (e *Error) Err() error {
	if err := e.first.Load(); err != nil {
		return *err
	}
	return nil
}
