package debezium

import (
	"encoding/json"
	"fmt"
	"strconv"
	"time"
)

// A Kind says what a value means, whatever JSON has to spell it with.
type Kind uint8

// The kinds. A value of a kind that is Unknown is taken as it is written.
const (
	Unknown Kind = iota
	Boolean
	Int16
	Int32
	Int64
	Float32
	Float64
	String
	Bytes
	Bits
	// BitsAsNumber appears in no schema. It reads bits as the whole number that they spell.
	BitsAsNumber
	Decimal
	Date
	Time
	ZonedTime
	Timestamp
	ZonedTimestamp
	Duration
	JSON
	UUID
	XML
	Point
	Geometry
	Geography
	Vector
	SparseVector
	Array
	Map
	Struct
)

// Day is the one [Type.Unit] that is longer than a second.
const Day = 24 * time.Hour

// IsTemporal reports whether k is a date, a time or a length of time.
func (k Kind) IsTemporal() bool { return Date <= k && k <= Duration }

// A Type is that of a field in a change. It never changes, so goroutines may share it.
type Type struct {
	Kind Kind
	// Unit is what the number of a time, a timestamp or a duration counts.
	Unit time.Duration
	// Precision is how many digits a decimal has, or how many bits. It is zero if that is not known.
	Precision int
	// Scale is how many of a decimal's digits follow the point. It counts only if HasScale is set: otherwise each value has its own.
	Scale    int
	HasScale bool
	// Element is the type of an array's elements, or of a map's values.
	Element *Type
	// Fields are a struct's.
	Fields map[string]*Type
}

// Field returns the type of a struct's member, or nil if it is not known. It may be called on nil.
func (t *Type) Field(name string) *Type {
	if t == nil {
		return nil
	}
	return t.Fields[name]
}

// A Schema is a type as Kafka Connect's JSON converter writes it.
type Schema struct {
	Type       string            `json:"type,omitempty"`
	Name       string            `json:"name,omitempty"`
	Parameters map[string]string `json:"parameters,omitempty"`
	Items      *Schema           `json:"items,omitempty"`
	Values     *Schema           `json:"values,omitempty"`
	Fields     []*Schema         `json:"fields,omitempty"`
	// Field is the name that a struct has for this member.
	Field string `json:"field,omitempty"`
}

var physicalKinds = map[string]Kind{
	"boolean": Boolean, "int8": Int16, "int16": Int16, "int32": Int32, "int64": Int64,
	"float": Float32, "float32": Float32, "double": Float64, "float64": Float64,
	"string": String, "bytes": Bytes, "array": Array, "map": Map, "struct": Struct,
}

