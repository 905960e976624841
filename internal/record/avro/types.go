package avro

import (
	"encoding/json"
	"fmt"
	"strconv"

	"github.com/hamba/avro/v2"

	"example.com/nodup/internal/record/debezium"
)

// maxDescribedTypes bounds a description, since records that use each other by name multiply when they are spelt out.
const maxDescribedTypes = 100_000

var connectTypes = map[avro.Type]string{
	avro.Boolean: "boolean", avro.Int: "int32", avro.Long: "int64", avro.Float: "float", avro.Double: "double",
	avro.String: "string", avro.Enum: "string", avro.Bytes: "bytes", avro.Fixed: "bytes",
	avro.Array: "array", avro.Map: "map", avro.Record: "struct",
}

// describe returns the Kafka Connect schema that says what an Avro schema does.
func describe(from avro.Schema) []byte {
	d := describer{open: map[*avro.RecordSchema]bool{}}
	text, _ := json.Marshal(d.describe(from)) // It holds only strings.
	return text
}

type describer struct {
	open  map[*avro.RecordSchema]bool // the records that it is within
	count int
}

// describe gives no type to a union of several, or to a record within itself.
func (d *describer) describe(from avro.Schema) *debezium.Schema {
	d.count++
	s := &debezium.Schema{Type: connectTypes[from.Type()]}
	switch from := from.(type) {
	case *avro.RefSchema:
		return d.describe(from.Schema())
	case *avro.UnionSchema:
		if only := onlyBranch(from); only != nil {
			return d.describe(only)
		}
	case *avro.ArraySchema:
		s.Items = d.describe(from.Items())
	case *avro.MapSchema:
		s.Values = d.describe(from.Values())
	case *avro.RecordSchema:
		s.Name = from.FullName()
		if !d.open[from] && d.count < maxDescribedTypes {
			s.Fields = d.describeFields(from)
		}
	}
	addLogicalType(s, from)
	return s
}

func (d *describer) describeFields(record *avro.RecordSchema) (fields []*debezium.Schema) {
	d.open[record] = true
	defer delete(d.open, record)
	for _, f := range record.Fields() {
		field := d.describe(f.Type())
		field.Field = f.Name()
		fields = append(fields, field)
	}
	return fields
}

// onlyBranch returns the one type beside null in a union, or nil.
func onlyBranch(union *avro.UnionSchema) (only avro.Schema) {
	for _, branch := range union.Types() {
		if branch.Type() == avro.Null {
			continue
		}
		if only != nil {
			return nil
		}
		only = branch
	}
	return only
}

// addLogicalType prefers the name that Kafka Connect's converter has left in a schema to Avro's own.
func addLogicalType(s *debezium.Schema, from avro.Schema) {
	properties, ok := from.(avro.PropertySchema)
	if !ok {
		return
	}
	s.Parameters = map[string]string{}
	if name, ok := properties.Prop("logicalType").(string); ok && name != "decimal" {
		s.Name = "avro." + name
	}
	if typed, ok := from.(avro.LogicalTypeSchema); ok && typed.Logical() != nil {
		s.Name = "avro." + string(typed.Logical().Type())
		if decimal, ok := typed.Logical().(*avro.DecimalLogicalSchema); ok {
			s.Parameters[debezium.ScaleParameter] = strconv.Itoa(decimal.Scale())
			s.Parameters[debezium.PrecisionParameter] = strconv.Itoa(decimal.Precision())
		}
	}

	if name, ok := properties.Prop("connect.name").(string); ok {
		s.Name = name
	}
	if physical, ok := properties.Prop("connect.type").(string); ok {
		s.Type = physical
	}
	parameters, _ := properties.Prop("connect.parameters").(map[string]any)
	for name, value := range parameters {
		s.Parameters[name] = fmt.Sprint(value)
	}
}
