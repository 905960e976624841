package httpgate

import (
	"encoding/base64"
	"encoding/json"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// sender returns the scope or else the credentials, which unlike signatures are the same in each attempt.
func (m *webhook) sender(r *http.Request) (sender caller) {
	if m.scope != nil {
		if scope := m.scope(r); scope != "" {
			return caller{{kind: scopeTrait, value: scope}}
		}
	}
	for _, t := range m.traits(r) {
		if t.role == credential || t.role == account || t.role == unfamiliar && t.kind == cookieTrait {
			t.value = lastingCredential(t.value)
			sender = append(sender, t)
		}
	}
	return sender
}

// lastingCredential leaves out of a credential what changes between one sender's attempts.
// A forged one records nothing, since the handler rejects it.
func lastingCredential(value string) string {
	if !signerParameter.MatchString(value) {
		return lastingClaims(value)
	}
	value = awsSigningDate.ReplaceAllString(value, "$1")
	return attemptParameter.ReplaceAllString(value, "")
}

// These match the parameters of an Authorization header that signs each attempt, as those of AWS, OAuth 1, Hawk and HTTP Signatures do.
var (
	signerParameter  = regexp.MustCompile(`(?i)[ ,](credential|keyid|id|oauth_consumer_key)="?[^", ]`)
	attemptParameter = regexp.MustCompile(`(?i)[ ,](signature|created|expires|ts|nonce|mac|hash|oauth_(signature|timestamp|nonce|body_hash))=[^,]*`)
	awsSigningDate   = regexp.MustCompile(`/\d{8}(/[^/]+/[^/]+/aws4_request)`)
)

// attemptClaims say when a token was made, or which token it is. The last three are Microsoft Entra's.
var attemptClaims = []string{"exp", "iat", "nbf", "jti", "uti", "aio", "rh"}

// lastingClaims returns what a JSON Web Token says of its holder. Any other credential is returned as it is.
func lastingClaims(value string) string {
	parts := strings.Split(value, ".")
	if len(parts) != 3 || !strings.HasPrefix(parts[1], "eyJ") {
		return value
	}
	payload, err := base64.RawURLEncoding.DecodeString(parts[1])
	var claims map[string]json.RawMessage
	if err != nil || json.Unmarshal(payload, &claims) != nil {
		return value
	}
	namesHolder := func(name string) bool { return claims[name] != nil }
	if !slices.ContainsFunc([]string{"sub", "api_key", "client_id"}, namesHolder) {
		return value
	}
	for _, name := range attemptClaims {
		delete(claims, name)
	}
	lasting, _ := json.Marshal(claims) // It holds only valid JSON.
	return string(lasting)
}
