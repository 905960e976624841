package pgsink

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/jackc/pgx/v5"

	"example.com/nodup"
	"example.com/nodup/internal/connector/pg"
	"example.com/nodup/internal/record/identity"
	"example.com/nodup/postgres"
)

// A router stands in for a sink's table when each source table has one of its own, or
// its own key. All are written in one transaction, so the job still has one position.
type router struct {
	sink     *Sink
	bySource map[postgres.Source]*route
	byName   map[string]*route // by the first part of its events' keys
	record   identity.Record
	// surveyed is when the storage of all tables was last checked.
	surveyed time.Time
}

func newRouter(s *Sink) *router {
	return &router{sink: s, bySource: map[postgres.Source]*route{}, byName: map[string]*route{}}
}

// A tableBatch holds the events that go to one table, with the keys that the table expects.
type tableBatch struct {
	*route
	events  []nodup.Event
	indexes []int // where each event is in the whole batch
}

func (r *router) split(events []nodup.Event) (batches []*tableBatch) {
	byRoute := map[*route]*tableBatch{}
	var name []byte
	for i, e := range events {
		name, e.Key, _ = nodup.CutKeyPart(name[:0], e.Key) // The router made it.
		to := r.byName[string(name)]
		if byRoute[to] == nil {
			byRoute[to] = &tableBatch{route: to}
			batches = append(batches, byRoute[to])
		}
		s := byRoute[to]
		s.events = append(s.events, e)
		s.indexes = append(s.indexes, i)
	}
	return batches
}

// Decide is [postgres.Table.Decide] for all the tables.
func (r *router) Decide(ctx context.Context, tx pgx.Tx, events []nodup.Event) error {
	batches := r.split(events)
	for _, s := range batches {
		if s.table == nil {
			return postgres.ErrNewField
		}
		if err := r.lock(ctx, tx, s.route); err != nil {
			return err
		}
	}
	if _, err := r.write(ctx, tx, events); err != nil {
		return err
	}
	for _, s := range batches {
		if err := r.recordFilled(ctx, tx, s.route); err != nil {
			return err
		}
	}
	return nil
}

// write sends each table all its events at once. If an event is invalid, it rolls back and writes the two halves
// in turn, which comes closer to the order of the stream. A foreign key may need that order, and a run that stops
// must have written just what came before the invalid event.
func (r *router) write(ctx context.Context, tx pgx.Tx, events []nodup.Event) (stopped bool, err error) {
	batches := r.split(events)
	if _, err := tx.Exec(ctx, "SAVEPOINT nodup_tables"); err != nil {
		return false, err
	}
	refused := false
	for _, s := range batches {
		err := s.table.Decide(ctx, tx, s.events)
		s.outgrown = errors.Is(err, postgres.ErrNewField)
		if err != nil {
			return false, err
		}
		refused = slices.ContainsFunc(s.events, func(e nodup.Event) bool { return e.Verdict == nodup.Invalid })
		if refused {
			break
		}
	}

	if !refused || len(batches) == 1 {
		for _, s := range batches {
			for i, at := range s.indexes {
				events[at].Verdict = s.events[i].Verdict
				events[at].Err = s.events[i].Err
			}
		}
		_, err := tx.Exec(ctx, "RELEASE nodup_tables")
		return refused && r.sink.StopAtInvalid, err
	}
	if _, err := tx.Exec(ctx, "ROLLBACK TO nodup_tables; RELEASE nodup_tables"); err != nil {
		return false, err
	}
	half := len(events) / 2
	if stopped, err := r.write(ctx, tx, events[:half]); stopped || err != nil {
		return stopped, err
	}
	return r.write(ctx, tx, events[half:])
}

// Lacks is [postgres.Table.Lacks] for all the tables.
func (r *router) Lacks(ctx context.Context, tx pgx.Tx, events []nodup.Event) (lacking []int, err error) {
	for _, s := range r.split(events) {
		if s.table == nil {
			lacking = append(lacking, s.indexes...)
			continue
		}
		if err := r.lock(ctx, tx, s.route); err != nil {
			return nil, err
		}
		own, err := s.table.Lacks(ctx, tx, s.events)
		if err != nil {
			return nil, err
		}
		for _, i := range own {
			lacking = append(lacking, s.indexes[i])
		}
	}
	slices.Sort(lacking)
	return lacking, nil
}

// fit creates the tables that a sample needs, and adds the columns.
func (r *router) fit(sample []nodup.Event) error {
	for _, s := range r.split(sample) {
		if s.table != nil && !s.outgrown {
			continue
		}
		if err := r.ensureSchema(s.name.Schema); err != nil {
			return err
		}
		table, err := r.sink.shapeTable(s.options, s.name, s.events, &r.entry(s.name).Storage)
		if err != nil {
			return err
		}
		s.table = table
		s.outgrown = false
	}
	return nil
}

