package relay

import (
	"encoding/json"
	"errors"
)

var errHeaders = errors.New(`its headers are no JSON object; want one such as {"Event-Type": "paid"}`)

// parseHeaders reads an entry's column. A value that is not a string stands for its JSON text, and null for no header.
func parseHeaders(column []byte) (map[string]string, error) {
	if column == nil {
		return nil, nil
	}
	var values map[string]json.RawMessage
	if json.Unmarshal(column, &values) != nil {
		return nil, errHeaders
	}
	headers := map[string]string{}
	for name, value := range values {
		text := string(value)
		if text == "null" {
			continue
		}
		if value[0] == '"' {
			_ = json.Unmarshal(value, &text) // It is a valid string.
		}
		headers[name] = text
	}
	return headers, nil
}
