package gate_test

import (
	"context"
	"errors"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"example.com/nodup/gate"
	"example.com/nodup/gate/ledgertest"
)

// A rig is a gate whose ledger fails on request. Its clock is synctest's.
type rig struct {
	*testing.T
	*gate.Gate
	memory ledgertest.Memory
	fault  atomic.Pointer[ledgertest.Func]
}

func withRig(t *testing.T, options gate.Options, test func(r *rig)) {
	synctest.Test(t, func(t *testing.T) {
		r := &rig{T: t}
		var err error
		r.Gate, err = gate.New(ledgertest.Func(func(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
			if fault := r.fault.Load(); fault != nil {
				return fault.Apply(ctx, requests)
			}
			return r.memory.Apply(ctx, requests)
		}), options)
		if err != nil {
			t.Fatal(err)
		}
		test(r)
	})
}

func (r *rig) fail(fault ledgertest.Func) { r.fault.Store(&fault) }

func refuse(context.Context, []gate.Request) ([]gate.Reply, error) { return nil, errors.New("refused") }

func stall(ctx context.Context, _ []gate.Request) ([]gate.Reply, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

func babble(_ context.Context, requests []gate.Request) ([]gate.Reply, error) {
	return make([]gate.Reply, len(requests)), nil
}

func succeed(context.Context, int64) ([]byte, error) { return []byte("ok"), nil }

func (r *rig) forbidden(context.Context, int64) ([]byte, error) {
	r.Error("the work ran")
	return nil, nil
}

func (r *rig) do(fn gate.Func, outcome gate.Outcome, want error) gate.Report {
	r.Helper()
	report, err := r.Do(r.Context(), "k", fn)
	if report.Outcome != outcome || !errors.Is(err, want) {
		r.Fatalf("%v, %v; want %v, %v", report.Outcome, err, outcome, want)
	}
	if (report.Cause != nil) != (outcome == gate.Quarantined || outcome == gate.Unguarded || outcome == gate.Unrecorded) {
		r.Fatalf("%v with the cause %v", outcome, report.Cause)
	}
	return report
}

func (r *rig) wantCounts(want gate.Counts) {
	r.Helper()
	got := r.Counts()
	got.StoreErrors = min(got.StoreErrors, 1)
	if got != want {
		r.Fatalf("counts %+v, want %+v", got, want)
	}
}

func TestLongWorkKeepsItsLeaseAndIsCompletedThoughCancelled(t *testing.T) {
	withRig(t, gate.Options{}, func(r *rig) {
		ctx, cancel := context.WithCancel(r.Context())
		report, err := r.Do(ctx, "k", func(context.Context, int64) ([]byte, error) {
			cancel()
			time.Sleep(10 * gate.DefaultLease)
			if wait := r.do(r.forbidden, gate.NotDone, gate.ErrPending).RetryAfter; wait <= 0 || wait > gate.DefaultLease {
				r.Errorf("retry after %v", wait)
			}
			return []byte("late"), nil
		})
		if err != nil || report.Outcome != gate.Ran || string(r.do(r.forbidden, gate.Replayed, nil).Result) != "late" {
			r.Fatal(report, err)
		}
		time.Sleep(gate.DefaultTTL)
		r.do(succeed, gate.Ran, nil)
		r.wantCounts(gate.Counts{Ran: 2, Replayed: 1, Pending: 1})
	})
}

func TestFailureReleases(t *testing.T) {
	withRig(t, gate.Options{}, func(r *rig) {
		// An inner gate's error must not be counted as this one's.
		r.do(func(context.Context, int64) ([]byte, error) { return nil, gate.ErrPending }, gate.NotDone, gate.ErrPending)
		r.do(succeed, gate.Ran, nil)
		r.wantCounts(gate.Counts{Ran: 1, Failed: 1})
	})
}

func TestAnUnknownOutcomeHoldsTheKeyForAWholeLease(t *testing.T) {
	for _, panics := range []bool{false, true} {
		withRig(t, gate.Options{}, func(r *rig) {
			func() {
				defer func() {
					if got := recover(); (got == "bug") != panics {
						r.Errorf("recovered %v", got)
					}
				}()
				r.do(func(context.Context, int64) ([]byte, error) {
					time.Sleep(time.Second)
					if panics {
						panic("bug")
					}
					return nil, errors.Join(context.DeadlineExceeded, gate.ErrUnknown)
				}, gate.NotDone, gate.ErrUnknown)
			}()
			time.Sleep(gate.DefaultLease - time.Millisecond)
			r.do(r.forbidden, gate.NotDone, gate.ErrPending)
			time.Sleep(time.Millisecond)
			r.do(succeed, gate.Ran, nil)
			r.wantCounts(gate.Counts{Ran: 1, Pending: 1, Failed: 1})
		})
	}
}

func TestLostRepliesAreHarmless(t *testing.T) {
	withRig(t, gate.Options{}, func(r *rig) {
		var calls atomic.Int64
		r.fail(func(ctx context.Context, requests []gate.Request) ([]gate.Reply, error) {
			if replies, err := r.memory.Apply(ctx, requests); calls.Add(1)%2 == 0 {
				return replies, err
			}
			return stall(ctx, requests)
		})
		r.do(func(ctx context.Context, _ int64) ([]byte, error) {
			time.Sleep(3 * gate.DefaultLease)
			return nil, ctx.Err()
		}, gate.Ran, nil)
		r.wantCounts(gate.Counts{Ran: 1, StoreErrors: 1})
	})
}

func TestWorkIsCancelledBeforeAnotherCanStart(t *testing.T) {
	withRig(t, gate.Options{}, func(r *rig) {
		r.do(func(ctx context.Context, _ int64) ([]byte, error) {
			began := time.Now()
			r.fail(stall)
			<-ctx.Done()
			if held := time.Since(began); held > gate.DefaultLease || !errors.Is(context.Cause(ctx), gate.ErrLost) {
				r.Errorf("cancelled after %v by %v", held, context.Cause(ctx))
			}
			return nil, ctx.Err()
		}, gate.NotDone, gate.ErrLost)
		r.wantCounts(gate.Counts{Lost: 1, StoreErrors: 1})
	})
}

func TestOvertakenWorkIsNotRecorded(t *testing.T) {
	// Under Allow an outage does not cancel the work, but a successor does.
	withRig(t, gate.Options{OnStoreError: gate.Allow}, func(r *rig) {
		r.do(func(ctx context.Context, first int64) ([]byte, error) {
			r.fail(refuse)
			time.Sleep(2 * gate.DefaultLease)
			if ctx.Err() != nil {
				r.Error("cancelled by the outage")
			}
			other, _ := gate.New(&r.memory, gate.Options{})
			if _, err := other.Do(ctx, "k", func(_ context.Context, second int64) ([]byte, error) {
				if second <= first {
					r.Errorf("token %d follows %d", second, first)
				}
				return []byte("second"), nil
			}); err != nil {
				r.Error(err)
			}
			r.fault.Store(nil)
			<-ctx.Done()
			return []byte("first"), nil
		}, gate.Unrecorded, gate.ErrLost)
		if result := r.do(r.forbidden, gate.Replayed, nil).Result; string(result) != "second" {
			r.Fatalf("replayed %q", result)
		}
		r.wantCounts(gate.Counts{Lost: 1, Replayed: 1, StoreErrors: 1})
	})
}

func TestPolicies(t *testing.T) {
	for name, fault := range map[string]ledgertest.Func{"refuse": refuse, "stall": stall, "babble": babble} {
		// finish does work during which the ledger fails.
		finish := func(r *rig, want error) {
			r.fault.Store(nil)
			r.do(func(context.Context, int64) ([]byte, error) {
				r.fail(fault)
				return nil, nil
			}, gate.Unrecorded, want)
		}
		t.Run(name, func(t *testing.T) {
			withRig(t, gate.Options{}, func(r *rig) {
				r.fail(fault)
				began := time.Now()
				r.do(r.forbidden, gate.NotDone, gate.ErrUnavailable)
				if waited := time.Since(began); waited != 30*time.Second {
					r.Errorf("gave up after %v", waited)
				}
				finish(r, gate.ErrUnavailable)
				time.AfterFunc(20*time.Second, func() { r.fault.Store(nil) })
				r.do(succeed, gate.Ran, nil)
				r.wantCounts(gate.Counts{Unavailable: 1, Unrecorded: 1, Ran: 1, StoreErrors: 1})
			})
			withRig(t, gate.Options{OnStoreError: gate.Allow}, func(r *rig) {
				r.fail(fault)
				r.do(succeed, gate.Unguarded, nil)
				ctx, cancel := context.WithTimeout(r.Context(), time.Second)
				defer cancel()
				if _, err := r.Do(ctx, "k", r.forbidden); !errors.Is(err, context.DeadlineExceeded) {
					r.Errorf("a caller who has left got %v", err)
				}
				if _, err := r.Do(r.Context(), "", r.forbidden); !errors.Is(err, gate.ErrInvalid) {
					r.Errorf("an empty key got %v", err)
				}
				finish(r, nil)
				r.wantCounts(gate.Counts{Unguarded: 1, Unrecorded: 1, Failed: 2, StoreErrors: 1})
			})
			var kept []gate.Key
			full := errors.New("disk full")
			withRig(t, gate.Options{Namespace: "n", OnStoreError: gate.Quarantine, Quarantine: func(_ context.Context, w gate.Work, _ error) error {
				if kept = append(kept, w.Key); len(kept) > 1 {
					return full
				}
				return nil
			}}, func(r *rig) {
				r.fail(fault)
				r.do(r.forbidden, gate.Quarantined, nil)
				r.do(r.forbidden, gate.NotDone, full)
				finish(r, nil)
				if len(kept) != 2 || kept[0] != (gate.Key{Namespace: "n", ID: "k"}) {
					r.Errorf("quarantined %v", kept)
				}
				r.wantCounts(gate.Counts{Quarantined: 1, Unavailable: 1, Unrecorded: 1, StoreErrors: 1})
			})
		})
	}
}

func TestALedgerThatHasStoppedIsNotWaitedFor(t *testing.T) {
	stopped := func(context.Context, []gate.Request) ([]gate.Reply, error) { return nil, gate.ErrUnavailable }
	withRig(t, gate.Options{}, func(r *rig) {
		r.fail(stopped)
		began := time.Now()
		r.do(r.forbidden, gate.NotDone, gate.ErrUnavailable)
		if time.Since(began) != 0 {
			r.Errorf("gave up after %v", time.Since(began))
		}
	})
	withRig(t, gate.Options{OnStoreError: gate.Allow}, func(r *rig) {
		r.do(func(ctx context.Context, _ int64) ([]byte, error) {
			r.fail(stopped)
			time.Sleep(2 * gate.DefaultLease)
			return nil, ctx.Err()
		}, gate.Unrecorded, nil)
	})
}

func TestOversizeResultDoesNotRepeatTheWork(t *testing.T) {
	withRig(t, gate.Options{}, func(r *rig) {
		r.do(func(context.Context, int64) ([]byte, error) { return make([]byte, gate.MaxResultBytes+1), nil }, gate.Ran, gate.ErrInvalid)
		r.do(r.forbidden, gate.Replayed, nil)
	})
}

func TestBadOptions(t *testing.T) {
	for _, options := range []gate.Options{
		{OnStoreError: "drop"}, {OnStoreError: gate.Quarantine}, {Lease: time.Microsecond}, {TTL: -1}, {Patience: -1},
		{Namespace: strings.Repeat("n", gate.MaxNameBytes+1)},
	} {
		if _, err := gate.New(new(ledgertest.Memory), options); err == nil {
			t.Errorf("accepted %+v", options)
		}
	}
}
