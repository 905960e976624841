// Package gate lets a service do each piece of work once, and lose none.
//
// A worker claims a key, does the work under a lease, and completes the key. If
// it dies in between, the lease lapses and a retry acquires the key: pending is
// never reported as done. Work repeats only after a lease has lapsed. Where even
// that is too much, [HoldUnknown] keeps such a key for an operator to decide.
//
// A [Gate] takes those steps around a function. A [Ledger] holds the keys: there is
// one on disk in package gate/embedded, and others in packages redis and postgres.
package gate
