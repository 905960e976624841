package flink

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math/big"
	"slices"
	"strings"

	"example.com/nodup/internal/record/jsonscan"
)

// A page is a part of a statement's result.
type page struct {
	ResultType    string // NOT_READY, PAYLOAD or EOS
	ResultKind    string
	IsQueryResult bool
	JobID         string
	NextResultURI string
	Results       struct {
		Columns []struct {
			Name        string
			LogicalType *dataType
		}
		Data []struct {
			Kind   string
			Fields []any
		}
	}
}

type dataType struct {
	Type                   string
	Scale                  int
	ElementType, ValueType *dataType
	Fields                 []struct {
		Name      string
		FieldType *dataType
	}
}

func (p *page) submitted() bool { return p.JobID != "" && !p.IsQueryResult }

func (p *page) print(out io.Writer) error {
	if p.submitted() || p.ResultKind != "SUCCESS_WITH_CONTENT" {
		return nil
	}
	ops := map[string]string{"INSERT": "+I", "UPDATE_BEFORE": "-U", "UPDATE_AFTER": "+U", "DELETE": "-D"}
	columns := p.Results.Columns
	var text []byte
	for _, row := range p.Results.Data {
		if ops[row.Kind] == "" || len(row.Fields) != len(columns) {
			return fmt.Errorf("the gateway sent a row of kind %q with %d fields for %d columns", row.Kind, len(row.Fields), len(columns))
		}
		if !p.IsQueryResult && len(columns) == 1 && columns[0].Name == "result" {
			text = fmt.Appendln(text, strings.TrimRight(fmt.Sprint(row.Fields[0]), "\n"))
			continue
		}
		text = appendObject(fmt.Appendf(text, `{"op":%q,"row":`, ops[row.Kind]), len(columns), func(i int) (string, *dataType, any) {
			return columns[i].Name, columns[i].LogicalType, row.Fields[i]
		})
		text = append(text, "}\n"...)
	}
	_, err := out.Write(text)
	return err
}

func appendObject(text []byte, members int, member func(i int) (name string, t *dataType, value any)) []byte {
	text = append(text, '{')
	for i := range members {
		if i > 0 {
			text = append(text, ',')
		}
		name, t, value := member(i)
		text = appendValue(append(jsonscan.AppendQuoted(text, []byte(name)), ':'), t, value)
	}
	return append(text, '}')
}

// appendValue writes a value as nodup's own engine would. The gateway differs: it writes the decimal 100.00 as
// 1E+2, and puts a T in timestamps.
func appendValue(text []byte, t *dataType, value any) []byte {
	if t == nil {
		t = new(dataType)
	}
	switch v := value.(type) {
	case nil:
		return append(text, "null"...)
	case json.Number:
		if t.Type != "DECIMAL" {
			break
		}
		if exact, ok := new(big.Rat).SetString(v.String()); ok {
			return fmt.Appendf(text, "%q", exact.FloatString(min(t.Scale, 38)))
		}
	case string:
		if strings.HasPrefix(t.Type, "TIMESTAMP") {
			v = strings.Replace(v, "T", " ", 1)
		}
		return jsonscan.AppendQuoted(text, []byte(v))
	case []any:
		text = append(text, '[')
		for i, element := range v {
			if i > 0 {
				text = append(text, ',')
			}
			text = appendValue(text, t.ElementType, element)
		}
		return append(text, ']')
	case map[string]any:
		if t.Type == "ROW" {
			return appendObject(text, len(t.Fields), func(i int) (string, *dataType, any) {
				return t.Fields[i].Name, t.Fields[i].FieldType, v[t.Fields[i].Name]
			})
		}
		keys := slices.Sorted(maps.Keys(v))
		return appendObject(text, len(keys), func(i int) (string, *dataType, any) { return keys[i], t.ValueType, v[keys[i]] })
	}
	return fmt.Append(text, value)
}
