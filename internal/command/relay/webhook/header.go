package webhook

import (
	"fmt"
	"maps"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"example.com/nodup/internal/command/relay"
)

const (
	idHeader  = "Idempotency-Key"
	keyHeader = "Outbox-Key"
	// maxKeyBytes keeps a request within the 8 KiB that many servers allow its headers.
	maxKeyBytes = 4 << 10
)

var (
	headerName  = regexp.MustCompile("^[\\w!#$%&'*+.^`|~-]+$")
	headerValue = regexp.MustCompile(`^[^\x00-\x08\x0a-\x1f\x7f]*$`)

	// ownHeaders are the relay's to set.
	ownHeaders = []string{idHeader, keyHeader, "Content-Length", "Transfer-Encoding"}
	// routeHeaders say where and how a request travels, which is not for an entry to say.
	routeHeaders = []string{"Host", "Connection", "Keep-Alive", "Proxy-Connection", "Proxy-Authorization", "Te", "Trailer", "Upgrade", "Expect"}
)

// parseHeaders reads the values of --header.
func parseHeaders(headers []string) (http.Header, error) {
	header := http.Header{}
	n := 0
	for _, lines := range headers {
		for line := range strings.SplitSeq(strings.TrimSpace(lines), "\n") {
			n++
			name, value, _ := strings.Cut(strings.TrimSpace(line), ":")
			value = strings.TrimLeft(value, " \t")
			if !headerName.MatchString(name) || !headerValue.MatchString(value) || value == "" {
				return nil, fmt.Errorf(`--header number %d is malformed: want "Name: value"`, n)
			}
			name = http.CanonicalHeaderKey(name)
			if slices.Contains(ownHeaders, name) {
				return nil, fmt.Errorf("--header cannot set %s, which belongs to each entry", name)
			}
			header.Add(name, value)
		}
	}
	return header, nil
}

// headerFor puts an entry's headers over the defaults, and those of --header over both.
func (e *Endpoint) headerFor(entry *relay.Entry) (http.Header, error) {
	header := http.Header{"Content-Type": {"application/json"}, "User-Agent": {"nodup"}}
	for _, name := range slices.Sorted(maps.Keys(entry.Headers)) {
		value := entry.Headers[name]
		if !headerName.MatchString(name) || !headerValue.MatchString(value) {
			return nil, fmt.Errorf("its header %.60q has a name or a value that HTTP does not allow", name)
		}
		name = http.CanonicalHeaderKey(name)
		if slices.Contains(ownHeaders, name) || slices.Contains(routeHeaders, name) {
			return nil, fmt.Errorf("an entry cannot set the header %s", name)
		}
		header.Set(name, value)
	}
	maps.Copy(header, e.header.Clone())
	header.Set(idHeader, entry.ID)
	if key := escapeKey(entry.Key); key != "" && len(key) <= maxKeyBytes {
		header.Set(keyHeader, key)
	}
	return header, nil
}

// escapeKey percent-encodes spaces, percent signs and all that is not printable ASCII, so that any key arrives as it is.
func escapeKey(key string) string {
	var text []byte
	for _, b := range []byte(key) {
		if b <= ' ' || b >= 0x7f || b == '%' {
			text = fmt.Appendf(text, "%%%02X", b)
		} else {
			text = append(text, b)
		}
	}
	return string(text)
}
