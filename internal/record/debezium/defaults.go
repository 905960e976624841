package debezium

import (
	"regexp"
	"time"
)

// A Connector is a change's source.connector, which names the kind of database. It may be empty.
type Connector []byte

// IsPostgres is also true of a change that names no connector.
func (c Connector) IsPostgres() bool { return len(c) == 0 || string(c) == "postgresql" }

// IsMySQL is also true of MariaDB.
func (c Connector) IsMySQL() bool { return string(c) == "mysql" || string(c) == "mariadb" }

// DefaultUnit returns what Debezium counts a Time or a Timestamp in, by default, if its column has so many digits of a second.
func (c Connector) DefaultUnit(kind Kind, digits int) time.Duration {
	switch {
	case kind == Time && c.IsMySQL():
		return time.Microsecond
	case digits <= 3:
		return time.Millisecond
	case digits <= 6 || c.IsPostgres() || c.IsMySQL():
		return time.Microsecond
	}
	return time.Nanosecond
}

// plainDecimal matches what decimal.handling.mode=string or double puts in quotes.
var plainDecimal = regexp.MustCompile(`^"(-?\d+(\.\d+)?|NaN|-?Infinity)"$`)

// DecimalForms reports what a JSON string that stands for a decimal can be read as. Base64 is Debezium's
// default, and digits are what decimal.handling.mode=string gives. A few texts, such as "1234", are both.
func DecimalForms(raw []byte) (isBase64, isDigits bool) {
	_, err := DecodeBytes(raw)
	return err == nil && len(raw) > len(`""`), plainDecimal.Match(raw)
}
