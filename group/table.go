package group

import (
	"iter"

	"pandad/cluster"
)

// table is a map whose order of iteration follows from its history alone. Its zero value is empty.
type table[K comparable, V any] struct {
	positions map[K]int
	rows      []row[K, V]
}

type row[K, V any] struct {
	key   K
	value V
}

func (t *table[K, V]) len() int { return len(t.rows) }

// find returns the place of a key's value until the table next changes, or nil.
func (t *table[K, V]) find(key K) *V {
	if at, found := t.positions[key]; found {
		return &t.rows[at].value
	}
	return nil
}

// get returns a key's value, or the zero value.
func (t *table[K, V]) get(key K) (value V) {
	if place := t.find(key); place != nil {
		return *place
	}
	return value
}

func (t *table[K, V]) put(key K, value V) {
	if place := t.find(key); place != nil {
		*place = value
		return
	}
	if t.positions == nil {
		t.positions = map[K]int{}
	}
	t.positions[key] = len(t.rows)
	t.rows = append(t.rows, row[K, V]{key, value})
}

func (t *table[K, V]) remove(key K) {
	at, found := t.positions[key]
	if !found {
		return
	}
	last := len(t.rows) - 1
	t.positions[t.rows[last].key] = at
	t.rows[at], t.rows[last] = t.rows[last], row[K, V]{}
	t.rows = t.rows[:last]
	delete(t.positions, key)
	if last == 0 {
		*t = table[K, V]{}
	}
}

// all yields the rows of a table that does not change meanwhile.
func (t *table[K, V]) all() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := 0; i < len(t.rows) && yield(t.rows[i].key, t.rows[i].value); {
			i++
		}
	}
}

// backward lets the table change meanwhile. It yields every row that stays, and some perhaps twice.
func (t *table[K, V]) backward() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) {
		for i := len(t.rows) - 1; i >= 0 && yield(t.rows[i].key, t.rows[i].value); {
			i = min(i, len(t.rows)) - 1
		}
	}
}

// tally counts names, and lists only those whose count is positive.
type tally struct {
	table[string, int]
}

func (t *tally) add(name string, amount int) {
	if count := t.get(name) + amount; count > 0 {
		t.put(name, count)
	} else {
		t.remove(name)
	}
}

// winner returns the name with the highest count, or "". A tie goes to the name that comes first in a small Java
// hash table, so that a group which comes from Kafka keeps its assignor.
func (t *tally) winner() (winner string) {
	bucket := func(name string) uint32 {
		hash := uint32(cluster.JavaHash(name))
		return (hash ^ hash>>16) % 16
	}
	most := 0
	for name, count := range t.all() {
		if count > most || count == most && bucket(name) < bucket(winner) {
			winner, most = name, count
		}
	}
	return winner
}
