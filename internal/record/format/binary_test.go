package format_test

import (
	"io"
	"strings"
	"testing"
	"testing/iotest"

	"example.com/nodup/internal/record/format"
)

// These are the first bytes of files from pyarrow, fastavro, DuckDB, openpyxl and Python's own modules.
func TestBinaryFormatsAreRefused(t *testing.T) {
	for start, kind := range map[string]string{
		"PAR1\x15\x04\x15\xc0\x0c\x15\xba\x06L": "Parquet",
		"ORC\n\x06\x12\x04\x08dP\x00\n":         "ORC",
		"ORC\x11\x00\x00\n\x06":                 "ORC",
		"ORC\x08\x03\x10\x00":                   "ORC",
		"Obj\x01\x04\x14avro.codec\x08null":     "Avro",
		"ARROW1\x00\x00\xff\xff":                "Arrow",
		"\xff\xff\xff\xff\xa8\x00":              "Arrow",
		"}3\xb5\x8e\xc4\xa9|iDUCK\xe7\x03\x00":  "DuckDB",
		"SQLite format 3\x00\x10":               "SQLite",
		"PK\x03\x04\x14\x00":                    "ZIP",
		"BZh91AY&SYc>":                          "bzip2",
		"\xfd7zXZ\x00\x00":                      "xz",
		"\x04\"M\x18h@":                         "LZ4",
		"\x1f\x8b\x08\x00":                      "gzip",

		"name" + strings.Repeat("\x00", 253) + "ustar\x0000": "tar",
	} {
		for _, name := range []format.Name{format.Lines, format.JSONL, format.CSV} {
			_, _, _, err := format.Text(iotest.OneByteReader(strings.NewReader(start)), format.Options{Name: name})
			if err == nil || !strings.HasPrefix(err.Error(), "this is "+kind) {
				t.Errorf("%q as %s gave %v, want it refused as %s", start, name, err, kind)
			}
		}
	}
}

func TestTextThatBeginsLikeABinaryFormatIsRead(t *testing.T) {
	for _, text := range []string{
		"PAR1", "PAR1234\nPAR1235\n", "PARENT,CHILD\r\n1,2\r\n", "ORC\nELF\n", "ORCL\t17.5\n", "ORCL\x0117.5\n", "Obj\x01ect\n",
		"ORC \x1b[31mfailed\n", "a rubberDUCK\n", "01234567DUCK\n", "PK\n", "BZh\n", strings.Repeat("m", 257) + "ustard\n",
	} {
		r, _, _, err := format.Text(strings.NewReader(text), format.Options{Name: format.Lines})
		if err != nil {
			t.Errorf("%q: %v", text, err)
			continue
		}
		if got, err := io.ReadAll(r); err != nil || string(got) != text {
			t.Errorf("%q was read as %q, %v", text, got, err)
		}
	}
}
