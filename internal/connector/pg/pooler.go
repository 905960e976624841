package pg

import (
	"context"
	"errors"
	"regexp"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"
)

// IsPooled reports whether conn leads to a pooler such as PgBouncer, which may give each
// transaction another session. A pooler makes up the process id that it tells a client at login.
func IsPooled(ctx context.Context, conn *pgx.Conn) (bool, error) {
	var pid uint32
	err := Unprepared(conn).QueryRow(ctx, `SELECT pg_backend_pid()`).Scan(&pid)
	return pid != conn.PgConn().PID(), err
}

// ChoseDateOrder reports whether someone has said which of day and month comes first, rather than leave that to the server's default.
func ChoseDateOrder(ctx context.Context, db DB) (chose bool, err error) {
	err = pgx.BeginFunc(ctx, db, func(tx pgx.Tx) error {
		var pid uint32
		var forRole bool
		err := tx.QueryRow(ctx, `SELECT pg_backend_pid(), source NOT IN ('default', 'configuration file'), EXISTS (
				SELECT FROM pg_db_role_setting, unnest(setconfig) AS line WHERE line ILIKE 'datestyle=%'
					AND setrole IN (0, (SELECT oid FROM pg_roles WHERE rolname = session_user))
					AND setdatabase IN (0, (SELECT oid FROM pg_database WHERE datname = current_database())))
			FROM pg_settings WHERE name = 'DateStyle'`).Scan(&pid, &chose, &forRole)
		if err != nil || tx.Conn() == nil || pid == tx.Conn().PgConn().PID() {
			return err
		}
		// A pooler also sets the style to undo another client's choice, so the session's source says nothing.
		chose = forRole
		for name := range tx.Conn().Config().RuntimeParams {
			chose = chose || strings.EqualFold(name, "datestyle")
		}
		return nil
	})
	return chose, err
}

// prepares reports whether a connection keeps named prepared statements, as pgx does by default.
// Those belong to a session, so they fail behind a pooler.
func prepares(config *pgx.ConnConfig) bool {
	return config.DefaultQueryExecMode == pgx.QueryExecModeCacheStatement && config.DescriptionCacheCapacity > 0
}

// Unprepared wraps db so that no statement stays prepared in its session. It is for the connections of a program
// that uses the library, since those made with [Config] behave so already.
func Unprepared(db DB) DB {
	var config *pgx.ConnConfig
	switch db := db.(type) {
	case pgx.Tx:
		return UnpreparedTx(db)
	case *pgx.Conn:
		config = db.Config()
	case *pgxpool.Conn:
		config = db.Conn().Config()
	case *pgxpool.Pool:
		config = db.Config().ConnConfig
	}
	if config == nil || !prepares(config) {
		return db
	}
	return unprepared{db}
}

// UnpreparedTx is [Unprepared] for a transaction.
func UnpreparedTx(tx pgx.Tx) pgx.Tx {
	if _, wrapped := tx.(unpreparedTx); wrapped || tx.Conn() == nil || !prepares(tx.Conn().Config()) {
		return tx
	}
	return unpreparedTx{tx}
}

// withMode prepends to a statement's arguments the option that makes pgx leave the statement unnamed.
func withMode(args []any) []any {
	return append([]any{pgx.QueryExecModeCacheDescribe}, args...)
}

type unprepared struct{ db DB }

func (u unprepared) Begin(ctx context.Context) (pgx.Tx, error) {
	tx, err := u.db.Begin(ctx)
	if err != nil {
		return nil, err
	}
	return unpreparedTx{tx}, nil
}

func (u unprepared) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return u.db.Exec(ctx, sql, withMode(args)...)
}

func (u unprepared) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return u.db.Query(ctx, sql, withMode(args)...)
}

func (u unprepared) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return u.db.QueryRow(ctx, sql, withMode(args)...)
}

type unpreparedTx struct{ pgx.Tx }

func (u unpreparedTx) Begin(ctx context.Context) (pgx.Tx, error) {
	return unprepared{u.Tx}.Begin(ctx)
}

func (u unpreparedTx) Exec(ctx context.Context, sql string, args ...any) (pgconn.CommandTag, error) {
	return u.Tx.Exec(ctx, sql, withMode(args)...)
}

func (u unpreparedTx) Query(ctx context.Context, sql string, args ...any) (pgx.Rows, error) {
	return u.Tx.Query(ctx, sql, withMode(args)...)
}

func (u unpreparedTx) QueryRow(ctx context.Context, sql string, args ...any) pgx.Row {
	return u.Tx.QueryRow(ctx, sql, withMode(args)...)
}

// SendBatch sends each statement when its result is asked for, because pgx takes no option for a batch.
func (u unpreparedTx) SendBatch(ctx context.Context, b *pgx.Batch) pgx.BatchResults {
	return &serialBatch{ctx: ctx, tx: u, queue: b.QueuedQueries}
}

type serialBatch struct {
	ctx   context.Context
	tx    pgx.Tx
	queue []*pgx.QueuedQuery
}

func (b *serialBatch) next() *pgx.QueuedQuery {
	q := b.queue[0]
	b.queue = b.queue[1:]
	return q
}

func (b *serialBatch) Exec() (pgconn.CommandTag, error) {
	q := b.next()
	return b.tx.Exec(b.ctx, q.SQL, q.Arguments...)
}

func (b *serialBatch) Query() (pgx.Rows, error) {
	q := b.next()
	return b.tx.Query(b.ctx, q.SQL, q.Arguments...)
}

func (b *serialBatch) QueryRow() pgx.Row {
	q := b.next()
	return b.tx.QueryRow(b.ctx, q.SQL, q.Arguments...)
}

func (b *serialBatch) Tx() pgx.Tx { return nil }

// Close sends the statements that are left, and stops at the first that fails.
func (b *serialBatch) Close() (err error) {
	for len(b.queue) > 0 && err == nil {
		if read := b.queue[0].Fn; read != nil {
			err = read(b)
		} else {
			_, err = b.Exec()
		}
	}
	b.queue = nil
	return err
}

const protocolViolation = "08P01"

// poolerRefusal matches what PgBouncer says to a wrong address or password, for which waiting is no cure.
var poolerRefusal = regexp.MustCompile(`(?i)authentication failed|login rejected|no such (user|database)|SSL required|` +
	`unsupported startup parameter|invalid server parameter|not allowed in statement pooling|(database|role) ".*" does not exist`)

// isPoolerOutage reports whether a pooler says that it has no server for now. PgBouncer gives all
// its own errors the code of a protocol violation. Unlike PostgreSQL's, they name no source file.
func isPoolerOutage(err error) bool {
	refusal, ok := errors.AsType[*pgconn.PgError](err)
	return ok && refusal.Code == protocolViolation && refusal.File == "" && !poolerRefusal.MatchString(refusal.Message)
}
