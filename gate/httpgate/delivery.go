package httpgate

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"mime"
	"mime/multipart"
	"net/http"
	"net/url"
	"slices"
	"strings"

	"example.com/nodup/internal/record/identity"
	"example.com/nodup/internal/record/jsonscan"
)

// maxDeliveryIDs bounds the keys that one delivery holds, so that each of its steps ends within a ledger's timeout.
const maxDeliveryIDs = 10_000

// A delivery is what the gate knows of a webhook's request.
type delivery struct {
	// ids name its records in the ledger, each once. They are sorted, so that copies claim them in one order.
	ids []string
	// firstID is the first id as the sender wrote it.
	firstID string
	v1ID    string
	// fault says why the delivery, or one of its events, has no id. It may then be new whatever its other ids are.
	fault error
}

// identify derives a delivery's ids. They include the URL's query, which may be all that tells two
// endpoints for one event apart.
func (m *webhook) identify(x *exchange) (d delivery) {
	r := x.request
	body := []byte("{}")
	if m.key.inBody {
		body = bytes.TrimPrefix(x.body, []byte(byteOrderMark))
	}
	record := identity.Record{Envelope: envelope(r.Header)}
	if err := record.ReadJSON(m.key.selector, body); err != nil {
		form, ok := formAsJSON(r.Header.Get("Content-Type"), body)
		if !ok {
			return delivery{fault: fmt.Errorf("the body is neither a form nor JSON: %w", err)}
		}
		body = form
	} else if key, err := m.key.AppendKey(nil, &record); err == nil && m.key.arrayPath == "" {
		d.v1ID = m.v1Delivery(r, key)
	}

	var endpoint digest
	endpoint.add(m.service(r), siteName(r.Host), target(r), m.key.arrayPath, m.key.String())
	endpoint.addCaller(m.sender(r))
	place := string(endpoint.sum("endpoint"))
	count := 0
	for event := range m.key.events(body) {
		count++
		if count > maxDeliveryIDs {
			return delivery{fault: fmt.Errorf("it has over %d events, which is more than are told apart", maxDeliveryIDs)}
		}
		key, text, err := m.readID(&record, event)
		if err != nil {
			d.fault = err
			continue
		}
		var name digest
		name.add(place, string(key))
		d.ids = append(d.ids, name.id(text, "delivery"))
		d.firstID = cmp.Or(d.firstID, text)
	}
	if count == 0 {
		d.fault = errors.New("its array of events is empty or missing")
	}
	slices.Sort(d.ids)
	d.ids = slices.Compact(d.ids)
	return d
}

// readID returns an event's key, and its parts as text with commas between them.
func (m *webhook) readID(record *identity.Record, event []byte) (key []byte, text string, err error) {
	if err := record.ReadJSON(m.key.selector, event); err != nil {
		return nil, "", err
	}
	key, err = m.key.AppendKey(nil, record)
	if err != nil {
		return nil, "", err
	}
	var parts []string
	for i := range m.key.Len() {
		part, kind, _ := record.Field(i) // AppendKey has read it.
		if kind != identity.Absent {
			parts = append(parts, string(part))
		}
	}
	return key, strings.Join(parts, ","), nil
}

// formAsJSON returns a form as an object, in which a repeated name has an array.
// A value that is itself a JSON object or array stays so, and a path can lead into it.
func formAsJSON(contentType string, body []byte) (object []byte, ok bool) {
	fields, ok := readForm(contentType, body)
	if !ok {
		return nil, false
	}
	var members [][]byte
	for name, texts := range fields {
		var values [][]byte
		for _, text := range texts {
			value := []byte(text)
			if !isJSON(value) {
				value = jsonscan.AppendQuoted(nil, value)
			}
			values = append(values, value)
		}
		value := values[0]
		if len(values) > 1 {
			value = fmt.Appendf(nil, "[%s]", bytes.Join(values, []byte(",")))
		}
		members = append(members, fmt.Appendf(nil, "%s:%s", jsonscan.AppendQuoted(nil, []byte(name)), value))
	}
	return fmt.Appendf(nil, "{%s}", bytes.Join(members, []byte(","))), true
}

func readForm(contentType string, body []byte) (fields url.Values, ok bool) {
	mediaType, parameters, _ := mime.ParseMediaType(contentType)
	switch mediaType {
	case formType:
		fields, err := url.ParseQuery(strings.ReplaceAll(string(body), ";", "%3B"))
		return fields, err == nil
	case "multipart/form-data":
		// With room for the whole body, no file is written to the disk.
		form, err := multipart.NewReader(bytes.NewReader(body), parameters["boundary"]).ReadForm(int64(len(body)))
		if err != nil {
			return nil, false
		}
		return form.Value, true
	}
	return nil, false
}

type envelope http.Header

func (e envelope) MessageKey() []byte {
	key, _ := findKey(http.Header(e), usualKeyHeaders) // A malformed key is none.
	return []byte(key)
}

func (e envelope) MessageHeader(name string) []byte {
	return []byte(strings.TrimSpace(strings.Join(http.Header(e).Values(name), "\n")))
}
