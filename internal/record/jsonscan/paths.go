package jsonscan

// A Step leads from an object to one of its members, or from an array to one
// of its elements.
type Step struct {
	Name    string
	Index   int
	Element bool // the step follows Index, not Name
}

// Paths is a set of places whose values a [Scanner] captures. The zero value
// is empty. Once it has been scanned with, it must not change, and may be
// shared between goroutines.
type Paths struct {
	root  node
	slots int
}

// A node is a place in a value. The scanner passes nil for places that no path reaches.
type node struct {
	members  map[string]*node
	elements map[int]*node
	captured bool
	slot     int
	below    []int // the slots of all descendants
}

// Add adds a path and returns the slot of its value. Equal paths share a slot.
func (p *Paths) Add(path []Step) (slot int) {
	n := &p.root
	ancestors := make([]*node, 0, len(path))
	for _, step := range path {
		ancestors = append(ancestors, n)
		if step.Element {
			n = child(&n.elements, step.Index)
		} else {
			n = child(&n.members, step.Name)
		}
	}
	if !n.captured {
		n.captured = true
		n.slot = p.slots
		p.slots++
		for _, a := range ancestors {
			a.below = append(a.below, n.slot)
		}
	}
	return n.slot
}

func child[K comparable](children *map[K]*node, key K) *node {
	if *children == nil {
		*children = map[K]*node{}
	}
	if (*children)[key] == nil {
		(*children)[key] = &node{}
	}
	return (*children)[key]
}
