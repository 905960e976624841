package outbox_test

import (
	"os"
	"regexp"
	"testing"

	"example.com/nodup/internal/connector/outbox"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/testing/testenv"
)

// describe runs statements in a new schema, and returns all that the catalog then says of payment_outbox.
func describe(t *testing.T, statements func(pg.Name) string) (text string) {
	conn := testenv.Connect(t, testenv.Postgres(t))
	name, _, err := pg.Resolve(t.Context(), conn, "payment_outbox")
	if err != nil {
		t.Fatal(err)
	}
	if _, err := conn.Exec(t.Context(), statements(name)); err != nil {
		t.Fatal(err)
	}
	layout, err := outbox.Open(t.Context(), conn, name)
	if err != nil || layout.Migration() != nil {
		t.Fatalf("it needs %q; %v", layout.Migration(), err)
	}
	err = conn.QueryRow(t.Context(), `SELECT replace(string_agg(line, E'\n' ORDER BY line), current_schema(), '') FROM (
		SELECT concat_ws(' ', column_name, data_type, is_nullable, column_default, identity_generation, generation_expression) AS line
			FROM information_schema.columns WHERE table_schema = current_schema() AND table_name = 'payment_outbox'
		UNION ALL SELECT pg_get_indexdef(indexrelid) FROM pg_index WHERE indrelid = 'payment_outbox'::regclass
		UNION ALL SELECT concat_ws(' ', tgname, tgtype, prosrc) FROM pg_trigger JOIN pg_proc p ON p.oid = tgfoid WHERE tgrelid = 'payment_outbox'::regclass
		) AS lines`).Scan(&text)
	if err != nil {
		t.Fatal(err)
	}
	return text
}

func TestManualHasTheDefinition(t *testing.T) {
	manual, err := os.ReadFile("../../../docs/relay.md")
	if err != nil {
		t.Fatal(err)
	}
	block := regexp.MustCompile("CREATE TABLE payment_outbox[^`]*").Find(manual)
	got := describe(t, func(pg.Name) string { return string(block) })
	if want := describe(t, outbox.Definition); got != want {
		t.Errorf("the manual makes\n%s\nand nodup makes\n%s", got, want)
	}
}
