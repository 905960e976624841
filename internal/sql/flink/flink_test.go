package flink

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"example.com/nodup/internal/sql/syntax"
	"example.com/nodup/internal/testing/testenv"
)

func gatewayAt(t *testing.T, address string) *Gateway {
	t.Helper()
	g, err := NewGateway(address)
	if err != nil {
		t.Fatal(err)
	}
	return g
}

func runInto(ctx context.Context, g *Gateway, text string, out io.Writer) error {
	return g.Run(ctx, syntax.Script{Name: "job.sql", Text: text}, out, slog.New(slog.DiscardHandler))
}

func mustRun(t *testing.T, g *Gateway, text string) string {
	t.Helper()
	var out bytes.Buffer
	if err := runInto(t.Context(), g, text, &out); err != nil {
		t.Fatal(err)
	}
	return out.String()
}

type writerFunc func([]byte)

func (w writerFunc) Write(p []byte) (int, error) { w(p); return len(p), nil }

func TestRowsAreSpelledAsNodupSpellsThem(t *testing.T) {
	t.Parallel()
	got := mustRun(t, gatewayAt(t, testenv.Flink(t)), `-- a comment; and another
SELECT CAST(100 AS DECIMAL(20, 2)) AS round_sum, CAST('-12345678901234567890.000000001' AS DECIMAL(38, 10)) AS fine, 9007199254740993 AS big,
  TIMESTAMP '2025-01-01 00:00:01.500' AS ts, TO_TIMESTAMP_LTZ(1500, 3) AS ltz, 'T;"é<' AS txt, CAST(NULL AS INT) AS absent,
  CAST(ROW(1.50, TRUE) AS ROW<z DECIMAL(3, 2), a BOOLEAN>) AS r, MAP['b', 1.0, 'a', 2.0] AS m, ARRAY[1.10] AS l;
SELECT SUM(n) AS total FROM (VALUES (1), (2)) AS t(n);
EXPLAIN SELECT 1`)
	const want = `{"op":"+I","row":{"round_sum":"100.00","fine":"-12345678901234567890.0000000010","big":9007199254740993,` +
		`"ts":"2025-01-01 00:00:01.5","ltz":"1970-01-01 00:00:01.5Z","txt":"T;\"é<","absent":null,"r":{"z":"1.50","a":true},"m":{"a":"2.0","b":"1.0"},"l":["1.10"]}}
{"op":"+I","row":{"total":1}}
{"op":"-U","row":{"total":1}}
{"op":"+U","row":{"total":3}}
== Abstract Syntax Tree ==
`
	if !strings.HasPrefix(got, want) {
		t.Errorf("got:\n%s\nwant:\n%s", got, want)
	}
}

func TestAJobOutlivesItsSessionAndAQueryDoesNot(t *testing.T) {
	t.Parallel()
	g, name := gatewayAt(t, testenv.Flink(t)), testenv.Name(t)
	ctx, interrupt := context.WithCancel(t.Context())
	defer interrupt()
	var out string
	err := runInto(ctx, g, `CREATE TABLE endless (n INT) WITH ('connector' = 'datagen', 'rows-per-second' = '5');
CREATE TABLE nowhere (n INT) WITH ('connector' = 'blackhole');
EXECUTE STATEMENT SET BEGIN INSERT INTO nowhere SELECT * FROM endless; END;
SET 'pipeline.name' = '`+name+`';
SELECT * FROM endless`, writerFunc(func(p []byte) {
		if out += string(p); strings.Contains(out, `"op"`) {
			interrupt()
		}
	}))
	id := regexp.MustCompile(`^\{"job":"([0-9a-f]{32})"\}\n`).FindStringSubmatch(out)
	if id == nil || !errors.Is(err, context.Canceled) || !strings.HasPrefix(err.Error(), "job.sql:5: the query was interrupted") {
		t.Fatalf("got %v, after:\n%s", err, out)
	}
	defer mustRun(t, g, "STOP JOB '"+id[1]+"'")
	var jobs string
	for deadline := time.Now().Add(time.Minute); !strings.Contains(jobs, name+`","status":"CANCELED"`); {
		jobs = mustRun(t, g, "SHOW JOBS")
		if time.Now().After(deadline) {
			t.Fatalf("the query goes on:\n%s", jobs)
		}
	}
	if !regexp.MustCompile(id[1] + `.*"RUNNING"`).MatchString(jobs) {
		t.Errorf("job %s has ended:\n%s", id[1], jobs)
	}
}

