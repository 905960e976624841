package main

import (
	"regexp"
	"slices"
	"strings"
)

// A kind is a family of types. Its letter stands for an operand in a form.
type kind string

const (
	intKind       kind = "i"
	decimalKind   kind = "d"
	doubleKind    kind = "f"
	stringKind    kind = "s"
	boolKind      kind = "b"
	dateKind      kind = "a"
	timestampKind kind = "t"

	maxInt, maxBigint = 2e9, 9e18
	maxDecimal        = 1e9
)

// An expr is typed SQL. An exact number is never larger than size, and overflows beyond limit.
type expr struct {
	sql         string
	kind        kind
	size, limit float64
}

// A form is a pattern for expressions of a kind. In it $i is any expression of kind i, #i is
// a column, $x is of the form's own kind, and {a;b} is either a or b.
type form struct {
	pattern string
	size    func(operands []float64) float64 // of an exact number, by the sizes of those among its operands
}

func sum(sizes []float64) (total float64) {
	for _, size := range sizes {
		total += size
	}
	return total + 10 // for literals and rounding
}

func product(sizes []float64) float64 { return (sizes[0] + 1) * (sizes[1] + 1) }

func times(factor float64) func([]float64) float64 {
	return func(sizes []float64) float64 { return factor * (sizes[0] + 1) }
}

func upTo(size float64) func([]float64) float64 { return func([]float64) float64 { return size } }

func formsOf(size func([]float64) float64, patterns ...string) (forms []form) {
	for _, pattern := range patterns {
		forms = append(forms, form{pattern, size})
	}
	return forms
}

var literals = map[kind]expr{
	intKind:       {"{0;1;2;3;10;(-4)}", intKind, 10, maxInt},
	decimalKind:   {"{0.5;1.075;2.50;0.005;100.0;(-3.25)}", decimalKind, 100, maxDecimal},
	doubleKind:    {sql: "{1.5E0;2E0;1E-1}", kind: doubleKind},
	stringKind:    {sql: "{'a';'paid';'it''s';'é';'n/a'}", kind: stringKind},
	boolKind:      {sql: "{TRUE;FALSE}", kind: boolKind},
	dateKind:      {sql: "DATE '{2025-01-01;2024-02-29}'", kind: dateKind},
	timestampKind: {sql: "TIMESTAMP '{2025-03-10 00:00:00;2025-01-31 00:00:00.000}'", kind: timestampKind},
}

var anyKind = formsOf(sum,
	"CASE WHEN $b THEN $x ELSE $x END", "CASE WHEN $b THEN $x WHEN $b THEN #x END", "CASE #s WHEN 'a' THEN $x WHEN 'paid' THEN $x ELSE #x END",
	"COALESCE(#x, $x)", "NULLIF(#x, $x)")

const compared = "{=;<>;<;<=;>;>=}"

var forms = map[kind][]form{
	intKind: slices.Concat(
		formsOf(sum, "($i + $i)", "($i - $i)", "(-$i)", "ABS($i)", "($i / {2;3;(-7)})", "($i / NULLIF(#i, 0))", "CAST($i AS BIGINT)",
			"CAST($d AS {INT;BIGINT})", "{GREATEST;LEAST}(#i, $i)", "IFNULL(#i, #i)"),
		formsOf(product, "($i * $i)"),
		formsOf(upTo(10), "MOD($i, {2;3;10})", "($i % {2;7})", "CAST($b AS INT)"),
		formsOf(upTo(3000), "CHAR_LENGTH($s)", "POSITION({'a';'i';','} IN $s)", "TRY_CAST(#s AS INT)", "CAST(#f AS INT)",
			"EXTRACT({YEAR;QUARTER;MONTH;DAY;HOUR;MINUTE;SECOND} FROM $t)", "{YEAR;MONTH;DAYOFMONTH;DAYOFWEEK;DAYOFYEAR;WEEK}($a)"),
		formsOf(upTo(2e7), "TIMESTAMPDIFF({MINUTE;HOUR;DAY}, #t, $t)", "TIMESTAMPDIFF({DAY;MONTH}, #a, $a)")),
	decimalKind: slices.Concat(
		formsOf(sum, "($d + $d)", "($d - $d)", "($d {+;-} $i)", "(-$d)", "ABS($d)", "($d / {3;7;1.5;12.00})", "($d / NULLIF(#i, 0))",
			"ROUND($d, {0;1;2;3})", "TRUNCATE($d, {0;1})", "{FLOOR;CEIL}($d)", "{GREATEST;LEAST}(CAST($d AS DECIMAL(15, 3)), CAST($d AS DECIMAL(15, 3)))",
			"CAST($d AS DECIMAL({10, 0;12, 1;12, 2;20, 5;38, 10}))", "CAST($i AS DECIMAL(14, 2))"),
		formsOf(product, "($d * $d)", "($d * $i)"),
		formsOf(times(1e6), "($d / NULLIF(#d, 0))"),
		formsOf(upTo(100), "TRY_CAST(#s AS DECIMAL(20, 1))", "CAST(#f AS DECIMAL(10, 1))", "MOD(#d, {3;2.5})")),
	doubleKind: formsOf(nil, "($f {+;-;*} $f)", "($f {+;*} $i)", "($f {-;*} $d)", "($f / {3;2.5E0})", "CAST({$i;$d} AS DOUBLE)", "{ABS;FLOOR;CEIL}($f)", "SQRT(ABS($f))"),
	stringKind: formsOf(nil, "{UPPER;LOWER}($s)", "{TRIM;LTRIM;RTRIM}($s)", "TRIM({LEADING;TRAILING;BOTH} 'a' FROM $s)", "($s || $s)", "CONCAT($s, '-', $s)", "CONCAT_WS('/', $s, $s)",
		"SUBSTRING($s FROM {1;2;4} FOR {1;3})", "SUBSTR($s, {1;2;-2})", "{LEFT;RIGHT}($s, {1;3})", "{LPAD;RPAD}(REPLACE($s, '😀', 'é'), {2;6}, '*.')", "REPLACE($s, {'a';'id'}, {'';'##'})",
		"SPLIT_INDEX($s, ',', {0;1})", "REGEXP_REPLACE($s, '[aeiou]+', '_')", "MD5($s)", "IFNULL(#s, 'none')", "IF($b, #s, #s)",
		"CAST({$i;$d;#f;$b;$a;#t} AS STRING)", "CAST($d AS STRING)", "DATE_FORMAT($t, '{yyyy-MM-dd;HH:mm:ss.SSS;dd/MM/yy HH}')"),
	boolKind: formsOf(nil, "($i "+compared+" $i)", "($d "+compared+" {$d;$i})", "($f "+compared+" $f)", "($s "+compared+" $s)", "($t "+compared+" $t)", "($a "+compared+" $a)",
		"($b {AND;OR} $b)", "($b OR $b)", "(NOT $b)", "({$i;$d;$s;$t} IS {;NOT }NULL)", "($b IS {;NOT }{TRUE;FALSE})", "(#i IS {;NOT }DISTINCT FROM $i)",
		"($i {;NOT }BETWEEN 1 AND {3;12})", "($d BETWEEN -2.5 AND 300)", "($i {;NOT }IN (1, 2, 9))", "($s {;NOT }IN ('a', 'paid', 'new'))", "($s {;NOT }LIKE '{%a%;_;p%;%d;re_f%}')"),
	dateKind: formsOf(nil, "CAST($t AS DATE)", "($a {+;-} INTERVAL '{1;11}' {DAY;MONTH;YEAR})", "TO_DATE(CAST(#a AS STRING))"),
	timestampKind: formsOf(nil, "($t {+;-} INTERVAL '{1;45}' {SECOND;MINUTE;HOUR;DAY;MONTH})", "TIMESTAMPADD({MINUTE;DAY}, {90;-1}, $t)", "FLOOR($t TO {MINUTE;HOUR;DAY})",
		"CAST($a AS TIMESTAMP(3))", "TO_TIMESTAMP(CAST(#t AS STRING))"),
}

