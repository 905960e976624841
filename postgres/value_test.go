package postgres_test

import (
	"errors"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"example.com/nodup"
	"example.com/nodup/internal/record/order"
	"example.com/nodup/postgres"
)

var mirror = postgres.Options{KeepLast: true, Dialect: postgres.Debezium}

func ranked(op byte, lsn int, row string) []byte {
	return order.AppendChange(nil, &order.Change{Log: order.PostgreSQL, Op: op, LogPoint: order.LogPoint{Parts: []uint64{uint64(lsn)}}, Digest: order.Digest([]byte(row))})
}

// captured is a change from a connector. fields is the inside of the list of its row's fields in a schema, or empty.
func captured(id any, version int, connector, fields, row string) nodup.Event {
	e := changed(id, version, row)
	e.Change.Order = ranked('u', version, row)
	e.Change.Capture = &nodup.Capture{Op: 'u', Connector: []byte(connector)}
	if fields != "" {
		e.Change.Capture.Types = []byte(`{"type":"struct","fields":[{"field":"after","type":"struct","fields":[` + fields + `]}]}`)
	}
	return e
}

const (
	typeOfPrice = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2","connect.decimal.precision":"12"}`
	typeOfDay   = `"name":"io.debezium.time.Date"`
	typeOfMicro = `"name":"io.debezium.time.MicroTimestamp"`
)

// outcome is the text of v in the table's row, or else the event's fault.
func (b *bench) outcome(e nodup.Event) string {
	b.Helper()
	if e.Err != nil {
		return e.Err.Error()
	}
	var text string
	b.must(b.conn.QueryRow(b.Context(), "SELECT coalesce(v::text, 'null') FROM t WHERE id::text = $1", nodup.KeyText(e.Key)).Scan(&text))
	return text
}

// matches takes a want that begins with "!" for a piece of a fault.
func matches(got, want string) bool {
	piece, isFault := strings.CutPrefix(want, "!")
	return got == want || isFault && strings.Contains(got, piece)
}

func TestCapturedValues(t *testing.T) {
	b := newBench(t, "CREATE DOMAIN price AS numeric(12,2); CREATE DOMAIN instant AS timestamp(3)")
	for _, c := range []struct{ column, connector, declared, json, want string }{
		// The schema overrules the column.
		{"numeric(12,4)", "", typeOfPrice, `"B88="`, "19.9900"},
		{"numeric", "", typeOfPrice, `"1234"`, "-26588.24"},
		{"text", "", typeOfPrice, `"B88="`, "19.99"},
		{"jsonb", "", `"type":"array","items":{` + typeOfPrice + `}`, `["B88=",null]`, "[19.99, null]"},
		{"numeric(12,2)", "", `"type":"string"`, `"1234"`, "1234.00"},
		{"numeric", "", `"type":"string"`, `"NAN"`, "NaN"},
		{"timestamp(3)", "", typeOfMicro, `2678400000000`, "1970-02-01 00:00:00"},
		{"timestamptz", "", typeOfMicro, `0`, "1970-01-01 09:00:00+09"},
		{"timestamptz", "", typeOfDay, `1`, "1970-01-02 09:00:00+09"},
		{"bigint", "", typeOfMicro, `5`, "5"},
		{"timestamp", "", `"type":"int64"`, `1700000000`, "2023-11-14 22:13:20"},
		{"bigint", "", `"name":"io.debezium.data.Bits"`, `"AQI="`, "513"},
		{"bytea", "", `"type":"string"`, `"00ff"`, "!--column-format v=hex or base64"},
		{"bytea", "", `"type":"string"`, `"aGk="`, `\x6869`},

		// Without a schema, the column's type stands for the source's.
		{"price", "", "", `"B88="`, "19.99"},
		{"price[]", "", "", `["B88=",null]`, "{19.99,NULL}"},
		{"numeric(12,2)", "", "", `"19.99"`, "19.99"},
		{"numeric(12,2)", "", "", `"1234"`, "!--column-format v=digits or base64"},
		{"numeric", "", "", `"B88="`, "!give the column the source's scale"},
		{"numeric", "", "", `{"scale":1,"value":"Dw=="}`, "1.5"},
		{"timestamp", "postgresql", "", `253402214400000000`, "9999-12-31 00:00:00"},
		{"timestamp", "postgresql", "", `2678400000000`, "1970-02-01 00:00:00"},
		{"instant", "postgresql", "", `2678400000000`, "2054-11-16 00:00:00"},
		{"instant", "postgresql", "", `1700000000123456`, "!the source's precision"},
		{"instant", "postgresql", "", `-157766400000000`, "!the source's precision"},
		{"instant", "postgresql", "", `9223372036825200`, "infinity"},
		{"timestamp", "mysql", "", `1700000000000`, "2023-11-14 22:13:20"},
		{"timestamp", "mysql", "", `1700000000000000`, "2023-11-14 22:13:20"},
		{"timestamp", "mysql", "", `2678400000000`, "!as in timestamp(0)"},
		{"time(0)", "postgresql", "", `34200000`, "09:30:00"},
		{"time(0)", "mysql", "", `34200000000`, "09:30:00"},
		{"date", "", "", `2932896`, "9999-12-31"},
		{"date[]", "", "", `[-1,45323]`, "{1969-12-31,2094-02-02}"},
		{"bit(4)", "", "", `""`, "0000"},
		{"jsonb", "mongodb", "", `"text"`, `"text"`},
	} {
		b.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v " + c.column + ")")
		fields := ""
		if c.declared != "" {
			fields = `{"field":"v",` + c.declared + `}`
		}
		events := []nodup.Event{captured(1, 1, c.connector, fields, `{"id":1,"v":`+c.json+`}`)}
		b.decide(b.open(mirror), events...)
		if got := b.outcome(events[0]); !matches(got, c.want) {
			t.Errorf("%s into %s from %q as %s: got %s, want %s", c.json, c.column, c.connector, c.declared, got, c.want)
		}
	}
}

