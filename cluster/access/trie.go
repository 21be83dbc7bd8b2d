package access

import (
	"slices"
	"strings"
)

// A trie is an immutable radix tree; nil is the empty one. A change copies only the path to its key.
//
// It is written here because a lookup must take a name from a request as it is, without allocating, and because a search
// must be able to skip branches by their marks.
type trie[V any] struct {
	// key is the whole key up to this node, which is all that the keys below it have in common.
	key string
	// edges has, for each child, the byte that follows key. It is sorted.
	edges    string
	children []*trie[V]
	value    V
	filled   bool
	// own are the marks that came with the value, and marks those of the whole branch.
	own, marks operations
}

type text interface{ ~string | ~[]byte }

// first returns the filled node with the shortest key that is a prefix of key, or nil. next goes on from there.
// An iterator in their place would allocate.
func (t *trie[V]) first[S text](key S) *trie[V] { return t.descend(key, 0) }

func (t *trie[V]) next[S text](key S) *trie[V] {
	if len(t.key) == len(key) {
		return nil
	}
	return t.child(key[len(t.key)]).descend(key, len(t.key))
}

// descend is first for a branch whose key is known to agree up to from.
func (t *trie[V]) descend[S text](key S, from int) *trie[V] {
	switch {
	case t == nil || len(t.key) > len(key) || t.key[from:] != string(key[from:len(t.key)]):
		return nil
	case t.filled:
		return t
	}
	return t.next(key)
}

func (t *trie[V]) child(edge byte) *trie[V] {
	if at := strings.IndexByte(t.edges, edge); at >= 0 {
		return t.children[at]
	}
	return nil
}

// under returns the branch of the keys that begin with prefix.
func (t *trie[V]) under(prefix string) *trie[V] {
	for t != nil && len(t.key) < len(prefix) {
		t = t.child(prefix[len(t.key)])
	}
	if t != nil && strings.HasPrefix(t.key, prefix) {
		return t
	}
	return nil
}

// get returns the value of key, or the zero one.
func (t *trie[V]) get(key string) (value V) {
	if t = t.under(key); t != nil && len(t.key) == len(key) {
		return t.value
	}
	return value
}

// set returns the trie with a value for key, or without one if filled is false.
func (t *trie[V]) set(key string, value V, filled bool, marks operations) *trie[V] {
	var next trie[V]
	switch {
	case t != nil && strings.HasPrefix(key, t.key):
		next = *t
	case !filled:
		return t
	case t == nil:
		next.key = key
	default:
		common := 0
		for common < len(key) && key[common] == t.key[common] {
			common++
		}
		next.key, next.edges, next.children = key[:common], t.key[common:common+1], []*trie[V]{t}
	}
	if depth := len(next.key); depth < len(key) {
		next.attach(key[depth:depth+1], next.child(key[depth]).set(key, value, filled, marks))
	} else {
		next.value, next.filled, next.own = value, filled, marks
	}
	switch {
	case !next.filled && len(next.children) == 0:
		return nil
	case !next.filled && len(next.children) == 1:
		return next.children[0]
	}
	next.marks = next.own
	for _, child := range next.children {
		next.marks |= child.marks
	}
	return &next
}

// attach replaces a child of a node that is not yet shared. A nil child removes it.
func (t *trie[V]) attach(edge string, child *trie[V]) {
	at, found := slices.BinarySearch([]byte(t.edges), edge[0])
	switch {
	case found && child != nil:
		t.children = slices.Clone(t.children)
		t.children[at] = child
	case found:
		t.edges, t.children = t.edges[:at]+t.edges[at+1:], slices.Concat(t.children[:at], t.children[at+1:])
	case child != nil:
		t.edges, t.children = t.edges[:at]+edge+t.edges[at:], slices.Concat(t.children[:at], []*trie[V]{child}, t.children[at:])
	}
}

// put is set for pointers, where nil removes.
func put[V any](t *trie[*V], key string, value *V) *trie[*V] {
	return t.set(key, value, value != nil, 0)
}

// all yields the values in order of key, and reports whether it got to the end.
func (t *trie[V]) all(yield func(V) bool) bool {
	if t == nil {
		return true
	}
	if t.filled && !yield(t.value) {
		return false
	}
	for _, child := range t.children {
		if !child.all(yield) {
			return false
		}
	}
	return true
}
