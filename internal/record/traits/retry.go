package traits

import "math"

// FewRows is the number of rows below which any field can seem to behave in any way.
const FewRows = 10

// A Key is how far a key is trusted to identify events.
type Key struct {
	// Weight is the weight of the key's best part.
	Weight Weight
	// OnlyIDs says that no part weighs less than [OfScope].
	OnlyIDs bool
	// Evidence is how surprising it is, in bits, that records with one key agree as they do in their other fields.
	Evidence float64
	// SeldomRepeats says that a good share of the records have a new key.
	SeldomRepeats bool
}

// Chosen describes a key that a user runs a job with, by the names of its parts. The user vouches for
// it, so it counts as an id. A lone field that many events share, such as user_id, does not.
func Chosen(parts []string) Key {
	k := Key{Weight: OfID, OnlyIDs: true, Evidence: math.Inf(1), SeldomRepeats: true}
	for _, name := range parts {
		w := Describe(name, nil, 0).Weight
		if w > k.Weight || w == OfScope && len(parts) == 1 {
			k.Weight = w
		}
	}
	return k
}

// Behaviour is how a field changes from an original to its repeats.
type Behaviour struct {
	// CountsAttempts says that nearly all originals have one value, and their repeats another.
	CountsAttempts bool
	// AlwaysNew says that each record has a value of its own.
	AlwaysNew bool
}

// Excuses reports whether records with one key can be copies although they differ in f: whether
// it is a retry field. Wrongly saying so hides lost events, so unless f's name says it, the key must have earned it.
func (k Key) Excuses(f Field, b Behaviour) bool {
	w := k.Weight
	switch {
	case f.Weight == OfDelivery:
		return w >= OfID || f.IsRetry || w >= OfTime && k.Evidence >= 3 && k.SeldomRepeats
	case w < OfSerial, !k.SeldomRepeats && w < OfOwnID, k.Evidence < 3 && (w < OfID || !k.OnlyIDs):
		return false
	case f.IsTime, f.isStamp:
		return true
	case f.IsCounter:
		return b.CountsAttempts
	case !b.AlwaysNew || f.Weight < OfSerial || f.Weight == OfEventID:
		return false
	case f.Weight == OfSerial || w > f.Weight || f.IsNonce:
		return true
	}
	return w >= OfID && k.OnlyIDs && k.Evidence >= 6 && (f.IsEnvelope || f.Weight == OfOwnID)
}
