package pgsink

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"

	"example.com/nodup"
)

// A landmark ties a place in the input to some rows. If a table has been replaced by
// a copy, the last landmark that still has a row shows where the copy was taken.
type landmark struct {
	// Number counts the job's commits that wrote rows.
	Number int64 `json:"number"`
	// Keys are those of the last rows that the commit wrote.
	Keys       [][]byte        `json:"keys"`
	Checkpoint json.RawMessage `json:"checkpoint"`
}

// Each commit stores all landmarks again, so they are few and small.
const (
	landmarkKeys      = 8
	maxLandmarks      = 16
	maxLandmarksBytes = 32 << 10
)

// addLandmark records a commit that has written rows.
func addLandmark(landmarks []landmark, written []nodup.Event, checkpoint []byte) []landmark {
	next := landmark{Checkpoint: checkpoint}
	if len(landmarks) > 0 {
		next.Number = landmarks[len(landmarks)-1].Number + 1
	}
	for _, e := range written[max(len(written)-landmarkKeys, 0):] {
		next.Keys = append(next.Keys, bytes.Clone(e.Key))
	}
	landmarks = append(landmarks, next)
	for len(landmarks) > 1 && (len(landmarks) > maxLandmarks || sizeOf(landmarks) > maxLandmarksBytes) {
		i := leastUseful(landmarks)
		landmarks = slices.Delete(landmarks, i, i+1)
	}
	return landmarks
}

func sizeOf(landmarks []landmark) (size int) {
	for _, l := range landmarks {
		size += len(l.Checkpoint)
		for _, key := range l.Keys {
			size += len(key)
		}
	}
	return size
}

// leastUseful picks the landmark that leaves the smallest gap for its age. The rest then
// thin out with age, so that what is read again stays in proportion to what was lost.
func leastUseful(landmarks []landmark) (index int) {
	newest := landmarks[len(landmarks)-1].Number
	least := math.Inf(1)
	for i := 1; i < len(landmarks)-1; i++ {
		gap := landmarks[i+1].Number - landmarks[i-1].Number
		age := newest - landmarks[i].Number
		if cost := float64(gap) / float64(age); cost < least {
			least = cost
			index = i
		}
	}
	return index
}

// countHeld returns how many of the landmarks, from the first, the table has reached. The
// older ones may lack their rows, as users purge those. lacking returns the events that have no row.
func countHeld(landmarks []landmark, lacking func([]nodup.Event) ([]nodup.Event, error)) (int, error) {
	var held, keys, rows int
	for i, l := range landmarks {
		events := make([]nodup.Event, len(l.Keys))
		for j, key := range l.Keys {
			events[j].Key = key
		}
		absent, err := lacking(events)
		if err != nil {
			return 0, err
		}
		keys += len(events)
		rows += len(events) - len(absent)
		if len(absent) < len(events) {
			held = i + 1
		}
	}
	// A single row is too little to show that the table is a copy.
	if rows < min(keys, 2) {
		return 0, nil
	}
	return held, nil
}
