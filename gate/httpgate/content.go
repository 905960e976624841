package httpgate

import (
	"bytes"
	"crypto/sha256"
	"io"
	"maps"
	"math"
	"mime"
	"mime/multipart"
	"slices"
	"strings"

	"example.com/nodup/internal/jsonscan"
)

const (
	formType = "application/x-www-form-urlencoded"
	// maxSortedBytes bounds the JSON and forms whose order is ignored, since sorting takes several times their size in memory.
	maxSortedBytes = 4 << 20
)

// hashContent gives one hash to the ways in which a client may write the same body: JSON by
// its value, a form whatever the order of its names, and a multipart body whatever its boundary.
func hashContent(contentType string, body []byte) []byte {
	mediaType, parameters, _ := mime.ParseMediaType(contentType) // Any other body is compared byte for byte.
	if strings.HasPrefix(mediaType, "multipart/") {
		if sum, ok := hashParts(body, parameters["boundary"]); ok {
			return sum
		}
	}
	switch {
	case len(body) > maxSortedBytes:
	case isJSON(body): // Clients often send JSON under another type.
		if canonical, err := new(jsonscan.Canonicalizer).Append(nil, bytes.TrimSpace(body), math.MaxInt32); err == nil {
			body = canonical
		}
	case mediaType == formType:
		body = []byte(sortFields(string(body)))
	}
	sum := sha256.Sum256(body)
	return sum[:]
}

// isJSON reports whether text is a JSON object or array.
func isJSON(text []byte) bool {
	start := bytes.TrimSpace(text)
	return len(start) > 0 && (start[0] == '{' || start[0] == '[') && new(jsonscan.Scanner).Scan(new(jsonscan.Paths), text) == nil
}

// sortFields orders a form or query by name. The values of one name keep their order, which has a meaning.
func sortFields(form string) string {
	fields := strings.Split(form, "&")
	slices.SortStableFunc(fields, func(a, b string) int {
		a, _, _ = strings.Cut(a, "=")
		b, _, _ = strings.Cut(b, "=")
		return strings.Compare(a, b)
	})
	return strings.Join(fields, "&")
}

func hashParts(body []byte, boundary string) (sum []byte, ok bool) {
	parts := multipart.NewReader(bytes.NewReader(body), boundary)
	all := sha256.New()
	buffer := make([]byte, 32<<10)
	for {
		part, err := parts.NextRawPart()
		if err != nil {
			// A body without parts may hold anything before its boundary.
			return all.Sum([]byte("parts")), err == io.EOF && ok
		}
		content := sha256.New()
		if _, err := io.CopyBuffer(content, part, buffer); err != nil {
			return nil, false
		}
		var d digest
		for _, name := range slices.Sorted(maps.Keys(part.Header)) {
			d.addList(name, part.Header[name])
		}
		d.add(string(content.Sum(nil)))
		all.Write(d.sum("part"))
		ok = true
	}
}
