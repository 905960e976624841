package main

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"strconv"
	"strings"
)

// A workload runs random statements in several transactions at once.
type workload struct {
	source   *source
	random   *rand.Rand
	keys     int
	sessions []*client
	open     map[*client]bool
	// holders has the session whose open transaction has touched each row. No other touches it, so none ever waits.
	holders map[rowID]*client
}

type rowID struct {
	table string
	key   int
}

func (w *workload) run(steps int) error {
	for range steps {
		if err := w.step(w.sessions[w.random.IntN(len(w.sessions))]); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) step(session *client) error {
	if w.open[session] && w.random.IntN(4) == 0 {
		return w.end(session, oneOf("COMMIT", "COMMIT", "COMMIT", "COMMIT", "ROLLBACK")(w.random))
	}
	t := w.source.tables()[w.random.IntN(2)]
	key := w.random.IntN(w.keys)
	other := w.random.IntN(w.keys)
	if !w.take(session, t, key) || !w.take(session, t, other) {
		return nil
	}
	if err := w.begin(session); err != nil {
		return err
	}
	return session.exec(w.statement(t, key, other))
}

func (w *workload) take(session *client, t table, key int) bool {
	id := rowID{t.name, key}
	if w.holders[id] == nil {
		w.holders[id] = session
	}
	return w.holders[id] == session
}

func (w *workload) begin(session *client) error {
	if w.open[session] {
		return nil
	}
	w.open[session] = true
	return session.exec("BEGIN")
}

func (w *workload) end(session *client, statement string) error {
	delete(w.open, session)
	maps.DeleteFunc(w.holders, func(_ rowID, holder *client) bool { return holder == session })
	return session.exec(statement)
}

func (w *workload) commitAll() error {
	for _, session := range w.sessions {
		if err := w.end(session, "COMMIT"); err != nil {
			return err
		}
	}
	return nil
}

func (w *workload) statement(t table, key, other int) string {
	switch w.random.IntN(10) {
	case 0, 1, 2:
		return w.insertion(t, key)
	case 3:
		return fmt.Sprintf("DELETE FROM %s WHERE %s", t.name, keyEquals(t, key, " AND "))
	case 4, 5:
		return fmt.Sprintf(w.source.changeKey, t.name, keyEquals(t, other, ", "), keyEquals(t, key, " AND "), keyEquals(t, other, " AND "))
	}
	return w.update(t, key)
}

func (w *workload) insertion(t table, key int) string {
	values := keyValues(t, key)
	for _, c := range t.columns {
		values = append(values, w.value(c))
	}
	return fmt.Sprintf(w.source.insert, t.name, strings.Join(values, ", "))
}

func (w *workload) update(t table, key int) string {
	var assignments []string
	for _, i := range w.random.Perm(len(t.columns))[:3] {
		assignments = append(assignments, t.columns[i].name+" = "+w.value(t.columns[i]))
	}
	return fmt.Sprintf("UPDATE %s SET %s WHERE %s", t.name, strings.Join(assignments, ", "), keyEquals(t, key, " AND "))
}

func (w *workload) value(c column) string {
	if w.random.IntN(10) == 0 {
		return "NULL"
	}
	return c.value(w.random)
}

// keyValues spreads a number over the columns of a table's key.
func keyValues(t table, key int) []string {
	if len(t.key) == 1 {
		return []string{strconv.Itoa(key)}
	}
	return []string{strconv.Itoa(key / 3), strconv.Itoa(key % 3)}
}

func keyEquals(t table, key int, separator string) string {
	var terms []string
	for i, value := range keyValues(t, key) {
		terms = append(terms, t.key[i]+" = "+value)
	}
	return strings.Join(terms, separator)
}
