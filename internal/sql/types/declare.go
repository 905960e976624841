package types

import (
	"math"
	"slices"
	"strconv"

	"example.com/nodup/internal/sql/syntax"
)

// A typeName describes one name of a type: its kind, and the default and the range of the size that may follow
// it.
type typeName struct {
	kind              Kind
	size, least, most int
}

var typeNames = map[syntax.Word]typeName{
	"BOOLEAN": {kind: Boolean}, "TINYINT": {kind: TinyInt}, "SMALLINT": {kind: SmallInt},
	"INT": {kind: Int}, "INTEGER": {kind: Int}, "BIGINT": {kind: BigInt}, "FLOAT": {kind: Float}, "DOUBLE": {kind: Double},
	"DECIMAL": {Decimal, 10, 1, MaxPrecision}, "DEC": {Decimal, 10, 1, MaxPrecision}, "NUMERIC": {Decimal, 10, 1, MaxPrecision},
	"STRING": {kind: String}, "VARCHAR": {String, 0, 1, math.MaxInt32}, "CHAR": {String, 1, 1, 1 << 16},
	"BYTES": {kind: Bytes}, "VARBINARY": {Bytes, 0, 1, math.MaxInt32}, "BINARY": {Bytes, 0, 1, math.MaxInt32},
	"DATE": {kind: Date}, "TIME": {Time, 0, 0, 9}, "TIMESTAMP": {Timestamp, 6, 0, 9}, "TIMESTAMP_LTZ": {TimestampLTZ, 6, 0, 9},
}

// Declared returns the type that a script names.
func Declared(d *syntax.Type) (t *Type, err error) {
	if d.Name != "" {
		t, err = declaredScalar(d)
	} else {
		t, err = declaredComposite(d)
	}
	if d.Array {
		t = Holding(Array, t)
	}
	return t, err
}

func declaredScalar(d *syntax.Type) (*Type, error) {
	s, ok := typeNames[d.Name]
	if !ok {
		return nil, syntax.Unsupported(d.Pos, "the type "+string(d.Name))
	}
	t := &Type{Kind: s.kind, Precision: s.size, Padded: d.Name == "CHAR"}
	if d.Local && t.Kind == Timestamp {
		t.Kind = TimestampLTZ
	}
	for i, text := range d.Sizes {
		n, err := strconv.Atoi(text)
		switch {
		case s.most == 0 || i == 1 && t.Kind != Decimal:
			return nil, syntax.Errorf(d.Pos, "%s takes no such size", d.Name)
		case i == 0 && (err != nil || n < s.least || n > s.most):
			return nil, syntax.Errorf(d.Pos, "the size of %s must be from %d to %d", d.Name, s.least, s.most)
		case i == 0:
			t.Precision = n
		case err != nil || n > t.Precision:
			return nil, syntax.Errorf(d.Pos, "the scale must be from 0 to the precision, %d", t.Precision)
		default:
			t.Scale = n
		}
	}
	if t.Kind == Bytes || t.Precision == math.MaxInt32 {
		t.Precision = 0
	}
	return t, nil
}

func declaredComposite(d *syntax.Type) (*Type, error) {
	t := Of(Row)
	members := d.Fields
	switch {
	case d.Holder == "MULTISET":
		return nil, syntax.Unsupported(d.Pos, "the type MULTISET")
	case d.Holder == "ARRAY" && len(d.Elements) == 1:
		t.Kind = Array
	case d.Holder == "MAP" && len(d.Elements) == 2:
		t.Kind = Map
	case d.Holder != "":
		return nil, syntax.Errorf(d.Pos, "write ARRAY<element> or MAP<key, value>")
	}
	for _, e := range d.Elements {
		members = append(members, syntax.Field{Type: e})
	}
	if len(members) > MaxColumns {
		return nil, syntax.Errorf(d.Pos, "a ROW may have at most %d fields", MaxColumns)
	}
	for _, m := range members {
		if t.Kind == Row && Find(t.Fields, m.Name.String()) >= 0 {
			return nil, syntax.Errorf(m.Name.Pos, "the ROW has two fields named %s", m.Name)
		}
		member, err := Declared(m.Type)
		if err != nil {
			return nil, err
		}
		t.Fields = append(t.Fields, Field{m.Name.String(), member})
	}
	return t, nil
}

// MaxColumns is the most columns that a table, a result or a ROW may have.
const MaxColumns = 2000

// Find returns the index of the field with a name, or -1.
func Find(fields []Field, name string) int {
	return slices.IndexFunc(fields, func(f Field) bool { return f.Name == name })
}
