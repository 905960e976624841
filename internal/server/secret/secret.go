// Package secret checks the tokens that clients send.
package secret

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Among reports whether given is one of tokens. It compares digests, so that its time hides how much of one matches.
func Among(given string, tokens []string) bool {
	digest, match := sha256.Sum256([]byte(given)), 0
	for _, token := range tokens {
		want := sha256.Sum256([]byte(token))
		match |= subtle.ConstantTimeCompare(digest[:], want[:])
	}
	return match == 1 && given != ""
}

// Bearer reports whether r's bearer token is one of tokens.
func Bearer(r *http.Request, tokens []string) bool {
	scheme, given, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	return Among(strings.TrimSpace(given), tokens) && strings.EqualFold(scheme, "Bearer")
}
