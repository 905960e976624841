// Package traits guesses what a field is for, by its name and its values, and whether a retry may change it.
package traits

import (
	"regexp"
	"strings"

	"example.com/nodup/internal/record/timestamp"
)

// A Weight says how much a field looks like an event's identity.
type Weight float64

// The weights, with fields that have them.
const (
	OfDelivery Weight = -2 // attempt, received_at
	OfMeasure  Weight = -1 // amount
	OfText     Weight = 0
	OfTime     Weight = 0.3
	OfScope    Weight = 0.5 // source, user_id: many events share one
	OfSerial   Weight = 1   // seq, or values that seldom repeat
	OfID       Weight = 2   // order_id, or UUIDs
	OfOwnID    Weight = 2.5 // id
	OfEventID  Weight = 3   // event_id, idempotency_key
)

// MaxValueBytes is the length of the longest value that can tell anything.
const MaxValueBytes = 256

// A Field is what a field's name and values suggest.
type Field struct {
	Weight Weight
	IsTime bool
	// IsCounter is for values of the shape of an attempt number, and IsRetry for a name that says so.
	IsCounter, IsRetry bool
	// IsEnvelope is for an id that a transport may have added.
	IsEnvelope bool
	// IsSource is for a field within which alone ids are often unique.
	IsSource bool
	// IsNonce is for random values under a name that is no id's.
	IsNonce bool

	isStamp bool // whether it is named as a time, however it is written
}

// The patterns match names as [Words] spells them.
var (
	retryName    = regexp.MustCompile(`\b(attempts?|retry|retries|retried|try|tries|redeliver\w*|resen[dt]s?|replay(ed)?|dup|duplicate|(receive|delivery|dequeue) count)( (n|no|nr|num|number|count))?$`)
	carrierName  = regexp.MustCompile(`\b((delivery|attempt|retry|ingest\w*|receipt|trace|span) (id|uuid|tag|handle)|offset|trace|traceparent|tracestate|kafka \w+)$`)
	arrivalName  = regexp.MustCompile(`\b(ingest\w*|receiv\w+|recv|arriv\w+|sent|send|deliver\w+|process\w+|enqueued|collect\w+|load(ed)?|attempt\w*|retr\w+)\b`)
	eventIDName  = regexp.MustCompile(`\b(event|evt|idempotency|idempotence|dedupe?|deduplication) ?(id|uuid|guid|key|token)$`)
	ownIDName    = regexp.MustCompile(`^((meta|metadata|header|headers|data|payload|body|after) )*(id|uuid|guid|ulid|key)$`)
	idName       = regexp.MustCompile(`\b(id|uuid|guid|ulid|key|no|nr|number|ref|reference|hash|txn|(order|txn?|msg|message|trade)id)$`)
	envelopeName = regexp.MustCompile(`\b(message|msg|request|req|correlation|row|record|log|envelope) ?(id|uuid)$`)
	sourceName   = regexp.MustCompile(`\b(source|src|producer|origin|tenant|publisher)( (id|name))?$`)
	scopeName    = regexp.MustCompile(`\b(user|account|acct|customer|client|device|sensor|session|merchant|store|shop|product|sku|host|node|region|shard|partition|org|app|service|symbol|station|meter|vehicle|page|campaign)( ?(id|uuid|key|no|number|name))?$`)
	serialName   = regexp.MustCompile(`\b(seq|sequence|serial|line|item|version|rev|revision|index|idx|part|step|position|pos|lsn)( (no|nr|num|number))?$`)
	measureName  = regexp.MustCompile(`\b(amount|price|total|cost|cents|balance|qty|quantity|value|count|size|bytes|weight|duration|latency|temp|temperature|score)\b`)
	timeName     = regexp.MustCompile(`(time|stamp|date)|\b(ts|t|at|epoch|when|created|updated|occurred|received|sent|ingested)\b`)
	stampName    = regexp.MustCompile(`\b(ts|timestamp|at)$`)

	wordStart = regexp.MustCompile(`([a-z0-9])([A-Z])`)
	nonWord   = regexp.MustCompile(`[^\pL\pN]+`)

	randomID = regexp.MustCompile(`^(\w+[_-])?([0-9a-fA-F]{8}-[0-9a-fA-F-]{27}|[0-9a-fA-F]{24,64}|[0-9A-Z]{26})$`)
	fraction = regexp.MustCompile(`^[-+]?[$€£]?[\d,. ]*\d[.,]\d+([eE][-+]?\d+)?$`)
	counter  = regexp.MustCompile(`^(\d\d?|true|false)$`)
	numeric  = regexp.MustCompile(`^[\d.]+$`)
)

