package format

import (
	"bytes"
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"
)

var dialects = []dialect{
	{delimiter: ','}, {delimiter: ',', spaced: true}, {delimiter: ',', lenient: true},
	{delimiter: ',', spaced: true, lenient: true}, {delimiter: ' '},
}

var tableSeeds = []string{
	"a,b\n1,2", "\"a\"\"\",\"\"\r\n", "\"a\nb\",c\"d\n\"e\"f,\"g\n", "a, \"b\n\", c\n", "\"a,\"b\n\"\n", "\"a\"\r", ",\n\n\"\r\n\"\n",
}

// checkCut splits data at every byte. Cut must find the last of the records
// that reading the whole finds, and the pieces must decode as the whole does.
func checkCut(t fataler, d dialect, data []byte) {
	l := detect(t, "a,b\n", options(t, CSV, "a?,b?"))
	l.dialect = d
	ends := map[int]bool{}
	var r row
	for at := 0; at < len(data); {
		if end := lineEnd(data, at); isBlank(data[at:end], d.delimiter) {
			at = end
			r.fault = noFault
		} else {
			r.read(d, data[at:], 0)
			at += r.size
		}
		ends[at] = data[at-1] == '\n' && r.fault != unclosed
	}

	var decoder Decoder
	whole, want := summaries(t, &decoder, l, data, 1), 0
	for size := range len(data) + 1 {
		if ends[size] {
			want = size
			pieces := append(summaries(t, &decoder, l, data[:size], 1), summaries(t, &decoder, l, data[size:], 1+countLines(data[:size]))...)
			if !slices.Equal(pieces, whole) {
				t.Fatalf("%+v, %q split at %d: got %q, want %q", d, data, size, pieces, whole)
			}
		}
		if got := l.Cut(data[:size]); got != want {
			t.Fatalf("%+v: %q is cut at %d, want %d", d, data[:size], got, want)
		}
	}
}

func TestCutAgreesWithDecode(t *testing.T) {
	piece := rapid.SampledFrom([]string{`"`, `"`, `""`, ",", ", ", "\n", "\r", " ", "a"})
	rapid.Check(t, func(t *rapid.T) {
		data := strings.Join(rapid.SliceOfN(piece, 20, 80).Draw(t, "pieces"), "")
		for _, d := range dialects {
			checkCut(t, d, []byte(data))
		}
	})
}

func TestCutBeforeALongOpenField(t *testing.T) {
	l := detect(t, "a,b\n", Options{Name: CSV})
	if got := l.Cut([]byte("\"1\",2\n3,\"" + strings.Repeat("x\"\"\n", anchorBytes))); got != 6 {
		t.Errorf("cut at %d", got)
	}
}

func FuzzCut(f *testing.F) {
	for _, seed := range tableSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		for _, d := range dialects {
			checkCut(t, d, data[:min(len(data), 100)])
		}
	})
}

func FuzzRow(f *testing.F) {
	for _, seed := range tableSeeds {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		reference := csv.NewReader(bytes.NewReader(data))
		reference.FieldsPerRecord = -1
		var r row
		for rest := data; len(rest) > 0; rest = rest[r.size:] {
			r.read(dialect{delimiter: ','}, rest, len(rest)+1)
			if len(TrimEnding(rest[:r.size])) == 0 {
				continue
			}
			want, err := reference.Read()
			if errors.Is(err, csv.ErrBareQuote) {
				return
			}
			if (err == nil) != (r.fault == noFault) {
				t.Fatalf("%q: fault %d, but the reference says %v", rest, r.fault, err)
			}
			if err != nil {
				return
			}
			// The reference drops the CR of a CRLF inside quotes.
			if !slices.EqualFunc(r.cells, want, func(cell []byte, want string) bool {
				return strings.ReplaceAll(string(cell), "\r\n", "\n") == want
			}) {
				t.Fatalf("%q: got %q, want %q", rest, r.cells, want)
			}
		}
		if left, err := reference.Read(); !errors.Is(err, io.EOF) {
			t.Fatalf("%q: missed %q, %v", data, left, err)
		}
	})
}
