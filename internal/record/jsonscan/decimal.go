package jsonscan

// A Decimal is a number, exactly: ±0.HeadTail × 10^Point. The digits come in two
// pieces so that they can be borrowed from both sides of a decimal point.
// Together they neither begin nor end with a zero. Zero is the zero Decimal.
type Decimal struct {
	Head, Tail []byte
	Point      int64
	Negative   bool
}

// ParseDecimal reads a JSON number, or one with the liberties of other text:
// a plus sign, leading zeros, and digits on only one side of the point.
func ParseDecimal(text []byte) (d Decimal, ok bool) {
	start := skipSign(text, 0)
	i := skipDigits(text, start)
	whole, fraction := text[start:i], text[i:i]
	if at(text, i) == '.' {
		start = i + 1
		i = skipDigits(text, start)
		fraction = text[start:i]
	}
	if len(whole)+len(fraction) == 0 {
		return d, false
	}
	var exponent int64
	if i < len(text) {
		start = skipSign(text, i+1)
		if text[i]|0x20 != 'e' || start == len(text) || skipDigits(text, start) < len(text) {
			return d, false
		}
		var err error
		if exponent, err = parseExponent(text[i+1:]); err != nil {
			return d, false
		}
	}

	d.Head = trimLeadingZeros(whole)
	d.Tail = fraction
	if len(d.Head) == 0 {
		d.Tail = trimLeadingZeros(fraction)
	}
	d.Point = exponent + int64(len(d.Head)+len(d.Tail)-len(fraction))
	d.Tail = trimTrailingZeros(d.Tail)
	if len(d.Tail) == 0 {
		d.Head = trimTrailingZeros(d.Head)
	}
	if d.Len() == 0 {
		return Decimal{}, true
	}
	d.Negative = text[0] == '-'
	return d, true
}

// Len counts the significant digits.
func (d *Decimal) Len() int64 { return int64(len(d.Head) + len(d.Tail)) }

// Digits returns the value of at most 18 digits, from and to being counted from
// the first significant one. Those before it and after the last are zeros.
func (d *Decimal) Digits(from, to int64) (n int64) {
	head, size := int64(len(d.Head)), d.Len()
	i := max(from, 0)
	for ; i < min(to, head); i++ {
		n = n*10 + int64(d.Head[i]-'0')
	}
	for ; i < min(to, size); i++ {
		n = n*10 + int64(d.Tail[i-head]-'0')
	}
	for ; i < to; i++ {
		n *= 10
	}
	return n
}

func skipSign(text []byte, i int) int {
	if c := at(text, i); c == '-' || c == '+' {
		return i + 1
	}
	return i
}

func trimLeadingZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[0] == '0' {
		digits = digits[1:]
	}
	return digits
}

func trimTrailingZeros(digits []byte) []byte {
	for len(digits) > 0 && digits[len(digits)-1] == '0' {
		digits = digits[:len(digits)-1]
	}
	return digits
}
