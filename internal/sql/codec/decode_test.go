package codec

import (
	"strings"
	"testing"
	"time"

	"example.com/nodup/internal/sql/types"
)

func TestCapturedValuesAreDecoded(t *testing.T) {
	const (
		price = `"name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
		micro = `"name":"io.debezium.time.MicroTimestamp"`
	)
	sized := func(k types.Kind, precision int) *types.Type { return &types.Type{Kind: k, Precision: precision} }
	amount := types.DecimalOf(12, 2)
	// A want that begins with "!" is a piece of an error.
	for _, c := range []struct {
		column                         *types.Type
		connector, declared, raw, want string
	}{
		{types.DecimalOf(12, 3), "", price, `"B88="`, `19.990`},
		{amount, "", price, `"1234"`, `-26588.24`},
		{amount, "", `"type":"string"`, `"1234"`, `1234.00`},
		{types.Of(types.String), "", price, `"B88="`, `"19.99"`},
		{types.Of(types.Double), "", price, `"B88="`, `19.99`},
		{sized(types.Timestamp, 3), "", micro, `253402214400000000`, `"9999-12-31 00:00:00"`},
		{sized(types.TimestampLTZ, 6), "", micro, `-1`, `"1969-12-31 23:59:59.999999Z"`},
		{sized(types.Timestamp, 3), "", micro, `9223372036825200000`, `!"infinity" is no TIMESTAMP`},
		{types.Of(types.BigInt), "", micro, `5`, `5`},
		{types.Of(types.Time), "", `"name":"io.debezium.time.Time"`, `60000`, `"00:01:00"`},
		{types.Of(types.Time), "", `"name":"io.debezium.time.ZonedTime"`, `"09:30:00Z"`, `"09:30:00"`},
		{types.Holding(types.Array, amount), "", `"type":"array","items":{` + price + `}`, `["B88=",null]`, `[19.99,null]`},

		{amount, "", "", `"B88="`, `19.99`},
		{amount, "", "", `"19.99"`, `19.99`},
		{amount, "", "", `{"scale":1,"value":"Dw=="}`, `1.50`},
		{amount, "", "", `"1234"`, `!may be digits or base64`},
		{types.Holding(types.Array, amount), "", "", `["B88=","1234"]`, `[19.99,-26588.24]`},
		{types.Of(types.Date), "", "", `-1826`, `"1965-01-01"`},
		{types.Of(types.Date), "", "", `"1965-01-01"`, `"1965-01-01"`},
		{sized(types.Timestamp, 6), "", "", `2678400000000`, `"1970-02-01 00:00:00"`},
		{sized(types.Timestamp, 3), "", "", `2678400000`, `"1970-02-01 00:00:00"`},
		{sized(types.Timestamp, 3), "", "", `1700000000000000`, `!as in TIMESTAMP(6)`},
		{types.Of(types.Time), "postgresql", "", `34200000000`, `"09:30:00"`},
		{types.Of(types.Time), "postgresql", "", `60000000`, `!declare TIME(3) or TIME(6)`},
		{types.Of(types.Time), "mysql", "", `60000000`, `"00:01:00"`},
		{types.Of(types.Boolean), "mysql", "", `1`, `true`},
		{types.Holding(types.Map, types.Of(types.String), types.Of(types.String)), "", "", `"{\"a\":\"b\"}"`, `{"a":"b"}`},
	} {
		record := `{"op":"c","after":{"v":` + c.raw + `},"source":{"connector":"` + c.connector + `"}}`
		if c.declared != "" {
			record = `{"schema":{"type":"struct","fields":[{"field":"after","type":"struct","fields":[{"field":"v",` + c.declared + `}]}]},"payload":` + record + `}`
		}
		columns := []Column{{Field: types.Field{Name: "v", Type: c.column}}}
		row := make([]types.Value, 1)
		var got []byte
		err := read(NewReader(Format{Name: Debezium}, columns), []byte(record), row, func(op Op) (err error) {
			got, err = NewWriter(Format{Name: JSON}, columns, time.UTC).Append(nil, op, row)
			return err
		})
		piece, isError := strings.CutPrefix(c.want, "!")
		if isError && (err == nil || !strings.Contains(err.Error(), piece)) || !isError && strings.TrimSpace(string(got)) != `{"v":`+c.want+`}` {
			t.Errorf("%s as %s into %s: got %s, %v; want %s", c.raw, c.declared, c.column, got, err, c.want)
		}
	}
}