func TestErrorsGiveTheLineAndRootCause(t *testing.T) {
	t.Parallel()
	g := gatewayAt(t, testenv.Flink(t))
	const table = "CREATE TABLE t (n INT) WITH (\n"
	for script, want := range map[string]string{
		"SET 'a' = 'b';\n\nSELECT 1,\n  nope;\nSELECT 2":    `^job.sql:4: Flink: Column 'nope' not found in any table$`,
		"\nSELECT 1\nFROM FROM":                             `^job.sql:3: Flink: [^\n]*FROM[^\n]{0,20}$`,
		"SELECT CAST(s AS INT) FROM (VALUES 'x', 'y') t(s)": `^job.sql:1: Flink: NumberFormatException: For input string: 'x'[^\n]{0,40}$`,
		"-- nothing": `^job.sql holds no statement$`,

		table + "'password' 'hunter2')":              `^job.sql:2: Flink: Encountered something`,
		table + "'password' = hunter2)":              `^job.sql:2: Flink: Encountered something`,
		table + "'a' = 'x://u:hunter2@h', 'b' = 'c)": `^job.sql:2:\d+: this ' is never closed`,
		table + "'connector' = 'jdbc', 'table-name' = 't', 'url' = 'jdbc:none://u:hunter2@h/d?password=hunter3%21');\nSELECT * FROM t": `^job.sql:3: .*jdbc:none://u:\*+@h/d\?password=\*+`,
		"CREATE TABLE t (n INT) WITH ('connector' = 'hunter''2', 'x.secret' /* ! */ = 'hunter''2');\nSELECT * FROM t":                  `^job.sql:2: .*'\*+'`,
	} {
		var out bytes.Buffer
		err := runInto(t.Context(), g, script, &out)
		if err == nil || !regexp.MustCompile(want).MatchString(err.Error()) || strings.Contains(err.Error(), "hunter") || out.Len() > 0 {
			t.Errorf("%s\ngave %v and %q\nwant %s", script, err, &out, want)
		}
	}
}

// fake serves a session whose every result is page.
func fake(t *testing.T, page string, heartbeat func()) *httptest.Server {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch _, password, _ := r.BasicAuth(); {
		case password != "right":
			w.WriteHeader(http.StatusUnauthorized)
			_, _ = fmt.Fprintf(w, `{"errors":["%s (%s) is wrong"]}`, password, r.Header.Get("Authorization"))
		case strings.HasPrefix(r.URL.Path, "/moved/"):
			http.Redirect(w, r, "/v2/sessions", http.StatusTemporaryRedirect)
		case r.Method == http.MethodGet:
			_, _ = io.WriteString(w, page)
		case strings.HasSuffix(r.URL.Path, "/heartbeat"):
			heartbeat()
			fallthrough
		default:
			_, _ = io.WriteString(w, `{"sessionHandle":"s","operationHandle":"o"}`)
		}
	}))
	t.Cleanup(server.Close)
	return server
}

func TestHeartbeatsGoOnWhileTheOutputBlocks(t *testing.T) {
	beaten := make(chan struct{})
	var blocked atomic.Bool
	release := sync.OnceFunc(func() { close(beaten) })
	server := fake(t, `{"resultType":"EOS","jobID":"1"}`, func() {
		if blocked.Load() {
			release()
		}
	})
	g := gatewayAt(t, "nodup:right@"+server.Listener.Addr().String())
	g.heartbeat = time.Millisecond
	if err := runInto(t.Context(), g, "INSERT", writerFunc(func([]byte) { blocked.Store(true); <-beaten })); err != nil {
		t.Error(err)
	}
}

func TestFaultyGateways(t *testing.T) {
	for _, c := range []struct{ address, page, want string }{
		{"http://nodup:hunter%402@HOST", "", "****** (Basic ******) is wrong"},
		{"http://nodup:right@HOST/moved/", "", "307 Temporary Redirect"},
		{"http://nodup:right@HOST", `{"resultType":"PAYLOAD"}`, "without saying that it was complete"},
		{"http://nodup:right@HOST", `{"resultType":"PAY`, "read the answer"},
		{"http://nodup:right@HOST", `{"resultType":"EOS","resultKind":"SUCCESS_WITH_CONTENT","results":{"data":[{"kind":"INSERT","fields":[1]}]}}`, "1 fields for 0 columns"},
	} {
		g := gatewayAt(t, strings.Replace(c.address, "HOST", fake(t, c.page, func() {}).Listener.Addr().String(), 1))
		if err := runInto(t.Context(), g, "SELECT 1", io.Discard); err == nil || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "hunter") {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
	for _, address := range []string{"", "ftp://h", "http://u:1/hunter@h", "http://u:hunter%@h", "http://h?token=hunter"} {
		if _, err := NewGateway(address); err == nil || strings.Contains(err.Error(), "hunter") {
			t.Errorf("%s gave %v", address, err)
		}
	}
}

func FuzzExplain(f *testing.F) {
	f.Add("a.b.SqlParserException: Encountered \"x\" at line 2, column 1.\n\tat c\nCaused by: a.E\n\t... 3 more", "a\n'password' = 'b'")
	f.Fuzz(func(t *testing.T, trace, text string) {
		line, cause := explain(&gatewayError{[]string{trace}}, syntax.Piece{Pos: syntax.Pos{Line: 3}, Text: text})
		cause = findSecrets(gatewayAt(t, "h").url, text).redact(cause)
		if line < 3 || line > 3+strings.Count(text, "\n") || strings.Contains(cause, "\n") {
			t.Errorf("line %d: %q", line, cause)
		}
	})
}
