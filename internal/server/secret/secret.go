// Package secret checks the tokens that clients send.
package secret

import (
	"crypto/sha256"
	"crypto/subtle"
	"net/http"
	"strings"
)

// Among reports whether given is one of tokens. It compares digests in constant time, so that the time it takes does
// not reveal how much of a token matches.
func Among(given string, tokens []string) bool {
	digest := sha256.Sum256([]byte(given))
	match := 0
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
