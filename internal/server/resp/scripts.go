package resp

import (
	"bytes"
	"fmt"
	"slices"
	"sync"

	"example.com/nodup/internal/server/script"
)

const (
	shaBytes = 40
	// maxEvaluated is how many scripts that came by EVAL are kept, as in Redis. Those of SCRIPT LOAD stay until SCRIPT FLUSH.
	maxEvaluated = 500
	// maxKeptBytes limits the memory of each of the two kinds.
	maxKeptBytes = 128 << 20
)

// A scriptCache holds the scripts that one server has compiled, by their SHAs.
type scriptCache struct {
	mu             sync.Mutex
	loaded         map[string]*script.Script
	loadedBytes    int
	evaluated      map[string]*script.Script
	order          []*script.Script // the evaluated, oldest first
	evaluatedBytes int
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
	case load && c.loadedBytes+s.Bytes > maxKeptBytes:
		return nil, fmt.Errorf("the loaded scripts would take over %d MiB; pass values as arguments, and send SCRIPT FLUSH", maxKeptBytes>>20)
	case load:
		c.loaded[s.SHA] = s
		c.loadedBytes += s.Bytes
	case c.evaluated[s.SHA] == nil:
		c.evaluated[s.SHA] = s
		c.order = append(c.order, s)
		c.evaluatedBytes += s.Bytes
	}
	for len(c.order) > maxEvaluated || c.evaluatedBytes > maxKeptBytes {
		oldest := c.order[0]
		delete(c.evaluated, oldest.SHA)
		c.evaluatedBytes -= oldest.Bytes
		c.order = slices.Delete(c.order, 0, 1)
	}
	return s, nil
}

func (c *scriptCache) flush() {
	c.mu.Lock()
	defer c.mu.Unlock()
	clear(c.loaded)
	clear(c.evaluated)
	c.loadedBytes = 0
	c.evaluatedBytes = 0
	c.order = nil
}
