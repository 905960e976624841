package httpgate

import (
	"iter"
	"net/http"
	"slices"
	"strings"
)

// ScopeBy returns an [IdempotencyOptions.Scope] that names the caller by these
// headers. The name "cookie:NAME" stands for one cookie.
func ScopeBy(names ...string) func(*http.Request) string {
	return func(r *http.Request) string {
		var caller digest
		for _, name := range names {
			values := r.Header.Values(name)
			if cookie, ok := strings.CutPrefix(name, "cookie:"); ok {
				values = cookieValues(r, cookie)
			}
			if strings.Join(values, "") != "" {
				caller.addList(strings.ToLower(name), values)
			}
		}
		return string(caller)
	}
}

// NamesCredential reports whether any of the names for [ScopeBy] is that of a credential, which a caller may replace.
func NamesCredential(names ...string) bool {
	return slices.ContainsFunc(names, func(name string) bool {
		return strings.HasPrefix(name, "cookie:") || strings.EqualFold(name, "Cookie") || headerRole(name) == credential
	})
}

func cookieValues(r *http.Request, name string) (values []string) {
	for key, value := range cookies(r) {
		if key == name {
			values = append(values, value)
		}
	}
	return values
}

// cookies differs from [http.Request.Cookies] in that it skips no value which the upstream might accept.
func cookies(r *http.Request) iter.Seq2[string, string] {
	return func(yield func(name, value string) bool) {
		for pair := range strings.SplitSeq(strings.Join(r.Header["Cookie"], ";"), ";") {
			name, value, _ := strings.Cut(pair, "=")
			if strings.TrimSpace(pair) != "" && !yield(strings.TrimSpace(name), value) {
				return
			}
		}
	}
}
