package audit

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"time"

	"example.com/nodup"
	"example.com/nodup/internal/store/conflict"
)

// A Report is the verdict. Its JSON form is a contract: members may be added, never changed.
type Report struct {
	// Missing counts the input's events that no event of the output stands for.
	Missing int64 `json:"missing"`
	// Duplicate counts the output's events that repeat another.
	Duplicate int64 `json:"duplicate"`
	// Unexpected counts the output's events that the input does not have.
	Unexpected int64 `json:"unexpected"`
	// Invalid counts the records of both sides that could not be judged.
	Invalid  int64    `json:"invalid"`
	Input    Counts   `json:"input"`
	Output   Counts   `json:"output"`
	Examples Examples `json:"examples"`
}

// Counts are the records of one side.
type Counts struct {
	Read    int64 `json:"read"`
	Invalid int64 `json:"invalid"`
}

// Examples are the first few faults of each kind, by their places.
type Examples struct {
	Missing    []Example `json:"missing"`
	Duplicate  []Example `json:"duplicate"`
	Unexpected []Example `json:"unexpected"`
	Invalid    []Example `json:"invalid"`
}

// An Example holds text from the data as it came.
type Example struct {
	Key   string    `json:"key,omitempty"`
	Place string    `json:"place"`
	Time  time.Time `json:"time,omitzero"`
	// First is the place of the event that a duplicate repeats.
	First string `json:"first,omitempty"`
	// Reason says why a record is invalid.
	Reason string `json:"reason,omitempty"`
}

const maxExamples = 5

var errNoKey = errors.New("the record is a tombstone, and its key and headers do not give its identity")

type fault struct {
	key []byte
	sighting
	first sighting
	err   error
}

// faults counts the faults of one kind, and keeps the earliest as examples.
type faults struct {
	count    int64
	earliest []fault
}

func (f *faults) add(found fault) {
	f.count++
	i, _ := slices.BinarySearchFunc(f.earliest, found.Origin, func(known fault, at nodup.Origin) int {
		return cmp.Or(cmp.Compare(known.Input, at.Input), cmp.Compare(known.Line, at.Line))
	})
	if i < maxExamples {
		found.key = bytes.Clone(found.key)
		f.earliest = slices.Insert(f.earliest[:min(len(f.earliest), maxExamples-1)], i, found)
	}
}

func (a *Audit) report(j *judge) *Report {
	in, out := a.invalid[Input], a.invalid[Output]
	return &Report{
		Missing: j.unmatched[Input].count, Duplicate: j.duplicate.count, Unexpected: j.unmatched[Output].count,
		Invalid: in.count + out.count, Input: Counts{a.read[Input], in.count}, Output: Counts{a.read[Output], out.count},
		Examples: Examples{
			Missing: a.examples(j.unmatched[Input].earliest), Duplicate: a.examples(j.duplicate.earliest),
			Unexpected: a.examples(j.unmatched[Output].earliest), Invalid: a.examples(slices.Concat(in.earliest, out.earliest)),
		},
	}
}

func (a *Audit) examples(found []fault) []Example {
	examples := make([]Example, len(found))
	for i, f := range found {
		e := &examples[i]
		e.Place = a.Place(f.side, f.Origin)
		if f.key == nil {
			e.Reason = cmp.Or(f.err, errNoKey).Error()
			continue
		}
		e.Key = nodup.KeyText(conflict.Key(f.key))
		if a.TTL != 0 {
			e.Time = time.UnixMilli(f.Time).UTC()
		}
		if f.first.side == Output {
			e.First = a.Place(Output, f.first.Origin)
		}
	}
	return examples
}
