package job

import (
	"cmp"

	"example.com/nodup/internal/format"
	"example.com/nodup/internal/pg"
	"example.com/nodup/internal/refuse"
	"example.com/nodup/postgres"
)

// ToPostgres reports whether the output is a table.
func (j *Job) ToPostgres() bool { return pg.IsAddress(j.Out) }

func (j *Job) checkPostgres() error {
	if !j.ToPostgres() {
		return refuse.If(j.Table != "" || j.Columns != nil || j.Outbox != "", "--table, --column and --outbox need a postgres:// --out")
	}
	if _, err := pg.Config(j.Out); err != nil {
		return err
	}
	return cmp.Or(
		refuse.If(j.Table == "", "a postgres:// --out needs --table"),
		refuse.If(j.Table == j.Outbox, "--outbox needs a table of its own"),
		refuse.If(j.Store != Exact, "before a table, keys are remembered only by --store exact"),
		refuse.If(j.CDC != "" && j.Keep == First, "--cdc applies changes to a table, so it cannot go with --keep first"),
		refuse.If(j.Emit != "" && j.Emit != Upsert, "a table takes upserts, so leave out --emit"),
		refuse.If(j.Late != "", "a table knows its keys for ever, so nothing is late; leave out --late"),
		refuse.If(j.PassInvalid, "a table cannot take invalid records; set them aside with --invalid FILE"),
		refuse.If(j.NamesTopicOutput(), "beside a table, --duplicates, --conflicts and --invalid must be files"),
		j.TableOptions().Check(),
	)
}

// TableOptions say how records become the rows of the output.
func (j *Job) TableOptions() postgres.Options {
	orderedBy := cmp.Or(j.OrderBy, j.Time, "arrival")
	if j.CDC != "" {
		orderedBy = cmp.Or(j.OrderBy, "their position in the log")
	}
	dialect := postgres.JSON
	switch {
	case j.CDC != "":
		dialect = postgres.Debezium
	case j.IsTabular():
		dialect = postgres.CSV
	case j.Format == format.Avro:
		dialect = postgres.Avro
	}
	return postgres.Options{
		Table: j.Table, Key: j.Key, Compare: j.Compare, Columns: j.Columns, Outbox: j.Outbox, KeepLast: j.Keep == Last, OrderedBy: orderedBy,
		Dialect: dialect, TimeFormat: j.TimeFormat, StopAtInvalid: !j.AllowsInvalid(),
	}
}
