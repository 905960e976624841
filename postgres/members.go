package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/record/jsonscan"
)

// members holds the member names that records have had so far, so that one pass over a record captures them all.
type members struct {
	known    []member           // those that are spelt as their columns come first, and win
	selector *identity.Selector // selects the fields of the named columns, then known
	met      map[string]bool
	reported map[string]bool
}

type member struct {
	name   string
	column int
}

// maxReports limits the warnings about fields that have no column. Records that use data as member names would
// otherwise fill the log, or memory.
const maxReports = 100

// read makes json the current record, and reports whether it is an object.
func (t *Table) read(record *identity.Record, json []byte) (isObject bool, err error) {
	m := &t.members
	if err := record.ReadJSON(m.selector, json); err != nil || json[0] != '{' {
		return false, err
	}
	unknown := record.CountMembers()
	before := len(m.known)
	for i := range m.known {
		if record.Raw(len(t.named)+i) != nil {
			unknown--
		}
	}
	if unknown == 0 {
		return true, nil
	}
	for name := range jsonscan.Members(json) {
		if !m.met[name] {
			if err = t.addMember(name); err != nil {
				break
			}
		}
	}
	if len(m.known) == before {
		return true, err
	}
	fields := t.fields()
	for _, known := range m.known {
		fields = append(fields, identity.Member(known.name))
	}
	m.selector = identity.SelectJSON(fields)
	return true, cmp.Or(err, record.ReadJSON(m.selector, json))
}

func (t *Table) addMember(name string) error {
	m := &t.members
	c := t.columnOf(name)
	if c == noColumn {
		if err := t.leaveOut(name); err != nil || len(m.known) > len(t.columns)+maxReports {
			return err
		}
	}
	at := len(m.known)
	if c != noColumn && t.columns[c].Name == name {
		at = 0
	}
	m.known = slices.Insert(m.known, at, member{name, c})
	m.met[name] = true
	return nil
}

var errNoColumn = errors.New("has no column")

// leaveOut handles a member that has no column. In a table that the user designed, it is dropped with a warning.
// In a table that grows, it is an error.
func (t *Table) leaveOut(name string) error {
	switch {
	case t.isNamed(name):
	case t.grows:
		return fmt.Errorf("the field %.80q %w, and %s may have at most %d; add a jsonb column, and use --column COLUMN=. to keep records whole", name, errNoColumn, t.name, maxCreatedColumns)
	default:
		t.report(name)
	}
	return nil
}

func (t *Table) report(name string) {
	reported := t.members.reported
	if len(reported) > maxReports || reported[name] {
		return
	}
	reported[name] = true
	if len(reported) > maxReports {
		t.Log.Warn(fmt.Sprintf("more fields have no column in %s; use --column COLUMN=. to keep the whole record", t.name))
	} else if c := t.find(name); c != noColumn && t.columns[c].Computed {
		t.Log.Warn(fmt.Sprintf("the field %.80q is not stored, as %s generates that column", name, t.name))
	} else {
		t.Log.Warn(fmt.Sprintf("the field %.80q has no column in %s, and is not stored", name, t.name))
	}
}