// Words turns meta.eventId into "meta event id".
func Words(name string) string {
	return strings.TrimSpace(nonWord.ReplaceAllString(strings.ToLower(wordStart.ReplaceAllString(name, "$1 $2")), " "))
}

// Describe guesses what a field is for, from its name and the distinct values that it has in the given number of
// rows.
func Describe(name string, values []string, rows int) Field {
	name = Words(name)
	namedAsTime := timeName.MatchString(name)
	f := Field{
		IsTime:     share(values, func(v string) bool { return looksLikeTime(v, namedAsTime) }) >= 0.9,
		IsCounter:  share(values, counter.MatchString) == 1 && !serialName.MatchString(name) && !measureName.MatchString(name),
		IsRetry:    retryName.MatchString(name) && len(values) <= 100,
		IsEnvelope: envelopeName.MatchString(name),
		IsSource:   sourceName.MatchString(name),
		IsNonce:    len(values) > 0 && randomID.MatchString(values[0]) && !idName.MatchString(name),
		isStamp:    stampName.MatchString(name),
	}
	f.Weight = f.weigh(name, values, rows)
	return f
}

func (f Field) weigh(name string, values []string, rows int) Weight {
	switch {
	case f.IsRetry, carrierName.MatchString(name), (f.IsTime || f.isStamp) && arrivalName.MatchString(name):
		return OfDelivery
	case f.IsTime:
		return OfTime
	case eventIDName.MatchString(name):
		return OfEventID
	case ownIDName.MatchString(name):
		return OfOwnID
	case f.IsSource, scopeName.MatchString(name):
		return OfScope
	case serialName.MatchString(name):
		return OfSerial
	case idName.MatchString(name), share(values, randomID.MatchString) >= 0.9:
		return OfID
	case measureName.MatchString(name), share(values, fraction.MatchString) >= 0.3:
		return OfMeasure
	case len(values)*10 >= rows && len(values) > 8 && share(values, isToken) >= 0.9:
		return OfSerial
	}
	return OfText
}

// share returns the fraction of values that pass a test, judged from an evenly spaced sample.
func share(values []string, test func(value string) bool) float64 {
	var tried, passed float64
	for i := 0; i < len(values); i += len(values)/200 + 1 {
		tried++
		if len(values[i]) <= MaxValueBytes && test(values[i]) {
			passed++
		}
	}
	return passed / max(tried, 1)
}

func isToken(value string) bool { return !strings.ContainsAny(value, " [{") }

// looksLikeTime takes a number for a time only under a fitting name, as any number can be read as one.
func looksLikeTime(value string, named bool) bool {
	t, err := timestamp.Format{}.Parse([]byte(value))
	if numeric.MatchString(value) {
		return err == nil && named && t.Year() >= 2000 && t.Year() < 2100
	}
	return err == nil && value[0] != '-' || writtenTime.MatchString(value)
}

// writtenTime matches the times that need --time-format to be read.
var writtenTime = regexp.MustCompile(`^\d\d?[-/.]\d\d?[-/.]\d{2,4}\b|\b\d\d?:\d\d:\d\d\b`)
