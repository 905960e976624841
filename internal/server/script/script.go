// Package script runs Lua scripts as Redis does, on gopher-lua, with limits on time and memory
// and no access to the machine.
//
// gopher-lua can be stopped between two instructions, but counts no memory. So a script is rewritten
// before it is compiled, and whatever can allocate becomes a call of ours (rewrite.go). The library
// functions that can run long or allocate much are ours too.
package script

import (
	"crypto/sha1"
	"encoding/hex"
	"errors"
	"fmt"
	"strings"

	lua "github.com/yuin/gopher-lua"
	"github.com/yuin/gopher-lua/parse"
)

// MaxSourceBytes limits a script. The time that compiling takes grows with the square of its constants.
const MaxSourceBytes = 64 << 10

// chunkName is what messages call a script.
const chunkName = "user_script"

// A Script is compiled, and may be run by any [Machine].
type Script struct {
	// SHA is the name that clients know it by.
	SHA string
	// ReadOnly is set if its first line declares that it writes nothing.
	ReadOnly bool
	// Bytes is about the memory that it takes, which may be a thousand times its source.
	Bytes int

	code *lua.FunctionProto
}

// SHA returns the name of the script with this source.
func SHA(source []byte) string {
	sum := sha1.Sum(source)
	return hex.EncodeToString(sum[:])
}

// Compile returns a script, or an error that is fit for a client.
func Compile(source []byte) (*Script, error) {
	if len(source) > MaxSourceBytes {
		return nil, fmt.Errorf("a script has at most %d bytes", MaxSourceBytes)
	}
	s := &Script{SHA: SHA(source)}
	text, err := s.takeFlags(string(source))
	if err != nil {
		return nil, err
	}
	s.code, err = compile(text)
	if err != nil {
		return nil, fmt.Errorf("Error compiling script (new function): %s", strings.Join(strings.Fields(err.Error()), " "))
	}
	s.Bytes = len(source) + finish(s.code)
	return s, nil
}

// takeFlags reads a first line such as "#!lua flags=no-writes", and returns the source with that line empty.
func (s *Script) takeFlags(source string) (string, error) {
	if !strings.HasPrefix(source, "#!") {
		return source, nil
	}
	line, rest, ended := strings.Cut(source, "\n")
	words := strings.Fields(line)
	if !ended || words[0] != "#!lua" {
		return "", errors.New("a first line that begins with #! must be #!lua, with any flags")
	}
	for _, word := range words[1:] {
		flags, ok := strings.CutPrefix(word, "flags=")
		if !ok {
			return "", fmt.Errorf("unknown option in the script's first line: %.64s", word)
		}
		for flag := range strings.SplitSeq(flags, ",") {
			switch flag {
			case "no-writes":
				s.ReadOnly = true
			case "", "allow-oom", "allow-stale", "no-cluster", "allow-cross-slot-keys": // They are about what this server does not have.
			default:
				return "", fmt.Errorf("unknown flag in the script's first line: %.64s", flag)
			}
		}
	}
	return "\n" + rest, nil
}

func compile(source string) (code *lua.FunctionProto, err error) {
	// The rewriter gives up by a panic, and no fault of the compiler's may end the server.
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%s: %v", chunkName, cause)
		}
	}()
	chunk, err := parse.Parse(strings.NewReader(source), chunkName)
	if err != nil {
		return nil, err
	}
	return lua.Compile(new(rewriter).block(chunk), chunkName)
}

// functionCodeBytes is the room that gopher-lua gives each function, however short.
const functionCodeBytes = 20 << 10

// finish readies a function and those within it, and returns about the memory that they take.
func finish(code *lua.FunctionProto) (bytes int) {
	// Otherwise each call of a function with "..." would make Lua 5.0's table "arg", which nothing would count.
	code.IsVarArg &^= lua.VarArgNeedsArg
	const instructionBytes = 64 // with its share of the constants and the debugging data
	bytes = functionCodeBytes + instructionBytes*len(code.Code)
	for _, inner := range code.FunctionPrototypes {
		bytes += finish(inner)
	}
	return bytes
}
