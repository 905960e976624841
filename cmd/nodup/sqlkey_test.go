//go:build unix

package main

import (
	"strings"
	"testing"
)

func TestSQLChecksItsKeyOnKafka(t *testing.T) {
	t.Parallel()
	for name, sink := range map[string]string{"a worker": `'connector' = 'kafka', $OUT, 'format' = 'json'`, "a pipeline": `'connector' = 'blackhole'`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newSQLRig(t)
			r.script(`CREATE TABLE src (txn_id STRING, payee STRING) WITH (` + fromStart + `, 'format' = 'json');
				CREATE TABLE dst (txn_id STRING, payee STRING) WITH (` + sink + `);
				INSERT INTO dst SELECT * FROM src QUALIFY ROW_NUMBER() OVER (PARTITION BY txn_id ORDER BY PROCTIME()) = 1`)
			r.put(0, `{"txnId":"a"}`, `{"txnId":"b"}`)
			r.refuses(`did you mean "txnId"?`, "--until-end")

			// Once any record has the column, the others have a key of NULL. The first run has consumed nothing.
			r.put(2, `{"txn_id":"c","payee":"x"}`, `{"txn_id":"c","payee":"y"}`)
			_, stderr, err := r.try("--until-end")
			if err != nil || !strings.Contains(stderr, "read 4: 2 unique, 2 duplicate") || !strings.Contains(stderr, "differ in payee (1) and txnId (1)") {
				t.Errorf("got %v\n%s", err, stderr)
			}
		})
	}
}
