package format

import (
	"fmt"
	"strings"
	"testing"
)

var headTests = []struct {
	name            Name
	key, head, want string // want is the columns and the notice, or the error
}{
	{CSV, "", "a,b\n1,2\n", "a+b"},
	{CSV, "", "a,b", "a+b"},
	{CSV, "", "\n;;\n\"a\";\"b\"\n1,5;2,5\n", "a+b"},
	{CSV, "", "a, b, c;d\n1;2\n3;4\n", "a, b, c+d"},
	{CSV, "", "a|b\n1|2\n", "a+b"},
	{CSV, "", "a\tb\n", "a+b"},
	{CSV, "", "sep=;\r\na,b;c\r\n", "a,b+c"},
	{CSV, "", "a, \"b, c\"\n", "a+b, c"},
	{CSV, "", "a, b,c\n", "a+ b+c"},
	{TSV, "", "a,b\n1,2\n", "a,b"},
	{TSV, "b", "a,b\n1,2\n", "a+b"},

	{CSV, "", "Sales report\nname,city\nBob,Rome\n", "name+city; skipped 1 line above the header"},
	{CSV, "", "Sales,,\nid,b,c\n1,2,3\n", "id+b+c; skipped 1 line above the header"},
	{CSV, "", "Sales report\nMade by Ann\n\nname;city\nBob;Rome\n", "name+city; skipped 3 lines above the header"},
	{CSV, "", "name\nBob\nSmith, John\nDoe, 3\n", "name"},
	{CSV, "", "tags\na|b\nc|d\n", "tags"},
	{CSV, "", "a,b\n1,2,3\n4,5,6\n", "a+b"},
	{CSV, "", "Sales report\n1,2\n3,4\n", "Sales report"},
	{CSV, "", "Full name;City\nSmith, J;Rome\nDoe, J;Oslo\nPoe, E\n", "Full name+City"},

	{CSV, "id", "Report, March\nBy,Ann\n\n ID ;b\n1;2\n", " ID +b; skipped 3 lines above the header"},
	{CSV, "id,c?", "id,b\n", "id+b; there is no column for the optional key part c?"},
	{CSV, "name", "field,type,size\nid,int,4\nname,text,9\n", `there is no column name; the columns are "field", "type", "size"`},
	{CSV, "x", "a;b\n1;2\n", `there is no column x; the columns are "a", "b"`},
	{CSV, "id", "id,id\n", `"id" could be column 1, "id", or column 2, "id"; spell it exactly, or rename one of them`},
	{CSV, "a", "a,\"b\n1,2\n", "in the header, the quote that opens field 2 is never closed"},
}

func TestDetectTable(t *testing.T) {
	for _, test := range headTests {
		l, err := Detect([]byte(test.head), false, options(t, test.name, test.key))
		got := fmt.Sprint(err)
		if l != nil {
			got = strings.TrimSuffix(strings.Join(l.columns, "+")+"; "+l.Notice, "; ")
		}
		if got != test.want {
			t.Errorf("%q with key %q:\n got %s\nwant %s", test.head, test.key, got, test.want)
		}
	}
}

func TestGivenDelimiter(t *testing.T) {
	l := detect(t, "\na,b:c\r\n1,2:3\r\n", Options{Name: CSV, Delimiter: ':'})
	if l.Start != 8 || string(l.Header) != "a,b:c\r\n" || l.columns[0] != "a,b" {
		t.Errorf("got %+v", l)
	}
}

func TestDetectWaitsOnlyWhenItMust(t *testing.T) {
	for _, test := range []struct {
		name        Name
		key, head   string
		more, waits bool
	}{
		{JSONL, "id", " \r\n", false, true},
		{JSONL, "id", "{}\n", true, false},
		{CSV, "id", "sep=;\n\n", false, true},
		{CSV, "id", "id,na", true, true},
		{CSV, "id", "id,\"na\n", true, true},
		{CSV, "id", "Title\n", true, true},
		{CSV, "id", "id,name\n", true, false},
		{CSV, "", "id,name\n", true, true},
		{CSV, "", strings.Repeat("a,b\n", sampleRows), true, false},
	} {
		if l, err := Detect([]byte(test.head), test.more, options(t, test.name, test.key)); err != nil || (l == nil) != test.waits {
			t.Errorf("%v: got %v, %v", test, l, err)
		}
	}
}

func TestSameColumns(t *testing.T) {
	l := detect(t, "id,Full name\n", Options{Name: CSV})
	for header, want := range map[string]bool{
		"id,Full name": true, utf8BOM + "\"ID\", \"full NAME \"\r\n": true,
		"Full name,id\n": false, "id;Full name\n": false, "id,Full name,\n": false, "id\n": false, "": false,
	} {
		if l.SameColumns([]byte(header)) != want {
			t.Errorf("%q: want %t", header, want)
		}
	}
}

func FuzzDetect(f *testing.F) {
	for _, test := range headTests {
		f.Add([]byte(test.head))
	}
	var all []Options
	for _, name := range []Name{CSV, TSV, JSONL} {
		all = append(all, options(f, name, ""), options(f, name, "id|a[0].b,c?"))
	}
	var d Decoder
	f.Fuzz(func(t *testing.T, head []byte) {
		for _, o := range all {
			l, _ := Detect(head, false, o)
			if l == nil {
				continue
			}
			if !l.SameColumns(l.Header) {
				t.Fatalf("%q differs from itself", l.Header)
			}
			summaries(t, &d, l, head[l.Start:], 1)
		}
	})
}
