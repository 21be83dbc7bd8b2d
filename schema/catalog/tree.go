package catalog

import (
	"cmp"
	"iter"
	"math/rand/v2"
	"strings"
)

// A tree is an immutable ordered map, a treap; nil is the empty one. A change copies only the path to its key.
//
// It is written here because a View has several indexes of small entries, and a radix tree's nodes, each with a channel
// and a copy of its key, would outweigh most schemas.
type tree[V any] struct {
	key         place
	value       V
	priority    uint32
	left, right *tree[V]
}

// A place orders by name, and then by two numbers that are never negative.
type place struct {
	name         string
	major, minor int64
}

func (p place) compare(other place) int {
	if order := strings.Compare(p.name, other.name); order != 0 {
		return order
	}
	return cmp.Or(cmp.Compare(p.major, other.major), cmp.Compare(p.minor, other.minor))
}

// ceiling returns the first node at or after key, or nil.
func (t *tree[V]) ceiling(key place) (found *tree[V]) {
	for t != nil {
		if t.key.compare(key) >= 0 {
			found, t = t, t.left
		} else {
			t = t.right
		}
	}
	return found
}

// get returns the value of key, or the zero one.
func (t *tree[V]) get(key place) (value V) {
	if t = t.ceiling(key); t != nil && t.key == key {
		return t.value
	}
	return value
}

// set returns the tree with a value for key, or without one if filled is false.
func (t *tree[V]) set(key place, value V, filled bool) *tree[V] {
	if t == nil {
		if !filled {
			return nil
		}
		return &tree[V]{key: key, value: value, priority: rand.Uint32()}
	}
	top := *t
	// A child that outranks top was made by this call, so it is not shared yet and may be rotated in place.
	switch order := key.compare(t.key); {
	case order < 0:
		child := t.left.set(key, value, filled)
		if top.left = child; child != nil && child.priority > top.priority {
			top.left, child.right = child.right, &top
			return child
		}
	case order > 0:
		child := t.right.set(key, value, filled)
		if top.right = child; child != nil && child.priority > top.priority {
			top.right, child.left = child.left, &top
			return child
		}
	case filled:
		top.value = value
	default:
		return t.left.join(t.right)
	}
	return &top
}

// join merges t with a tree whose keys all come later.
func (t *tree[V]) join(later *tree[V]) *tree[V] {
	if t == nil || later == nil {
		return cmp.Or(t, later)
	}
	if t.priority > later.priority {
		top := *t
		top.right = t.right.join(later)
		return &top
	}
	top := *later
	top.left = t.join(later.left)
	return &top
}

// walk yields the entries from a key on, in order, and reports whether it got to the end.
func (t *tree[V]) walk(from place, yield func(place, V) bool) bool {
	if t == nil {
		return true
	}
	if t.key.compare(from) >= 0 && (!t.left.walk(from, yield) || !yield(t.key, t.value)) {
		return false
	}
	return t.right.walk(from, yield)
}

// named yields the values whose keys have a name.
func (t *tree[V]) named(name string) iter.Seq[V] {
	return func(yield func(V) bool) {
		t.walk(place{name: name}, func(at place, value V) bool { return at.name == name && yield(value) })
	}
}

// under yields the values whose keys have a name and a major number.
func (t *tree[V]) under(name string, major int32) iter.Seq[V] {
	return func(yield func(V) bool) {
		t.walk(place{name, int64(major), 0}, func(at place, value V) bool { return at.name == name && at.major == int64(major) && yield(value) })
	}
}
