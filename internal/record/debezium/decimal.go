package debezium

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strconv"

	"example.com/nodup/internal/record/jsonscan"
)

// PostgreSQL's numeric is the widest that any source has. The limits bound the work of finding a decimal's digits.
const (
	maxDecimalBytes = 64 << 10
	maxScale        = 1 << 17
)

// ErrNoScale is the fault of a decimal in base64 whose type does not say where its point is.
var ErrNoScale = errors.New("is a decimal in base64, and nothing says where its point is")

// appendDecimal appends the digits of a decimal, which is base64 with t's scale, or an object with a scale of its
// own.
func (t *Type) appendDecimal(dst, raw []byte) ([]byte, error) {
	if raw[0] == '{' {
		var own struct {
			Scale *int
			Value []byte
		}
		if err := json.Unmarshal(raw, &own); err != nil || own.Scale == nil {
			return dst, fmt.Errorf("%.48s is no decimal with a scale and a value", raw)
		}
		return appendChecked(dst, raw, own.Value, *own.Scale)
	}
	unscaled, err := DecodeBytes(raw)
	if err != nil {
		return dst, err
	}
	if !t.HasScale {
		return dst, fmt.Errorf("%.48s %w", raw, ErrNoScale)
	}
	return appendChecked(dst, raw, unscaled, t.Scale)
}

func appendChecked(dst, raw, unscaled []byte, scale int) ([]byte, error) {
	if len(unscaled) == 0 || len(unscaled) > maxDecimalBytes || scale > maxScale || scale < -maxScale {
		return dst, fmt.Errorf("the decimal %.48s is empty, or has more digits than any database allows", raw)
	}
	return AppendDecimal(dst, unscaled, scale), nil
}

// AppendDecimal appends unscaled, a big-endian integer in two's complement that is not empty, divided by 10^scale.
func AppendDecimal(dst, unscaled []byte, scale int) []byte {
	start := len(dst)
	negative := unscaled[0] >= 0x80
	dst = appendInteger(dst, unscaled, negative)
	if negative {
		start++
	}
	const zeros = "00000000000000000000000000000000000000"
	missing := scale + 1 - (len(dst) - start)
	switch {
	case scale == 0:
		return dst
	case scale < 0 || scale > len(zeros) && missing > 0:
		return fmt.Appendf(dst, "e%d", -scale)
	case missing > 0:
		dst = slices.Insert(dst, start, []byte(zeros[:missing])...)
	}
	return slices.Insert(dst, len(dst)-scale, '.')
}

func appendInteger(dst, raw []byte, negative bool) []byte {
	if len(raw) <= 8 {
		n := int64(int8(raw[0]))
		for _, c := range raw[1:] {
			n = n<<8 | int64(c)
		}
		return strconv.AppendInt(dst, n, 10)
	}
	n := new(big.Int).SetBytes(raw)
	if negative {
		n.Sub(n, new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))))
	}
	return n.Append(dst, 10)
}

// specialNumbers has the names that decimal.handling.mode=string gives to what is no number.
var specialNumbers = map[string]string{`"NAN"`: "NaN", `"POSITIVE_INFINITY"`: "Infinity", `"NEGATIVE_INFINITY"`: "-Infinity"}

// SpecialNumber returns SQL's name for a decimal that is no number, or nothing if a JSON value is none of those.
func SpecialNumber(raw []byte) string { return specialNumbers[string(raw)] }

// DecodeBytes reads a JSON string that holds base64.
func DecodeBytes(raw []byte) ([]byte, error) {
	if raw[0] == '"' {
		data, err := base64.StdEncoding.AppendDecode([]byte{}, unquote(raw))
		if err == nil {
			return data, nil
		}
	}
	return nil, fmt.Errorf("%.48s is not base64", raw)
}

// unquote returns the text of a JSON string, which may be a slice of raw.
func unquote(raw []byte) []byte {
	if bytes.IndexByte(raw, '\\') < 0 {
		return raw[1 : len(raw)-1]
	}
	return jsonscan.AppendUnquoted(nil, raw)
}
