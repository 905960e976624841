package runner

import (
	"io"

	"example.com/nodup"
	"example.com/nodup/internal/connector/kafka"
	"example.com/nodup/internal/job"
	"example.com/nodup/internal/store/conflict"
)

// comparing is a store that finds conflicts.
type comparing struct {
	*conflict.Store
	io.Closer
}

// withConflicts returns s as it is, unless the job compares values.
func withConflicts(j *job.Job, s kafka.Store) kafka.Store {
	if j.Compare == "" {
		return s
	}
	inBuckets := j.Store == job.Bitmap || j.Store == job.Bloom
	return comparing{&conflict.Store{Store: s, Refresh: j.Refresh, OneByOne: inBuckets && j.Horizon().EventTime}, s}
}

// beforeTable returns the store that spares a table the copies that it knows.
func beforeTable(j *job.Job, s kafka.Store) nodup.Store {
	if j.Compare == "" {
		return s
	}
	// Conflicts are for the table to find, as the first event that a cache has seen need not be the table's row.
	return without{withConflicts(j, s), nodup.Conflict}
}
