package cdc

import "example.com/nodup"

// A Stretch is some of one partition's events, from Start up to End.
type Stretch struct{ Partition, Start, End int }

// Schedule returns an order in which to decide the events of several partitions.
//
// The two halves of a change of primary key have different message keys, so they
// are mostly in different partitions. If the create has a placeholder, it must wait for the delete.
func Schedule(partitions [][]nodup.Event) (stretches []Stretch) {
	awaited := deletesIn(partitions)
	next := make([]int, len(partitions))
	for moved := true; moved; {
		moved = false
		for p, events := range partitions {
			end := advance(events, next[p], awaited)
			if end > next[p] {
				stretches = append(stretches, Stretch{Partition: p, Start: next[p], End: end})
				next[p] = end
				moved = true
			}
		}
	}
	// No connector writes creates that wait for each other, but other input may have them.
	for p, events := range partitions {
		if next[p] < len(events) {
			stretches = append(stretches, Stretch{Partition: p, Start: next[p], End: len(events)})
		}
	}
	return stretches
}

// deletesIn returns the links of the deletes.
func deletesIn(partitions [][]nodup.Event) map[string]bool {
	links := map[string]bool{}
	for _, events := range partitions {
		for i := range events {
			if c := captureOf(&events[i]); c != nil && c.Op == 'd' && len(c.Link) > 0 {
				links[string(c.Link)] = true
			}
		}
	}
	return links
}

// advance returns the index of the first event from start on that must wait for a delete. It removes the deletes
// that it passes from awaited.
func advance(events []nodup.Event, start int, awaited map[string]bool) int {
	for i := start; i < len(events); i++ {
		switch c := captureOf(&events[i]); {
		case c == nil:
		case c.Op == 'd':
			delete(awaited, string(c.Link))
		case c.Partial && awaited[string(c.Link)]:
			return i
		}
	}
	return len(events)
}