// ensureSchema creates a schema that is named after a source's. One that the user has named must exist.
func (r *router) ensureSchema(schema string) error {
	s := r.sink
	if !Pattern(s.Table).hasVaryingSchema() {
		return nil
	}
	var exists bool
	if err := s.conn.QueryRow(s.ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1)`, schema).Scan(&exists); err != nil || exists {
		return err
	}
	_, err := s.conn.Exec(s.ctx, "CREATE SCHEMA IF NOT EXISTS "+pg.Quote(schema))
	return err
}

// routed is what the job's position records of one of a router's tables. Its fields mean the same as those of a
// position.
type routed struct {
	Name    pg.Name `json:"name"`
	Storage storage `json:"storage,omitempty"`
	Filled  bool    `json:"filled,omitempty"`
	Oldest  int64   `json:"oldest,omitempty"`
}

// position returns a position for this table alone, which serves to find out what has become of its rows.
func (t *routed) position() *position {
	return &position{target: t.Name, before: t.Storage, positionData: positionData{Filled: t.Filled, Oldest: t.Oldest}}
}

func (r *router) entry(name pg.Name) *routed {
	p := &r.sink.position
	if p.Tables == nil {
		p.Tables = map[string]*routed{}
	}
	if p.Tables[name.SQL()] == nil {
		p.Tables[name.SQL()] = &routed{Name: name}
	}
	return p.Tables[name.SQL()]
}

// findLoss makes the job start again if any of its tables has lost rows since its last run. The other tables stay
// as they are, since their stored ranks reject the replayed changes.
func (r *router) findLoss() error {
	s := r.sink
	for _, t := range s.position.Tables {
		p := t.position()
		if err := p.readStorage(s.ctx, s.conn); err != nil {
			return err
		}
		if err := p.findFate(s.ctx, s.conn, s.position.restored); err != nil {
			return err
		}
		if err := p.carryOrders(s.ctx, s.conn); err != nil {
			return err
		}
		t.Storage = p.storage
		if p.fate != kept {
			s.position.fate = emptied
			s.position.lost = t.Name
		}
	}
	return nil
}

// lock does for a table what [position.lock] does for a job's only one.
func (r *router) lock(ctx context.Context, tx pgx.Tx, to *route) error {
	if _, err := tx.Exec(ctx, `LOCK ONLY `+to.name.SQL()+` IN ROW EXCLUSIVE MODE`); pg.Code(err) == pg.NoTable {
		return fmt.Errorf("%w: %s is gone", ErrChanged, to.name)
	} else if err != nil {
		return err
	}
	t := r.entry(to.name)
	now, oldest, err := t.readStorage(ctx, tx)
	if err != nil {
		return err
	}
	fate, err := t.position().fateOfRows(ctx, tx, t.Storage, now)
	if err != nil {
		return err
	}
	if fate != kept {
		return fmt.Errorf("%w: %s was recreated, truncated or rewritten", ErrChanged, to.name)
	}
	// A table that has been rewritten may have other types.
	if t.Storage != now && t.Storage != "" {
		table, err := postgres.OpenExistingTable(ctx, tx, to.options)
		if err != nil {
			return err
		}
		to.table = table
	}
	t.Storage = now
	t.Oldest = oldest
	return nil
}

// surveyInterval spaces surveys, as each costs a statement for every table.
const surveyInterval = 10 * time.Second

// survey advances the Oldest of each table whose storage is unchanged. Only a row written before Oldest can tell
// VACUUM FULL from TRUNCATE, and without surveys a table that gets no more changes would have no such row.
func (r *router) survey(ctx context.Context, tx pgx.Tx, settled bool) error {
	if !settled && time.Since(r.surveyed) < surveyInterval {
		return nil
	}
	r.surveyed = time.Now()
	for _, t := range r.sink.position.Tables {
		now, oldest, err := t.readStorage(ctx, tx)
		if err != nil {
			return err
		}
		if now == t.Storage {
			t.Oldest = oldest
		}
	}
	return nil
}

// readStorage returns the table's storage, and the oldest transaction that is running.
func (t *routed) readStorage(ctx context.Context, tx pgx.Tx) (now storage, oldest int64, err error) {
	err = tx.QueryRow(ctx, `SELECT `+storageOf+`, `+oldestRunning, t.Name.SQL()).Scan(&now, &oldest)
	return now, oldest, err
}

func (r *router) recordFilled(ctx context.Context, tx pgx.Tx, to *route) error {
	t := r.entry(to.name)
	empty, err := t.position().isEmpty(ctx, tx)
	if err == nil {
		t.Filled = !empty
	}
	return err
}
