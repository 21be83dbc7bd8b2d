package history

import "hash/crc32"

// Reader is one consumer, or all members of one group. It starts at the start of each partition, and may skip nothing.
type Reader struct {
	history *History
	name    string
	rewinds bool
	reads   int
	seen    map[*Write]bool
	next    map[int32]int64 // the highest position that it has had
	ended   bool
}

// Consumer returns a reader with assigned partitions, which may never go back.
func (h *History) Consumer(name string) *Reader { return h.newReader(name, false) }

// Group returns a reader that may go back, as a group does to its committed offsets.
func (h *History) Group(name string) *Reader { return h.newReader(name, true) }

func (h *History) newReader(name string, rewinds bool) *Reader {
	h.mu.Lock()
	defer h.mu.Unlock()
	r := &Reader{history: h, name: name, rewinds: rewinds, seen: map[*Write]bool{}, next: map[int32]int64{}}
	h.readers = append(h.readers, r)
	return r
}

// Name returns the name that r was given.
func (r *Reader) Name() string { return r.name }

// Read records that r was given a record.
func (r *Reader) Read(at Place, key string, value []byte) {
	h := r.history
	h.mu.Lock()
	defer h.mu.Unlock()
	if next := r.next[at.Partition]; at.Offset < next && !r.rewinds {
		h.failf(ErrWentBack, "%s read %s after offset %d", r.name, at, next-1)
	}
	r.reads++
	r.next[at.Partition] = max(r.next[at.Partition], at.Offset+1)

	w := h.byKey[key]
	if w == nil || w.partition != at.Partition || w.sum != crc32.ChecksumIEEE(value) {
		h.failf(ErrNeverSent, "%s read %q with %d bytes at %s", r.name, key, len(value), at)
		return
	}
	if r.seen[w] = true; w.transaction != nil {
		w.transaction.tookEffect(r.name + " read " + w.Key)
	}
	h.place(w, at, r.name)
}

// Passed reports whether r has read at a place or beyond it.
func (r *Reader) Passed(at Place) bool {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	return r.next[at.Partition] > at.Offset
}

// End declares that r has read to the end of every partition since the last acknowledgement.
func (r *Reader) End() {
	r.history.mu.Lock()
	defer r.history.mu.Unlock()
	r.ended = true
}
