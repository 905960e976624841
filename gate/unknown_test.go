package gate_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"testing"
	"testing/synctest"
	"time"

	"example.com/nodup/gate"
)

var holding = gate.Options{OnUnknown: gate.HoldUnknown}

func failWith(err error) gate.Func {
	return func(context.Context, int64) ([]byte, error) { return nil, err }
}

func (r *rig) hold() gate.Hold {
	replies, err := r.memory.Apply(r.Context(), []gate.Request{{Op: gate.Claim, Peek: true, Key: gate.Key{ID: "k"}, Owner: "operator", Lease: time.Second}})
	if err != nil || replies[0].Record == nil {
		r.Fatalf("the key has no record: %v", err)
	}
	hold, _ := replies[0].Record.Hold(time.Now())
	return hold
}

func TestADeadlineDoesNotReleaseTheKey(t *testing.T) {
	for _, cause := range []error{context.DeadlineExceeded, context.Canceled, os.ErrDeadlineExceeded} {
		for policy, want := range map[gate.UnknownPolicy]error{gate.RetryUnknown: gate.ErrPending, gate.HoldUnknown: gate.ErrHeld} {
			withRig(t, gate.Options{OnUnknown: policy}, func(r *rig) {
				r.do(failWith(fmt.Errorf("charge: %w", cause)), gate.NotDone, cause)
				r.do(r.forbidden, gate.NotDone, want)
			})
		}
	}
}

func TestAKeyIsHeldAfterACrashForItsTTL(t *testing.T) {
	withRig(t, holding, func(r *rig) {
		began := time.Now()
		_, _ = r.DoWork(r.Context(), gate.Work{Key: gate.Key{ID: "k"}, Label: "order 1"}, func(context.Context, int64) ([]byte, error) {
			time.Sleep(10 * gate.DefaultLease)
			if hold := r.hold(); hold.Unknown {
				r.Error("work that is running is listed as unknown")
			}
			r.fail(refuse) // The ledger hears no more of this holder.
			return nil, gate.ErrUnknown
		})
		// The next process has another TTL and policy, which do not change what the claim means.
		next, _ := gate.New(&r.memory, gate.Options{TTL: time.Hour, Wait: time.Hour})
		crashed := time.Now()
		if _, err := next.Do(r.Context(), "k", r.forbidden); !errors.Is(err, gate.ErrHeld) || time.Since(crashed) > gate.DefaultLease+time.Second {
			r.Fatalf("%v after %v", err, time.Since(crashed))
		}
		if hold := r.hold(); !hold.Unknown || hold.Label != "order 1" || !hold.Since.Equal(began) || hold.TTL != gate.DefaultTTL {
			r.Fatalf("the hold is %+v", hold)
		}
		r.fault.Store(nil)
		time.Sleep(gate.DefaultTTL - time.Minute)
		r.do(r.forbidden, gate.NotDone, gate.ErrHeld)
		time.Sleep(time.Minute)
		r.do(succeed, gate.Ran, nil)
		r.wantCounts(gate.Counts{Ran: 1, Pending: 1, Failed: 1, Held: 1, StoreErrors: 1})
	})
}

func TestAnOutageLeavesNoKeyHeld(t *testing.T) {
	failed := errors.New("declined")
	for name, c := range map[string]struct {
		during func(*rig)
		after  gate.Outcome
	}{
		"claim": {func(r *rig) {
			r.fail(func(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
				_, _ = r.memory.Apply(ctx, requests)
				return refuse(ctx, requests)
			})
			r.do(r.forbidden, gate.NotDone, gate.ErrUnavailable)
		}, gate.Ran},
		"release": {func(r *rig) {
			r.do(func(context.Context, int64) ([]byte, error) { r.fail(refuse); return nil, failed }, gate.NotDone, failed)
		}, gate.Ran},
		"complete": {func(r *rig) {
			r.do(func(ctx context.Context, _ int64) ([]byte, error) {
				r.fail(refuse)
				time.Sleep(3 * gate.DefaultLease)
				return nil, ctx.Err()
			}, gate.Unrecorded, gate.ErrUnavailable)
		}, gate.Replayed},
	} {
		t.Run(name, func(t *testing.T) {
			withRig(t, holding, func(r *rig) {
				c.during(r)
				time.Sleep(10 * time.Minute)
				r.fault.Store(nil)
				r.Shutdown(r.Context())
				r.do(succeed, c.after, nil)
			})
		})
	}
}

func TestAWaitIsBounded(t *testing.T) {
	withRig(t, gate.Options{Wait: time.Minute}, func(r *rig) {
		go func() {
			_, _ = r.Do(r.Context(), "k", func(context.Context, int64) ([]byte, error) {
				time.Sleep(90 * time.Second)
				return nil, nil
			})
		}()
		synctest.Wait()
		began := time.Now()
		r.do(r.forbidden, gate.NotDone, gate.ErrPending)
		if waited := time.Since(began); waited != time.Minute {
			r.Errorf("gave up after %v", waited)
		}
		r.do(r.forbidden, gate.Replayed, nil)
	})
}

func TestLateWork(t *testing.T) {
	late := failWith(gate.Late(func(ctx context.Context, _ int64) ([]byte, error) {
		select {
		case <-time.After(10 * time.Minute):
			return []byte("late"), nil
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}))
	for _, policy := range []gate.UnknownPolicy{gate.HoldUnknown, gate.RetryUnknown} {
		withRig(t, gate.Options{OnUnknown: policy}, func(r *rig) {
			r.do(late, gate.NotDone, gate.ErrUnknown)
			r.Shutdown(r.Context())
			if result := r.do(r.forbidden, gate.Replayed, nil).Result; string(result) != "late" {
				r.Errorf("replayed %q", result)
			}
			r.wantCounts(gate.Counts{Failed: 1, Late: 1, Replayed: 1})
		})
	}
	withRig(t, gate.Options{}, func(r *rig) {
		r.do(late, gate.NotDone, gate.ErrUnknown)
		time.Sleep(gate.DefaultLease)
		r.do(succeed, gate.Ran, nil)
		r.Shutdown(r.Context())
		r.wantCounts(gate.Counts{Failed: 1, Ran: 1})
	})
	withRig(t, holding, func(r *rig) {
		r.do(late, gate.NotDone, gate.ErrUnknown)
		time.Sleep(5 * time.Minute)
		if _, err := r.Do(r.Context(), "k", r.forbidden); !errors.Is(err, gate.ErrPending) || errors.Is(err, gate.ErrHeld) {
			r.Errorf("while the work goes on: %v", err)
		}
		ctx, cancel := context.WithTimeout(r.Context(), time.Second)
		defer cancel()
		r.Shutdown(ctx)
		r.do(r.forbidden, gate.NotDone, gate.ErrHeld)
	})
}
