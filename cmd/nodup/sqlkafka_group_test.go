//go:build unix

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"example.com/nodup/internal/testing/testenv"
)

// farBound is never reached, and keeps a query from being split.
const farBound = `, 'scan.bounded.mode' = 'specific-offsets', 'scan.bounded.specific-offsets' = 'partition:0,offset:9999;partition:1,offset:9999'`

// copyRows makes the job a query from the input to the output. The options are added to the input's.
func (r sqlRig) copyRows(query, options string, flags ...string) {
	r.script(`CREATE TABLE src (id STRING, proc AS PROCTIME()) WITH ('connector' = 'kafka', $IN, 'format' = 'raw', `+options+`);
		CREATE TABLE dst (id STRING) WITH ('connector' = 'kafka', $OUT, 'format' = 'raw'); `+query, append(flags, "--until-end")...)
}

const (
	earliest  = `'scan.startup.mode' = 'earliest-offset'`
	everyRow  = `INSERT INTO dst SELECT id FROM src`
	firstRows = `INSERT INTO dst SELECT id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY proc) AS r FROM src) WHERE r = 1`
)

func (r sqlRig) wantValues(want string) {
	r.Helper()
	var got []string
	for _, m := range r.read(r.out) {
		got = append(got, string(m.value))
	}
	slices.Sort(got)
	if strings.Join(got, " ") != want {
		r.Fatalf("got %s, want %s", got, want)
	}
}

// expireOffsets does what Kafka does to a group that has had no member for a week.
func (r sqlRig) expireOffsets() {
	r.await("the group to go", func() bool {
		deleted, err := r.admin.DeleteGroup(r.Context(), r.group)
		return err == nil && deleted.Err == nil
	})
}

func sqlOutlastsItsOffsets(t *testing.T) {
	r := newSQLRig(t)
	r.put(0, "skipped")
	r.put(1, "skipped")
	r.copyRows(everyRow, `'scan.startup.mode' = 'latest-offset'`, "--group", r.group)
	state := t.TempDir()
	r.prints("", "--state", state)
	r.put(0, "a")
	r.prints("")
	r.expireOffsets()
	r.put(0, "b")
	r.put(1, "c")
	r.prints("")
	r.wantValues("a b c")

	// A group of the first release has no bookmarks, so only a state directory can tell that it has run.
	r.expireOffsets()
	_, err := r.admin.DeleteTopic(r.Context(), r.group+"-offsets")
	r.check(err)
	r.await("the bookmarks to go", func() bool {
		topics, err := r.admin.ListTopics(r.Context())
		return err == nil && !topics.Has(r.group+"-offsets")
	})
	r.refuses("it would write its whole output again", "--state", state)
}

func sqlNeedsNoTopicOfItsOwn(t *testing.T) {
	r, secure := newSQLRig(t), testenv.SecureKafka(t)
	acls := kadm.NewACLs().Topics(r.in, r.out).Groups(r.group).Allow("User:" + secure.LimitedUser).ResourcePatternType(kadm.ACLPatternLiteral)
	_, err := r.admin.CreateACLs(t.Context(), acls.Operations(kadm.OpRead, kadm.OpWrite))
	r.check(err)
	acls = kadm.NewACLs().TransactionalIDs(r.group).Allow("User:" + secure.LimitedUser).ResourcePatternType(kadm.ACLPatternPrefixed)
	_, err = r.admin.CreateACLs(t.Context(), acls.Operations(kadm.OpWrite))
	r.check(err)
	login := filepath.Join(t.TempDir(), "client.properties")
	properties := "security.protocol=SASL_PLAINTEXT\nsasl.mechanism=PLAIN\nsasl.username=" + secure.LimitedUser + "\nsasl.password=" + secure.Password + "\n"
	r.check(os.WriteFile(login, []byte(properties), 0o600))

	plain := r.addr
	r.addr = secure.SASL
	r.copyRows(everyRow, earliest, "--group", r.group, "--kafka-config", login)
	r.addr = plain
	r.put(0, "a")
	r.await("the ACLs to apply", func() bool {
		_, said, err := r.try()
		return err == nil && strings.Contains(said, r.group+"-offsets")
	})
	r.put(1, "b")
	r.prints("")
	r.expireOffsets()
	r.refuses("which it may have written before its offsets expired")
	r.wantValues("a b")
}

func sqlMovesBetweenRoutes(t *testing.T) {
	for name, bounds := range map[string][]string{"bounded first": {farBound, "", farBound, "", ""}, "unbounded first": {"", farBound, "", farBound}} {
		for _, knownBy := range []string{"--group", "--state"} {
			t.Run(name+knownBy, func(t *testing.T) {
				r := newSQLRig(t)
				value := map[string]string{"--group": r.group, "--state": t.TempDir()}[knownBy]
				var want []string
				for i, bound := range bounds {
					want = append(want, fmt.Sprint(i))
					r.put(int32(i%2), want[i])
					r.copyRows(everyRow, earliest+bound, knownBy, value)
					r.prints("")
					r.wantValues(strings.Join(want, " "))
					if knownBy == "--group" && i >= 2 {
						r.expireOffsets()
					}
				}
			})
		}
	}
}

func sqlStateDoesNotMove(t *testing.T) {
	for _, bounds := range [][2]string{{farBound, ""}, {"", farBound}} {
		r := newSQLRig(t)
		r.put(0, "a", "a")
		r.copyRows(firstRows, earliest+bounds[0], "--group", r.group)
		r.prints("")
		r.copyRows(firstRows, earliest+bounds[1], "--group", r.group)
		r.refuses("undo the edit")
		r.copyRows(firstRows, earliest+bounds[0], "--group", r.group)
		r.prints("")
		r.wantValues("a")
	}
}

