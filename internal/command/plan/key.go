package plan

import (
	"cmp"
	"slices"
	"strconv"

	"example.com/nodup/internal/record/traits"
)

const (
	maxCandidates = 5
	// maxRated is how many of the search's keys are measured against the retry fields that it settled on.
	maxRated = 12
)

// KeyAdvice is about the identity.
type KeyAdvice struct {
	// Candidate is the key that the rest of the report uses: --key, or else the best.
	Candidate
	Given bool    `json:"given"`
	Bytes float64 `json:"packed_bytes"`
	// Changes says that the sample is a Debezium stream.
	Changes bool `json:"debezium,omitempty"`
	// Duplicates counts the records that repeat an earlier one in all but RetryFields.
	Duplicates  int         `json:"duplicates"`
	RetryFields []string    `json:"retry_fields"`
	Candidates  []Candidate `json:"candidates"`
	Narrow      *Evidence   `json:"too_narrow,omitempty"`
	Wide        *Evidence   `json:"too_wide,omitempty"`
}

// A Candidate is what a key would do to the sample, with no horizon.
type Candidate struct {
	// Fields is the value of --key, and empty for the whole record.
	Fields string `json:"fields"`
	CDC    bool   `json:"cdc,omitempty"`
	// Caught and Missed count duplicates. Lost counts other events that the key would drop.
	Caught  int `json:"caught"`
	Missed  int `json:"missed"`
	Lost    int `json:"lost"`
	Keyless int `json:"without_key"`
	// Lucky says that the fields are no kind of id, so that a longer stream may well lose events.
	Lucky bool `json:"lucky,omitempty"`
}

// An Evidence shows what is wrong with a key: the fields in which pairs of records differ, and one such pair.
type Evidence struct {
	Fields  []FieldCount `json:"fields"`
	Example [2]Excerpt   `json:"example"`
}

// An Excerpt is some of a record.
type Excerpt struct {
	Place  string  `json:"place"`
	Values []Value `json:"values"`
}

// A Value is a field's text, which is empty if it is absent.
type Value struct {
	Field string `json:"field"`
	Text  string `json:"text"`
}

// An evaluator measures keys against one guess at the retry fields.
type evaluator struct {
	*Sample
	retrying, stable []*field
	events           groups // Each group holds the copies of one event.
}

func (s *Sample) adviseKey(r *Report) *key {
	e := &evaluator{Sample: s}
	changes := s.debezium()
	var found []*key
	if changes != nil {
		found = []*key{changes}
		e.retrying = changes.retrying
	} else {
		found = s.search()
		e.retrying = s.retryFields(found)
	}
	e.stable = s.payload(e.retrying)
	e.events = s.split(s.all(anyRow), e.stable...)
	ranked := e.rank(found)

	k := ranked[0]
	if len(s.given) > 0 {
		k = e.rate(&key{parts: s.given, text: s.job.Key, given: true})
	}
	k.groups = s.group(k)
	a := &KeyAdvice{
		Candidate: k.candidate(), Given: len(s.given) > 0, Changes: changes != nil,
		Duplicates: e.events.repeats(), RetryFields: []string{},
	}
	for _, f := range s.fields {
		if slices.Contains(e.retrying, f) && (&key{groups: e.events}).differsIn(f) {
			a.RetryFields = append(a.RetryFields, f.name)
		}
	}
	for _, c := range ranked[:min(len(ranked), maxCandidates)] {
		a.Candidates = append(a.Candidates, c.candidate())
	}
	if k.lost > 0 {
		a.Narrow = s.evidence(k, k.groups, e.stable)
	}
	if k.missed > 0 {
		a.Wide = s.evidence(k, e.events, k.parts)
	}
	r.Key = a
	return k
}

func (k *key) candidate() Candidate {
	return Candidate{Fields: k.text, CDC: k.changes, Caught: k.copies, Missed: k.missed, Lost: k.lost, Keyless: k.invalid(), Lucky: k.lucky}
}

func (e *evaluator) rate(k *key) *key {
	k.groups = e.group(k)
	e.count(k, e.stable)
	k.groups = nil
	k.missed = e.events.repeats() - e.split(e.events, k.parts...).repeats()
	return k
}

