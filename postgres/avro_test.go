package postgres_test

import (
	"math/big"
	"testing"
	"time"

	"github.com/hamba/avro/v2"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"

	"example.com/nodup"
	"example.com/nodup/internal/connector/kafka/message"
	"example.com/nodup/internal/record/format"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/postgres"
)

type object = map[string]any

// fromAvro returns the event that a topic gives for a value whose key is its id.
func (b *bench) fromAvro(cdc, schema string, value object) nodup.Event {
	registry := srfake.New()
	defer registry.Close()
	registry.SeedSchema("s", 1, 1, sr.Schema{Schema: schema})
	data, err := avro.Marshal(avro.MustParse(schema), value)
	b.must(err)
	key, err := identity.Parse("id")
	b.must(err)
	reader, err := message.NewReader(message.Options{
		Options: format.Options{Name: format.Avro, Key: key, Changes: true, RowsAsJSON: true, CDC: cdc}, Registry: registry.URL(),
	})
	b.must(err)
	events, err := reader.NewDecoder().Decode(b.Context(), []*kgo.Record{{Value: append([]byte{0, 0, 0, 0, 1}, data...)}}, nil)
	b.must(err)
	b.must(events[0].Err)
	return events[0]
}

func (b *bench) createWith(o postgres.Options, e nodup.Event) {
	table, err := postgres.CreateTable(b.Context(), b.conn, b.options(o), []nodup.Event{e})
	b.must(err)
	b.same(b.decide(table, e), "u")
}

func TestAvroLogicalTypes(t *testing.T) {
	b := newBench(t, "")
	february := time.Date(1970, 2, 1, 0, 0, 0, 0, time.UTC)
	b.createWith(postgres.Options{Dialect: postgres.Avro}, b.fromAvro("", `{"type":"record","name":"R","fields":[
		{"name":"id","type":"bytes"},
		{"name":"at","type":{"type":"long","logicalType":"timestamp-micros"}},
		{"name":"days","type":{"type":"array","items":{"type":"int","logicalType":"date"}}},
		{"name":"clock","type":{"type":"int","logicalType":"time-millis"}},
		{"name":"amount","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},
		{"name":"inner","type":{"type":"record","name":"I","fields":[{"name":"day","type":{"type":"int","logicalType":"date"}}]}},
		{"name":"next","type":["null","R"]},
		{"name":"n","type":["null","int"]}]}`,
		object{
			"id": []byte{0, 255}, "at": february, "days": []time.Time{february}, "clock": time.Minute,
			"amount": big.NewRat(1999, 100), "inner": object{"day": february}, "next": nil, "n": nil,
		}))
	b.expect(columnTypes, `("bytea/timestamp with time zone/date[]/time without time zone/numeric(9,2)/jsonb/jsonb/integer")`)
	b.expect("SELECT encode(id, 'hex'), at = '1970-02-01Z', days, clock, amount, t.inner->>'day' FROM t", "(00ff,t,{1970-02-01},00:01:00,19.99,1970-02-01)")
}

func TestDebeziumInAvro(t *testing.T) {
	b := newBench(t, "")
	e := b.fromAvro(format.Debezium, `{"type":"record","name":"Envelope","fields":[
		{"name":"after","type":{"type":"record","name":"Value","fields":[
			{"name":"id","type":{"type":"int","connect.type":"int16"}},
			{"name":"at","type":{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}},
			{"name":"doc","type":{"type":"string","connect.name":"io.debezium.data.Json"}},
			{"name":"flags","type":{"type":"bytes","connect.name":"io.debezium.data.Bits","connect.parameters":{"length":"4"}}},
			{"name":"qty","type":{"type":"record","name":"VariableScaleDecimal","namespace":"io.debezium.data","fields":[
				{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}}]}},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":"long"}]}},
		{"name":"op","type":"string"}]}`,
		object{"op": "c", "source": object{"lsn": int64(1)}, "after": object{
			"id": 7, "at": int64(253402214400000000), "doc": `{"a":1}`, "flags": []byte{5}, "qty": object{"scale": 1, "value": []byte{15}},
		}})
	e.Key = nodup.AppendKeyPart(nil, []byte("7"))
	b.createWith(mirror, e)
	b.expect("SELECT id, at::date, doc->'a', flags, qty FROM t", "(7,9999-12-31,1,0101,1.5)")
}
