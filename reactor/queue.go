package reactor

// Queue is a first-in, first-out ring for one thread. It grows to its largest length and then stops allocating.
type Queue[T any] struct {
	items []T // its length is a power of two
	head  int
	count int
}

// Len returns the number of items.
func (q *Queue[T]) Len() int { return q.count }

// At returns the item that is i places from the front.
func (q *Queue[T]) At(i int) T { return q.items[(q.head+i)&(len(q.items)-1)] }

// Push adds item at the back.
func (q *Queue[T]) Push(item T) {
	if q.count == len(q.items) {
		grown := make([]T, max(2, 2*len(q.items)))
		copied := copy(grown, q.items[q.head:])
		copy(grown[copied:], q.items[:q.head])
		q.items, q.head = grown, 0
	}
	q.items[(q.head+q.count)&(len(q.items)-1)] = item
	q.count++
}

// PushFront adds an item before all others.
func (q *Queue[T]) PushFront(item T) {
	var none T
	q.Push(none) // for the room
	q.head = (q.head - 1) & (len(q.items) - 1)
	q.items[q.head] = item
}

// Pop removes and returns the front item, which must exist.
func (q *Queue[T]) Pop() T {
	var zero T
	item := q.items[q.head]
	q.items[q.head] = zero
	q.head = (q.head + 1) & (len(q.items) - 1)
	q.count--
	return item
}

// Spares keeps objects for reuse on one thread. It holds as many as were ever in use at once.
type Spares[T any] struct {
	free []*T
}

// Get returns an object as Put left it, or a new zero one.
func (s *Spares[T]) Get() *T {
	last := len(s.free) - 1
	if last < 0 {
		return new(T)
	}
	item := s.free[last]
	s.free = s.free[:last]
	return item
}

// Put keeps item for a later Get.
func (s *Spares[T]) Put(item *T) { s.free = append(s.free, item) }
