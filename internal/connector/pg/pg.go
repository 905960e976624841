// Package pg holds what all of nodup's uses of PostgreSQL share: addresses, names, and which errors are transient.
package pg

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"regexp"
	"strings"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// A DB is a connection, a pool or a transaction.
type DB interface {
	Begin(ctx context.Context) (pgx.Tx, error)
	Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error)
	Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error)
	QueryRow(ctx context.Context, sql string, args ...any) pgx.Row
}

// IsAddress reports whether text is meant as a database's URL, well formed or not.
func IsAddress(text string) bool {
	return strings.HasPrefix(text, "postgres://") || strings.HasPrefix(text, "postgresql://")
}

// Config reads a URL, and fills it in from the PG* variables and the password file. Its error holds no password.
func Config(url string) (*pgxpool.Config, error) {
	config, err := pgxpool.ParseConfig(url)
	if err != nil {
		// The library's message quotes the URL, and cannot find the password in one that is malformed.
		cause := "want postgres://user:password@host:port/database, with any special characters percent-encoded"
		if inner := errors.Unwrap(err); inner != nil && !strings.Contains(url, "@") && !strings.Contains(url, "password") {
			cause = inner.Error()
		}
		return nil, errors.New("the PostgreSQL address or a PG* variable is malformed: " + cause)
	}
	c := config.ConnConfig
	if c.ConnectTimeout == 0 {
		c.ConnectTimeout = 10 * time.Second
	}
	if c.RuntimeParams["application_name"] == "" {
		c.RuntimeParams["application_name"] = "nodup"
	}
	c.RuntimeParams["client_encoding"] = "UTF8"
	// Unnamed statements work behind a pooler. They are also planned anew each time, so that none keeps a plan
	// that was made for an empty table.
	if prepares(c) {
		c.DefaultQueryExecMode = pgx.QueryExecModeCacheDescribe
	}
	return config, nil
}

// Describe names the database at a URL that [Config] accepts, without any secret.
func Describe(url string) string {
	config, err := Config(url)
	if err != nil {
		return "postgres://"
	}
	c := config.ConnConfig
	return fmt.Sprintf("postgres://%s/%s", net.JoinHostPort(c.Host, fmt.Sprint(c.Port)), c.Database)
}

// ClosePool closes the pool of a program that is ending, and waits at most a second. The pool itself would wait 15
// seconds for a silent server.
func ClosePool(pool *pgxpool.Pool) {
	closed := make(chan struct{})
	go func() {
		defer close(closed)
		pool.Close()
	}()
	select {
	case <-closed:
	case <-time.After(time.Second):
	}
}

// OutboxChannel is notified when an outbox's entries are committed, with "schema.table" as the payload.
const OutboxChannel = "nodup_outbox"

// These are the results of [Code] that callers act on.
const (
	NoPrivilege = "42501"
	NoTable     = "42P01"
	NoColumn    = "42703"
)

// Code returns err's SQLSTATE, or the empty string if err did not come from the server.
func Code(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}

var transientCodes = regexp.MustCompile(`^(` +
	`08[^P]..|` + // a lost connection
	`40...|` + // a deadlock, or a failure to serialise
	`53[^1]..|` + // no memory or connections left
	`57014|57P0[1235]|25P0[34]|55P03|` + // cancelled, shut down, starting up, or timed out
	`25006)$`) // read only, as an old primary is after a failover

// IsPassing reports whether a transaction that failed with err may succeed on a new connection.
func IsPassing(err error) bool {
	if code := Code(err); code != "" {
		return transientCodes.MatchString(code) || isPoolerOutage(err)
	}
	_, network := errors.AsType[net.Error](err)
	_, connecting := errors.AsType[*pgconn.ConnectError](err)
	return network || connecting || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) ||
		errors.Is(err, pgconn.ErrConnClosed) || errors.Is(err, net.ErrClosed)
}

// IsWorthWaiting is [IsPassing] for a program's first connection, when a wrong address is likelier
// than an outage. A server that says it is starting up, or full, is at least the right one.
func IsWorthWaiting(err error) bool { return Code(err) != "" && IsPassing(err) }

var rowFaultCodes = regexp.MustCompile(`^(` +
	`2[123]...|44000|` + // one key twice, a value, or a constraint
	`5400[01]|` + // too large for an index, or nested too deep
	`42601|P000.)$`) // a value of a type with a grammar, or a trigger's objection

// RowRefusal returns the reason if err is the fault of a row, rather than of the statement or the server.
func RowRefusal(err error) error {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	if !ok || !rowFaultCodes.MatchString(refusal.Code) || refusal.Position != 0 {
		return nil
	}
	return fmt.Errorf("the database refuses the row: %.300s (SQLSTATE %s)", refusal.Message, refusal.Code)
}
