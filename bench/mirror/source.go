package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"math/rand/v2"
	"os/exec"
	"strings"
)

// A source is a kind of database that Debezium captures.
type source struct {
	name string
	// columns are those of the table things, and partColumns those of the table parts.
	columns, partColumns []column
	// client returns the command that runs statements in a database, or outside any if that is empty.
	client func(o options, database string) []string
	// properties returns the connector's own settings.
	properties func(o options, database, dir string) string
	// session begins each connection. setUp precedes and prepare follows the tables' creation.
	session, setUp, prepare string
	// insert and changeKey format statements that do nothing if the key is taken.
	insert, changeKey string
	// hex formats an expression that gives a text's bytes in hex.
	hex string
}

// A column has one of the source's types.
type column struct {
	name, sourceType string
	// mirrorType is the PostgreSQL type that a user would give it, if that is not sourceType.
	mirrorType string
	// value returns a random value as SQL.
	value func(r *rand.Rand) string
	// text is an expression for its value as PostgreSQL reads it, if the column's name is not.
	text string
}

// A table has the columns of its key, which are integers, and some of the source's.
type table struct {
	name    string
	key     []string
	columns []column
}

func (s *source) tables() []table {
	return []table{
		{name: "things", key: []string{"id"}, columns: s.columns},
		{name: "parts", key: []string{"thing", "place"}, columns: s.partColumns},
	}
}

// allColumns returns the key's columns, and then the rest.
func (t *table) allColumns() []column {
	var all []column
	for _, name := range t.key {
		all = append(all, column{name: name, sourceType: "integer"})
	}
	return append(all, t.columns...)
}

func (t *table) creation(name string, typeOf func(column) string) string {
	var definitions []string
	for _, c := range t.allColumns() {
		definitions = append(definitions, c.name+" "+typeOf(c))
	}
	return fmt.Sprintf("CREATE TABLE %s (%s, PRIMARY KEY (%s))", name, strings.Join(definitions, ", "), strings.Join(t.key, ", "))
}

// A client is one connection to a source, through its command-line program.
type client struct {
	cmd    *exec.Cmd
	input  io.WriteCloser
	output *bufio.Reader
	errors strings.Builder
}

func connect(ctx context.Context, command []string) (c *client, err error) {
	c = &client{cmd: exec.CommandContext(ctx, command[0], command[1:]...)}
	c.cmd.Stderr = &c.errors
	if c.input, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	output, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.output = bufio.NewReader(output)
	return c, c.cmd.Start()
}

// query runs statements, and returns the lines that they print.
func (c *client) query(sql string) (lines []string, err error) {
	const end = "end of output"
	_, err = fmt.Fprintf(c.input, "%s;\nSELECT '%s';\n", sql, end)
	for err == nil {
		var line string
		line, err = c.output.ReadString('\n')
		if line == end+"\n" {
			return lines, nil
		}
		lines = append(lines, strings.TrimSuffix(line, "\n"))
	}
	c.close()
	return nil, fmt.Errorf("run %.100s: %w: %.2000s", sql, err, &c.errors)
}

func (c *client) exec(sql string) error {
	_, err := c.query(sql)
	return err
}

func (c *client) close() {
	_ = c.input.Close()
	_ = c.cmd.Wait() // A failure has shown itself in the statement that caused it.
}
