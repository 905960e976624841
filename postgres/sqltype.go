package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"example.com/nodup/internal/record/debezium"
	"example.com/nodup/internal/record/jsonscan"
)

// The types here are spelt as the catalog spells them.
const (
	timeType      = "time without time zone"
	timestampType = "timestamp without time zone"
)

var sqlTypes = map[debezium.Kind]string{
	debezium.Boolean: "boolean", debezium.Int16: "smallint", debezium.Int32: "integer", debezium.Int64: "bigint",
	debezium.Float32: "real", debezium.Float64: "double precision", debezium.Decimal: "numeric",
	debezium.String: "text", debezium.Bytes: "bytea", debezium.Bits: "bit varying",
	debezium.Date: "date", debezium.Time: timeType, debezium.ZonedTime: "time with time zone",
	debezium.Timestamp: timestampType, debezium.ZonedTimestamp: "timestamp with time zone", debezium.Duration: "interval",
	debezium.JSON: "jsonb", debezium.UUID: "uuid", debezium.XML: "xml", debezium.Point: "point",
}

// extensionTypes are used where the database has them. Elsewhere such values stay JSON.
var extensionTypes = map[debezium.Kind]string{
	debezium.Geometry: "geometry", debezium.Geography: "geography", debezium.Vector: "vector", debezium.SparseVector: "sparsevec",
}

// typeFor returns the type of a new column for a value. It is empty if the value does not show one.
func (t *Table) typeFor(declared *debezium.Type, raw []byte) string {
	if declared != nil && slices.Contains(t.installedTypes, extensionTypes[declared.Kind]) {
		return extensionTypes[declared.Kind]
	}
	if declared != nil && declared.Kind != debezium.Unknown {
		return sqlType(declared, raw)
	}
	switch {
	case raw == nil || raw[0] == 'n' || t.KeepLast && debezium.IsPlaceholder(raw):
		return ""
	case raw[0] == '"':
		return "text"
	case raw[0] == 't' || raw[0] == 'f':
		return "boolean"
	case raw[0] == '[' || raw[0] == '{' && (t.Dialect != Debezium || !isScaledDecimal(raw)):
		return "jsonb"
	}
	return "numeric"
}

// isScaledDecimal reports whether an object is a decimal with a scale of its own, as Debezium writes one.
func isScaledDecimal(object []byte) bool {
	var names []string
	for name := range jsonscan.Members(object) {
		names = append(names, name)
	}
	_, err := (&debezium.Type{Kind: debezium.Decimal}).AppendText(nil, object)
	return err == nil && slices.Equal(names, []string{"scale", "value"})
}

// maxPrecision is the most digits that a numeric may be declared to have.
const maxPrecision = 1000

func sqlType(t *debezium.Type, raw []byte) string {
	switch t.Kind {
	case debezium.Decimal:
		if t.HasScale && t.Precision > 0 {
			return numericType(t.Precision-t.Scale, t.Scale)
		}
	case debezium.Bits:
		if 0 < t.Precision && t.Precision <= debezium.MaxBits {
			return fmt.Sprintf("bit(%d)", t.Precision)
		}
	case debezium.Time:
		if isOutsideDay(t, raw) {
			return "interval"
		}
	case debezium.Array:
		// PostgreSQL has no arrays of arrays of any length.
		if t.Element != nil && sqlTypes[t.Element.Kind] != "" {
			return sqlType(t.Element, nil) + "[]"
		}
	}
	return cmp.Or(sqlTypes[t.Kind], "jsonb")
}

func numericType(whole, scale int) string {
	if whole < 0 || scale < 0 || whole+scale > maxPrecision {
		return "numeric"
	}
	return fmt.Sprintf("numeric(%d,%d)", whole+scale, scale)
}

// isOutsideDay reports whether a time is negative or over 24 hours, as MySQL's may be.
func isOutsideDay(t *debezium.Type, raw []byte) bool {
	count, err := strconv.ParseInt(string(raw), 10, 64)
	return err == nil && t.Unit != 0 && (count < 0 || count > int64(debezium.Day/t.Unit))
}

// widenings are lists in which each type holds the values of those before it.
var widenings = [][]string{
	{"smallint", "integer", "bigint", "numeric"},
	{"real", "double precision"},
	{timeType, "interval"},
	{"date", timestampType},
}

// commonType returns the narrowest type that holds the values of two, or nothing if they are unrelated.
func commonType(a, b string) string {
	if a == b {
		return a
	}
	elementOfA, aIsArray := strings.CutSuffix(a, "[]")
	elementOfB, bIsArray := strings.CutSuffix(b, "[]")
	if aIsArray || bIsArray {
		if common := commonType(elementOfA, elementOfB); aIsArray && bIsArray && common != "" {
			return common + "[]"
		}
		return ""
	}

	wholeOfA, scaleOfA, aIsSized := numericSizes(a)
	wholeOfB, scaleOfB, bIsSized := numericSizes(b)
	switch {
	case aIsSized && bIsSized:
		return numericType(max(wholeOfA, wholeOfB), max(scaleOfA, scaleOfB))
	case aIsSized:
		return commonType("numeric", b)
	case bIsSized:
		return commonType(a, "numeric")
	}
	for _, types := range widenings {
		if i, j := slices.Index(types, a), slices.Index(types, b); i >= 0 && j >= 0 {
			return types[max(i, j)]
		}
	}
	return ""
}

func numericSizes(sqlType string) (whole, scale int, ok bool) {
	var precision int
	_, err := fmt.Sscanf(sqlType, "numeric(%d,%d)", &precision, &scale)
	return precision - scale, scale, err == nil
}

// mergeTypes returns the type of a new column that is to take values of two types, of which either may be empty.
func mergeTypes(a, b string) string {
	if a == "" || b == "" || a == b {
		return cmp.Or(a, b)
	}
	return cmp.Or(commonType(a, b), "text")
}

// errTooNarrow is the fault of a value whose type has outgrown its column, in a table that nodup created.
var errTooNarrow = errors.New("a field's type is wider than its column's")

// widerType returns the type that c needs for a value of a declared type, or nothing if it has that.
// Without it, a source column that was given more decimal places would be rounded in silence.
func (c *column) widerType(declared *debezium.Type, raw []byte) string {
	common := commonType(c.FullType, sqlType(declared, raw))
	if common == c.FullType {
		return ""
	}
	return common
}

// isTooNarrow reports whether the column of v must be widened for its declared type. It caches the last type that
// each column was wide enough for, except that times are always checked, since there the answer depends on the
// value.
func (t *Table) isTooNarrow(v *value) bool {
	if !t.grows || v.declared == nil || t.holds[v.column] == v.declared && v.kind() != debezium.Time {
		return false
	}
	if v.column.widerType(v.declared, v.raw) != "" {
		return true
	}
	t.holds[v.column] = v.declared
	return false
}
