// Package message turns Kafka records into events.
//
// The rules for keys, times and changes are those of package format. This
// package brings each value into the form that they read, and into one line for a file.
package message

import (
	"errors"
	"fmt"

	"example.com/nodup/internal/record/avro"
	"example.com/nodup/internal/record/format"
)

// ErrRefused is in an error from [Decoder.Decode] that trying again will not
// cure: the registry rejects the credentials, or the URL leads to no registry.
var ErrRefused = avro.ErrRefused

// Options say how to read a topic. The format is JSONL or JSON for a JSON
// value, Avro, or Lines for opaque bytes.
type Options struct {
	format.Options
	// Registry is the URL of the schema registry, for Avro.
	Registry string
	// AsLines makes each Record and Row one line, without an ending. Only an
	// Invalid event whose value cannot be one line keeps that value as its Record.
	AsLines bool
}

// Check reports options that cannot work with any topic.
func (o Options) Check() error {
	_, err := NewReader(o)
	return err
}

// A Reader holds what the decoders of a topic share. Goroutines may share it.
type Reader struct {
	options Options
	plan    *format.MessagePlan
	// needsText is set if all of each value is wanted as text.
	needsText bool
	registry  *avro.Registry  // nil unless values are decoded from Avro
	selection *avro.Selection // nil if the fields are read from the text, or not at all
}

// NewReader checks o. It contacts nothing.
func NewReader(o Options) (*Reader, error) {
	plan, err := format.NewMessagePlan(o.Options)
	if err != nil {
		return nil, err
	}
	r := &Reader{options: o, plan: plan, needsText: o.AsLines || o.RowsAsJSON}
	var registry *avro.Registry
	if o.Registry != "" {
		if registry, err = avro.NewRegistry(o.Registry); err != nil {
			return nil, fmt.Errorf("--schema-registry: %w", err)
		}
	}
	switch {
	case o.Name != format.Avro && registry != nil:
		return nil, fmt.Errorf("--schema-registry is for --format avro, but the format is %s", o.Name)
	case o.Name != format.Avro || !plan.ReadsValue() && !r.needsText:
		return r, nil
	case registry == nil:
		return nil, errors.New("--format avro needs --schema-registry URL, to find the schema of each value")
	case o.CDC != "":
		r.needsText = true // A change's row is a piece of it.
	case plan.ReadsValue():
		r.selection = avro.Select(plan.Paths()...)
	}
	r.registry = registry
	return r, nil
}

// NewDecoder returns a decoder for one goroutine.
func (r *Reader) NewDecoder() *Decoder { return &Decoder{reader: r} }
