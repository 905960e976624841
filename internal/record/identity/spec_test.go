package identity

import (
	"bytes"
	"fmt"
	"strings"
	"testing"

	"example.com/nodup"
)

func mustParse(t *testing.T, text string) Spec {
	t.Helper()
	s, err := Parse(text)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func jsonKey(t *testing.T, spec, record string) ([]byte, error) {
	t.Helper()
	s := mustParse(t, spec)
	var r Record
	if err := r.ReadJSON(SelectJSON(s.Fields()), []byte(record)); err != nil {
		t.Fatal(err)
	}
	return s.AppendKey(nil, &r)
}

func keyOf(parts ...string) (key []byte) {
	for _, part := range parts {
		key = nodup.AppendKeyPart(key, []byte(part))
	}
	return key
}

func TestJSONKeys(t *testing.T) {
	long := strings.Repeat("x", MaxKeyBytes)
	for _, test := range []struct {
		spec, record string
		want         []byte
	}{
		{``, `{"a": "` + long + `"}`, keyOf(`{"a": "` + long + `"}`)},
		{`a`, `{"a":"` + long + `"}`, keyOf(long)},
		{`a,b,c,d`, `{"d":"007","c":true,"b":"\u0037","a":7.0}`, keyOf("7", "7", "true", "007")},
		{`a,b`, `{"a":0,"b":false}`, keyOf("0", "false")},
		{`a`, `{"a":" X "}`, keyOf(" X ")},
		{`a.b.c`, `{"a.b.c":3,"a":{"b.c":2,"b":{"c":1}}}`, keyOf("1")},
		{`a.b.c`, `{"a.b.c":3,"a":{"b.c":2}}`, keyOf("2")},
		{`a.b.c`, `{"a.b.c":3,"a.b":{"c":4}}`, keyOf("4")},
		{`a.b.c`, `{"a.b.c":3,"a":null}`, keyOf("3")},
		{`"a.b"`, `{"a":{"b":1},"a.b":2}`, keyOf("2")},
		{`a.b.c.d.e.f.g.h.i`, `{"a.b.c.d.e.f.g.h.i":1}`, keyOf("1")},
		{`items[1].sku`, `{"items":[{"sku":"x"},{"sku":"y"}]}`, keyOf("y")},
		{`items[1].sku`, `{"items[1].sku":"z"}`, keyOf("z")},
		{`[1],[0]`, `["a","b"]`, keyOf("b", "a")},
		{`a|b|c`, `{"a":null,"b":"","c":5}`, keyOf("5")},
		{`a,b?,c?,d?,e?,f?`, `{"a":1,"c":null,"d":"","e":{ },"f":[]}`, keyOf("1", "", "", "", "", "")},
		{`a,Paid?`, `{"a":1,"Paid?":"no"}`, keyOf("1", "no")},
		{`a,a.x`, `{"a":{"y":1.0, "x":"2"}}`, append(nodup.AppendKeyStructure(nil, []byte(`{"x":"2","y":1}`)), keyOf("2")...)},
	} {
		if got, err := jsonKey(t, test.spec, test.record); err != nil || !bytes.Equal(got, test.want) {
			t.Errorf("%s of %.60s: got %.60q, %v; want %.60q", test.spec, test.record, got, err, test.want)
		}
	}
}

func TestInvalidRecords(t *testing.T) {
	half := strings.Repeat("x", MaxKeyBytes/2+1)
	for _, test := range []struct{ spec, record, want string }{
		{`id`, `{"a":1,"b\u001b":2}`, `key part id is missing; the record has "a", "b\x1b"`},
		{`id`, `{"m":{"id":1},"ID":1}`, `key part id is missing (did you mean "ID"?); the record has "m", "ID"`},
		{`id`, `{"m":{"id":1}}`, `key part id is missing (did you mean "m.id"?); the record has "m"`},
		{`a.b`, `{"a":{"b":1},"a":{}}`, `key part a.b is missing; the record has "a", "a"`},
		{`id`, `{"id":null}`, `key part id is null`},
		{`id`, `{"id":[ ]}`, `key part id is empty`},
		{`id`, ` 12`, `key part id is missing; the record is a number`},
		{`a?,b?`, `{}`, `no part of the key is present: a? is missing; the record is an empty object`},
		{`a,b`, `{"a":"` + half + `","b":"` + half + `"}`, `the key is longer than 64 KiB`},
		{`a`, `{"a":["` + half + `","` + half + `",1]}`, `key part a: the value is longer than 64 KiB`},
		{`a`, `{"a":1e9999999999999999999}`, `key part a: a number's exponent has more than 18 digits`},
	} {
		if key, err := jsonKey(t, test.spec, test.record); len(key) > 0 || err == nil || err.Error() != test.want {
			t.Errorf("%s of %.60s: got %.60q, %v; want %s", test.spec, test.record, key, err, test.want)
		}
	}
}

func TestMissingIsBounded(t *testing.T) {
	record := "{" + strings.Repeat(`"`+strings.Repeat("n", 1000)+`":1,`, 1000) + `"z":1}`
	if _, err := jsonKey(t, "id", record); err == nil || len(err.Error()) > 1500 {
		t.Errorf("got %.2000v", err)
	}
}

func TestFieldsBesideTheKey(t *testing.T) {
	s := mustParse(t, "id")
	var r Record
	fields := append(s.Fields(), mustParse(t, "t,ok,row,none").Fields()...)
	if err := r.ReadJSON(SelectJSON(fields), []byte(`{"id":"a","t":1.50,"ok":true,"row":[1]}`)); err != nil {
		t.Fatal(err)
	}
	for i, want := range []struct {
		text string
		kind Kind
	}{{"a", Text}, {"1.5", Number}, {"true", Boolean}, {"[1]", Structure}, {"", Absent}} {
		if text, kind, err := r.Field(i); err != nil || string(text) != want.text || kind != want.kind {
			t.Errorf("field %d: got %q, %d, %v; want %v", i, text, kind, err, want)
		}
	}
	if key, err := s.AppendKey(nil, &r); err != nil || !bytes.Equal(key, keyOf("a")) {
		t.Errorf("got key %q, %v", key, err)
	}
}

func TestSelectColumns(t *testing.T) {
	for _, test := range []struct{ spec, columns, want string }{
		{`id,meta.id,items[0]`, `items[0],meta.id,id`, `[[2] [1] [0]]`},
		{`id`, `ID,id`, `[[1]]`},
		{`order id`, `x, Order ID `, `[[1]]`},
		{`a|b|c,d?`, `c,a`, `[[1 0] []]`},
		{`id,Paid?`, `id,Paid?`, `[[0] [1]]`},
		{"caf\xe9", "caf\xe8,CAF\xe9", `[[1]]`},
		{`id`, `ID,Id`, `"id" could be column 1, "ID", or column 2, "Id"; spell it exactly, or rename one of them`},
		{`id`, `a,b`, `there is no column id; the columns are "a", "b"`},
		{`id?`, `a`, `there is no column id?; the columns are "a"`},
	} {
		s, err := SelectColumns(mustParse(t, test.spec).Fields(), strings.Split(test.columns, ","))
		got := fmt.Sprint(err)
		if err == nil {
			got = fmt.Sprint(s.slots)
		}
		if got != test.want {
			t.Errorf("%s in %s: got %s, want %s", test.spec, test.columns, got, test.want)
		}
	}
}
