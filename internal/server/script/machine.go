package script

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	lua "github.com/yuin/gopher-lua"
)

// Limits on one run. A script cannot catch the error of the first two.
const (
	// MaxTime is for the caller to make a deadline of.
	MaxTime = time.Second
	// MaxBytes limits all that a script allocates, whether or not it still uses it.
	MaxBytes = 128 << 20

	maxCalls          = 1000
	maxProtectedCalls = 64
	maxStackValues    = 1 << 15
)

// After either of these errors, the caller should undo what the script did.
var (
	ErrTime   = fmt.Errorf("the script ran for over %v", MaxTime)
	ErrMemory = fmt.Errorf("the script allocated over %d MiB", MaxBytes>>20)
)

// An Invocation is one run of a script.
type Invocation struct {
	Script     *Script
	Keys, Args [][]byte
	Deadline   time.Time
	// Call runs a command, and returns its reply and the memory that it has taken.
	Call func(args [][]byte) (reply Reply, bytes int)
}

// A Machine runs one script at a time. Nothing that a script does to it outlasts the run.
type Machine struct {
	// threads has the stack of the script and then that of each pcall within the last. gopher-lua closes
	// all of a thread's upvalues at an error, which would cut the closures around a pcall off their locals.
	threads []*lua.LState
	depth   int

	// env is empty but for the hooks, so that every assignment to a global meets its metatable.
	env, globals *lua.LTable
	readOnly     map[*lua.LTable]bool
	jsonNull     lua.LValue

	run run
}

// A run is what a machine knows of the script that is running.
type run struct {
	Invocation
	ctx   context.Context
	abort context.CancelCauseFunc
	bytes int
	steps int
	resp3 bool
	// place is where the last error was raised, as in "user_script:3".
	place string
}

// NewMachine returns a machine with Redis's libraries, but for cmsgpack and struct.
func NewMachine() *Machine {
	L := lua.NewState(lua.Options{
		SkipOpenLibs: true, CallStackSize: maxCalls,
		RegistrySize: 1024, RegistryGrowStep: 1024, RegistryMaxSize: maxStackValues,
	})
	m := &Machine{threads: []*lua.LState{L}, env: L.NewTable(), globals: L.NewTable(), readOnly: map[*lua.LTable]bool{}, jsonNull: L.NewUserData()}
	m.openLibraries(L)
	return m
}

// Run returns the script's reply, which may be an [Error]. Its own error is [ErrTime] or [ErrMemory].
func (m *Machine) Run(invocation Invocation) (Reply, error) {
	ctx, cancel := context.WithDeadlineCause(context.Background(), invocation.Deadline, ErrTime)
	defer cancel()
	m.run = run{Invocation: invocation}
	m.run.ctx, m.run.abort = context.WithCancelCause(ctx)
	defer m.forgetRun()
	m.globals.RawSetString("KEYS", m.list(invocation.Keys))
	m.globals.RawSetString("ARGV", m.list(invocation.Args))

	var reply Reply
	L := m.threads[0]
	script := L.NewFunctionFromProto(invocation.Script.code)
	script.Env = m.env
	_, failure := m.protect(L.NewFunction(func(L *lua.LState) int {
		L.Push(script)
		L.Call(0, 1)
		reply = m.reply(L, L.Get(-1), 0)
		return 0
	}))
	// A script that ends in a pcall may have caught the error of a limit.
	if err := context.Cause(m.run.ctx); err != nil {
		return nil, err
	}
	if failure != nil {
		return m.explain(failure), nil
	}
	return reply, nil
}

func (m *Machine) forgetRun() {
	m.run.abort(nil)
	m.run = run{}
	m.globals.RawSetString("KEYS", lua.LNil)
	m.globals.RawSetString("ARGV", lua.LNil)
}

func (m *Machine) list(texts [][]byte) *lua.LTable {
	list := m.threads[0].CreateTable(len(texts), 0)
	for _, text := range texts {
		list.Append(lua.LString(text))
	}
	return list
}

