package nodup_test

import (
	"strings"
	"testing"
	"time"

	"example.com/nodup"
	"example.com/nodup/exact"
	"example.com/nodup/internal/testing/testenv"
)

type idleProcessor struct{ nodup.State }

func (idleProcessor) Process(*nodup.Batch) error { return nil }

func TestPipelineRefusesWrongFields(t *testing.T) {
	for want, spoil := range map[string]func(*nodup.Pipeline){
		"no Source":      func(p *nodup.Pipeline) { p.Source = nil },
		"neither":        func(p *nodup.Pipeline) { p.Store = nil },
		"both":           func(p *nodup.Pipeline) { p.Processor = idleProcessor{p.Store} },
		`sink "out"`:     func(p *nodup.Pipeline) { p.Sinks = map[string]nodup.Sink{"out": nil} },
		"Workers is -1":  func(p *nodup.Pipeline) { p.Workers = -1 },
		"MaxDelay":       func(p *nodup.Pipeline) { p.MaxDelay = -time.Second },
		"negative TTL":   func(p *nodup.Pipeline) { p.Horizon.TTL = -time.Second },
		"not EveryBatch": func(p *nodup.Pipeline) { p.Interval = -time.Second },
		"IdleInterval":   func(p *nodup.Pipeline) { p.IdleInterval = -time.Second },
		"not JSON":       func(p *nodup.Pipeline) { p.Job = []byte("a note") },
	} {
		store, err := exact.Open("", exact.Options{Shards: 1})
		testenv.Check(t, err)
		source := &listSource{keys: []string{"a"}, size: 1}
		p := &nodup.Pipeline{Source: source, Store: store}
		spoil(p)
		err = p.Run(t.Context())
		if err == nil || !strings.Contains(err.Error(), want) || source.read > 0 {
			t.Errorf("got %v after %d events, want %q before any", err, source.read, want)
		}
		testenv.Check(t, store.Close())
	}
}