var (
	choice  = regexp.MustCompile(`\{[^}]*\}`)
	operand = regexp.MustCompile(`[$#][idfsbatx]`)
)

func (g *generator) choose(pattern string) string {
	return choice.ReplaceAllStringFunc(pattern, func(options string) string {
		return pick(g, strings.Split(options[1:len(options)-1], ";")...)
	})
}

// column falls back on a literal where there is no column of kind k.
func (g *generator) column(columns []expr, k kind) expr {
	if columns = slices.DeleteFunc(slices.Clone(columns), func(c expr) bool { return c.kind != k }); len(columns) > 0 {
		return pick(g, columns...)
	}
	literal := literals[k]
	literal.sql = g.choose(literal.sql)
	return literal
}

// expr returns an expression that cannot overflow or fail.
func (g *generator) expr(columns []expr, k kind, depth int) expr {
	for depth > 0 {
		f := pick(g, forms[k]...)
		if g.chance(15) {
			f = pick(g, anyKind...)
		}
		if k == decimalKind && strings.HasPrefix(f.pattern, "NULLIF") {
			f.pattern = "NULLIF(CAST(#d AS DECIMAL(20, 6)), CAST($d AS DECIMAL(20, 6)))" // Flink would round to the smaller scale.
		}
		if e := g.fill(f, columns, k, depth); e.size <= e.limit && !comparesWithItself(e.sql) {
			return e
		}
	}
	return g.column(columns, k)
}

// comparesWithItself finds what Flink's planner takes for true, even of NULL.
func comparesWithItself(sql string) bool {
	for _, sign := range []string{" = ", " <= ", " >= "} {
		if half := (len(sql) - len(sign)) / 2; half > 1 && sql[half:] == sign+sql[1:half]+")" {
			return true
		}
	}
	return false
}

func (g *generator) fill(f form, columns []expr, k kind, depth int) expr {
	e, first := expr{kind: k}, true
	var sizes, limits []float64
	e.sql = operand.ReplaceAllStringFunc(g.choose(f.pattern), func(hole string) string {
		var o expr
		wanted := kind(strings.Replace(hole[1:], "x", string(k), 1))
		switch {
		case hole[0] == '#':
			o = g.column(columns, wanted)
		case !first && g.chance(30):
			o = g.column(nil, wanted)
		default:
			o = g.expr(columns, wanted, g.IntN(depth))
		}
		first = false
		if o.limit > 0 {
			sizes = append(sizes, o.size)
		}
		if o.kind == intKind {
			limits = append(limits, o.limit)
		}
		return o.sql
	})
	switch {
	case k == decimalKind:
		e.size = f.size(sizes)
		e.limit = maxDecimal
	case k == intKind && len(limits) > 0:
		e.size, e.limit = f.size(sizes), limits[0] // The result is at least as wide as its first operand.
		if strings.HasPrefix(f.pattern, "MOD") || strings.Contains(f.pattern, "%") {
			e.limit = min(e.limit, maxInt) // This one has the type of its divisor.
		}
	case k == intKind:
		e.size = f.size(sizes)
		e.limit = maxInt
	}
	return e
}
