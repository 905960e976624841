package message

import (
	"context"

	"example.com/nodup/internal/record/avro"
)

// AvroAsJSON returns a function that gives all of an Avro value as JSON, or nil if it cannot. The JSON is
// valid until the next call. The function is for one goroutine, and is itself nil if records are not left as Avro.
// It never waits for the registry, so a [Decoder] of r must have met the value.
func (r *Reader) AvroAsJSON() func(value []byte) []byte {
	if r.registry == nil || r.options.AsLines {
		return nil
	}
	ended, cancel := context.WithCancel(context.Background())
	cancel()
	var converter avro.Converter
	var text []byte
	return func(value []byte) []byte {
		id, data, err := avro.CutHeader(value)
		if err != nil {
			return nil
		}
		schema, err := r.registry.Schema(ended, id)
		if err != nil {
			return nil
		}
		if text, err = converter.Append(text[:0], schema, data); err != nil {
			return nil
		}
		return text
	}
}
