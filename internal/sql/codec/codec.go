// Package codec reads rows from records and writes them again, in Flink's formats.
package codec

import "example.com/nodup/internal/sql/types"

// An Op is what a row does to a table.
type Op uint8

// The operations.
const (
	Insert Op = iota
	UpdateAfter
	UpdateBefore
	Delete
)

func (op Op) String() string { return [...]string{"+I", "+U", "-U", "-D"}[op] }

// Adds reports whether the operation adds its row to the table, rather than retracts it.
func (op Op) Adds() bool { return op <= UpdateAfter }

// A Name is the name of a format.
type Name string

// The formats that a script can name, and those of results that are only shown.
const (
	JSON     Name = "json"
	CSV      Name = "csv"
	Debezium Name = "debezium-json"
	Raw      Name = "raw" // one STRING or BYTES, as it is

	Changelog Name = "changelog" // {"op":...,"row":...}
	Print     Name = "print"     // +I[a, 1]
	Table     Name = "table"
)

// A Format is a name and its options.
type Format struct {
	Name Name
	// IgnoreErrors makes a bad field read as NULL. A bad record is still an error, and the caller skips it.
	IgnoreErrors bool

	// NeedFields refuses JSON that lacks a column. OmitNulls leaves NULL columns out of the JSON that is written.
	// ISO puts a T between the date and the time of a timestamp.
	NeedFields, OmitNulls, ISO bool

	// Delimiter separates the fields of CSV. Separator separates the members of an array or row within one field.
	Delimiter          byte
	Separator          string
	Null               *string
	Comments, Unquoted bool

	// Prefix begins each line of Print.
	Prefix string
}

// A Column is a field of a record, and its place in a row.
type Column struct {
	types.Field
	NotNull bool
	// At is the column's slot in the row. It is negative if the field is not needed.
	At int
	// Source, if set, names a member of a Debezium change to read in place of the row's.
	Source []string
}
