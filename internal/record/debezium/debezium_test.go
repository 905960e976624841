package debezium_test

import (
	"encoding/base64"
	"encoding/json"
	"errors"
	"math/big"
	"testing"

	"pgregory.net/rapid"

	"example.com/nodup/internal/record/debezium"
)

const (
	placeholder = `"__debezium_unavailable_value"`
	asNumbers   = "[95,95,100,101,98,101,122,105,117,109,95,117,110,97,118,97,105,108,97,98,108,101,95,118,97,108,117,101]"
)

func TestPlaceholders(t *testing.T) {
	for raw, want := range map[string]bool{
		placeholder:              true,
		"[ " + placeholder + "]": true,
		asNumbers:                true,
		`"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`:                            true,
		`["X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="]`:                          true,
		`"5f5f646562657a69756d5f756e617661696c61626c655f76616c7565"`:            true,
		`["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`:                              true,
		"{" + placeholder + ": " + placeholder + "}":                            true,
		`"{\"__debezium_unavailable_value\":\"__debezium_unavailable_value\"}"`: true,

		`"b68a35a7-17ad-35b3-af2a-ae46edb4545a"`: false,
		`"see __debezium_unavailable_value"`:     false,
		"[" + placeholder + `,"b"]`:              false,
		asNumbers[:len(asNumbers)-1] + ",1]":     false,
	} {
		if got := debezium.IsPlaceholder([]byte(raw)); got != want {
			t.Errorf("%s: got %v", raw, got)
		}
		if want && !debezium.MayHoldPlaceholder([]byte(`{"v":`+raw+`}`)) {
			t.Errorf("the quick test misses %s", raw)
		}
	}
}

func TestFillingLeavesTheRestAsItIs(t *testing.T) {
	row := []byte(`{"a": ` + placeholder + `, "n":1.50, "b":` + asNumbers + ` }`)
	got, err := debezium.FillPlaceholders(nil, row, []byte(`{"b":[7],"a":"x"}`))
	if want := `{"a": "x", "n":1.50, "b":[7] }`; err != nil || string(got) != want {
		t.Errorf("got %s, %v; want %s", got, err, want)
	}
	for _, earlier := range []string{"", `{"a":"x"}`, `{"a":"x","b":null}`, string(row)} {
		if _, err := debezium.FillPlaceholders(nil, row, []byte(earlier)); !errors.Is(err, debezium.ErrNoEarlierValue) {
			t.Errorf("after %s: got %v", earlier, err)
		}
	}
}

func named(t interface{ Fatal(...any) }, name, parameters string) *debezium.Type {
	parsed, err := new(debezium.Cache).Parse([]byte(`{"name":"` + name + `","parameters":{` + parameters + `}}`))
	if err != nil {
		t.Fatal(err)
	}
	return parsed
}

const (
	decimal = "org.apache.kafka.connect.data.Decimal"
	data    = "io.debezium.data."
	times   = "io.debezium.time."
	refused = "refused"
)

