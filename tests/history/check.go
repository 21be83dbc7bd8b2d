package history

import (
	"errors"
	"fmt"
	"slices"
)

// The kinds of fault. Gaps in offsets are none.
var (
	ErrTwoValues  = errors.New("one offset with two values")
	ErrTwoOffsets = errors.New("one value at two offsets")
	ErrLost       = errors.New("lost")
	ErrFailedRead = errors.New("a failed operation took effect")
	ErrNeverSent  = errors.New("changed or never sent")
	ErrReordered  = errors.New("a producer's offsets went backwards")
	ErrSkipped    = errors.New("a consumer skipped")
	ErrWentBack   = errors.New("a consumer went back")
	ErrBadAnswer  = errors.New("an error with an offset, or a success without")
	ErrOpenRead   = errors.New("an open transaction was read")
	ErrTorn       = errors.New("a part of a transaction without the rest")
	ErrTotal      = errors.New("the total of the balances changed")
)

// fault is the first case of its kind.
type fault struct {
	kind   error
	detail string
}

func (h *History) failf(kind error, format string, args ...any) {
	if !slices.ContainsFunc(h.faults, func(f *fault) bool { return errors.Is(f.kind, kind) }) {
		h.faults = append(h.faults, &fault{kind, fmt.Sprintf(format, args...)})
	}
}

// Check returns the first fault of each kind so far.
func (h *History) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.checkWrites()
	for _, r := range h.readers {
		if h.checkReader(r); r.ended {
			h.checkBalances(r)
		}
	}
	h.checkTransactions()
	h.checkChanges()
	var all []error
	for _, f := range h.faults {
		all = append(all, fmt.Errorf("%w: %s", f.kind, f.detail))
	}
	return errors.Join(all...)
}

// checkWrites orders only those that are done: one that its producer gave up on may land after the next.
func (h *History) checkWrites() {
	type stream struct {
		producer  string
		partition int32
	}
	latest := map[stream]*Write{}
	for _, w := range h.writes {
		switch s := (stream{w.producer, w.partition}); {
		case w.outcome == Failed && w.offset != nowhere:
			h.failf(ErrFailedRead, "%s is at %s", w.Key, Place{w.partition, w.offset})
		case w.outcome == Done:
			if before := latest[s]; before != nil && w.offset < before.offset {
				h.failf(ErrReordered, "%s is at %s, and %s at %d", w.Key, Place{w.partition, w.offset}, before.Key, before.offset)
			}
			latest[s] = w
		}
	}
}

func (h *History) checkReader(r *Reader) {
	for _, w := range h.writes {
		if w.offset == nowhere || r.seen[w] {
			continue
		}
		at := Place{w.partition, w.offset}
		if r.ended && w.outcome == Done {
			h.failf(ErrLost, "%s was acknowledged at %s, but %s never read it", w.Key, at, r.name)
		} else if w.offset < r.next[w.partition] {
			h.failf(ErrSkipped, "%s never read %s at %s", r.name, w.Key, at)
		}
	}
}

func (h *History) checkChanges() {
	for name, c := range h.changes {
		switch {
		case c.outcome == Done && c.sought && !c.found:
			h.failf(ErrLost, "%s was acknowledged, but is gone", name)
		case c.outcome == Failed && c.found:
			h.failf(ErrFailedRead, "%s is there", name)
		}
	}
}
