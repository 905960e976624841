package debezium

import (
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strings"

	"example.com/nodup/internal/record/jsonscan"
)

// AppendText appends a JSON value of type t, which is not null, in SQL's usual
// notation: 19.99, 2026-03-01 10:00:00, 0101. Bytes stay in base64, and arrays, maps and structs stay JSON.
func (t *Type) AppendText(dst, raw []byte) ([]byte, error) {
	quoted := raw[0] == '"'
	switch {
	case t.Kind == Decimal && (quoted || raw[0] == '{'):
		return t.appendDecimal(dst, raw)
	case t.Kind.IsTemporal() && quoted:
		return t.appendISO(dst, unquote(raw)), nil
	case t.Kind.IsTemporal():
		return t.appendTemporal(dst, raw)
	case (t.Kind == Bits || t.Kind == BitsAsNumber) && quoted:
		return t.appendBits(dst, raw)
	case t.Kind == Point && raw[0] == '{':
		return appendPoint(dst, raw)
	case (t.Kind == Geometry || t.Kind == Geography) && raw[0] == '{':
		return appendGeometry(dst, raw)
	case t.Kind == SparseVector && raw[0] == '{':
		return appendSparseVector(dst, raw)
	case quoted:
		return jsonscan.AppendUnquoted(dst, raw), nil
	}
	return append(dst, raw...), nil
}

// AppendJSON appends a JSON value of type t so that it can be read without its
// type: decimals as numbers, and dates, times and bits as text, at any depth. It may be called on nil.
func (t *Type) AppendJSON(dst, raw []byte) ([]byte, error) {
	switch {
	case t == nil || raw[0] == 'n':
		return append(dst, raw...), nil
	case t.Kind == Decimal || t.Kind == BitsAsNumber && raw[0] == '"':
		return t.AppendText(dst, raw)
	case t.Kind.IsTemporal() || t.Kind == Bits:
		text, err := t.AppendText(nil, raw)
		return jsonscan.AppendQuoted(dst, text), err
	case t.Kind >= Array && (raw[0] == '[' || raw[0] == '{'):
		return t.appendItems(dst, raw)
	}
	return append(dst, raw...), nil
}

func (t *Type) appendItems(dst, raw []byte) (_ []byte, err error) {
	dst = append(dst, raw[0])
	first := true
	for name, item := range new(jsonscan.Scanner).Items(raw) {
		if !first {
			dst = append(dst, ',')
		}
		first = false
		itemType := t.Element
		if name != nil {
			dst = append(append(dst, name...), ':')
		}
		if name != nil && t.Kind == Struct {
			itemType = t.Field(string(unquote(name)))
		}
		// A map whose keys are not strings is a list of pairs, which stay as they are.
		if name == nil && t.Kind == Map {
			itemType = nil
		}
		if dst, err = itemType.AppendJSON(dst, item); err != nil {
			return dst, err
		}
	}
	return append(dst, raw[len(raw)-1]), nil
}

// MaxBits is the longest that PostgreSQL lets a string of bits be declared. Debezium gives one without a limit a greater length.
const MaxBits = 83886080

// appendBits reads little-endian bytes, which leave out the zeros at the front.
func (t *Type) appendBits(dst, raw []byte) ([]byte, error) {
	data, err := DecodeBytes(raw)
	if err != nil {
		return dst, err
	}
	slices.Reverse(data)
	number := new(big.Int).SetBytes(data)
	if t.Kind == BitsAsNumber {
		return number.Append(dst, 10), nil
	}
	digits := number.Text(2)
	if len(digits) < t.Precision && t.Precision <= MaxBits {
		dst = append(dst, strings.Repeat("0", t.Precision-len(digits))...)
	}
	return append(dst, digits...), nil
}

func appendPoint(dst, raw []byte) ([]byte, error) {
	members := membersOf(raw)
	x, y := members["x"], members["y"]
	if x == nil || y == nil {
		return dst, fmt.Errorf("%.48s is no point with x and y", raw)
	}
	// NaN and the infinities are in quotes.
	return fmt.Appendf(dst, "(%s,%s)", strings.Trim(string(x), `"`), strings.Trim(string(y), `"`)), nil
}

// appendGeometry appends well-known binary in hex, as PostGIS reads it.
func appendGeometry(dst, raw []byte) ([]byte, error) {
	var shape struct {
		WKB  []byte
		SRID *int
	}
	if err := json.Unmarshal(raw, &shape); err != nil || len(shape.WKB) == 0 {
		return dst, fmt.Errorf("%.48s is no geometry with wkb and srid", raw)
	}
	if shape.SRID != nil {
		dst = fmt.Appendf(dst, "SRID=%d;", *shape.SRID)
	}
	return fmt.Appendf(dst, "%X", shape.WKB), nil
}

// appendSparseVector appends {index:value,...}/dimensions, as pgvector reads it.
func appendSparseVector(dst, raw []byte) ([]byte, error) {
	var sparse struct {
		Dimensions int
		Vector     [][2]json.Number
	}
	if err := json.Unmarshal(raw, &sparse); err != nil {
		return dst, fmt.Errorf("%.48s is no sparse vector with dimensions and pairs", raw)
	}
	entries := make([]string, len(sparse.Vector))
	for i, pair := range sparse.Vector {
		entries[i] = fmt.Sprintf("%s:%s", pair[0], pair[1])
	}
	return fmt.Appendf(dst, "{%s}/%d", strings.Join(entries, ","), sparse.Dimensions), nil
}
