package plan

import (
	"cmp"
	"math"
	"slices"
	"strings"

	"example.com/nodup/internal/record/traits"
)

// These bound the search for a key.
const (
	maxParts     = 4
	beamWidth    = 6
	searchFields = 20
)

// A key is a candidate. Records that lack its first part have no key; later parts may be absent.
type key struct {
	parts   []*field
	text    string // for --key; empty for the whole record
	changes bool   // it is that of --cdc
	given   bool   // text has the parts in their order here, not in that of the record

	groups   groups
	keyless  int
	copies   int // repeats that agree in all but the retry fields
	lost     int // the other repeats
	missed   int // copies that have another key than their original
	lucky    bool
	retrying []*field // the retry fields, if this is the true key
}

func (s *Sample) newKey(parts ...*field) *key {
	k := &key{parts: parts, keyless: parts[0].absent}
	var names []string
	for _, f := range slices.SortedFunc(slices.Values(parts), func(a, b *field) int { return a.order - b.order }) {
		names = append(names, f.name)
		if f != parts[0] && f.absent > 0 {
			names[len(names)-1] += "?"
		}
	}
	k.text = strings.Join(names, ",")
	return k
}

func (k *key) has(row int32) bool { return k.keyless == 0 || k.parts[0].ids[row] != 0 }

func (s *Sample) group(k *key) groups { return s.split(s.all(k.has), k.parts...) }

func (k *key) weight() traits.Weight { return slices.MaxFunc(k.parts, byWeight).Weight }

func byWeight(a, b *field) int { return cmp.Compare(a.Weight, b.Weight) }

// score is the weight of the key's best part, less something for each other part.
func (k *key) score() traits.Weight {
	score := k.weight()
	for _, f := range slices.SortedFunc(slices.Values(k.parts), byWeight)[:len(k.parts)-1] {
		score += min(f.Weight, traits.OfSerial)/4 - 0.5
	}
	return score
}

// plausible rules out keys that can only tell events apart by luck, such as a time and an amount.
func (k *key) plausible() bool {
	isTime := func(f *field) bool { return f.Weight == traits.OfTime }
	switch {
	case k.weight() >= traits.OfSerial:
		return true
	case len(k.parts) == 1:
		return k.weight() == traits.OfScope || k.weight() == traits.OfDelivery && k.copies > 0 && !k.parts[0].IsTime
	}
	return k.weight() == traits.OfScope && slices.ContainsFunc(k.parts, isTime)
}

// payload lists the fields in which copies must agree, the most telling first.
func (s *Sample) payload(retrying []*field) []*field {
	fields := slices.DeleteFunc(slices.Clone(s.fields), func(f *field) bool { return f.derived || slices.Contains(retrying, f) })
	slices.SortStableFunc(fields, func(a, b *field) int { return cmp.Compare(b.bits, a.bits) })
	return fields
}

// search tries every field, and then adds fields to the most promising keys that lose events.
// The keys that it returns have no groups, to save memory.
func (s *Sample) search() (found []*key) {
	usable := slices.DeleteFunc(slices.Clone(s.fields), func(f *field) bool {
		return f.name == "" || f.derived || !f.varies() && s.rows > 1 && f.Weight < traits.OfID
	})
	slices.SortStableFunc(usable, func(a, b *field) int { return cmp.Or(byWeight(b, a), b.distinct-a.distinct) })
	usable = usable[:min(len(usable), searchFields)]

	var beam []*key
	tried := map[string]bool{}
	try := func(k *key, within groups) {
		if tried[k.text] {
			return
		}
		tried[k.text] = true
		k.groups = s.split(within, k.parts[len(k.parts)-1])
		if len(k.parts) > 1 && k.groups.repeats() == within.repeats() {
			return
		}
		s.suppose(k)
		kept := *k
		kept.groups = nil
		found = append(found, &kept)
		if k.lost > 0 {
			beam = append(beam, k)
			slices.SortStableFunc(beam, func(a, b *key) int { return cmp.Compare(b.promise(), a.promise()) })
			beam = beam[:min(len(beam), beamWidth)]
		}
	}
	for _, f := range usable {
		k := s.newKey(f)
		if 2*f.absent <= s.rows {
			try(k, s.all(k.has))
		}
	}
	settled := func(k *key) bool { return k.lost == 0 && k.copies > 0 && k.keyless == 0 && k.score() >= traits.OfID }
	for parts := 2; parts <= maxParts && !slices.ContainsFunc(found, settled); parts++ {
		narrow := beam
		beam = nil
		for _, k := range narrow {
			for _, f := range usable {
				if !slices.Contains(k.parts, f) && f.Weight != traits.OfDelivery {
					try(s.newKey(append(slices.Clone(k.parts), f)...), k.groups)
				}
			}
		}
	}
	return found
}

