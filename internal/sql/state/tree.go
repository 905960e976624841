package state

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"iter"

	"example.com/nodup"
	"example.com/nodup/exact"
)

// A Tree is an ordered map in the state, which never expires. It is a B+tree whose root page is the value of one
// key. A small tree is that value alone, and an empty tree stores nothing. Pages are split when they fill, and
// removed when they empty.
//
// What its methods return is valid until the tree changes or the state is flushed.
type Tree struct {
	state *State
	root  []byte
}

// Tree returns the ordered map that is stored at key. The tree refers to key without copying it.
func (s *State) Tree(key []byte) Tree { return Tree{s, key} }

func (t Tree) child(parent *cell, i int) *cell {
	_, id := page(parent.Value).entry(i)
	s := t.state
	c := parent.child
	if c == nil || string(c.Key[1:]) != string(id) {
		s.key = append(append(s.key[:0], pageTag), id...)
		c = s.read(s.key)
	}
	parent.child = c
	if len(c.Value) == 0 && s.err == nil {
		s.err = fmt.Errorf("%w: a page of an ordered map is missing", nodup.ErrCorrupt)
	}
	return c
}

// Seek returns the first entry whose key is not below from. It returns a nil key if there is no such entry.
func (t Tree) Seek(from []byte) (key, value []byte) { return t.seek(t.state.read(t.root), from) }

func (t Tree) seek(c *cell, from []byte) (key, value []byte) {
	p := page(c.Value)
	if p.isLeaf() {
		if i, _ := p.search(from); i < p.len() {
			return p.entry(i)
		}
		return nil, nil
	}
	for i := p.route(from); i < p.len() && key == nil; i++ {
		key, value = t.seek(t.child(c, i), from)
	}
	return key, value
}

// Get returns a key's value, or nil.
func (t Tree) Get(key []byte) []byte {
	if found, value := t.Seek(key); bytes.Equal(found, key) {
		return value
	}
	return nil
}

// Set sets a key's value to the concatenated parts. The key must not be empty, and no part may share memory with
// the tree.
func (t Tree) Set(key []byte, parts ...[]byte) {
	root := t.state.read(t.root)
	if bound, id := t.set(root, true, key, parts); id != nil {
		left := t.newPage(root.Value).Key[1:]
		root.Value = append(root.Value[:0], inner, 0)
		t.splice(root, 0, 0, []byte{}, left)
		t.splice(root, 1, 0, bound, id)
	}
}

// set stores an entry under the page c. If c had to be split, it returns the lowest key and the id of the new
// page to its right.
func (t Tree) set(c *cell, rightmost bool, key []byte, parts [][]byte) (bound, id []byte) {
	p := page(c.Value)
	if p.isLeaf() {
		i, found := p.search(key)
		rightmost = rightmost && i == p.len()
		t.splice(c, i, found, key, parts...)
	} else {
		i := p.route(key)
		rightmost = rightmost && i == p.len()-1
		bound, id = t.set(t.child(c, i), rightmost, key, parts)
		if id == nil {
			return nil, nil
		}
		t.splice(c, i+1, 0, bound, id)
	}
	p = c.Value
	if !p.overfull() {
		return nil, nil
	}
	stay := p.len() / 2
	if rightmost {
		stay = p.len() - 1 // Keys that come in order, as timers do, leave full pages behind.
	}
	right := t.newPage(p)
	t.splice(right, 0, stay, nil)
	t.splice(c, stay, p.len()-stay, nil)
	bound, _ = page(right.Value).entry(0)
	return bound, right.Key[1:]
}

func (t Tree) newPage(content []byte) *cell {
	s := t.state
	number := s.Next()
	s.key = binary.AppendUvarint(append(s.key[:0], pageTag), uint64(number))
	return s.write(s.key, exact.Forever, content)
}

// splice replaces n entries of a page with one, or with none if key is nil.
func (t Tree) splice(c *cell, at, n int, key []byte, parts ...[]byte) {
	s := t.state
	s.entry = s.entry[:0]
	if key != nil {
		s.entry = append(binary.AppendUvarint(s.entry, uint64(len(key))), key...)
		for _, part := range parts {
			s.entry = append(s.entry, part...)
		}
	}
	s.bytes -= len(c.Value)
	c.Value = page(c.Value).splice(at, n, s.entry)
	c.Stamp = exact.Forever
	c.dirty = true
	if page(c.Value).len() == 0 {
		c.Value = c.Value[:0]
		c.Stamp = exact.Deleted
	}
	s.bytes += len(c.Value)
}

// Delete removes a key, and reports whether it was there.
func (t Tree) Delete(key []byte) bool {
	return t.remove(key, func(leaf page) (at, n int) { return leaf.search(key) }) > 0
}

// Drain removes the entries whose keys are below limit, and yields them in order. They are
// copied to room a page at a time, so the loop may flush the state. If it ends early, the rest of that page is lost.
func (t Tree) Drain(limit []byte, room *[]byte) iter.Seq2[[]byte, []byte] {
	choose := func(leaf page) (at, n int) {
		n, _ = leaf.search(limit)
		if n > 0 {
			*room = append((*room)[:0], leaf...)
		}
		return 0, n
	}
	return func(yield func(key, value []byte) bool) {
		for more := true; more; {
			n := t.remove(nil, choose)
			for i := range n {
				if !yield(page(*room).entry(i)) {
					return
				}
			}
			more = n > 0 && n == page(*room).len()
		}
	}
}

// remove finds the leaf where key belongs, and removes the entries that choose picks from it. It returns their
// number.
func (t Tree) remove(key []byte, choose func(leaf page) (at, n int)) int {
	root := t.state.read(t.root)
	n := t.removeUnder(root, key, choose)
	for p := page(root.Value); !p.isLeaf() && p.len() == 1; p = root.Value {
		only := t.child(root, 0)
		t.state.Keep(t.root, only.Value)
		t.state.Delete(only.Key)
	}
	return n
}

func (t Tree) removeUnder(c *cell, key []byte, choose func(leaf page) (at, n int)) int {
	p := page(c.Value)
	if p.isLeaf() {
		at, n := choose(p)
		if n > 0 {
			t.splice(c, at, n, nil)
		}
		return n
	}
	i := p.route(key)
	child := t.child(c, i)
	n := t.removeUnder(child, key, choose)
	if len(child.Value) == 0 {
		t.splice(c, i, 1, nil)
	}
	return n
}
