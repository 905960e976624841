package codec

import (
	"bytes"
	"testing"
	"time"

	"example.com/nodup/internal/sql/types"
)

// Whatever a reader takes must come back the same once it is written.
func FuzzReadAndWrite(f *testing.F) {
	f.Add(uint8(0), []byte(`[{"s":"\u0000\ud800","n":"1.005","a":[1,null],"m":{"k":{"k":1e3},"k":null}}, {}]`))
	f.Add(uint8(1), []byte("\"a,\"\"b\n\",-.5,1;;2\r\n"))
	f.Add(uint8(2), []byte(`{"payload":{"op":"u","before":{"s":{"x": 1}},"after":{"m":{"":{}}}}}`))
	text := types.Of(types.String)
	all := []Column{
		{Field: types.Field{Name: "s", Type: text}},
		{Field: types.Field{Name: "n", Type: types.DecimalOf(30, 2)}, At: 1},
		{Field: types.Field{Name: "a", Type: types.Holding(types.Array, types.Of(types.Int))}, At: 2},
		{Field: types.Field{Name: "m", Type: types.Holding(types.Map, text, types.Holding(types.Map, text, types.Of(types.Double)))}, At: 3},
	}
	f.Fuzz(func(t *testing.T, kind uint8, record []byte) {
		format, columns := Format{Name: []Name{JSON, CSV, Debezium}[kind%3], Delimiter: ',', Separator: ";"}, all
		if format.Name == CSV {
			columns = all[:3]
		}
		w, row, again := NewWriter(format, columns, time.UTC), make([]types.Value, 4), make([]types.Value, 4)
		_ = read(NewReader(format, columns), record, row, func(op Op) error {
			first, _ := w.Append(nil, op, row)
			var second []byte
			err := read(NewReader(format, columns), first, again, func(op Op) (err error) {
				second, err = w.Append(nil, op, again)
				return err
			})
			if err != nil || !bytes.Equal(first, second) {
				t.Fatalf("%q is written as %q, and then %q, %v", record, first, second, err)
			}
			return nil
		})
	})
}

// read takes a change for the insert of its new row.
func read(r *Reader, record []byte, row []types.Value, emit func(Op) error) error {
	if r.Name != Debezium {
		return r.Read(record, row, emit)
	}
	if err := r.ScanChange(record); err != nil {
		return err
	}
	if _, err := r.After(row); err != nil {
		return err
	}
	return emit(Insert)
}

var plainRecords = map[string]bool{
	`{"s":"é","n":-0.50,"t":"2025-03-10 09:30:00.01Z","b":true,"i":0}`:   true,
	`{"s":"é","n":0.50,"t":"2025-03-10 09:30:00Z","b":false,"i":10}`:     true,
	`{"s":"é","n":-0.00,"t":"2025-03-10 09:30:00Z","b":true,"i":0}`:      false,
	`{"s":"é","n":0.5,"t":"2025-03-10 09:30:00Z","b":true,"i":0}`:        false,
	`{"s":"é","n":1500,"t":"2025-03-10 09:30:00Z","b":true,"i":0}`:       false,
	`{"s":"é","n":0.50,"t":"2025-03-10 09:30:00.010Z","b":true,"i":0}`:   false,
	`{"s":"é","n":0.50,"t":"2025-03-10T09:30:00Z","b":true,"i":0}`:       false,
	`{"s":"é","n":0.50,"t":"2025-03-10 09:30:00Z","b":"true","i":0}`:     false,
	`{"s":"é","n":0.50,"t":"2025-03-10 09:30:00Z","i":0,"b":true}`:       false,
	`{"s":"é","n":0.50,"t":"2025-03-10 09:30:00Z","b":true,"i":0,"x":1}`: false,
	`{"s":1,"n":0.50,"t":"2025-03-10 09:30:00Z","b":true,"i":0}`:         false,
}

func FuzzVerbatim(f *testing.F) {
	for record := range plainRecords {
		f.Add([]byte(record))
	}
	var columns []Column
	for i, t := range []*types.Type{types.Of(types.String), types.DecimalOf(9, 2), types.Of(types.TimestampLTZ), types.Of(types.Boolean), types.Of(types.Int)} {
		columns = append(columns, Column{Field: types.Field{Name: "sntbi"[i : i+1], Type: t}, At: i})
	}
	f.Fuzz(func(t *testing.T, record []byte) {
		r, w, row := NewReader(Format{Name: JSON}, columns), NewWriter(Format{Name: JSON}, columns, time.UTC), make([]types.Value, len(columns))
		_ = r.Read(record, row, func(op Op) error {
			written, _ := w.Append(nil, op, row)
			if verbatim := w.Verbatim(r, row); verbatim != nil && !bytes.Equal(verbatim, written) || verbatim == nil && plainRecords[string(record)] {
				t.Fatalf("%s is written as %s, and verbatim as %s", record, written, verbatim)
			}
			return nil
		})
	})
}

func TestATableKeepsCommandsFromTheTerminal(t *testing.T) {
	w := NewWriter(Format{Name: Table}, []Column{
		{Field: types.Field{Name: "s", Type: types.Of(types.String)}},
		{Field: types.Field{Name: "n", Type: types.Of(types.TinyInt)}, At: 1},
	}, time.UTC)
	got, _ := w.Append(w.Header(), Delete, []types.Value{types.Text([]byte("é\x1b[2J")), {}})
	want := "+----+----------------------+------+\n| op | s                    |    n |\n+----+----------------------+------+\n| -D | é\ufffd[2J                | NULL |"
	if string(got) != want {
		t.Errorf("got\n%s", got)
	}
}
