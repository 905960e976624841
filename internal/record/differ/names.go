package differ

import (
	"regexp"
	"slices"

	"example.com/nodup/internal/record/traits"
)

// The patterns for field names are matched against the output of [traits.Words].
var (
	factName = regexp.MustCompile(`\b(status|state|type|kind|category|level|stage|phase|code|priority|rating|rank|grade|tier|seat|floor|age)$|` +
		`\b(due|birth\w*|born|deadline)\b`)
	retriesName = regexp.MustCompile(`\b(retry|attempt|redelivery) (reason|cause|delay|after|backoff)( \w+)?$`)

	factValue = regexp.MustCompile(`^(true|false|\d{4}-\d\d-\d\d|\d\d?[-/.]\d\d?[-/.]\d{4})$`)
)

// isFact reports whether a field tells of the event itself, although it may look like a count of attempts or
// the time of one: a status that goes from 1 to 2, a flag, or a date without a time of day.
func isFact(name string, values []string) bool {
	if slices.ContainsFunc(values, factValue.MatchString) {
		return true
	}
	return factName.MatchString(traits.Words(name))
}

func isAboutRetries(name string) bool { return retriesName.MatchString(traits.Words(name)) }
