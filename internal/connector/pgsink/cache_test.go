package pgsink_test

import (
	"fmt"
	"io"
	"testing"

	"example.com/nodup/internal/testing/testenv"
)

const partitionedTable = `CREATE TABLE t (id int PRIMARY KEY, n int) PARTITION BY RANGE (id);
	CREATE TABLE low PARTITION OF t FOR VALUES FROM (0) TO (50);
	CREATE TABLE high PARTITION OF t FOR VALUES FROM (50) TO (200);
	CREATE TABLE unused PARTITION OF t DEFAULT`

func TestDeletedRowComesBackWithItsEvent(t *testing.T) {
	for name, c := range map[string]struct{ ddl, change string }{
		"deleted":           {plainTable, "DELETE FROM t WHERE id < 50"},
		"given another key": {plainTable, "UPDATE t SET id = id + 100 WHERE id < 50"},
		"from a partition":  {partitionedTable, "DELETE FROM low"},
		"partition swapped": {partitionedTable, "ALTER TABLE t DETACH PARTITION low"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, c.ddl)
			w.add("a.jsonl", ids(0, 100))
			w.expectRun(100, 0, 0, 0)
			w.exec(c.change)
			w.expectRun(0, 0, 0, 0)
			w.add("b.jsonl", ids(30, 100)+ids(30, 40))
			w.expectRun(20, 50, 10, 0)
			w.expect("SELECT count(*) FROM t WHERE id < 100", "(70)")
		})
	}
}

func TestDeletedRowComesBackWhereValuesAreCompared(t *testing.T) {
	w := newWorld(t, plainTable)
	w.Compare = "n"
	w.Conflicts = w.dir + "/conflicts.jsonl"
	w.add("a.jsonl", ids(0, 10))
	w.expectRun(10, 0, 0, 0)
	w.exec("DELETE FROM t WHERE id < 3")
	w.add("b.jsonl", ids(0, 10))
	w.expectRun(3, 7, 0, 0)
}

func TestDeletedRowComesBackWithItsLatestChange(t *testing.T) {
	w := newWorld(t, plainTable)
	w.CDC = "debezium"
	change := func(op string, lsn, id int) string {
		return fmt.Sprintf(`{"op":%q,"before":{"id":%d},"after":{"id":%[2]d,"n":%d},"source":{"table":"a","lsn":%[3]d}}`+"\n", op, id, lsn)
	}
	changes := change("c", 1, 1) + change("c", 2, 2) + change("c", 3, 3) + change("u", 4, 1) + change("d", 5, 2)
	w.add("a.jsonl", changes)
	w.expectRun(5, 0, 0, 0)
	w.exec("DELETE FROM t WHERE id = 1")
	w.add("b.jsonl", changes)
	w.expectRun(1, 3, 1, 0)
	w.expect("SELECT * FROM t ORDER BY id", "(1,4) (3,3)")
}

func TestKeyThatTheColumnNoLongerTakesIsNotDropped(t *testing.T) {
	w := newWorld(t, "CREATE TABLE t (id text PRIMARY KEY, n int)")
	events := ids(0, 5) + `{"id":"x"}` + "\n"
	w.add("a.jsonl", events)
	w.expectRun(6, 0, 0, 0)
	w.exec("DELETE FROM t WHERE id = 'x'")
	w.exec("ALTER TABLE t ALTER id TYPE int USING id::int")
	w.Invalid = w.dir + "/invalid.jsonl"
	w.add("b.jsonl", events)
	w.expectRun(0, 5, 0, 1)
}

