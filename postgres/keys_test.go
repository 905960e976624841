package postgres_test

import (
	"slices"
	"testing"

	"example.com/nodup"
	"example.com/nodup/postgres"
)

func TestKeysAreSpeltAsTheirColumnsSpellThem(t *testing.T) {
	const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
	for _, c := range []struct{ column, stored, same, other, refused string }{
		{"uuid", uuid, "A0EEBC999C0B4EF8BB6D6BB9BD380A11", "b" + uuid[1:], "7"},
		{"integer", "7", "007", "70", "7.5"},
		{"numeric", "7.50", "7.5", "7.51", "seven"},
		{"numeric(5,2)", "7.5", "7.499", "7.51", "1000"},
		{"timestamptz", "2026-01-01 12:00Z", "1767268800000", "2026-01-01T12:00:01Z", "soon"},
		{"jsonb", `{"b": 1, "a": 2}`, `{"a":2,"b":1}`, `{"a":2}`, "{"},
		{"char(4)", "ab", "ab ", "ab  c", "\xff"},
		{"varchar(2)", "ab", "ab", "abc", ""},
		{"text", "007", "007", "7", ""},
	} {
		t.Run(c.column, func(t *testing.T) {
			b := newBench(t, "CREATE TABLE t (id "+c.column+"); INSERT INTO t VALUES ('"+c.stored+"'), (NULL)")
			keys, err := postgres.OpenKeys(t.Context(), b.conn, b.options(postgres.Options{}))
			b.must(err)
			var rows, events []nodup.Event
			b.must(keys.Scan(t.Context(), func(batch []nodup.Event) error {
				rows = append(rows, batch...)
				return nil
			}))
			if len(rows) != 2 || rows[0].Verdict != nodup.Unique || rows[1].Verdict != nodup.Invalid {
				t.Fatalf("the rows are %+v", rows)
			}
			for _, text := range []string{c.same, c.refused, c.other} {
				events = append(events, nodup.Event{Key: nodup.AppendKeyPart(nil, []byte(text))})
			}
			b.must(keys.Respell(t.Context(), events))
			if !slices.Equal(events[0].Key, rows[0].Key) || slices.Equal(events[2].Key, rows[0].Key) ||
				events[0].Err != nil || events[2].Err != nil || events[1].Verdict != nodup.Invalid {
				t.Errorf("the row has %q, and the events are %+v", nodup.KeyText(rows[0].Key), events)
			}
		})
	}
}