var examples = []struct{ name, parameters, raw, want string }{
	{decimal, `"scale":"2"`, `"B88="`, "19.99"},
	{decimal, `"scale":"2"`, `"\/w=="`, "-0.01"},
	{decimal, `"scale":"-2"`, `"AQ=="`, "1e2"},
	{decimal, `"scale":"2"`, `19.99`, "19.99"},
	{decimal, `"scale":"2"`, `"19.99"`, refused},
	{decimal, `"scale":"2"`, `""`, refused},
	{decimal, `"scale":"2000000000"`, `"AQ=="`, refused},
	{decimal, ``, `"B88="`, refused},
	{data + "VariableScaleDecimal", ``, `{"scale":1,"value":"Dw=="}`, "1.5"},
	{data + "VariableScaleDecimal", ``, `{"value":"Dw=="}`, refused},
	{times + "Date", ``, `2932896`, "9999-12-31"},
	{times + "Date", ``, `-735160`, "0044-03-15 BC"},
	{times + "Date", ``, `-2147472691`, "-infinity"},
	{times + "Date", ``, `9223372036854775807`, refused},
	{times + "Date", ``, `1.5`, refused},
	{times + "IsoDate", ``, `"2026-03-01Z"`, "2026-03-01"},
	{times + "Timestamp", ``, `-1`, "1969-12-31 23:59:59.999"},
	{times + "Timestamp", ``, `-9223372036832400`, "-infinity"},
	{times + "MicroTimestamp", ``, `2678400000000`, "1970-02-01 00:00:00"},
	{times + "MicroTimestamp", ``, `253402214400000000`, "9999-12-31 00:00:00"},
	{times + "MicroTimestamp", ``, `9223372036825200000`, "infinity"},
	{times + "NanoTimestamp", ``, `1000000001`, "1970-01-01 00:00:01.000000001"},
	{times + "ZonedTimestamp", ``, `"+12345-01-01T00:00:00Z"`, "12345-01-01T00:00:00Z"},
	{times + "ZonedTimestamp", ``, `"-0043-03-15T12:00:00Z"`, "0044-03-15T12:00:00Z BC"},
	{times + "ZonedTimestamp", ``, `5`, refused},
	{times + "Time", ``, `34200010`, "09:30:00.01"},
	{times + "MicroTime", ``, `-3020399000000`, "-838:59:59"},
	{times + "NanoTime", ``, `1`, "00:00:00.000000001"},
	{times + "MicroDuration", ``, `-9223372036854775808`, "-2562047788:00:54.775808"},
	{"avro.timestamp-millis", ``, `0`, "1970-01-01 00:00:00Z"},
	{data + "Bits", `"length":"12"`, `"/AI="`, "001011111100"},
	{data + "Bits", `"length":"2147483647"`, `"BQ=="`, "101"},
	{data + "geometry.Point", ``, `{"x":1.5,"y":-2,"wkb":null}`, "(1.5,-2)"},
	{data + "geometry.Geometry", ``, `{"wkb":"AQI=","srid":4326}`, "SRID=4326;0102"},
	{data + "SparseDoubleVector", ``, `{"dimensions":5,"vector":[[1,0.5],[3,2.0]]}`, "{1:0.5,3:2.0}/5"},
}

func TestValuesAsText(t *testing.T) {
	for _, c := range examples {
		text, err := named(t, c.name, c.parameters).AppendText(nil, []byte(c.raw))
		if err != nil {
			text = []byte(refused)
		}
		if string(text) != c.want {
			t.Errorf("%s as %s: got %s, %v; want %s", c.raw, c.name, text, err, c.want)
		}
	}
}

func TestDecimalsKeepTheirValue(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		unscaled := rapid.SliceOfN(rapid.Byte(), 1, 24).Draw(t, "bytes")
		scale := rapid.IntRange(0, 60).Draw(t, "scale")
		whole := big.NewInt(int64(int8(unscaled[0])))
		for _, b := range unscaled[1:] {
			whole.Add(whole.Lsh(whole, 8), big.NewInt(int64(b)))
		}
		want := new(big.Rat).SetFrac(whole, new(big.Int).Exp(big.NewInt(10), big.NewInt(int64(scale)), nil))

		kind := debezium.Type{Kind: debezium.Decimal, Scale: scale, HasScale: true}
		text, err := kind.AppendText(nil, []byte(`"`+base64.StdEncoding.EncodeToString(unscaled)+`"`))
		got, ok := new(big.Rat).SetString(string(text))
		if err != nil || !ok || got.Cmp(want) != 0 {
			t.Fatalf("got %s, %v; want %s", text, err, want)
		}
	})
}

func FuzzValues(f *testing.F) {
	for _, c := range examples {
		f.Add([]byte(`{"name":"`+c.name+`","parameters":{`+c.parameters+`}}`), []byte(c.raw))
	}
	f.Add([]byte(`{"type":"struct","fields":[{"field":"a","type":"array","items":{"name":"io.debezium.time.Date"}}]}`), []byte(`{"a":[1,null],"b":2}`))
	f.Fuzz(func(t *testing.T, schema, text []byte) {
		var raw json.RawMessage
		kind, err := new(debezium.Cache).Parse(schema)
		if err != nil || kind == nil || json.Unmarshal(text, &raw) != nil {
			return
		}
		_, _ = kind.AppendText(nil, raw)
		if plain, err := kind.AppendJSON(nil, raw); err == nil && !json.Valid(plain) {
			t.Errorf("%s became %s", raw, plain)
		}
	})
}
