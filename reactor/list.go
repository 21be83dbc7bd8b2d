package reactor

// Link is the field through which an object joins a List without allocating.
type Link[T any] struct {
	prev, next *Link[T]
	owner      *T
}

// Linked reports whether the object is in a list.
func (l *Link[T]) Linked() bool { return l.owner != nil }

// Next returns the following object, or nil.
func (l *Link[T]) Next() *T {
	if l.next == nil {
		return nil
	}
	return l.next.owner
}

// List is a doubly linked list of objects that embed a Link. A Link serves one List at a time.
type List[T any] struct {
	front, back *Link[T]
	count       int
}

// Len returns the number of objects.
func (l *List[T]) Len() int { return l.count }

// Front returns the first object, or nil.
func (l *List[T]) Front() *T {
	if l.front == nil {
		return nil
	}
	return l.front.owner
}

// PushBack puts owner, whose field link is, at the back. If it is already in this list, it moves there.
func (l *List[T]) PushBack(link *Link[T], owner *T) {
	l.Remove(link)
	link.prev, link.owner = l.back, owner
	if l.back == nil {
		l.front = link
	} else {
		l.back.next = link
	}
	l.back = link
	l.count++
}

// PushFront is PushBack for the front.
func (l *List[T]) PushFront(link *Link[T], owner *T) {
	l.Remove(link)
	link.next, link.owner = l.front, owner
	if l.front == nil {
		l.back = link
	} else {
		l.front.prev = link
	}
	l.front = link
	l.count++
}

// Remove takes link out of this list, if it is linked.
func (l *List[T]) Remove(link *Link[T]) {
	if !link.Linked() {
		return
	}
	if link.prev == nil {
		l.front = link.next
	} else {
		link.prev.next = link.next
	}
	if link.next == nil {
		l.back = link.prev
	} else {
		link.next.prev = link.prev
	}
	*link = Link[T]{}
	l.count--
}
