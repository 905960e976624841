package format

import (
	"fmt"

	"example.com/nodup"
)

// A Decoder turns records into events. The zero value is ready for use, by one
// goroutine, with any layout. Once its buffers have grown, it allocates only
// for invalid records.
type Decoder struct {
	extractor extractor
	row       row
}

// Decode appends an event for each record of data, of which the last may lack
// its newline. Blank lines are no records. origin is that of data's first line.
//
// An event's Record is a slice of data that keeps data's capacity, which tells
// its offset. Its Key and Change are valid until the next call. An event that is
// Invalid or Judged has no key, time or change.
func (d *Decoder) Decode(l *Layout, data []byte, origin nodup.Origin, events []nodup.Event) []nodup.Event {
	tabular := l.name.tabular()
	filler := byte(' ')
	if tabular {
		filler = l.dialect.delimiter
	}
	x := &d.extractor
	x.reset()
	for len(data) > 0 {
		size := lineEnd(data, 0)
		lines := 1
		if !isBlank(data[:size], filler) {
			if tabular {
				d.row.read(l.dialect, data, len(l.columns))
				size = d.row.size
				lines = d.row.lines
			}
			events = append(events, nodup.Event{})
			e := &events[len(events)-1]
			e.Record = data[:size]
			e.Origin = origin

			var err error
			text := TrimEnding(e.Record)
			switch {
			case l.plan == nil:
				e.Judged = true
			case tabular && d.row.fault != noFault:
				err = d.row.fault.err(d.row.faultField)
			case tabular && d.row.fields != len(l.columns):
				err = errWidth(l, &d.row)
			case tabular:
				err = x.fromCells(l.plan, e, text, d.row.cells)
			case l.name == Lines && !l.plan.changes:
				// This repeats fromLine, because plain lines cost so little that the call would slow them.
				start := len(x.text)
				x.text = nodup.AppendKeyPart(x.text, text)
				e.Key = x.since(start)
			case l.name == Lines:
				err = x.fromLine(l.plan, e, text)
			default:
				if err = x.fromJSON(l.plan, e, text); err != nil {
					err = withHint(err, text, l.name)
				}
			}
			if err != nil {
				e.Verdict = nodup.Invalid
				e.Err = err
				e.Key = nil
				e.Time = 0
				e.Change = nil
			}
		}
		data = data[size:]
		origin.Line += int64(lines)
	}
	return events
}

func errWidth(l *Layout, r *row) error {
	return fmt.Errorf("the row has %s, but the header has %d%s", plural(r.fields, "field"), len(l.columns), widthHint(l, r))
}
