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
	Narrow      *Sign       `json:"too_narrow,omitempty"`
	Wide        *Sign       `json:"too_wide,omitempty"`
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

// A Sign is the evidence against a key: the fields in which pairs of records differ, and one pair.
type Sign struct {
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

// A jury measures keys against one guess at the retry fields.
type jury struct {
	*Sample
	retrying, stable []*field
	events           groups // the copies of each event
}

func (s *Sample) adviseKey(r *Report) *key {
	j, changes := &jury{Sample: s}, s.debezium()
	var found []*key
	if changes != nil {
		found = []*key{changes}
		j.retrying = changes.retrying
	} else {
		found = s.search()
		j.retrying = s.retryFields(found)
	}
	j.stable = s.payload(j.retrying)
	j.events = s.split(s.all(anyRow), j.stable...)
	ranked := j.rank(found)

	k := ranked[0]
	if len(s.given) > 0 {
		k = j.rate(&key{parts: s.given, text: s.job.Key, given: true})
	}
	k.groups = s.group(k)
	a := &KeyAdvice{
		Candidate: k.candidate(), Given: len(s.given) > 0, Changes: changes != nil,
		Duplicates: j.events.repeats(), RetryFields: []string{},
	}
	for _, f := range s.fields {
		if slices.Contains(j.retrying, f) && (&key{groups: j.events}).differsIn(f) {
			a.RetryFields = append(a.RetryFields, f.name)
		}
	}
	for _, c := range ranked[:min(len(ranked), maxCandidates)] {
		a.Candidates = append(a.Candidates, c.candidate())
	}
	if k.lost > 0 {
		a.Narrow = s.sign(k, k.groups, j.stable)
	}
	if k.missed > 0 {
		a.Wide = s.sign(k, j.events, k.parts)
	}
	r.Key = a
	return k
}

func (k *key) candidate() Candidate {
	return Candidate{Fields: k.text, CDC: k.changes, Caught: k.copies, Missed: k.missed, Lost: k.lost, Keyless: k.invalid(), Lucky: k.lucky}
}

func (j *jury) rate(k *key) *key {
	k.groups = j.group(k)
	j.count(k, j.stable)
	k.groups, k.missed = nil, j.events.repeats()-j.split(j.events, k.parts...).repeats()
	return k
}

// rank puts the best key first. That one never loses an event of the sample.
func (j *jury) rank(found []*key) []*key {
	better := func(a, b *key) int {
		return cmp.Or(j.class(a)-j.class(b), cmp.Compare(b.score(), a.score()), a.lost-b.lost, a.missed-b.missed, a.keyless-b.keyless)
	}
	for _, k := range found {
		k.missed = max(0, j.events.repeats()-k.copies)
	}
	slices.SortStableFunc(found, better)
	var ranked []*key
	for _, k := range found {
		// Of the many ways to pad a key out, only the best are worth a line.
		pads := func(other *key) bool {
			return len(k.parts) > 1 && len(other.parts) > 1 && slices.Contains(other.parts, slices.MaxFunc(k.parts, byWeight))
		}
		if len(ranked) < maxRated && (k.plausible() || len(k.parts) == 1) && !slices.ContainsFunc(ranked, pads) {
			ranked = append(ranked, j.rate(k))
			k.lucky = j.class(k) == lucky
		}
	}
	slices.SortStableFunc(ranked, better)
	if i := slices.IndexFunc(ranked, func(k *key) bool { return j.class(k) == wrong }); i >= 0 {
		ranked = ranked[:i+1] // Most fields are wrong keys, and the likeliest stands for them all.
	}
	if len(ranked) == 0 || j.class(ranked[0]) > partial {
		return slices.Insert(ranked, 0, j.everything())
	}
	best := ranked[0]
	for _, f := range j.stable {
		if f.IsSource && f.varies() && len(best.parts) == 1 && best.parts[0] != f {
			return slices.Insert(ranked, 1, j.rate(j.newKey(best.parts[0], f)))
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

func (j *jury) class(k *key) int {
	switch {
	case k.changes && k.lost == 0:
		return right
	case k.lost > max(k.copies, j.rows/100):
		return wrong
	case k.copies == 0 && (k.missed > 0 || k.weight() == traits.OfDelivery):
		return useless
	case k.lost > 0 && k.plausible():
		return nearlyRight
	case k.lost > 0:
		return wrong
	case !k.plausible():
		return lucky
	case k.missed > 0 || k.invalid() > j.rows/10:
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
func (j *jury) everything() *key {
	unnamed := func(f *field) bool { return f.name == "" }
	complete := slices.IndexFunc(j.stable, func(f *field) bool { return f.absent == 0 })
	whole := j.rate(&key{parts: j.payload(nil)})
	if whole.missed == 0 || complete < 0 || slices.ContainsFunc(j.stable, unnamed) {
		return whole
	}
	parts := slices.Clone(j.stable)
	parts[0], parts[complete] = parts[complete], parts[0]
	return j.rate(j.newKey(parts...))
}

// sign describes the rows that differ from their group's first in any of fields.
func (s *Sample) sign(k *key, g groups, fields []*field) *Sign {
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

	sign := new(Sign)
	agrees := func(f *field) bool { return f.ids[pair[0]] == f.ids[pair[1]] }
	same := slices.DeleteFunc(slices.Clone(k.parts), func(f *field) bool { return !agrees(f) })
	different := slices.DeleteFunc(slices.Clone(fields), agrees)
	for _, f := range fields {
		sign.Fields = append(sign.Fields, FieldCount{f.label(), counts[f]})
	}
	for i, row := range pair {
		sign.Example[i].Place = s.place(s.origins[row])
		for _, f := range slices.Concat(same[:min(len(same), 2)], different[:min(len(different), 2)]) {
			if f.name != "" {
				sign.Example[i].Values = append(sign.Example[i].Values, Value{f.name, shorten(f.value(row), traits.MaxValueBytes)})
			}
		}
	}
	return sign
}

// suitsBitmap reports whether the key's last part is an integer, and few of its range are left out.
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
