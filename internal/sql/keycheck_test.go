package sql_test

import (
	"strings"
	"testing"
)

func firstBy(key string) string {
	return "SELECT SUM(n) FROM (SELECT * FROM t QUALIFY ROW_NUMBER() OVER (PARTITION BY " + key + " ORDER BY PROCTIME()) = 1)"
}

func firstWhere(condition, key string) string {
	return "SELECT n FROM (SELECT *, ROW_NUMBER() OVER (PARTITION BY " + key + " ORDER BY PROCTIME()) AS r FROM t WHERE " + condition + ") WHERE r = 1"
}

func TestAKeyColumnThatNoRecordHasStopsTheQuery(t *testing.T) {
	const records = `{"txnId":"a","meta":{"eventId":"a"},"shop":"s","n":1}` + "\n" + `{"txnId":"b","meta":{"eventId":"b"},"shop":"s","n":1}` + "\n"
	const columns = "txn_id STRING, tnxId STRING, eventId STRING, other STRING, meta ROW<event_id STRING, eventId STRING>, shop STRING, n INT"
	for query, want := range map[string]string{
		firstBy("txn_id"):                          `txn_id is missing (did you mean "txnId"?)`,
		firstWhere("n = 2", "txn_id"):              `"txnId"`,
		firstWhere("n = 1", "other"):               "other is missing",
		firstWhere("other IS NOT NULL", "other"):   "other is missing",
		firstBy("tnxId"):                           `(did you mean "txnId"?)`,
		firstBy("eventId"):                         `(did you mean "meta.eventId"?)`,
		firstBy("meta.event_id"):                   `meta.event_id is missing (did you mean "meta.eventId"?)`,
		firstBy("shop, other"):                     `other is missing; the record has "txnId", "meta", "shop", "n"`,
		firstBy("CONCAT(shop, LOWER(txn_id))"):     `"txnId"`,
		"SELECT DISTINCT other FROM t":             "other is missing",
		"SELECT DISTINCT shop, txn_id FROM t":      `"txnId"`,
		"SELECT COUNT(*) FROM t GROUP BY txn_id":   `"txnId"`,
		firstBy("txn_id") + " WHERE shop IS NULL ": `"txnId"`,
	} {
		s := newSession(t).withState()
		s.write("in", records)
		for range 2 {
			if out, err := s.run(table(columns, "json") + query); err == nil || !strings.Contains(err.Error(), want) || out != "" {
				t.Errorf("%s: got %v and %q, want no rows and an error with %q", query, err, out, want)
			}
		}
	}
	s := newSession(t)
	s.write("in", records)
	s.expectError(table("txn_id STRING NOT NULL, n INT", "json")+firstBy("txn_id"), `NOT NULL (did you mean "txnId"?)`)
	s.write("in", `{"op":"c","after":{"txnId":"a","n":1}}`)
	s.expectError(table("txn_id STRING, n INT", "debezium-json")+firstBy("txn_id"), `"txnId"`)
}

func TestRowsThatOnlySometimesLackTheKeyCollapseAsInFlink(t *testing.T) {
	const keyless = `{"n":1}` + "\n"
	source := table("id STRING, coupon STRING, n INT", "json") + printing("n INT")
	for _, c := range []struct{ records, query, want string }{
		{strings.Repeat(keyless, 100_000) + `{"id":"a","n":2}`, firstBy("id"), "+I[1] -U[1] +U[3]"},
		{keyless + keyless + `{"id":null,"n":2}`, firstBy("id"), "+I[1]"},
		{`{"id":"a","n":1}`, firstBy("id, COALESCE(coupon, '')"), "+I[1]"},
		{`{"id":"a","n":1}`, firstBy("COALESCE(coupon, id)"), "+I[1]"},
		{`{"id":"a","n":1}`, "SELECT n FROM (SELECT DISTINCT * FROM t)", "+I[1]"},
		{keyless, "SELECT SUM(n) FROM t GROUP BY coupon", "+I[1]"},
		{"", firstBy("id"), ""},
		{keyless + keyless, firstWhere("n = 2", "id"), ""},
		{keyless + keyless, firstWhere("n = 2 AND id IS NOT NULL", "n, id"), ""},
	} {
		s := newSession(t)
		s.write("in", c.records)
		s.expect(source+c.query, c.want)
	}

	// An earlier run has read the file that had the column.
	s := newSession(t).withState()
	s.write("in", `{"id":"a","n":1}`+"\n")
	s.expect(source+firstBy("id"), "+I[1]")
	s.write("in", keyless+keyless+keyless)
	s.expect(source+firstBy("id"), "-U[1] +U[2]")
}
