package format

import (
	"fmt"

	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/store/conflict"
)

// appendKey appends the key of the current record, which is a compound one if values are compared.
func (x *extractor) appendKey(p *plan) (err error) {
	if p.compares() {
		if err := x.appendValues(p, p.record); err != nil {
			return err
		}
	}
	x.text, err = p.key.AppendKey(x.text, &x.record)
	return err
}

// appendValues begins a compound key with the values in one scope.
func (x *extractor) appendValues(p *plan, in scope) (err error) {
	x.values, err = p.compare.AppendValues(x.values[:0], &x.record, in.compare)
	x.text = conflict.AppendValues(x.text, x.values)
	return err
}

func (p *plan) compares() bool { return p.compare.Len() > 0 }

// checkComparedColumns refuses a header that lacks a compared field, unless that is optional.
func (p *plan) checkComparedColumns(columns []string) error {
	if _, err := identity.SelectColumns(append(p.key.Fields(), p.compare.Fields()...), columns); err != nil {
		return fmt.Errorf("--compare: %w", err)
	}
	return nil
}

// Columns returns the names in the header of CSV or TSV. They must not be changed.
func (l *Layout) Columns() []string { return l.columns }

// SplitRow returns the cells of a valid record of l. They are valid until the next call.
func (c *Cells) SplitRow(l *Layout, record []byte) [][]byte {
	c.row.read(l.dialect, record, len(l.columns))
	return c.row.cells
}
