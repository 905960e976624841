package main

import (
	"fmt"
	"net/url"
	"time"
)

// postgresTypes is what both a source and a mirror need before their tables.
const postgresTypes = "CREATE EXTENSION IF NOT EXISTS hstore SCHEMA public; CREATE TYPE mood AS ENUM ('sad', 'so so', 'glad')"

func postgresSource() *source {
	return &source{
		name:        "postgres",
		columns:     postgresColumns(),
		partColumns: postgresArrayColumns(),
		client: func(o options, database string) []string {
			return []string{"psql", "--no-psqlrc", "--quiet", "--no-align", "--tuples-only", "--field-separator=\t", "--set=ON_ERROR_STOP=1", databaseURL(o.postgres, database)}
		},
		properties: postgresProperties,
		session:    "SET TimeZone = UTC",
		setUp:      postgresTypes,
		// Making a slot waits for open transactions. With one made beforehand, a transaction can span the snapshot.
		prepare:   "CREATE PUBLICATION dbz_publication FOR ALL TABLES; SELECT pg_create_logical_replication_slot(current_database(), 'pgoutput')",
		insert:    "INSERT INTO %s VALUES (%s) ON CONFLICT DO NOTHING",
		changeKey: "UPDATE %[1]s SET %[2]s WHERE %[3]s AND NOT EXISTS (SELECT FROM %[1]s WHERE %[4]s)",
		hex:       "encode(convert_to(%s::text, 'UTF8'), 'hex')",
	}
}

// databaseURL returns the URL of another database on the same server.
func databaseURL(server, database string) string {
	u, err := url.Parse(server)
	if err != nil || database == "" {
		return server
	}
	u.Path = "/" + database
	return u.String()
}

func postgresProperties(o options, database, _ string) string {
	u, _ := url.Parse(o.postgres) // The client has connected to it.
	password, _ := u.User.Password()
	return fmt.Sprintf(`connector.class=io.debezium.connector.postgresql.PostgresConnector
plugin.name=pgoutput
database.hostname=%s
database.port=%s
database.user=%s
database.password=%s
database.dbname=%s
slot.name=%[5]s
`, u.Hostname(), u.Port(), u.User.Username(), password, database)
}

func arrayOf(elementType string, element generator) generator {
	usual := formatted("ARRAY[%s]::"+elementType+"[]", list(orEdges(element, "NULL"), 3))
	return orEdges(usual, "'{}'")
}

func largeArrayOf(elementType string, element generator, count int) generator {
	return orLarge(arrayOf(elementType, element), formatted("ARRAY[%s]::"+elementType+"[]", list(element, count)))
}

