package syntax

import (
	"slices"
	"strings"

	"github.com/alecthomas/participle/v2/lexer"
)

// Pos is a place in a script.
type Pos = lexer.Position

var words = lexer.MustSimple([]lexer.SimpleRule{
	{Name: "Space", Pattern: `[\s\p{Z}\x{feff}]+|--[^\r\n]*|/\*(?:\*/|[^+](?s:.*?)\*/)`},
	{Name: "String", Pattern: `'(?:[^']|'')*'`},
	{Name: "Quoted", Pattern: "`(?:[^`]|``)*`"},
	{Name: "Number", Pattern: `(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`},
	{Name: "Word", Pattern: `[\p{L}_$][\p{L}\p{N}_$]*`},
	{Name: "Hint", Pattern: `/\*\+`},
	{Name: "Unclosed", Pattern: "['`]|/\\*"},
	{Name: "Sign", Pattern: `<>|!=|<=|>=|=>|\|\||(?s:.)`},
	{Name: "Keyword", Pattern: `\x00`}, // Only classify gives this type.
})

var (
	spaceType    = words.Symbols()["Space"]
	stringType   = words.Symbols()["String"]
	wordType     = words.Symbols()["Word"]
	keywordType  = words.Symbols()["Keyword"]
	unclosedType = words.Symbols()["Unclosed"]
)

// keywords can be used as names only in backticks. Flink reserves many more, but this grammar does not need to.
var keywords = strings.Fields(`ALL AND AS BETWEEN BY CASE CROSS DISTINCT ELSE END EXCEPT EXISTS FALSE FETCH FOR FROM FULL GROUP
	HAVING IN INNER INTERSECT INTO IS JOIN LATERAL LEFT LIKE LIMIT MATCH_RECOGNIZE NATURAL NOT NULL ON OR ORDER OVER QUALIFY
	RIGHT SELECT TABLE THEN TRUE UNION UNNEST VALUES WHEN WHERE WINDOW WITH`)

func classify(t lexer.Token) lexer.Token {
	if t.Type == wordType && slices.Contains(keywords, strings.ToUpper(t.Value)) {
		t.Type = keywordType
	}
	return t
}

// tokens holds the tokens of one statement. The last is an EOF.
type tokens []lexer.Token

func (t tokens) closed() tokens {
	end := t[len(t)-1].Pos
	end.Advance(t[len(t)-1].Value)
	return append(t, lexer.EOFToken(end))
}

func (t tokens) end() Pos { return t[len(t)-1].Pos }

// Next implements [lexer.Lexer].
func (t *tokens) Next() (lexer.Token, error) {
	next := (*t)[0]
	if !next.EOF() {
		*t = (*t)[1:]
	}
	return next, nil
}

// has reports whether the words of phrase stand at i.
func (t tokens) has(i int, phrase string) bool {
	for word := range strings.FieldsSeq(phrase) {
		if i < 0 || i >= len(t) || !strings.EqualFold(t[i].Value, word) {
			return false
		}
		i++
	}
	return true
}

func (t tokens) opensSet() bool {
	for i := range min(len(t), 4) {
		if t.has(i, "STATEMENT SET BEGIN") {
			return true
		}
	}
	return false
}

func (t tokens) closesSet() bool { return t.has(0, "END") }

// checkNesting bounds the parser's recursion, and that of whatever walks its result.
func (t tokens) checkNesting() error {
	var closers []string
	for i, token := range t {
		switch word := strings.ToUpper(token.Value); {
		case len(closers) > 0 && word == closers[len(closers)-1] && !t.has(i-1, "."):
			closers = closers[:len(closers)-1]
		case word == "(":
			closers = append(closers, ")")
		case word == "[":
			closers = append(closers, "]")
		case word == "CASE":
			closers = append(closers, "END")
		case word == "<" && (t.has(i-1, "ARRAY") || t.has(i-1, "MAP") || t.has(i-1, "ROW") || t.has(i-1, "MULTISET")):
			closers = append(closers, ">")
		}
		if len(closers) > maxNesting {
			return Errorf(token.Pos, "this is nested more than %d deep", maxNesting)
		}
	}
	return nil
}

// Text is a name or a string, without its quotes.
type Text string

// Capture implements participle's interface. Unquoted pieces are joined.
func (t *Text) Capture(values []string) error {
	for _, v := range values {
		if quote := v[:1]; quote == "'" || quote == "`" {
			v = strings.ReplaceAll(v[1:len(v)-1], quote+quote, quote)
		}
		*t += Text(v)
	}
	return nil
}

// Word is one or more keywords, in upper case.
type Word string

// Capture implements participle's interface.
func (w *Word) Capture(values []string) error {
	*w = Word(strings.TrimSpace(string(*w) + " " + strings.ToUpper(strings.Join(values, " "))))
	return nil
}

// Quote spells a name as a script would.
func Quote(name string) string {
	plain := name != "" && (name[0] < '0' || name[0] > '9') && !slices.Contains(keywords, strings.ToUpper(name)) &&
		strings.Trim(strings.ToLower(name), "abcdefghijklmnopqrstuvwxyz0123456789_$") == ""
	if plain {
		return name
	}
	return "`" + strings.ReplaceAll(name, "`", "``") + "`"
}
