package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup/internal/support/delay"
)

// A trial mirrors one source. With schemas in the changes nodup creates the
// tables, and without them it finds tables that a user has made.
type trial struct {
	options
	source  *source
	schemas bool

	dir              string
	work             *workload
	admin            *client
	debezium, mirror process
	marks, kills     int
}

func (t *trial) name() string {
	if t.schemas {
		return t.source.name + "_schemas"
	}
	return t.source.name + "_bare"
}

func (t *trial) path(name string) string { return filepath.Join(t.dir, name) }

func (t *trial) run(ctx context.Context) (err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel() // This ends every process that is left.
	if t.dir, err = os.MkdirTemp(t.keep, t.name()+"-"); err != nil {
		return err
	}
	if t.keep == "" {
		defer func() { err = errors.Join(err, os.RemoveAll(t.dir)) }()
	}
	if err := t.createSource(ctx); err != nil {
		return err
	}
	target, err := t.createTarget(ctx, "mirror_of_"+t.name())
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, target.Close(ctx)) }()
	if err := t.prepareDebezium(); err != nil {
		return err
	}
	command := append([]string{t.nodup}, t.arguments(t.path("changes.jsonl"), target.Config().ConnString())...)
	command = append(command, "--state", t.path("state"))
	t.mirror = process{command: append(command, "--follow"), log: t.path("nodup.log")}

	// The source's rows are saved even if nodup failed, so that the failure can be repeated.
	failure := t.exercise(ctx)
	t.debezium.stop(os.Kill)
	t.mirror.stop(os.Kill)
	rows, err := t.sourceRows()
	if err = errors.Join(failure, err, os.WriteFile(t.path("source.sql"), []byte(rows), 0o600)); err != nil {
		return err
	}

	t.mirror.command = command
	if err := t.mirror.start(ctx); err != nil {
		return err
	}
	if err := t.mirror.wait(); err != nil {
		return err
	}
	count, err := t.compare(ctx, target, rows)
	if err == nil {
		fmt.Printf("%s: the mirror equals the source in all %d rows, after 2 restarts of Debezium and %d kills of nodup\n", t.name(), count, t.kills)
	}
	return err
}

const partsKey = "parts=thing,place"

// arguments are nodup's. Where the tables exist, their primary keys are the keys.
func (t *trial) arguments(changes, url string) []string {
	arguments := []string{"run", "--cdc", "debezium", changes, "--out", url}
	if t.schemas {
		arguments = append(arguments, "--key", "id", "--table-key", partsKey)
	}
	return arguments
}

func (t *trial) createSource(ctx context.Context) error {
	server, err := connect(ctx, t.source.client(t.options, ""))
	if err != nil {
		return err
	}
	defer server.close()
	if err := server.exec("CREATE DATABASE " + t.name()); err != nil {
		return err
	}

	var clients []*client
	for range 4 {
		c, err := connect(ctx, t.source.client(t.options, t.name()))
		if err != nil {
			return err
		}
		if err := c.exec(t.source.session); err != nil {
			return err
		}
		clients = append(clients, c)
	}
	t.admin = clients[0]
	t.work = &workload{
		source: t.source, random: rand.New(rand.NewPCG(t.seed, 0)), keys: t.keys,
		sessions: clients[1:], open: map[*client]bool{}, holders: map[rowID]*client{},
	}

	statements := []string{t.source.setUp, marksTable}
	for _, table := range t.source.tables() {
		statements = append(statements, table.creation(table.name, func(c column) string { return c.sourceType }))
		for key := 0; key < t.keys; key += 2 {
			statements = append(statements, t.work.insertion(table, key))
		}
	}
	statements = append(statements, "INSERT INTO marks VALUES (0, 'mark 0')", t.source.prepare)
	for _, statement := range statements {
		if err := t.admin.exec(statement); err != nil {
			return err
		}
	}
	return nil
}

// marksTable gets a row whenever the trial needs to know that Debezium has caught up.
const marksTable = "CREATE TABLE marks (id integer PRIMARY KEY, label text)"

func (t *trial) createTarget(ctx context.Context, database string) (*pgx.Conn, error) {
	server, err := pgx.Connect(ctx, t.postgres)
	if err != nil {
		return nil, err
	}
	_, err = server.Exec(ctx, "CREATE DATABASE "+database)
	if err = errors.Join(err, server.Close(ctx)); err != nil {
		return nil, err
	}
	target, err := pgx.Connect(ctx, databaseURL(t.postgres, database))
	if err != nil {
		return nil, err
	}
	_, err = target.Exec(ctx, t.targetDefinitions())
	return target, err
}