// On a server of its own the job is alone, and then looks up no key.
func TestKeysAreLookedUpUnlessTheJobIsAlone(t *testing.T) {
	server := testenv.OwnPostgres(t)
	w := newWorld(t, "")
	w.Out = server.Addr
	w.conn = testenv.Connect(t, server.Addr)
	w.exec("ALTER SYSTEM SET autovacuum = off")
	w.exec("SELECT pg_reload_conf(); " + plainTable)
	lookups := w.countStatements("OFFSET 0")
	pipe, wait := w.startOnPipe()
	// send waits for a new row at the end of its events, and returns that row's key.
	next := 0
	send := func(events string) int {
		next++
		_, _ = io.WriteString(pipe, events+ids(next, next+1))
		w.await(fmt.Sprint("SELECT count(*) FROM t WHERE id = ", next), "(1)")
		return next
	}
	again := func(id int) { send(ids(id, id+1)) }
	// trusted returns a key that drops its duplicate without a lookup.
	trusted := func() int {
		send("")
		send("")
		id := send("")
		before := lookups.Load()
		again(id)
		if lookups.Load() != before {
			t.Error("a key was looked up, though nobody else had written")
		}
		return id
	}
	expectBack := func(id int) {
		t.Helper()
		again(id)
		w.expect(fmt.Sprint("SELECT count(*) FROM t WHERE id = ", id), "(1)")
	}

	id := trusted()
	w.exec(fmt.Sprint("DELETE FROM t WHERE id = ", id))
	expectBack(id)
	if lookups.Load() == 0 {
		t.Error("no lookup was counted")
	}

	// This deletion begins in one of the job's transactions, and commits before the next.
	other := testenv.Connect(t, server.Addr)
	w.exec("SELECT pg_advisory_lock(1)")
	w.exec("ALTER TABLE t ADD CHECK (n <> -1 OR pg_advisory_xact_lock(1) IS NOT NULL)")
	id = trusted()
	_, _ = io.WriteString(pipe, `{"id":-1,"n":-1}`+"\n")
	w.await("SELECT count(*) FROM pg_locks WHERE NOT granted", "(1)")
	_, err := other.Exec(t.Context(), fmt.Sprint("BEGIN; DELETE FROM t WHERE id = ", id))
	w.must(err)
	w.exec("SELECT pg_advisory_unlock(1)")
	w.await("SELECT count(*) FROM t WHERE id = -1", "(1)")
	_, err = other.Exec(t.Context(), "COMMIT")
	w.must(err)
	expectBack(id)

	// A trigger deletes in the job's own transactions.
	w.exec(`CREATE FUNCTION purge() RETURNS trigger LANGUAGE plpgsql AS $$BEGIN DELETE FROM t WHERE id = -NEW.n; RETURN NULL; END$$;
		CREATE TRIGGER purge AFTER INSERT ON t FOR EACH ROW WHEN (NEW.n < 0) EXECUTE FUNCTION purge()`)
	send("")
	send("")
	id = send("")
	send(fmt.Sprintf(`{"id":-2,"n":%d}`+"\n", -id))
	expectBack(id)

	w.must(pipe.Close())
	w.must(wait(false).err)
}

func TestDeletedRowComesBackInEachOfSeveralTables(t *testing.T) {
	w := newMirror(t, "")
	var changes string
	for i, table := range []string{"s.public.a", "s.public.b"} {
		changes += captured(table, "c", 10*i+1, `{"id":1,"n":1}`) + captured(table, "c", 10*i+2, `{"id":2,"n":1}`) +
			captured(table, "c", 10*i+3, `{"id":3,"n":1}`) + captured(table, "u", 10*i+4, `{"id":1,"n":2}`) + captured(table, "d", 10*i+5, `{"id":3}`)
	}
	w.add("a.jsonl", changes)
	w.expectRun(10, 0, 0, 0)
	w.exec("DELETE FROM a WHERE id = 1; DELETE FROM b WHERE id = 2")
	w.exec("ALTER TABLE a ALTER n TYPE text")
	w.expectRun(0, 0, 0, 0)
	w.add("b.jsonl", changes)
	w.expectRun(2, 7, 1, 0)
	w.expect("SELECT * FROM a ORDER BY id", "(1,2) (2,1)")
	w.expect("SELECT * FROM b ORDER BY id", "(1,2) (2,1)")
}