func TestValuesInDoubtGoByTheirColumn(t *testing.T) {
	const seconds, millis, micros = "1700000000", "1700000000000", "1700000000000000"
	const recent = "2023-11-14 22:13:20"
	const remedy = "!--column-format v="
	b := newBench(t, "")
	for _, c := range []struct {
		column  string
		dialect postgres.Dialect
		format  string
		values  []string
		want    []string
	}{
		{"timestamp", postgres.JSON, "", []string{"63072000000", "-157766400000", millis, "0"}, []string{"1972-01-01 00:00:00", "1965-01-01 00:00:00", recent, "1970-01-01 00:00:00"}},
		{"timestamp", postgres.JSON, "", []string{millis, seconds, "4102444800000"}, []string{recent, remedy, "2100-01-01 00:00:00"}},
		{"timestamp", postgres.JSON, "", []string{micros, "2678400000000", "253402214400000000"}, []string{recent, remedy, remedy}},
		{"timestamp", postgres.JSON, "", []string{"2678400000000", "253402214400000000"}, []string{remedy, remedy}},
		{"timestamp", postgres.JSON, "v=us", []string{"2678400000000", "253402214400000000"}, []string{"1970-02-01 00:00:00", "9999-12-31 00:00:00"}},
		{"timestamp[]", postgres.JSON, "*=s", []string{"[60]"}, []string{`{"1970-01-01 00:01:00"}`}},
		{"timestamp", postgres.JSON, "", []string{"20260301"}, []string{"2026-03-01 00:00:00"}},
		{"date", postgres.JSON, "", []string{"45323"}, []string{remedy}},
		{"date", postgres.JSON, "v=days", []string{"45323"}, []string{"2094-02-02"}},
		{"time", postgres.JSON, "", []string{"1200"}, []string{remedy}},
		{"time", postgres.JSON, "v=s", []string{"1200", `"1200"`}, []string{"00:20:00", "00:20:00"}},
		{"numeric(12,2)", postgres.Debezium, "", []string{`"1234"`, `"B88="`}, []string{"-26588.24", "19.99"}},
		{"numeric(12,2)", postgres.Debezium, "", []string{`"1234"`, `"19.99"`}, []string{"1234.00", "19.99"}},
		{"numeric(12,2)", postgres.Debezium, "v=digits", []string{`"1234"`}, []string{"1234.00"}},
		{"bytea", postgres.Debezium, "v=hex", []string{`"00ff"`, `"aGk="`}, []string{`\x00ff`, "!is not hex"}},
	} {
		b.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id int PRIMARY KEY, v " + c.column + ")")
		var events []nodup.Event
		for id, value := range c.values {
			events = append(events, keyed(id, `{"v":`+value+`}`))
		}
		b.decide(b.open(postgres.Options{Dialect: c.dialect, Formats: strings.Fields(c.format)}), events...)
		for i, e := range events {
			if got := b.outcome(e); !matches(got, c.want[i]) {
				t.Errorf("%s among %v into %s: got %s, want %s", c.values[i], c.values, c.column, got, c.want[i])
			}
		}
	}
}

