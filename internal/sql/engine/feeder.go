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

// An element is one item of the stream between operators: either a row, or a signal such as a watermark.
type element struct {
	kind kind
	op   codec.Op
	// hidden marks a row that claims its key, but that a later filter removes.
	hidden bool
	// dropped marks a row that its operator has counted as a duplicate.
	dropped bool
	origin  nodup.Origin
	// time is the event time of a signal, or the time when a row is due. For the sink, it is the record's timestamp.
	time int64
	// key is the row's key in the state, and order is bytes that sort better rows first. For the sink, order holds
	// the record's key instead.
	key, order, row []byte
	err             error
}

type kind uint8

const (
	// kindRow carries a row. All other kinds are signals.
	kindRow kind = iota
	// kindEventTime carries the event time that a row's input has reached.
	kindEventTime
	// kindIdle says that no input has more for now.
	kindIdle
	// kindWatermark says that the watermark has moved.
	kindWatermark
	// kindEnd says that the input has ended.
	kindEnd
	// kindInvalid carries an invalid record and its error.
	kindInvalid
	// kindDiscarded marks an element that later operators skip.
	kindDiscarded
)

// A packer fills in an element from its feeder's current row.
type packer func(f *feeder, c *element) error

// A feeder runs the steps that need no state, and gathers elements for an operator. It is for one goroutine.
type feeder struct {
	steps []plan.Step
	pack  packer
	env   expr.Env
	row   expr.Row
	// result holds the value that eval last computed.
	result types.Value
	// echoed is the source's reader if the sink may copy that reader's text verbatim, and otherwise nil.
	echoed *codec.Reader

	out []element
	// text holds the bytes that the elements refer to. If it outgrows its array, earlier elements keep the old one.
	text []byte

	filtered *int64
	// timed says that some operator waits for event time.
	timed bool
}

func (p *Processor) feeder(steps []plan.Step, pack packer) *feeder {
	f := &feeder{steps: steps, pack: pack, row: make(expr.Row, len(p.query.Slots)), filtered: new(int64)}
	f.env.MaxValueBytes = p.query.MaxValueBytes
	return f
}

func (f *feeder) reset() {
	f.out = f.out[:0]
	f.text = f.text[:0]
}

// since returns what was appended to the text from start on.
func (f *feeder) since(start int) []byte { return f.text[start:len(f.text):len(f.text)] }

// feed takes the current row through the steps, and appends the elements that result to out.
func (f *feeder) feed(op codec.Op, at nodup.Origin) error {
	f.env.Reset()
	f.env.Err = nil
	passed, time, err := f.run(f.steps, op)
	if passed {
		f.out = append(f.out, element{})
		c := &f.out[len(f.out)-1]
		c.op = op
		c.origin = at
		err = f.pack(f, c)
		if err != nil {
			f.out = f.out[:len(f.out)-1]
		}
	} else if err == nil && op != codec.UpdateBefore {
		*f.filtered++
	}
	if err == nil && f.timed && time != math.MinInt64 {
		f.out = append(f.out, element{kind: kindEventTime, origin: at, time: time})
	}
	return err
}

var errNoTime = errors.New("the event time is NULL or missing")

// run evaluates steps on the current row. It reports whether the row passed the filters, and returns the value
// of the watermark step, or math.MinInt64 if there was none.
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

// eval returns the value of x, which is valid until the next call. It leaves any error in the environment,
// prefixed with the expression's text.
func (f *feeder) eval(x *expr.Expr) *types.Value {
	if x.IsColumn() {
		return &f.row[x.Inputs[0]]
	}
	hadNoError := f.env.Err == nil
	f.result = x.Eval(&f.env, f.row)
	if hadNoError && f.env.Err != nil {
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
	p *Processor
	// columns lists the columns of the packed rows that emit is given.
	columns []*expr.Expr
	next    operator
}

// link returns a new link, and puts it first in the processor's list, since the operators are built from the
// sink back.
func (p *Processor) link(steps []plan.Step, pack packer, next operator) *link {
	l := &link{feeder: p.feeder(steps, pack), p: p, next: next}
	p.links = slices.Insert(p.links, 0, l)
	return l
}

// emit unpacks a row and feeds it to the steps. It keeps no reference to packed.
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

func (l *link) pass(signal *element) {
	if signal.kind != kindDiscarded {
		l.out = append(l.out, *signal)
	}
}

const maxElements, maxTextBytes = 4096, 1 << 20

// flushIfFull bounds memory by flushing the elements or the state if they have grown large. It reports whether
// the run goes on. An operator calls it only when it holds nothing from the state, and never between the halves
// of an update.
func (l *link) flushIfFull() bool {
	if len(l.out) >= maxElements || len(l.text) >= maxTextBytes {
		l.flush()
	}
	if l.p.state.Full() {
		_ = l.p.state.Flush() // The state keeps the error for Err.
	}
	return l.p.err == nil && l.p.state.Err() == nil
}

func (l *link) flush() {
	if len(l.out) > 0 && l.p.failure() == nil {
		l.next.process(l.out)
	}
	l.reset()
}
