package format

import (
	"fmt"
	"strings"
	"testing"

	"example.com/nodup/internal/record/identity"
)

type fataler interface{ Fatalf(string, ...any) }

func options(t fataler, name Name, key string) Options {
	spec, err := identity.Parse(key)
	if err != nil {
		t.Fatalf("%v", err)
	}
	return Options{Name: name, Key: spec}
}

func detect(t fataler, head string, o Options) *Layout {
	l, err := Detect([]byte(head), false, o)
	if l == nil {
		t.Fatalf("%q has no layout: %v", head, err)
	}
	return l
}

func TestNames(t *testing.T) {
	for path, want := range map[string]Name{
		"a.jsonl": JSONL, "a.NDJSON": JSONL, "a.Json": JSON, "d.x/a.CSV": CSV, "a.tsv": TSV, "a.tab": TSV, "a.txt": "", "csv": "",
	} {
		if got, ok := ByExtension(path); got != want || ok != (want != "") {
			t.Errorf("%s: got %q, %t; want %q", path, got, ok, want)
		}
	}
}

func TestCheck(t *testing.T) {
	for _, test := range []struct {
		name      Name
		key       string
		delimiter byte
		want      string
	}{
		{CSV, `@timestamp,"@key"`, ';', "<nil>"},
		{Lines, "", 0, "<nil>"},
		{"", "", 0, "unknown format"},
		{Lines, "id", 0, "no fields"},
		{Avro, "id", 0, "Kafka messages, not files"},
		{JSONL, "id|@key", 0, "@key is for Kafka"},
		{CSV, "@header.id", 0, "@header.id is for Kafka"},
		{JSONL, "id", ';', "applies to csv"},
		{CSV, "id", '"', "cannot separate"},
	} {
		o := options(t, test.name, test.key)
		o.Delimiter = test.delimiter
		if got := fmt.Sprint(o.Check()); !strings.Contains(got, test.want) {
			t.Errorf("%v: got %s", test, got)
		}
	}
}