const columnTypes = "SELECT string_agg(format_type(atttypid, atttypmod), '/' ORDER BY attnum) FROM pg_attribute WHERE attrelid = 't'::regclass AND attnum > 0"

func TestCreatedTableFollowsTheSourcesTypes(t *testing.T) {
	b := newBench(t, "")
	const rest = `},{"field":"id",` + typeOfDay + `},{"field":"t","name":"io.debezium.time.MicroTime"}`
	b.createWith(mirror, captured(1, 1, "mysql", `{"field":"n","type":"int16"},{"field":"v",`+typeOfPrice+rest, `{"id":1,"n":null,"v":"B88=","t":0}`))
	b.expect(columnTypes, `("date/smallint/numeric(12,2)/time without time zone")`)

	finer := strings.Replace(typeOfPrice, `"scale":"2"`, `"scale":"3"`, 1)
	wider := captured(2, 1, "mysql", `{"field":"n","type":"int64"},{"field":"v",`+finer+rest, `{"id":2,"n":70000,"v":"B88=","t":-1000000}`)
	err := pgx.BeginFunc(t.Context(), b.conn, func(tx pgx.Tx) error {
		table, err := postgres.OpenTable(t.Context(), tx, b.options(mirror))
		b.must(err)
		return table.Decide(t.Context(), tx, []nodup.Event{wider})
	})
	if !errors.Is(err, postgres.ErrNewField) {
		t.Fatalf("got %v for values that the columns would change", err)
	}
	b.createWith(mirror, wider)
	b.expect("SELECT * FROM t ORDER BY id", "(1970-01-02,,19.990,00:00:00)", "(1970-01-03,70000,1.999,-00:00:01)")
}

func TestKeysAreDecoded(t *testing.T) {
	b := newBench(t, "")
	for _, c := range []struct{ column, json, want string }{
		{"numeric(12,2)", `"B88="`, "(19.99)"},
		{"timestamp", `2678400000000`, `("1970-02-01 00:00:00")`},
		{"time", `1000000`, "(00:00:01)"},
	} {
		b.exec("DROP TABLE IF EXISTS t; CREATE TABLE t (id " + c.column + " PRIMARY KEY)")
		table, key, row := b.open(mirror), strings.Trim(c.json, `"`), `{"id":`+c.json+`}`
		b.decide(table, captured(key, 1, "", "", row))
		b.expect("SELECT * FROM t", c.want)
		deletion := captured(key, 2, "", "", row)
		deletion.Change.Delete = true
		b.decide(table, deletion)
		b.expect("SELECT * FROM t")
	}
}

func TestOpenTableCreatesAMissingTable(t *testing.T) {
	b := newBench(t, "")
	table := b.open(postgres.Options{Outbox: "o"})
	undo := errors.New("undo")
	err := pgx.BeginFunc(t.Context(), b.conn, func(tx pgx.Tx) error {
		_, err := table.Insert(t.Context(), tx, []byte(`{"id":"a","undone":1}`))
		b.must(err)
		return undo
	})
	b.same(fmt.Sprint(err), "undo")

	pool, err := pgxpool.New(t.Context(), b.conn.Config().ConnString())
	b.must(err)
	defer pool.Close()
	var writers sync.WaitGroup
	for writer := range 4 {
		writers.Go(func() {
			for id := range 10 {
				err := pgx.BeginFunc(t.Context(), pool, func(tx pgx.Tx) error {
					_, err := table.Insert(t.Context(), tx, fmt.Appendf(nil, `{"id":%d,"amount":12.50}`, id))
					return err
				})
				if err != nil {
					t.Errorf("writer %d: %v", writer, err)
				}
			}
		})
	}
	writers.Wait()
	b.must(b.insert(table, `{"id":10,"paid":true}`))
	b.expect(columnTypes, "(numeric/numeric/boolean)")
	b.expect("SELECT count(*), sum(amount), count(paid), (SELECT count(*) FROM o) FROM t", "(11,125.00,1,11)")
}
