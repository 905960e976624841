package file

import "example.com/nodup"

// writeChanges is write for a change stream's rows. In place of a truncate it writes a delete for each row that is removed.
func (s *Sink) writeChanges(events []nodup.Event) error {
	records, ok := s.Lines.(*Records)
	if !ok || records.Whole {
		return s.write(events)
	}
	start := 0
	for i := range events {
		e := &events[i]
		if e.Change == nil || !e.Change.Truncate || e.Verdict == nodup.Invalid {
			continue
		}
		if err := s.write(events[start:i]); err != nil {
			return err
		}
		start = i + 1
		if e.Change.Removed == nil {
			continue
		}
		if err := e.Change.Removed(s.write); err != nil {
			return err
		}
	}
	return s.write(events[start:])
}
