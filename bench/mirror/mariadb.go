package main

import (
	"fmt"
	"time"
)

func mariadbSource() *source {
	columns := mariadbColumns()
	return &source{
		name:        "mariadb",
		columns:     columns,
		partColumns: columns[:3],
		client: func(o options, database string) []string {
			return []string{"mariadb", "--no-defaults", "--host=127.0.0.1", "--port=" + o.mariadbPort, "--user=root", "--default-character-set=utf8mb4",
				"--batch", "--skip-column-names", "--unbuffered", "--database=" + database}
		},
		properties: mariadbProperties,
		// At the default isolation, locks on the gaps between keys would make the sessions wait for each other.
		session:   "SET sql_mode = 'NO_BACKSLASH_ESCAPES,STRICT_ALL_TABLES'; SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED",
		setUp:     "DO 0",
		prepare:   "DO 0",
		insert:    "INSERT IGNORE INTO %s VALUES (%s)",
		changeKey: "UPDATE IGNORE %[1]s SET %[2]s WHERE %[3]s",
		hex:       "hex(CAST(%s AS char))",
	}
}

func mariadbProperties(o options, database, dir string) string {
	return fmt.Sprintf(`connector.class=io.debezium.connector.mariadb.MariaDbConnector
database.hostname=127.0.0.1
database.port=%s
database.user=root
database.password=
database.server.id=2
database.include.list=%s
schema.history.internal=io.debezium.storage.file.history.FileSchemaHistory
schema.history.internal.file.filename=%s/history
`, o.mariadbPort, database, dir)
}

// mariadbColumns leaves out the values that Debezium itself loses: zero dates, and unsigned numbers of 64 bits.
func mariadbColumns() []column {
	edges := []string{"'9999-12-31'", "'1970-02-01'", "'1970-01-01'", "'1969-12-31'", "'1600-01-01'"}
	return []column{
		{name: "amount", sourceType: "decimal(12,2)", value: orEdges(decimal(9, 2), "0", "19.99", "-0.01", "-26588.24")},
		{name: "body", sourceType: "text", value: someText},
		{name: "at0", sourceType: "datetime", mirrorType: "timestamp(0)", value: orEdges(moment(1800, 2300, time.DateTime), edges...)},
		{name: "at3", sourceType: "datetime(3)", mirrorType: "timestamp(3)", value: orEdges(moment(1800, 2300, milliStamp), edges...)},
		{name: "at6", sourceType: "datetime(6)", mirrorType: "timestamp(6)", value: orEdges(moment(1800, 2300, microStamp), edges...)},
		{name: "zoned", sourceType: "timestamp(6) NULL", mirrorType: "timestamptz", value: moment(1971, 2037, microStamp), text: "concat(zoned, 'Z')"},
		{name: "born", sourceType: "date", value: orEdges(moment(1800, 2300, time.DateOnly), edges...)},
		{name: "clock0", sourceType: "time", mirrorType: "time(0)", value: moment(2000, 2001, time.TimeOnly)},
		{name: "clock6", sourceType: "time(6)", value: moment(2000, 2001, microClock)},
		{name: "span", sourceType: "time", mirrorType: "interval", value: formatted("'%s:10:20'", integer(0, 838))},
		{name: "built", sourceType: "year", mirrorType: "integer", value: integer(1901, 2155)},
		{name: "tiny", sourceType: "tinyint", mirrorType: "smallint", value: integer(-128, 127)},
		{name: "small", sourceType: "smallint unsigned", mirrorType: "integer", value: integer(0, 65535)},
		{name: "medium", sourceType: "mediumint", mirrorType: "integer", value: integer(-1<<23, 1<<23-1)},
		{name: "whole", sourceType: "int unsigned", mirrorType: "bigint", value: integer(0, 1<<32-1)},
		{name: "large", sourceType: "bigint", value: orEdges(integer(-1<<61, 1<<61), "9223372036854775807")},
		{name: "total", sourceType: "decimal(10,0)", value: orEdges(integer(-1<<31, 1<<31), "1234", "-2658824")},
		{name: "wide", sourceType: "decimal(60,20)", value: decimal(39, 20)},
		{name: "single", sourceType: "float", mirrorType: "real", value: decimal(3, 2)},
		{name: "twice", sourceType: "double", mirrorType: "double precision", value: formatted("%se%s", decimal(1, 14), integer(-300, 300))},
		{name: "yes", sourceType: "boolean", value: oneOf("true", "false")},
		{name: "flag", sourceType: "bit(1)", mirrorType: "boolean", value: oneOf("0", "1"), text: "flag + 0"},
		{name: "flags", sourceType: "bit(12)", value: integer(0, 4095), text: "lpad(bin(flags), 12, '0')"},
		{name: "name", sourceType: "varchar(40)", value: someText},
		{name: "code", sourceType: "char(4)", mirrorType: "text", value: oneOf("'a'", "'abcd'", "''")},
		{name: "data", sourceType: "blob", mirrorType: "bytea", value: orEdges(formatted("x'%s'", hexBytes(30)), "''"), text: `concat('\x', hex(data))`},
		{name: "token", sourceType: "varbinary(8)", mirrorType: "bytea", value: formatted("x'%s'", hexBytes(8)), text: `concat('\x', hex(token))`},
		{name: "doc", sourceType: "json", mirrorType: "jsonb", value: someJSON},
		{name: "feeling", sourceType: "enum('sad','so so','glad')", mirrorType: "text", value: oneOf("'sad'", "'so so'", "'glad'")},
		{name: "letters", sourceType: "set('a','b','c')", mirrorType: "text", value: oneOf("''", "'a'", "'a,c'")},
	}
}
