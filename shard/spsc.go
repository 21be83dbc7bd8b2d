package shard

import "sync/atomic"

// spsc is a bounded lock-free queue from one thread to one other. Pushed items stay private until publish,
// so a turn's messages cross to the other core together.
type spsc[T any] struct {
	items []T // its length is a power of two

	_         [64]byte
	pushed    uint64 // the producer's own
	knownHead uint64 // the producer's last look at head
	_         [64]byte
	tail      atomic.Uint64
	_         [64]byte
	head      atomic.Uint64
	_         [64]byte
}

func newSPSC[T any](capacity int) *spsc[T] {
	if capacity <= 0 || capacity&(capacity-1) != 0 {
		panic("shard: a queue's capacity must be a power of two")
	}
	return &spsc[T]{items: make([]T, capacity)}
}

// hasRoom is for the producer.
func (q *spsc[T]) hasRoom() bool {
	if q.pushed-q.knownHead < uint64(len(q.items)) {
		return true
	}
	q.knownHead = q.head.Load()
	return q.pushed-q.knownHead < uint64(len(q.items))
}

// push is for the producer. It reports false when the queue is full.
func (q *spsc[T]) push(item T) bool {
	if !q.hasRoom() {
		return false
	}
	q.items[q.pushed&uint64(len(q.items)-1)] = item
	q.pushed++
	return true
}

// publish is for the producer.
func (q *spsc[T]) publish() { q.tail.Store(q.pushed) }

// empty is for the consumer.
func (q *spsc[T]) empty() bool { return q.head.Load() == q.tail.Load() }

// drain is for the consumer. It hands over what was published when it began, and reports whether there was any.
func (q *spsc[T]) drain(receive func(T)) bool {
	head, tail := q.head.Load(), q.tail.Load()
	if head == tail {
		return false
	}
	var zero T
	for ; head != tail; head++ {
		slot := &q.items[head&uint64(len(q.items)-1)]
		item := *slot
		*slot = zero
		receive(item)
	}
	q.head.Store(tail)
	return true
}
