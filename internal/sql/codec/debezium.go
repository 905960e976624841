package codec

import (
	"fmt"
	"slices"

	"example.com/nodup/internal/record/debezium"
	"example.com/nodup/internal/record/format"
	"example.com/nodup/internal/sql/types"
)

// envelopeSlots holds the scanner's slots for the parts of a Debezium change. A reader has one set for a bare
// change, and one for a change inside "payload".
type envelopeSlots struct {
	whole, op, connector int
	before, after        imageSlots
}

// imageSlots holds the scanner's slots for the old or the new row of a change.
type imageSlots struct {
	name    string
	object  int
	columns []int
}

func (r *Reader) addChange(base ...string) envelopeSlots {
	under := func(name string) []string { return append(slices.Clip(base), name) }
	row := func(name string) imageSlots {
		return imageSlots{name, r.add(under(name)...), r.addColumns(under(name)...)}
	}
	return envelopeSlots{r.add(base...), r.add(under("op")...), r.add(append(under("source"), "connector")...), row("before"), row("after")}
}

// ScanChange scans a Debezium change and makes it the current one. Before and After then read its rows.
func (r *Reader) ScanChange(record []byte) error {
	r.arena.Reset()
	if err := r.scanner.Scan(&r.paths, record); err != nil {
		return format.ExplainJSON(err, record)
	}
	r.change = &r.changes[0]
	if r.raw(r.change.op) == nil && r.raw(r.changes[1].whole) != nil {
		r.change = &r.changes[1]
	}
	return nil
}

func (r *Reader) raw(slot int) []byte {
	raw, _ := r.scanner.Value(slot)
	return raw
}

// HasBefore reports whether the current change has an old row.
func (r *Reader) HasBefore() bool { return r.has(&r.change.before) }

func (r *Reader) has(row *imageSlots) bool {
	object := r.raw(row.object)
	return object != nil && object[0] == '{'
}

// Before fills row with the current change's old row, as After does with the new.
func (r *Reader) Before(row []types.Value) (unchanged []Column, err error) {
	return r.readImage(&r.change.before, row)
}

// After fills row with the current change's new row. It returns the columns that hold Debezium's placeholder for
// a large value which did not change, and sets them to NULL.
func (r *Reader) After(row []types.Value) (unchanged []Column, err error) {
	return r.readImage(&r.change.after, row)
}

func (r *Reader) readImage(from *imageSlots, row []types.Value) (unchanged []Column, err error) {
	if !r.has(from) {
		return nil, fmt.Errorf("the change has no row in %q; a PostgreSQL table needs REPLICA IDENTITY FULL", from.name)
	}
	r.object = r.raw(from.object)
	if err := r.beginValues(from.columns); err != nil {
		return nil, err
	}
	all := r.columns
	defer func() { r.columns = all }()
	for i, c := range all {
		if c.At < 0 || !debezium.IsPlaceholder(r.raw(from.columns[i])) {
			continue
		}
		if unchanged == nil {
			r.columns = slices.Clone(all)
		}
		unchanged = append(unchanged, c)
		row[c.At] = types.Value{}
		r.columns[i].At = -1
	}
	return unchanged, r.emitScanned(from.columns, row, Insert, func(Op) error { return nil })
}
