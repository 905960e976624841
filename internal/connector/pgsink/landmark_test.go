package pgsink

import (
	"testing"

	"example.com/nodup"
)

func TestLandmarksThinOutWithAge(t *testing.T) {
	const commits = 100_000
	var landmarks []landmark
	for range commits {
		landmarks = addLandmark(landmarks, []nodup.Event{{Key: []byte("k")}}, []byte("{}"))
	}
	if len(landmarks) != maxLandmarks || landmarks[maxLandmarks-1].Number != commits-1 {
		t.Fatalf("the landmarks are %v", landmarks)
	}
	for i, later := range landmarks[1:] {
		lost := commits - later.Number
		if reread := commits - 1 - landmarks[i].Number; reread > 8*lost {
			t.Errorf("%d commits are read again if %d are lost", reread, lost)
		}
	}
	landmarks = addLandmark(landmarks, []nodup.Event{{Key: make([]byte, maxLandmarksBytes)}}, nil)
	if len(landmarks) != 1 {
		t.Errorf("%d landmarks hold %d bytes", len(landmarks), sizeOf(landmarks))
	}
}