// logicalTypes has the names that give a physical type another meaning. Enums, sets, years and the like need none.
var logicalTypes = map[string]Type{
	"org.apache.kafka.connect.data.Decimal":   {Kind: Decimal},
	"org.apache.kafka.connect.data.Date":      {Kind: Date},
	"org.apache.kafka.connect.data.Time":      {Kind: Time, Unit: time.Millisecond},
	"org.apache.kafka.connect.data.Timestamp": {Kind: Timestamp, Unit: time.Millisecond},

	"io.debezium.time.Date":           {Kind: Date},
	"io.debezium.time.IsoDate":        {Kind: Date},
	"io.debezium.time.Time":           {Kind: Time, Unit: time.Millisecond},
	"io.debezium.time.MicroTime":      {Kind: Time, Unit: time.Microsecond},
	"io.debezium.time.NanoTime":       {Kind: Time, Unit: time.Nanosecond},
	"io.debezium.time.IsoTime":        {Kind: Time},
	"io.debezium.time.ZonedTime":      {Kind: ZonedTime},
	"io.debezium.time.Timestamp":      {Kind: Timestamp, Unit: time.Millisecond},
	"io.debezium.time.MicroTimestamp": {Kind: Timestamp, Unit: time.Microsecond},
	"io.debezium.time.NanoTimestamp":  {Kind: Timestamp, Unit: time.Nanosecond},
	"io.debezium.time.IsoTimestamp":   {Kind: Timestamp},
	"io.debezium.time.ZonedTimestamp": {Kind: ZonedTimestamp},
	"io.debezium.time.MicroDuration":  {Kind: Duration, Unit: time.Microsecond},
	"io.debezium.time.NanoDuration":   {Kind: Duration, Unit: time.Nanosecond},
	"io.debezium.time.Interval":       {Kind: Duration},

	"io.debezium.data.VariableScaleDecimal": {Kind: Decimal},
	"io.debezium.data.Bits":                 {Kind: Bits},
	"io.debezium.data.Json":                 {Kind: JSON},
	"io.debezium.data.Uuid":                 {Kind: UUID},
	"io.debezium.data.Xml":                  {Kind: XML},
	"io.debezium.data.geometry.Point":       {Kind: Point},
	"io.debezium.data.geometry.Geometry":    {Kind: Geometry},
	"io.debezium.data.geometry.Geography":   {Kind: Geography},
	"io.debezium.data.DoubleVector":         {Kind: Vector},
	"io.debezium.data.FloatVector":          {Kind: Vector},
	"io.debezium.data.SparseDoubleVector":   {Kind: SparseVector},

	// Avro's logical types go by these names, where a schema has none of Connect's.
	"avro.decimal":                {Kind: Decimal},
	"avro.uuid":                   {Kind: UUID},
	"avro.date":                   {Kind: Date},
	"avro.time-millis":            {Kind: Time, Unit: time.Millisecond},
	"avro.time-micros":            {Kind: Time, Unit: time.Microsecond},
	"avro.timestamp-millis":       {Kind: ZonedTimestamp, Unit: time.Millisecond},
	"avro.timestamp-micros":       {Kind: ZonedTimestamp, Unit: time.Microsecond},
	"avro.timestamp-nanos":        {Kind: ZonedTimestamp, Unit: time.Nanosecond},
	"avro.local-timestamp-millis": {Kind: Timestamp, Unit: time.Millisecond},
	"avro.local-timestamp-micros": {Kind: Timestamp, Unit: time.Microsecond},
	"avro.local-timestamp-nanos":  {Kind: Timestamp, Unit: time.Nanosecond},
}

// The names of a schema's parameters.
const (
	ScaleParameter     = "scale"
	PrecisionParameter = "connect.decimal.precision"
	lengthParameter    = "length"
)

func (s *Schema) compile() *Type {
	if s == nil {
		return nil
	}
	t, isLogical := logicalTypes[s.Name]
	if !isLogical {
		t.Kind = physicalKinds[s.Type]
	}
	switch t.Kind {
	case Decimal:
		t.Precision, _ = s.parameter(PrecisionParameter)
		t.Scale, t.HasScale = s.parameter(ScaleParameter)
	case Bits:
		t.Precision, _ = s.parameter(lengthParameter)
	case Array:
		t.Element = s.Items.compile()
	case Map:
		t.Element = s.Values.compile()
	case Struct:
		t.Fields = map[string]*Type{}
		for _, f := range s.Fields {
			if f != nil {
				t.Fields[f.Field] = f.compile()
			}
		}
	}
	return &t
}

func (s *Schema) parameter(name string) (n int, ok bool) {
	n, err := strconv.Atoi(s.Parameters[name])
	return n, err == nil
}

// maxCachedBytes bounds the schemas that a cache holds. A stream has one for each version of each table.
const maxCachedBytes = 16 << 20

// A Cache parses each schema once. The zero value is ready for use, by one goroutine.
type Cache struct {
	types map[string]*Type
	bytes int
}

// Parse returns the type that a schema in JSON describes, or nil if there is no schema.
func (c *Cache) Parse(text []byte) (*Type, error) {
	if len(text) == 0 {
		return nil, nil
	}
	if t, known := c.types[string(text)]; known {
		return t, nil
	}
	var schema *Schema
	if err := json.Unmarshal(text, &schema); err != nil {
		return nil, fmt.Errorf(`the record's "schema" is not as Kafka Connect writes one: %w`, err)
	}
	if c.types == nil || c.bytes > maxCachedBytes {
		*c = Cache{types: map[string]*Type{}}
	}
	t := schema.compile()
	c.types[string(text)] = t
	c.bytes += len(text)
	return t, nil
}

// Row returns the type of the rows in an envelope of type t, or nil if it is not known.
func (t *Type) Row() *Type {
	for _, image := range [...]string{"after", "before"} {
		if row := t.Field(image); row != nil && row.Kind == Struct {
			return row
		}
	}
	return nil
}
