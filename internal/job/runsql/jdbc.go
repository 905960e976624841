package runsql

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	"example.com/nodup"
	"example.com/nodup/internal/connector/file"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/connector/pgsink"
	"example.com/nodup/internal/job/runner"
	"example.com/nodup/internal/record/jsonscan"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/syntax"
	"example.com/nodup/internal/sql/types"
	"example.com/nodup/postgres"
)

// jdbcParameters are those of the Java driver that mean the same to ours. The rest only tune that driver.
var jdbcParameters = map[string]string{
	"user": "user", "password": "password", "options": "options", "ApplicationName": "application_name", "currentSchema": "search_path",
	"sslmode": "sslmode", "sslrootcert": "sslrootcert", "sslcert": "sslcert", "sslkey": "sslkey", "sslpassword": "sslpassword",
}

// jdbcAddress returns a jdbc table's database as a postgres:// URL.
func jdbcAddress(table *plan.Endpoint) (string, error) {
	rest := strings.TrimPrefix(table.Options["url"], "jdbc:postgresql:")
	if !strings.HasPrefix(rest, "//") {
		rest = "//localhost/" + strings.TrimPrefix(rest, "/")
	}
	base, query, _ := strings.Cut(rest, "?")
	given, err := url.ParseQuery(query)
	if err != nil {
		return "", syntax.Errorf(table.Pos, "the 'url' of %s has malformed parameters", table.Table)
	}
	values := url.Values{}
	if given.Has("ssl") && given.Get("ssl") != "false" {
		values.Set("sslmode", "verify-full")
	}
	if given.Get("targetServerType") == "primary" {
		values.Set("target_session_attrs", "read-write")
	}
	if user, ok := table.Options["username"]; ok {
		given.Set("user", user)
		given.Set("password", table.Options["password"])
	}
	for theirs, ours := range jdbcParameters {
		if given.Has(theirs) {
			values.Set(ours, given.Get(theirs))
		}
	}
	address := "postgres:" + base + "?" + strings.ReplaceAll(values.Encode(), "+", "%20")
	if _, err := pg.Config(address); err != nil {
		return "", syntax.Errorf(table.Pos, "the 'url' of %s is malformed, or names a file that cannot be read; want jdbc:postgresql://host:port/database", table.Table)
	}
	return address, nil
}

// writeTable wraps the query's processor so that its rows go to its jdbc table, and connects to the database.
func (q *query) writeTable(ctx context.Context) (err error) {
	j, sink := &q.Job, &q.Sink
	f := &pgsink.Follower{Processor: q.Pipeline.Processor, Dir: j.State, Temporary: j.State == "", FS: q.Env.FS, Key: tableKey}
	j.Table = sink.Options["table-name"]
	f.URL, err = jdbcAddress(&sink.Endpoint)
	if err != nil {
		return err
	}
	j.Promise = "exactly once: rows are saved together with the state, and then committed to the table"
	if f.Temporary {
		j.Promise = "no --state: keys and totals are remembered for this run only, and the next run writes its rows again"
	} else if slices.ContainsFunc(j.Inputs, file.IsStream) {
		j.Promise += "; what was read from a pipe since the last commit must be sent again"
	}
	f.Options = postgres.Options{Table: j.Table, Dialect: postgres.Flink, StopAtInvalid: true, Log: q.Env.Log}
	var definitions, keys []string
	field := func(name string) string { return `"` + strings.ReplaceAll(name, `"`, `""`) + `"` }
	// Flink does not quote names, so it could not write to a column with capitals.
	column := func(name string) string { return pg.Quote(strings.ToLower(name)) }
	for _, c := range sink.Value.Columns {
		f.Columns = append(f.Columns, c.Name+"="+field(c.Name))
		definitions = append(definitions, column(c.Name)+" "+columnType(c.Type))
	}
	for _, name := range sink.PrimaryKey {
		f.Options.Key = strings.TrimPrefix(f.Options.Key+","+field(name), ",")
		keys = append(keys, column(name))
	}
	f.KeepLast = keys != nil
	f.Append = keys == nil
	f.OrderedBy = "arrival"
	if f.KeepLast {
		definitions = append(definitions, "PRIMARY KEY ("+strings.Join(keys, ", ")+")")
	}
	f.Definition = strings.Join(definitions, ", ")
	if f.Temporary {
		dir, err := runner.NewTempDir()
		if err != nil {
			return err
		}
		f.Dir = dir.Path
		q.Closers = append(q.Closers, f, dir)
	} else {
		q.Closers = append(q.Closers, f)
	}
	q.Pipeline.Processor = f
	q.Pipeline.Sinks["table"] = f.Sink()
	q.Pipeline.SerialCommits = true
	f.Tracer = q.Env.Requests.Postgres()
	return f.Connect(ctx)
}

// tableKey builds a key from a JSON object that holds the key's columns. A table that is only appended to has no such
// columns, so all its rows get one fixed key.
func tableKey(object []byte) (key []byte) {
	if len(object) == 0 {
		return []byte{0}
	}
	for _, value := range jsonscan.Members(object) {
		if value[0] == '"' {
			value = jsonscan.AppendUnquoted(nil, value)
		} else if _, isNumber := jsonscan.ParseDecimal(value); isNumber {
			value, _ = jsonscan.AppendNumber(nil, value) // It has at most 38 digits, or is a float's.
		}
		key = nodup.AppendKeyPart(key, value)
	}
	return key
}

func columnType(t *types.Type) string {
	if t.Kind == types.Decimal {
		return fmt.Sprintf("numeric(%d, %d)", t.Precision, t.Scale)
	}
	return cmp.Or(map[types.Kind]string{
		types.Boolean: "boolean", types.TinyInt: "smallint", types.SmallInt: "smallint", types.Int: "integer", types.BigInt: "bigint",
		types.Float: "real", types.Double: "double precision", types.Bytes: "bytea", types.Date: "date", types.Time: "time",
		types.Timestamp: "timestamp", types.TimestampLTZ: "timestamptz", types.Row: "jsonb", types.Array: "jsonb", types.Map: "jsonb",
	}[t.Kind], "text")
}

// checkTable refuses what a jdbc table cannot be given.
func (s *Session) checkTable(q *plan.Query) error {
	if s.Job.PassInvalid {
		return errors.New("a table cannot take invalid records; set them aside with --invalid FILE")
	}
	for _, c := range q.Sink.Value.Columns {
		if strings.Contains(c.Name, "=") {
			return syntax.Errorf(q.Sink.Pos, "nodup cannot write to a column with = in its name, as %q has", c.Name)
		}
	}
	_, err := jdbcAddress(&q.Sink.Endpoint)
	return err
}
