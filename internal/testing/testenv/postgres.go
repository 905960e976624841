package testenv

import (
	"context"
	"crypto/rand"
	"fmt"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
)

// Postgres returns the URL of a schema of the test's own, on the server that all
// tests share. The schema is first in the search path, and is dropped when the test ends.
// If NODUP_TEST_POOLED is set, the URL is that of [PgBouncer].
func Postgres(t testing.TB) string {
	t.Helper()
	if Pooled() {
		return PgBouncer(t)
	}
	shared := variable(t, "NODUP_TEST_POSTGRES")
	schema := "test_" + strings.ToLower(rand.Text()[:12])
	conn := Connect(t, shared)
	if _, err := conn.Exec(t.Context(), "CREATE SCHEMA "+schema); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if _, err := conn.Exec(context.WithoutCancel(t.Context()), "DROP SCHEMA IF EXISTS "+schema+" CASCADE"); err != nil {
			t.Error(err)
		}
	})
	return shared + "&options=" + url.QueryEscape("-csearch_path="+schema)
}

// Pooled reports whether the tests reach PostgreSQL through PgBouncer.
func Pooled() bool { return os.Getenv("NODUP_TEST_POOLED") != "" }

// PgBouncer is [Postgres] through a pooler in transaction mode. That takes no search path
// in an address, so the test gets a role of its own, and the schema has the role's name.
func PgBouncer(t testing.TB) string {
	t.Helper()
	address, err := url.Parse(variable(t, "NODUP_TEST_PGBOUNCER"))
	if err != nil {
		t.Fatal(err)
	}
	role := "test_" + strings.ToLower(rand.Text()[:12])
	password, _ := address.User.Password()
	address.User = url.UserPassword(role, password)
	conn := Connect(t, variable(t, "NODUP_TEST_POSTGRES"))
	_, err = conn.Exec(t.Context(), fmt.Sprintf("CREATE ROLE %[1]s LOGIN SUPERUSER PASSWORD '%[2]s'; CREATE SCHEMA %[1]s", role, password))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dropRole(t, conn, role, "DROP SCHEMA IF EXISTS "+role+" CASCADE") })
	return address.String()
}

// Guest returns an address from [Postgres] for a new role, which may use the test's schema and has no other right.
func Guest(t testing.TB, owner string) (address, role string) {
	t.Helper()
	at, err := url.Parse(owner)
	if err != nil {
		t.Fatal(err)
	}
	role = "guest_" + strings.ToLower(rand.Text()[:12])
	password, _ := at.User.Password()
	at.User = url.UserPassword(role, password)
	conn := Connect(t, owner)
	var schema string
	if err := conn.QueryRow(t.Context(), "SELECT current_schema()").Scan(&schema); err != nil {
		t.Fatal(err)
	}
	_, err = conn.Exec(t.Context(), fmt.Sprintf(`CREATE ROLE %[1]s LOGIN PASSWORD '%[2]s';
		ALTER ROLE %[1]s SET search_path = %[3]s; GRANT USAGE ON SCHEMA %[3]s TO %[1]s`, role, password, schema))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { dropRole(t, conn, role, "DROP OWNED BY "+role) })
	return at.String(), role
}

// dropRole first ends the role's sessions. A pooler would keep them for ten minutes, and the server would run out of them.
func dropRole(t testing.TB, conn *pgx.Conn, role, dropObjects string) {
	ctx := context.WithoutCancel(t.Context())
	_, err := conn.Exec(ctx, "SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE usename = '"+role+"'; "+dropObjects)
	if err != nil {
		t.Error(err)
	}
	_, _ = conn.Exec(ctx, "DROP ROLE "+role) // This fails while a session that is ending has a temporary table.
}

// OwnPostgres starts a server that the test may stop. Its Addr is a URL. It is never behind a pooler.
func OwnPostgres(t testing.TB) *Server {
	t.Helper()
	if Pooled() {
		t.Skip("needs a server of its own, and has run without the pooler")
	}
	return own(t, "postgres", "NODUP_TEST_POSTGRES")
}

// OwnPgBouncer starts a pooler and the server behind it, each of which the test may stop.
// The configuration of the pooler is its default one but for settings, which are lines of its file.
func OwnPgBouncer(t testing.TB, settings string) (pooler, server *Server) {
	t.Helper()
	server = own(t, "postgres", "NODUP_TEST_POSTGRES")
	pooler = &Server{t: t, service: "pgbouncer", script: server.script, env: append(slices.Clone(server.env), "NODUP_PGBOUNCER_SETTINGS="+settings)}
	pooler.up("NODUP_TEST_PGBOUNCER")
	return pooler, server
}

// Connect opens a connection to PostgreSQL that lasts until the test ends.
func Connect(t testing.TB, url string) *pgx.Conn {
	t.Helper()
	config, err := pgx.ParseConfig(url)
	if err != nil {
		t.Fatal(err)
	}
	config.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe // The test's own statements must pass a pooler too.
	conn, err := pgx.ConnectConfig(t.Context(), config)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close(context.WithoutCancel(t.Context())) })
	return conn
}