// rank puts the best key first. That one never loses an event of the sample.
func (e *evaluator) rank(found []*key) []*key {
	better := func(a, b *key) int {
		return cmp.Or(e.class(a)-e.class(b), cmp.Compare(b.score(), a.score()), a.lost-b.lost, a.missed-b.missed, a.keyless-b.keyless)
	}
	for _, k := range found {
		k.missed = max(0, e.events.repeats()-k.copies)
	}
	slices.SortStableFunc(found, better)
	var ranked []*key
	for _, k := range found {
		// Many keys differ only in the fields that are added to their strongest part. Only the best
		// of those is listed.
		pads := func(other *key) bool {
			return len(k.parts) > 1 && len(other.parts) > 1 && slices.Contains(other.parts, slices.MaxFunc(k.parts, byWeight))
		}
		if len(ranked) < maxRated && (k.plausible() || len(k.parts) == 1) && !slices.ContainsFunc(ranked, pads) {
			ranked = append(ranked, e.rate(k))
			k.lucky = e.class(k) == lucky
		}
	}
	slices.SortStableFunc(ranked, better)
	if i := slices.IndexFunc(ranked, func(k *key) bool { return e.class(k) == wrong }); i >= 0 {
		ranked = ranked[:i+1] // Most fields are wrong keys, and the likeliest stands for them all.
	}
	if len(ranked) == 0 || e.class(ranked[0]) > partial {
		return slices.Insert(ranked, 0, e.everything())
	}
	best := ranked[0]
	for _, f := range e.stable {
		if f.IsSource && f.varies() && len(best.parts) == 1 && best.parts[0] != f {
			return slices.Insert(ranked, 1, e.rate(e.newKey(best.parts[0], f)))
		}
	}
	return ranked
}

// The classes of keys, best first.
const (
	right = iota
	partial
	nearlyRight
	lucky
	useless
	wrong
)

func (e *evaluator) class(k *key) int {
	switch {
	case k.changes && k.lost == 0:
		return right
	case k.lost > max(k.copies, e.rows/100):
		return wrong
	case k.copies == 0 && (k.missed > 0 || k.weight() == traits.OfDelivery):
		return useless
	case k.lost > 0 && k.plausible():
		return nearlyRight
	case k.lost > 0:
		return wrong
	case !k.plausible():
		return lucky
	case k.missed > 0 || k.invalid() > e.rows/10:
		return partial
	}
	return right
}

// invalid counts the records that a run would refuse. In a change stream, those without a key are heartbeats and the like.
func (k *key) invalid() int {
	if k.changes {
		return 0
	}
	return k.keyless
}

// everything is the key that cannot lose an event: all fields but the retry fields.
func (e *evaluator) everything() *key {
	unnamed := func(f *field) bool { return f.name == "" }
	complete := slices.IndexFunc(e.stable, func(f *field) bool { return f.absent == 0 })
	whole := e.rate(&key{parts: e.payload(nil)})
	if whole.missed == 0 || complete < 0 || slices.ContainsFunc(e.stable, unnamed) {
		return whole
	}
	parts := slices.Clone(e.stable)
	parts[0], parts[complete] = parts[complete], parts[0]
	return e.rate(e.newKey(parts...))
}

// evidence describes the rows that differ from their group's first in any of fields.
func (s *Sample) evidence(k *key, g groups, fields []*field) *Evidence {
	counts := map[*field]int{}
	pair := [2]int32{0, int32(s.rows)}
	for _, rows := range g {
		for _, row := range rows[1:] {
			for _, f := range fields {
				if f.ids[row] != f.ids[rows[0]] {
					counts[f]++
					if row < pair[1] {
						pair = [2]int32{rows[0], row}
					}
				}
			}
		}
	}
	fields = slices.DeleteFunc(slices.Clone(fields), func(f *field) bool { return counts[f] == 0 })
	slices.SortFunc(fields, func(a, b *field) int { return cmp.Or(counts[b]-counts[a], a.order-b.order) })

	e := new(Evidence)
	agrees := func(f *field) bool { return f.ids[pair[0]] == f.ids[pair[1]] }
	same := slices.DeleteFunc(slices.Clone(k.parts), func(f *field) bool { return !agrees(f) })
	different := slices.DeleteFunc(slices.Clone(fields), agrees)
	for _, f := range fields {
		e.Fields = append(e.Fields, FieldCount{f.label(), counts[f]})
	}
	for i, row := range pair {
		e.Example[i].Place = s.place(s.origins[row])
		for _, f := range slices.Concat(same[:min(len(same), 2)], different[:min(len(different), 2)]) {
			if f.name != "" {
				e.Example[i].Values = append(e.Example[i].Values, Value{f.name, shorten(f.value(row), traits.MaxValueBytes)})
			}
		}
	}
	return e
}

// suitsBitmap reports whether the key's last part is an integer, and its values fill most of their range.
func (k *key) suitsBitmap() bool {
	if k.text == "" || k.changes {
		return false
	}
	last := slices.MaxFunc(k.parts, func(a, b *field) int { return a.order - b.order })
	if k.given {
		last = k.parts[len(k.parts)-1]
	}
	var ids []float64
	for _, value := range last.values[1:] {
		id, err := strconv.ParseInt(value, 10, 64)
		if err != nil || strconv.FormatInt(id, 10) != value {
			return false
		}
		ids = append(ids, float64(id))
	}
	return len(ids) > 0 && slices.Max(ids)-slices.Min(ids) < 2*float64(len(ids)) && len(ids)*100 >= len(last.ids)
}