// explain makes the reply of a script that has raised failure.
func (m *Machine) explain(failure lua.LValue) Error {
	text := "ERR " + toText(failure)
	if table, ok := failure.(*lua.LTable); ok {
		text = "ERR unknown error"
		if message, ok := table.RawGetString("err").(lua.LString); ok {
			text = string(message)
		}
	}
	if m.run.place == "" {
		return Error(text)
	}
	return Error(fmt.Sprintf("%s script: %s, on @%s.", text, m.run.Script.SHA, m.run.place))
}

// protect calls function on a thread of its own, and returns its results or what it raised.
func (m *Machine) protect(function lua.LValue, args ...lua.LValue) (results []lua.LValue, failure lua.LValue) {
	if m.depth == maxProtectedCalls {
		return nil, lua.LString("C stack overflow")
	}
	if m.depth == len(m.threads) {
		thread, cancel := m.threads[0].NewThread()
		cancel() // The thread gets its context below.
		m.threads = append(m.threads, thread)
	}
	L := m.threads[m.depth]
	m.depth++
	defer func() { m.depth-- }()
	defer L.SetTop(0)
	L.SetContext(m.run.ctx)
	L.Push(L.NewFunction(func(L *lua.LState) int {
		L.Panic = m.raise
		L.Push(function)
		for _, arg := range args {
			L.Push(arg)
		}
		L.Call(len(args), lua.MultRet)
		return L.GetTop()
	}))
	if err, failed := errors.AsType[*lua.ApiError](L.PCall(0, lua.MultRet, nil)); failed {
		return nil, err.Object
	}
	return arguments(L, 1), nil
}

// raise unwinds with the value on top of the stack. An error that has a trace
// is not given gopher-lua's, which takes a line for each tail call that was ever made.
func (m *Machine) raise(L *lua.LState) {
	m.run.place = ""
	for level := 0; level < 3 && m.run.place == ""; level++ {
		if where := L.Where(level); strings.HasPrefix(where, chunkName) {
			m.run.place = strings.TrimSuffix(where, ":")
		}
	}
	panic(&lua.ApiError{Type: lua.ApiErrorRun, Object: L.Get(-1), StackTrace: "none"})
}

// charge counts memory before it is allocated.
func (m *Machine) charge(L *lua.LState, bytes int) {
	m.run.bytes += min(max(bytes, 0), MaxBytes+1)
	if m.run.bytes > MaxBytes {
		// Every instruction now raises the error again, so no pcall can go on.
		m.run.abort(ErrMemory)
		L.RaiseError("%v", ErrMemory)
	}
}

// spend counts the steps of a loop in Go, each of about a byte's work, and looks at the time now and then.
func (m *Machine) spend(L *lua.LState, steps int) {
	m.run.steps += steps
	if m.run.steps < 1<<12 {
		return
	}
	m.run.steps = 0
	if m.run.ctx.Err() != nil {
		L.RaiseError("%v", ErrTime)
	}
}

// arguments returns those of a call, from the first one wanted.
func arguments(L *lua.LState, first int) []lua.LValue {
	var args []lua.LValue
	for i := first; i <= L.GetTop(); i++ {
		args = append(args, L.Get(i))
	}
	return args
}

// give returns values from a library function.
func give(L *lua.LState, values ...lua.LValue) int {
	for _, value := range values {
		L.Push(value)
	}
	return len(values)
}

// A builder makes a string within the memory limit.
type builder struct {
	m    *Machine
	L    *lua.LState
	text strings.Builder
}

func (m *Machine) builder(L *lua.LState) *builder { return &builder{m: m, L: L} }

func (b *builder) add(text string) {
	b.m.charge(b.L, len(text))
	b.m.spend(b.L, 1+len(text))
	b.text.WriteString(text)
}

func (b *builder) value() lua.LString { return lua.LString(b.text.String()) }