// promise ranks the keys to extend. It is a key's score, less a penalty for the events that it still loses.
func (k *key) promise() float64 { return float64(k.score()) - math.Log10(float64(k.lost))/2 }

// suppose assumes that k is the true key, and works out which fields its retries would have to change.
func (s *Sample) suppose(k *key) {
	var differing []*field
	// evidence measures how unlikely the repeats are to agree in the other fields by chance.
	var evidence float64
	for _, f := range s.payload(k.parts) {
		if !k.differsIn(f) {
			evidence += f.bits
		} else {
			differing = append(differing, f)
		}
	}
	// Repeats that mostly agree in a field are evidence too: a few ids may have been reused.
	for _, f := range differing {
		if f.Weight != traits.OfDelivery && k.shareDiffering(f) < 0.2 && f.bits > 1 {
			evidence += f.bits
		}
	}
	seldom := k.groups.repeats() <= s.rows*3/4
	k.retrying = slices.DeleteFunc(differing, func(f *field) bool { return !k.excuses(f, evidence, seldom) })
	s.count(k, s.payload(k.retrying))
}

func (s *Sample) count(k *key, payload []*field) {
	k.copies = s.split(k.groups, payload...).repeats()
	k.lost = k.groups.repeats() - k.copies
}

// excuses reports whether records with one key can be copies although they differ in f.
func (k *key) excuses(f *field, evidence float64, seldom bool) bool {
	onlyIDs := slices.MinFunc(k.parts, byWeight).Weight >= traits.OfScope
	return traits.Key{Weight: k.weight(), OnlyIDs: onlyIDs, Evidence: evidence, SeldomRepeats: seldom}.Excuses(f.Field, traits.Behaviour{
		CountsAttempts: f.IsCounter && k.countsAttempts(f),
		AlwaysNew:      len(f.ids) >= traits.FewRows && f.isUnique(),
	})
}

func (k *key) differsIn(f *field) bool {
	return f.varies() && slices.ContainsFunc(k.groups, func(rows []int32) bool {
		return slices.ContainsFunc(rows, func(row int32) bool { return f.ids[row] != f.ids[rows[0]] })
	})
}

// shareDiffering is the share of groups whose first and last rows differ in f. It samples up to a thousand groups.
func (k *key) shareDiffering(f *field) float64 {
	return k.shareOfGroups(func(rows []int32) bool { return f.ids[rows[0]] != f.ids[rows[len(rows)-1]] })
}

// countsAttempts reports whether nearly all originals have one value of f, and their repeats another.
func (k *key) countsAttempts(f *field) bool {
	start := f.ids[k.groups[len(k.groups)/2][0]]
	return f.bits < 2 && k.shareOfGroups(func(rows []int32) bool { return f.ids[rows[0]] == start && f.ids[rows[1]] != start }) >= 0.9
}

func (k *key) shareOfGroups(test func(rows []int32) bool) float64 {
	var tried, passed float64
	for i := 0; i < len(k.groups); i += len(k.groups)/1000 + 1 {
		tried++
		if test(k.groups[i]) {
			passed++
		}
	}
	return passed / tried
}

// retryFields returns the retry fields of the best key whose repeats are nearly all copies. Without such a key, it
// returns the fields that look like retry fields.
func (s *Sample) retryFields(found []*key) []*field {
	var best *key
	for _, k := range found {
		if k.copies > 0 && k.copies >= 4*k.lost && (best == nil || cmp.Or(cmp.Compare(k.score(), best.score()), k.copies-best.copies) > 0) {
			best = k
		}
	}
	if best != nil {
		return best.retrying
	}
	return slices.DeleteFunc(slices.Clone(s.fields), func(f *field) bool { return !f.IsRetry })
}