func (t *trial) targetDefinitions() string {
	statements := []string{postgresTypes}
	if !t.schemas {
		statements = append(statements, marksTable)
		for _, table := range t.source.tables() {
			statements = append(statements, table.creation(table.name, mirrorType))
		}
	}
	return strings.Join(statements, ";\n")
}

// prepareDebezium leaves every setting at its default but one: by default, truncates are left out.
func (t *trial) prepareDebezium() error {
	properties := t.source.properties(t.options, t.name(), t.dir) + fmt.Sprintf(`name=mirror
topic.prefix=shop
skipped.operations=none
offset.storage.file.filename=%s
converter.schemas.enable=%t
`, t.path("offsets"), t.schemas)
	t.debezium = process{
		command: []string{"java", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-Duser.timezone=UTC", "-cp", t.classpath, "Capture", t.path("properties"), t.path("changes.jsonl")},
		log:     t.path("debezium.log"),
	}
	return errors.Join(os.WriteFile(t.path("properties"), []byte(properties), 0o600), os.WriteFile(t.path("changes.jsonl"), nil, 0o600))
}

// exercise runs the workload in four phases. Debezium is stopped after the
// first, and killed after the third, so that it sends the truncate and the changes around it again.
func (t *trial) exercise(ctx context.Context) error {
	steps := []func() error{
		func() error { return t.mirror.start(ctx) },
		func() error { return t.snapshot(ctx) },
		func() error { return t.phase(ctx) },
		func() error { return t.debezium.restart(ctx, syscall.SIGTERM) },
		func() error { return t.phase(ctx) },
		t.moveLargeRow,
		func() error { return t.admin.exec("TRUNCATE TABLE parts") },
		func() error { return t.phase(ctx) },
		func() error { return t.debezium.restart(ctx, os.Kill) },
		func() error { return t.phase(ctx) },
	}
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
	}
	return nil
}

// moveLargeRow changes the key of a row with a large value, which a short workload may never happen to do.
func (t *trial) moveLargeRow() error {
	return t.admin.exec(fmt.Sprintf("INSERT INTO things (id, body) VALUES (-1, '%s');\nUPDATE things SET id = -2 WHERE id = -1", hexBytes(1300)(t.work.random)))
}

// snapshot starts Debezium while a transaction is open, and commits that once the snapshot is over.
func (t *trial) snapshot(ctx context.Context) error {
	session := t.work.sessions[0]
	if err := t.work.begin(session); err != nil {
		return err
	}
	for _, table := range t.source.tables() {
		if err := session.exec(t.work.update(table, 0) + ";\n" + t.work.insertion(table, 1)); err != nil {
			return err
		}
	}
	if err := t.debezium.start(ctx); err != nil {
		return err
	}
	if err := t.await(ctx, `"snapshot":"last"`); err != nil {
		return err
	}
	return t.work.commitAll()
}

// phase runs some of the workload, kills nodup a few times meanwhile, and waits until Debezium has captured it all.
func (t *trial) phase(ctx context.Context) error {
	const parts = 4
	for part := range parts {
		if err := t.work.run(t.steps / parts); err != nil {
			return err
		}
		// Without the wait, a slow start of Debezium would leave nodup idle at each kill.
		if part%2 == 0 {
			if err := t.catchUp(ctx); err != nil {
				return err
			}
		}
		t.kills++
		if err := t.mirror.restart(ctx, os.Kill); err != nil {
			return err
		}
	}
	if err := t.work.commitAll(); err != nil {
		return err
	}
	return t.catchUp(ctx)
}

func (t *trial) catchUp(ctx context.Context) error {
	t.marks++
	label := fmt.Sprint("mark ", t.marks)
	if err := t.admin.exec(fmt.Sprintf("INSERT INTO marks VALUES (%d, '%s')", t.marks, label)); err != nil {
		return err
	}
	return t.await(ctx, `"`+label+`"`)
}

// await waits until the changes hold a text.
func (t *trial) await(ctx context.Context, text string) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Minute)
	defer cancel()
	for delay.Sleep(ctx, 200*time.Millisecond) {
		changes, err := os.ReadFile(t.path("changes.jsonl"))
		if err != nil || bytes.Contains(changes, []byte(text)) {
			return err
		}
		if err := t.debezium.checkRunning(); err != nil {
			return err
		}
	}
	return fmt.Errorf("wait for Debezium to write %s: %w", text, ctx.Err())
}
