package flink

import (
	"cmp"
	"encoding/base64"
	"errors"
	"net/url"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"example.com/nodup/internal/sql/syntax"
)

// A gatewayError is a failure as the gateway reports it: a Java stack trace, in pieces.
type gatewayError struct{ Errors []string }

var (
	// thrown finds each exception of a trace. Its message ends at the first frame.
	thrown   = regexp.MustCompile(`(?m)^(?:Caused by: )?((?:[a-z]\w*\.)+)([A-Z][\w$]*)(?:: ((?s:.*?)))?\n\t(?:at |\.\.\. )`)
	position = regexp.MustCompile(`(?:From| at) line (\d+), column \d+(?: to line \d+, column \d+: )?`)
	aboutSQL = regexp.MustCompile(`^org\.apache\.(calcite|flink\.table|flink\.sql)\.`)
	// quoted finds what a syntax error repeats of the statement.
	quoted = regexp.MustCompile(`(?s)(Encountered|keyword):? .*`)
)

// Error returns the root cause.
func (r *gatewayError) Error() string {
	message := strings.Join(r.Errors, "\n")
	if all := thrown.FindAllStringSubmatch(message, -1); all != nil {
		root := all[len(all)-1]
		pkg, class := root[1], root[2]
		// The exception's class adds nothing to an error in SQL, but may be all that explains one in a file or a network.
		message = root[3]
		if message == "" || !aboutSQL.MatchString(pkg) {
			message = strings.TrimSuffix(class+": "+message, ": ")
		}
	}
	message, _, _ = strings.Cut(message, "Was expecting one of")
	return message
}

// describe returns the text of err. A nil err means that a server answered, but not as a gateway does.
func describe(err error) string {
	if err == nil {
		return "the answer names no session"
	}
	return err.Error()
}

// explain returns the line of the script that err is about, and its cause.
func explain(err error, s syntax.Piece) (line int, cause string) {
	r, ok := errors.AsType[*gatewayError](err)
	if !ok {
		return s.Pos.Line, err.Error()
	}
	trace := strings.Join(r.Errors, "\n")
	line = s.Pos.Line
	cause = position.ReplaceAllString(r.Error(), "")
	if m := position.FindStringSubmatch(trace); m != nil {
		if n, err := strconv.Atoi(m[1]); err == nil && n > 0 && n-1 <= strings.Count(s.Text, "\n") {
			line += n - 1
		}
	}
	// In a statement that does not parse, there is no telling where a password begins and ends.
	if strings.Contains(trace, "SqlParserException") && mayHoldSecret.MatchString(s.Text) {
		cause = quoted.ReplaceAllString(cause, "$1 something unexpected, which is not shown as it may be a password")
	}
	return line, "Flink: " + cause
}

const secretName = `(?:password|passwd|secret|token|credentials?|jaas|user-info|auth-params|http-headers|(?:api|access|account|service|keystore|private)[._-]?key)`

var (
	mayHoldSecret = regexp.MustCompile(`(?i)` + secretName + `|://.*@`)
	// Each of these has a secret as its one group that matches: an option, a setting inside an option, a login.
	secretPatterns = []*regexp.Regexp{
		regexp.MustCompile(`(?i)` + secretName + `[\w.-]*'(?:\s|--.*|/\*(?s:.*?)\*/)*=(?:\s|--.*|/\*(?s:.*?)\*/)*'((?:[^']|'')*)'`),
		regexp.MustCompile(`(?i)` + secretName + `[\w.-]*\s*=\s*(?:"((?:[^"\\]|\\.)*)"|''(.*?)''|((?:[^\s'&;]|'')+))`),
		regexp.MustCompile(`://[^\s:/']*:((?:[^\s']|'')*)@`),
		regexp.MustCompile(`(?i)user-info'\s*=\s*'[^:']*:((?:[^']|'')*)'`),
	}
)

// secrets lists the texts that must not be shown, longest first.
type secrets []string

func findSecrets(gateway *url.URL, script string) (s secrets) {
	if password, ok := gateway.User.Password(); ok {
		s = append(s, password, base64.StdEncoding.EncodeToString([]byte(gateway.User.Username()+":"+password)))
	}
	for _, pattern := range secretPatterns {
		for _, m := range pattern.FindAllStringSubmatch(script, -1) {
			written := cmp.Or(m[1:]...)
			value := strings.ReplaceAll(written, "''", "'")
			decoded, _ := url.QueryUnescape(value) // It is empty if the value is not from a URL.
			s = append(s, written, value, decoded)
		}
	}
	slices.SortFunc(s, func(a, b string) int { return len(b) - len(a) })
	return slices.DeleteFunc(s, func(secret string) bool { return secret == "" })
}

func (s secrets) replacer() *strings.Replacer {
	var pairs []string
	for _, secret := range s {
		pairs = append(pairs, secret, "******")
	}
	return strings.NewReplacer(pairs...)
}

// redact returns message on one line, with the secrets masked.
func (s secrets) redact(message string) string {
	return strings.Join(strings.Fields(s.replacer().Replace(message)), " ")
}
