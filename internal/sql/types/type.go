// Package types holds SQL's data types and their values: how they are compared,
// converted, spelled and packed into bytes.
package types

import (
	"fmt"
	"slices"
	"strings"

	"example.com/nodup/internal/sql/syntax"
)

// A Kind is a type without its sizes and members.
type Kind uint8

// The kinds. Numbers are in order of width. Unknown is that of the literal NULL.
const (
	Unknown Kind = iota
	Boolean
	TinyInt
	SmallInt
	Int
	BigInt
	Decimal
	Float
	Double
	String
	Bytes
	Date
	Timestamp
	TimestampLTZ
	Time
	DayInterval
	MonthInterval
	Row
	Array
	Map
)

var kindNames = [...]string{
	"NULL", "BOOLEAN", "TINYINT", "SMALLINT", "INT", "BIGINT", "DECIMAL", "FLOAT", "DOUBLE", "STRING", "BYTES",
	"DATE", "TIMESTAMP", "TIMESTAMP_LTZ", "TIME", "INTERVAL DAY TO SECOND", "INTERVAL YEAR TO MONTH", "ROW", "ARRAY", "MAP",
}

// IsInteger reports whether k is one of the four integer kinds.
func (k Kind) IsInteger() bool { return TinyInt <= k && k <= BigInt }

// IsExact reports whether k is an integer or a decimal.
func (k Kind) IsExact() bool { return TinyInt <= k && k <= Decimal }

// IsFloat reports whether k is FLOAT or DOUBLE.
func (k Kind) IsFloat() bool { return k == Float || k == Double }

// IsNumber reports whether k is exact or a float.
func (k Kind) IsNumber() bool { return TinyInt <= k && k <= Double }

// IsTimestamp reports whether k is a timestamp, with or without a zone.
func (k Kind) IsTimestamp() bool { return k == Timestamp || k == TimestampLTZ }

// HasDate reports whether k is a date or a timestamp.
func (k Kind) HasDate() bool { return Date <= k && k <= TimestampLTZ }

// IsInterval reports whether k is either kind of interval.
func (k Kind) IsInterval() bool { return k == DayInterval || k == MonthInterval }

// IsComposite reports whether k holds other values.
func (k Kind) IsComposite() bool { return k >= Row }

// A Type is a data type. It never changes, so it may be shared.
type Type struct {
	Kind Kind
	// Precision is the number of digits of a decimal, the number of digits in a time's fraction of a second, or the
	// length to which a cast cuts text. For text, zero means no limit.
	Precision int
	Scale     int
	// Padded tells CHAR from VARCHAR.
	Padded bool
	// Fields holds the fields of a row, the element of an array, or the key and the value of a map.
	Fields []Field
}

// A Field is a member of a composite type, or a column.
type Field struct {
	Name string
	Type *Type
}

// MaxPrecision is the most digits that a decimal may have.
const MaxPrecision = 38

// Of returns the type of a kind, with no size or members. A timestamp gets millisecond precision.
func Of(k Kind) *Type {
	if k.IsTimestamp() {
		return &Type{Kind: k, Precision: 3}
	}
	return &Type{Kind: k}
}

// DecimalOf returns DECIMAL(precision, scale).
func DecimalOf(precision, scale int) *Type {
	return &Type{Kind: Decimal, Precision: precision, Scale: scale}
}

// Holding returns the type of an array or a map with these members.
func Holding(k Kind, members ...*Type) *Type {
	t := Of(k)
	for _, m := range members {
		t.Fields = append(t.Fields, Field{Type: m})
	}
	return t
}

// Member returns the type of the ith value inside a composite one.
func (t *Type) Member(i int) *Type { return t.Fields[i%len(t.Fields)].Type }

// Digits is the precision of an exact number's type.
func (t *Type) Digits() int {
	if t.Kind.IsInteger() {
		return [...]int{3, 5, 10, 19}[t.Kind-TinyInt]
	}
	return t.Precision
}

// Equal reports whether two types are the same, apart from the names of a row's fields.
func (t *Type) Equal(u *Type) bool {
	return t == u || t.Kind == u.Kind && t.Precision == u.Precision && t.Scale == u.Scale && t.Padded == u.Padded &&
		slices.EqualFunc(t.Fields, u.Fields, func(a, b Field) bool { return a.Type.Equal(b.Type) })
}

// Size counts the types that t is made of. It stops counting once it has passed limit.
func (t *Type) Size(limit int) (n int) {
	for i := 0; i < len(t.Fields) && n < limit; i++ {
		n += t.Fields[i].Type.Size(limit - n - 1)
	}
	return n + 1
}

func (t *Type) String() string {
	name := kindNames[t.Kind]
	switch {
	case t.Kind == Decimal:
		return fmt.Sprintf("DECIMAL(%d, %d)", t.Precision, t.Scale)
	case t.Kind == String && t.Padded:
		name = "CHAR"
	case t.Kind == String && t.Precision > 0:
		name = "VARCHAR"
	case t.Kind.IsComposite():
		members := make([]string, len(t.Fields))
		for i, f := range t.Fields {
			members[i] = f.Type.String()
			if t.Kind == Row {
				members[i] = syntax.Quote(f.Name) + " " + members[i]
			}
		}
		return name + "<" + strings.Join(members, ", ") + ">"
	}
	if t.Precision > 0 || t.Kind.IsTimestamp() {
		return fmt.Sprintf("%s(%d)", name, t.Precision)
	}
	return name
}

// Common returns the narrowest type that holds both, or nil. As in Flink, a
// decimal that would be too wide gives up digits after its point.
func Common(a, b *Type) *Type {
	if a.Kind > b.Kind {
		a, b = b, a
	}
	switch {
	case a.Kind == Unknown || a.Equal(b) || a.Kind.IsInteger() && (b.Kind.IsInteger() || b.Kind == Float):
		return b
	case a.Kind.IsExact() && b.Kind == Decimal:
		whole := max(a.Digits()-a.Scale, b.Digits()-b.Scale)
		scale := min(max(a.Scale, b.Scale), MaxPrecision-whole)
		return DecimalOf(whole+scale, scale)
	case a.Kind.IsNumber() && b.Kind.IsNumber():
		return Of(Double)
	case a.Kind.HasDate() && b.Kind.HasDate() || a.Kind == Time && b.Kind == Time:
		return &Type{Kind: b.Kind, Precision: max(a.Precision, b.Precision)}
	case a.Kind != b.Kind || len(a.Fields) != len(b.Fields):
		return nil
	}
	common := Of(a.Kind)
	for i, f := range a.Fields {
		f.Type = Common(f.Type, b.Fields[i].Type)
		if f.Type == nil {
			return nil
		}
		common.Fields = append(common.Fields, f)
	}
	return common
}
