package resp

import (
	"bytes"
	"fmt"
	"sync"

	"example.com/nodup/internal/script"
)

const (
	shaBytes = 40
	// maxEvaluated is how many scripts that came by EVAL are kept, as in Redis. Those of SCRIPT LOAD stay until SCRIPT FLUSH.
	maxEvaluated   = 500
	maxLoadedBytes = 16 << 20
)

// A scriptCache holds the scripts that one server has compiled, by their SHAs.
type scriptCache struct {
	mu          sync.Mutex
	loaded      map[string]*script.Script
	loadedBytes int
	evaluated   map[string]*script.Script
	order       []string // of the evaluated, oldest first
}

func newScriptCache() *scriptCache {
	return &scriptCache{loaded: map[string]*script.Script{}, evaluated: map[string]*script.Script{}}
}

// find returns nil for a script that is not there.
func (c *scriptCache) find(sha []byte) *script.Script {
	if len(sha) != shaBytes {
		return nil
	}
	sha = bytes.ToLower(sha)
	c.mu.Lock()
	defer c.mu.Unlock()
	if s := c.loaded[string(sha)]; s != nil {
		return s
	}
	return c.evaluated[string(sha)]
}

// add compiles a script, unless it is there.
func (c *scriptCache) add(source []byte, load bool) (s *script.Script, err error) {
	const overheadBytes = 1 << 10
	s = c.find([]byte(script.SHA(source)))
	if s == nil {
		s, err = script.Compile(source)
	}
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case c.loaded[s.SHA] != nil:
	case load && c.loadedBytes >= maxLoadedBytes:
		return nil, fmt.Errorf("the loaded scripts are over %d bytes; pass values as arguments, and send SCRIPT FLUSH", maxLoadedBytes)
	case load:
		c.loaded[s.SHA] = s
		c.loadedBytes += len(source) + overheadBytes
	case c.evaluated[s.SHA] == nil:
		c.evaluated[s.SHA] = s
		c.order = append(c.order, s.SHA)
	}
	if len(c.order) > maxEvaluated {
		delete(c.evaluated, c.order[0])
		c.order = c.order[1:]
	}
	return s, nil
}

func (c *scriptCache) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.loaded)
	clear(c.evaluated)
	c.loadedBytes = 0
	c.order = nil
}
