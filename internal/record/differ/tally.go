package differ

import (
	"cmp"
	"slices"
	"strings"

	"example.com/nodup"
	"example.com/nodup/internal/record/flatten"
	"example.com/nodup/internal/record/traits"
)

const (
	// MaxFields bounds the names in a run's reports. The last of them is [flatten.Others].
	MaxFields = 64
	maxSets   = 4096
	maxValues = 32
)

// A Report says how the dropped records in a sample differ from their originals. Its JSON is a contract.
type Report struct {
	// Compared counts those records, and Differing the ones that differ in more than retry fields.
	Compared  int64 `json:"compared"`
	Differing int64 `json:"differing"`
	// Fields lists the fields in which they differ, the commonest first.
	Fields []FieldCount `json:"fields"`
	// Example is a pair that differs in the first of Fields.
	Example Pair `json:"-"`
}

// A FieldCount counts the records that differ in a field. The name comes from the input, and is valid UTF-8.
type FieldCount struct {
	Field   string `json:"field"`
	Records int64  `json:"records"`
}

// A Pair is the places of two records with one key.
type Pair struct{ Original, Dropped nodup.Origin }

// Plus returns one report for two runs.
func (r Report) Plus(other Report) Report {
	r.Compared += other.Compared
	r.Differing += other.Differing
	r.Fields = append([]FieldCount{}, r.Fields...)
	for _, f := range other.Fields {
		if i := slices.IndexFunc(r.Fields, func(known FieldCount) bool { return known.Field == f.Field }); i >= 0 {
			r.Fields[i].Records += f.Records
		} else {
			r.Fields = append(r.Fields, f)
		}
	}
	slices.SortStableFunc(r.Fields, func(a, b FieldCount) int { return cmp.Compare(b.Records, a.Records) })
	return r
}

// A tally counts pairs by the fields in which they differ. Which of those are
// retry fields is decided only for a report, since it takes many pairs to tell some.
type tally struct {
	key      traits.Key
	keyNames []string
	compared int64
	fields   []*history
	byName   map[string]*history
	sets     map[uint64]int64 // This counts pairs by their set of differing fields, a bit for each field.
}

// A history records how one field has differed between dropped records and their originals.
type history struct {
	name    string
	bit     uint64
	records int64
	example Pair
	// values holds the field's first distinct values in dropped records. repeats says that one of them came twice.
	values  []string
	repeats bool
	// start is the value of the first original, and fromStart counts the originals that had it.
	start     uint32
	fromStart int64
}

func newTally(key []string) tally {
	return tally{key: traits.Chosen(key), keyNames: key, byName: map[string]*history{}, sets: map[uint64]int64{}}
}

func (t *tally) add(changes []difference, at Pair) {
	t.compared++
	var set uint64
	for _, c := range changes {
		if h := t.historyOf(c.name); set&h.bit == 0 {
			set |= h.bit
			h.add(c, at)
		}
	}
	if t.sets[set] == 0 && len(t.sets) >= maxSets {
		set = ^uint64(0) // So many sets cannot all be of retry fields.
	}
	t.sets[set]++
}

func (t *tally) historyOf(name string) *history {
	name = strings.ToValidUTF8(name, "\uFFFD")
	if t.byName[name] == nil && len(t.fields) >= MaxFields-1 {
		name = flatten.Others
	}
	h := t.byName[name]
	if h == nil {
		h = &history{name: name, bit: 1 << len(t.fields)}
		t.fields = append(t.fields, h)
		t.byName[name] = h
	}
	return h
}

func (h *history) add(c difference, at Pair) {
	if h.records == 0 {
		h.example = at
		h.start = c.before
	}
	h.records++
	if c.before == h.start {
		h.fromStart++
	}
	switch {
	case len(c.after) == 0 || len(h.values) == maxValues:
	case slices.Contains(h.values, string(c.after)):
		h.repeats = true
	default:
		h.values = append(h.values, string(c.after))
	}
}

// excuses reports whether copies may differ in a field.
func (t *tally) excuses(h *history) bool {
	if slices.Contains(t.keyNames, h.name) {
		return true // The key has come from another of its alternatives.
	}
	f := traits.Describe(h.name, h.values, len(h.values))
	if f.Weight != traits.OfDelivery && !f.IsEnvelope {
		// Only a name can tell these apart, since they behave as counters and stamps do.
		if isFact(h.name, h.values) {
			return false
		}
		if isAboutRetries(h.name) {
			return true
		}
	}
	nearlyAlways := func(n int64) bool { return t.compared >= traits.FewRows && n*10 >= t.compared*9 }
	// Events that share a key by mistake have values of their own too, such as their recipients.
	// So a value that is always new is put down to the delivery only if it means nothing to a reader.
	meaningless := f.IsNonce || f.Weight == traits.OfOwnID
	return t.key.Excuses(f, traits.Behaviour{
		CountsAttempts: nearlyAlways(h.fromStart),
		AlwaysNew:      f.IsEnvelope || meaningless && nearlyAlways(h.records) && !h.repeats,
	})
}

func (t *tally) report() Report {
	r := Report{Compared: t.compared, Fields: []FieldCount{}}
	differing := slices.DeleteFunc(slices.Clone(t.fields), t.excuses)
	slices.SortFunc(differing, func(a, b *history) int {
		return cmp.Or(cmp.Compare(b.records, a.records), strings.Compare(a.name, b.name))
	})
	var bits uint64
	for _, h := range differing {
		bits |= h.bit
		r.Fields = append(r.Fields, FieldCount{h.name, h.records})
	}
	for set, records := range t.sets {
		if set&bits != 0 {
			r.Differing += records
		}
	}
	if len(differing) > 0 {
		r.Example = differing[0].example
	}
	return r
}