// postgresColumns leaves out the values that Debezium itself loses: NaN in a
// numeric, months or the last microsecond in an interval, the zone of a timetz, dates BC, a NULL among enums, and arrays of arrays.
func postgresColumns() []column {
	var (
		whole     = integer(-1<<31+1, 1<<31-1)
		large     = integer(-1<<61, 1<<61)
		amount    = orEdges(decimal(9, 2), "0", "19.99", "-0.01", "-26588.24")
		double    = orEdges(formatted("%se%s", decimal(1, 14), integer(-300, 300)), "0", "'NaN'", "'Infinity'", "'-Infinity'")
		day       = moment(1800, 2300, time.DateOnly)
		stamp     = moment(1800, 2300, microStamp)
		clock     = moment(2000, 2001, microClock)
		bytes     = orEdges(formatted(`'\x%s'`, hexBytes(7)), `'\x'`)
		largeText = formatted("'%s'", hexBytes(1300))
		edges     = []string{"'9999-12-31'", "'1970-02-01'", "'1970-01-01'", "'1969-12-31 23:59:59.999'", "'1600-01-01'", "'infinity'", "'-infinity'"}
	)
	return []column{
		{name: "amount", sourceType: "numeric(12,2)", value: amount},
		{name: "body", sourceType: "text", value: orLarge(someText, largeText)},
		{name: "at6", sourceType: "timestamp", value: orEdges(stamp, append(edges, "'0001-01-01'", "'12345-01-01'")...)},
		{name: "at3", sourceType: "timestamp(3)", value: orEdges(moment(1800, 2300, milliStamp), edges...)},
		{name: "at0", sourceType: "timestamp(0)", value: moment(1800, 2300, time.DateTime)},
		{name: "zoned", sourceType: "timestamptz", value: orEdges(stamp, append(edges, "'12345-01-01'")...)},
		{name: "day", sourceType: "date", value: orEdges(day, edges...)},
		{name: "clock6", sourceType: "time", value: orEdges(clock, "'00:00'", "'24:00'")},
		{name: "clock3", sourceType: "time(3)", value: moment(2000, 2001, "15:04:05.000")},
		{name: "clock0", sourceType: "time(0)", value: moment(2000, 2001, time.TimeOnly)},
		{name: "clock_zoned", sourceType: "timetz", value: clock},
		{name: "span", sourceType: "interval", value: formatted("'%s days %s.%s seconds'", integer(-400, 400), integer(-9999, 9999), oneOf("0", "5", "125"))},
		{name: "small", sourceType: "smallint", value: integer(-32768, 32767)},
		{name: "whole", sourceType: "integer", value: whole},
		{name: "large", sourceType: "bigint", value: orEdges(large, "9223372036854775807")},
		{name: "count", sourceType: "numeric(10,0)", value: orEdges(whole, "1234", "-2658824")},
		{name: "wide", sourceType: "numeric(38,10)", value: decimal(27, 10)},
		{name: "free", sourceType: "numeric", value: orEdges(decimal(30, 20), "0", "1000", "1e-40")},
		{name: "price", sourceType: "money", value: decimal(6, 2)},
		{name: "single", sourceType: "real", value: orEdges(decimal(3, 3), "1e30", "'NaN'")},
		{name: "twice", sourceType: "double precision", value: double},
		{name: "yes", sourceType: "boolean", value: oneOf("true", "false")},
		{name: "flag", sourceType: "bit(1)", value: oneOf("B'0'", "B'1'")},
		{name: "flags", sourceType: "bit(12)", value: orEdges(formatted("%s::bit(12)", integer(0, 4095)), "0::bit(12)", "1::bit(12)")},
		{name: "name", sourceType: "varchar(40)", value: someText},
		{name: "code", sourceType: "char(4)", value: oneOf("'a'", "'abcd'", "''")},
		{name: "data", sourceType: "bytea", value: orLarge(bytes, formatted(`'\x%s'`, hexBytes(2600)))},
		{name: "ref", sourceType: "uuid", value: someUUID},
		{name: "doc", sourceType: "jsonb", value: orLarge(someJSON, formatted(`'{"a": "%s"}'`, hexBytes(1300)))},
		{name: "doc_text", sourceType: "json", value: someJSON},
		{name: "markup", sourceType: "xml", value: formatted("'<a>%s</a>'", whole)},
		{name: "feeling", sourceType: "mood", value: oneOf("'sad'", "'so so'", "'glad'")},
		{name: "host", sourceType: "inet", value: formatted("'192.0.2.%s'", integer(0, 255))},
		{name: "card", sourceType: "macaddr", value: formatted("'%s'", hexBytes(6))},
		{name: "numbers", sourceType: "int4range", value: formatted("'[%s,%s)'", integer(0, 9), integer(9, 99))},
		{name: "spot", sourceType: "point", value: formatted("'(%s,%s)'", decimal(3, 3), decimal(3, 3))},
		{name: "tags", sourceType: "public.hstore", value: orLarge(formatted("hstore(ARRAY['a', 'b c'], ARRAY[%s, NULL])", someText), formatted("hstore('a', %s)", largeText))},
		{name: "texts", sourceType: "text[]", value: largeArrayOf("text", orEdges(formatted("'%s'", hexBytes(20)), "'NULL'", `'a "b", {c} \d'`, "''"), 120)},
		{name: "wholes", sourceType: "integer[]", value: largeArrayOf("integer", whole, 600)},
		{name: "larges", sourceType: "bigint[]", value: largeArrayOf("bigint", large, 300)},
		{name: "refs", sourceType: "uuid[]", value: largeArrayOf("uuid", someUUID, 160)},
		{name: "days", sourceType: "date[]", value: largeArrayOf("date", day, 700)},
		{name: "docs", sourceType: "jsonb[]", value: orLarge(arrayOf("jsonb", someJSON), formatted(`ARRAY['"%s"']::jsonb[]`, hexBytes(1300)))},
		{name: "datas", sourceType: "bytea[]", value: orLarge(oneOf("'{}'"), formatted(`ARRAY['\x%s']::bytea[]`, hexBytes(2600)))},
	}
}

// postgresArrayColumns have a table of their own, whose rows are small. Debezium
// has no placeholder for these types, and writes null for an unchanged one that is out of its row.
func postgresArrayColumns() []column {
	return []column{
		{name: "amounts", sourceType: "numeric(12,2)[]", value: arrayOf("numeric", decimal(9, 2))},
		{name: "frees", sourceType: "numeric[]", value: arrayOf("numeric", decimal(20, 9))},
		{name: "stamps", sourceType: "timestamp[]", value: arrayOf("timestamp", moment(1900, 2300, microStamp))},
		{name: "zoneds", sourceType: "timestamptz[]", value: arrayOf("timestamptz", moment(1900, 2300, microStamp))},
		{name: "clocks", sourceType: "time[]", value: arrayOf("time", moment(2000, 2001, time.TimeOnly))},
		{name: "smalls", sourceType: "smallint[]", value: arrayOf("smallint", integer(-32767, 32767))},
		{name: "twices", sourceType: "double precision[]", value: arrayOf("double precision", decimal(5, 9))},
		{name: "yeses", sourceType: "boolean[]", value: arrayOf("boolean", oneOf("true", "false"))},
		{name: "feelings", sourceType: "mood[]", value: oneOf("'{}'", "'{sad}'", `'{"so so",glad}'`)},
	}
}