func sqlEditDoesNotStartAgain(t *testing.T) {
	r := newSQLRig(t)
	r.put(0, "a", "b")
	r.copyRows(everyRow, earliest+farBound)
	r.prints("")
	r.put(0, "c", "d")
	r.copyRows(everyRow+` WHERE id <> 'c'`, earliest)
	said := r.refuses("may be an edit")
	groups := regexp.MustCompile(`--group (nodup-sql-[^\s,]+)`).FindAllStringSubmatch(said, -1)
	if len(groups) != 2 {
		t.Fatal(said)
	}
	r.prints("", "--group", groups[0][1])
	r.wantValues("a b d")
	// Once it has begun as a second query, its default group is enough.
	r.prints("", "--group", groups[1][1])
	r.prints("")
	r.wantValues("a a b b d d")
}

// The rows are more than the shards may hold at once. The invalid record stops the worker
// as soon as it is read, so any row that was left waiting in memory would be lost.
func sqlLoneWorkerStopsAfterAllItsLargeRows(t *testing.T) {
	const count = 1000
	r := newSQLRig(t)
	r.script(`CREATE TABLE src (id INT, v STRING) WITH (`+fromStart+`, 'format' = 'json');
		CREATE TABLE dst (id INT, pad STRING) WITH ('connector' = 'kafka', $OUT, 'format' = 'json');
		INSERT INTO dst SELECT id, REPEAT(v, 50000) FROM (SELECT DISTINCT id, v FROM src)`, "--until-end", "--group", r.group)
	var records []string
	for id := range count {
		records = append(records, fmt.Sprintf(`{"id":%d,"v":"x"}`, id))
	}
	r.put(2, append(records, "junk")...)
	r.refuses(fmt.Sprint("offset ", count))

	output := r.read(r.out)
	seen := map[int64]bool{}
	disordered := 0
	for i, m := range output {
		_, e := r.parse(m)
		seen[e.ID] = true
		if e.ID != int64(i) {
			disordered++
		}
	}
	r.report(count, len(output), count-len(seen), len(output)-len(seen), disordered)
}

func sqlLoneWorkerKeepsOrder(t *testing.T) {
	r := newSQLRig(t)
	r.script(`CREATE TABLE src (id INT, proc AS PROCTIME()) WITH (`+fromStart+`, 'format' = 'json');
		CREATE TABLE dst (id INT) WITH ('connector' = 'kafka', $OUT, 'format' = 'csv'); `+firstRows, "--until-end", "--group", r.group)
	var records, want []string
	for id := 0; id < 300; id += 3 {
		records = append(records, fmt.Sprintf(`[{"id":%d},{"id":%d},{"id":0},{"id":%d}]`, id, id+1, id+2))
		want = append(want, fmt.Sprintf("=%d =%d =%d", id, id+1, id+2))
	}
	r.put(2, records...)
	r.prints("")
	r.wantOutput(strings.Join(want, " "))
}

func sqlLongerTTLRevivesNothing(t *testing.T) {
	r := newSQLRig(t)
	run := func(ttl, rows string) {
		r.script(`SET 'table.exec.state.ttl' = '`+ttl+`';`+r.fromFile(rows)+`CREATE TABLE dst (id STRING) WITH ('connector' = 'kafka', $OUT, 'format' = 'raw');
			INSERT INTO dst SELECT id FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY id ORDER BY PROCTIME()) AS r FROM src) WHERE r = 1`, "--group", r.group)
		r.prints("")
	}
	// Keys age only while the job has nothing unread, so the wait needs a run after it. No run has a disk.
	run("1 s", "a,1\n")
	time.Sleep(1500 * time.Millisecond)
	run("1 s", "a,1\n")
	run("1 h", "a,1\nb,2\n")
	run("1 h", "a,1\nb,2\na,3\nb,4\n")
	r.wantValues("a a b")
}

const keepingTimes = `CREATE TABLE src (id STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp') WITH (` + fromStart + `, 'format' = 'raw' %s);
	CREATE TABLE dst (id STRING, ts TIMESTAMP_LTZ(3) METADATA FROM 'timestamp') WITH ('connector' = 'kafka', $OUT, 'format' = 'raw');
	INSERT INTO dst SELECT * FROM src`

// newArchiveRig has an input that is kept for ever, with a record of a year ago.
func newArchiveRig(t *testing.T, bound string) sqlRig {
	r := newSQLRig(t)
	r.in = testenv.Name(t)
	_, err := r.admin.CreateTopic(r.Context(), 2, 1, map[string]*string{"retention.ms": new("-1")}, r.in)
	r.check(err)
	r.produce(&kgo.Record{Value: []byte("old"), Timestamp: time.Now().AddDate(-1, 0, 0)})
	r.script(fmt.Sprintf(keepingTimes, bound), "--until-end", "--group", r.group)
	return r
}

func sqlWritesNothingToBeDeleted(t *testing.T) {
	for _, bound := range []string{"", farBound} {
		r := newArchiveRig(t, bound)
		r.refuses("so Kafka would delete it at once")
		r.wantValues("")
	}
}

func sqlOutputTakesAfterItsInput(t *testing.T) {
	for _, bound := range []string{"", farBound} {
		r := newArchiveRig(t, bound)
		r.out = testenv.Name(t)
		r.script(fmt.Sprintf(keepingTimes, bound), "--until-end", "--group", r.group)
		r.prints("") // With Kafka's default retention it would be refused.
		r.wantValues("old")
	}
}
