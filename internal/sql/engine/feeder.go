package engine

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"example.com/nodup"
	"example.com/nodup/internal/sql/codec"
	"example.com/nodup/internal/sql/expr"
	"example.com/nodup/internal/sql/plan"
	"example.com/nodup/internal/sql/syntax"
	"example.com/nodup/internal/sql/types"
)

// A change is a row on its way to an operator, or a signal between rows.
type change struct {
	kind kind
	op   codec.Op
	// hidden marks a row that claims its key, but that a later filter removes.
	hidden bool
	// dropped marks a row that its operator has counted as a duplicate.
	dropped bool
	origin  nodup.Origin
	// time is a signal's, or when a row is due.
	time int64
	// key is the row's in the state, and order sorts better rows first. For the sink, order is the record's key.
	key, order, row []byte
	err             error
}

type kind uint8

const (
	row kind = iota
	// reached gives a row's event time, and quiet that no input has more for now.
	reached
	quiet
	watermark
	end
	invalid
	nothing
)

// A packer fills in a change from its feeder's row.
type packer func(f *feeder, c *change) error

// A feeder runs the steps that need no state, and gathers changes for an operator. It is for one goroutine.
type feeder struct {
	steps  []plan.Step
	pack   packer
	env    expr.Env
	row    expr.Row
	result types.Value // of eval
	// echoed is the reader of the row, if the sink writes what that reads.
	echoed *codec.Reader

	out  []change
	text []byte // If it outgrows its array, earlier changes keep the old one.

	filtered *int64
	timed    bool // whether any operator waits for event time
}

func (p *Processor) feeder(steps []plan.Step, pack packer) *feeder {
	f := &feeder{steps: steps, pack: pack, row: make(expr.Row, len(p.query.Slots)), filtered: new(int64)}
	f.env.MaxValueBytes = p.query.MaxValueBytes
	return f
}

func (f *feeder) reset() { f.out, f.text = f.out[:0], f.text[:0] }

// since returns what was appended to the text from start on.
func (f *feeder) since(start int) []byte { return f.text[start:len(f.text):len(f.text)] }

// feed takes the row through the steps.
func (f *feeder) feed(op codec.Op, at nodup.Origin) error {
	f.env.Reset()
	f.env.Err = nil
	passed, time, err := f.run(f.steps, op)
	if passed {
		f.out = append(f.out, change{})
		c := &f.out[len(f.out)-1]
		c.op = op
		c.origin = at
		if err = f.pack(f, c); err != nil {
			f.out = f.out[:len(f.out)-1]
		}
	} else if err == nil && op != codec.UpdateBefore {
		*f.filtered++
	}
	if err == nil && f.timed && time != math.MinInt64 {
		f.out = append(f.out, change{kind: reached, origin: at, time: time})
	}
	return err
}

var errNoTime = errors.New("the event time is NULL or missing")

func (f *feeder) run(steps []plan.Step, op codec.Op) (passed bool, time int64, err error) {
	time = math.MinInt64
	for i := range steps {
		s := &steps[i]
		switch v := s.Value.Eval(&f.env, f.row); {
		case f.env.Err != nil && (s.Kind == plan.Filter || s.Name == ""):
			return false, time, fmt.Errorf("%s: %w", s.Value.Text, f.env.Err)
		case f.env.Err != nil:
			return false, time, inColumn(s.Name, f.env.Err)
		case s.Kind == plan.Compute:
			f.row[s.Slot] = v
		case s.Kind == plan.Filter:
			if !v.True() {
				return false, time, nil
			}
		case !f.row[s.Slot].Valid && op.Adds():
			return false, time, inColumn(s.Name, errNoTime)
		case v.Valid:
			time = v.N
		}
	}
	return true, time, nil
}

func inColumn(name string, err error) error {
	return fmt.Errorf("column %s: %w", syntax.Quote(name), err)
}

// eval returns a value that lasts until the next call. It names the expression in any fault, which it leaves in the environment.
func (f *feeder) eval(x *expr.Expr) *types.Value {
	if x.IsColumn() {
		return &f.row[x.Inputs[0]]
	}
	sound := f.env.Err == nil
	f.result = x.Eval(&f.env, f.row)
	if sound && f.env.Err != nil {
		f.env.Err = fmt.Errorf("%s: %w", x.Text, f.env.Err)
	}
	return &f.result
}

func (f *feeder) packKey(tag []byte, keys []*expr.Expr) []byte {
	start := len(f.text)
	f.text = append(f.text, tag...)
	for _, x := range keys {
		f.text = x.Type.PackKey(f.text, f.eval(x))
		if size := len(f.text) - start; size > maxTextBytes && !f.env.FitsRow(int64(size)) {
			break
		}
	}
	return f.since(start)
}

func (f *feeder) packRow(values []*expr.Expr) []byte {
	start := len(f.text)
	for _, x := range values {
		f.text = x.Type.PackFrom(f.text, f.eval(x))
		if size := len(f.text) - start; size > maxTextBytes && !f.env.FitsRow(int64(size)) {
			break
		}
	}
	return f.since(start)
}

// A link is the feeder between two operators.
type link struct {
	*feeder
	p       *Processor
	columns []*expr.Expr // those of the rows that emit is given
	next    operator
}

// link puts the new one before all that there are.
func (p *Processor) link(steps []plan.Step, pack packer, next operator) *link {
	l := &link{feeder: p.feeder(steps, pack), p: p, next: next}
	p.links = slices.Insert(p.links, 0, l)
	return l
}

// emit passes on a packed row. It keeps nothing of those bytes.
func (l *link) emit(op codec.Op, packed []byte, at nodup.Origin) {
	for _, x := range l.columns {
		packed = x.Type.UnpackTo(&l.row[x.Inputs[0]], packed)
	}
	l.emitRow(op, at)
}

func (l *link) emitRow(op codec.Op, at nodup.Origin) {
	l.env.Now = l.p.now
	l.p.fail(at, l.feed(op, at))
}

func (l *link) pass(signal *change) {
	if signal.kind != nothing {
		l.out = append(l.out, *signal)
	}
}

const maxChanges, maxTextBytes = 4096, 1 << 20

// pause bounds memory, and reports whether the run goes on. An operator calls it
// when it holds nothing from the state, and never between the halves of an update.
func (l *link) pause() bool {
	if len(l.out) >= maxChanges || len(l.text) >= maxTextBytes {
		l.flush()
	}
	if l.p.state.Full() {
		_ = l.p.state.Flush() // The state keeps its fault.
	}
	return l.p.err == nil && l.p.state.Err() == nil
}

func (l *link) flush() {
	if len(l.out) > 0 && l.p.failure() == nil {
		l.next.process(l.out)
	}
	l.reset()
}
