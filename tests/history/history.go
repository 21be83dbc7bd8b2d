// Package history checks what real clients saw of some partitions, record by record. Clients tell it all that they send and
// receive, from any goroutine. It knows nothing of the brokers but their answers.
package history

import (
	"fmt"
	"hash/crc32"
	"sync"
)

// Outcome is what a client learned of an operation.
type Outcome int

// An operation that has no answer yet is Unknown: it may take effect at any time, or never.
const (
	Unknown Outcome = iota
	Done
	Failed
)

// Tally counts operations by Outcome.
type Tally [3]int

func (t Tally) String() string {
	return fmt.Sprintf("%d done, %d failed, %d unknown", t[Done], t[Failed], t[Unknown])
}

// Place is where a record is.
type Place struct {
	Partition int32
	Offset    int64
}

func (p Place) String() string { return fmt.Sprintf("partition %d offset %d", p.Partition, p.Offset) }

// Write is one record that a producer sent.
type Write struct {
	// Key is unique, and must be the record's key.
	Key string

	producer  string
	partition int32
	sum       uint32
	floor     int64 // the partition's known end when it was sent
	outcome   Outcome
	offset    int64 // nowhere until it is acknowledged or read

	transaction *Transaction // nil unless it is part of one
	account     string
	balance     int
}

const nowhere = -1

// History is everything that the clients know.
type History struct {
	mu      sync.Mutex
	writes  []*Write // in the order sent
	byKey   map[string]*Write
	byPlace map[Place]*Write
	ends    map[int32]int64
	readers []*Reader
	changes map[string]*change
	faults  []*fault

	transactions []*Transaction
}

// New returns an empty history.
func New() *History {
	return &History{byKey: map[string]*Write{}, byPlace: map[Place]*Write{}, ends: map[int32]int64{}, changes: map[string]*change{}}
}

// Send registers a record that is about to be sent. A producer must register its records in the order that it sends them.
func (h *History) Send(producer string, partition int32, value []byte) *Write {
	h.mu.Lock()
	defer h.mu.Unlock()
	w := &Write{
		Key:      fmt.Sprintf("%s#%d", producer, len(h.writes)),
		producer: producer, partition: partition, sum: crc32.ChecksumIEEE(value), floor: h.ends[partition], offset: nowhere,
	}
	h.writes, h.byKey[w.Key] = append(h.writes, w), w
	return w
}

// Answer records the outcome of a write, and the offset that came with it: -1 unless it is Done.
func (h *History) Answer(w *Write, outcome Outcome, offset int64) {
	h.mu.Lock()
	defer h.mu.Unlock()
	w.outcome = outcome
	switch {
	case (outcome == Done) != (offset >= 0):
		h.failf(ErrBadAnswer, "%s got offset %d", w.Key, offset)
	case outcome == Done:
		h.place(w, Place{w.partition, offset}, "its acknowledgement")
	}
}

// place records that a witness put w at a place.
func (h *History) place(w *Write, at Place, witness string) {
	if other := h.byPlace[at]; other != nil && other != w {
		h.failf(ErrTwoValues, "%s held %s, and holds %s by %s", at, other.Key, w.Key, witness)
	}
	switch {
	case w.offset != nowhere && w.offset != at.Offset:
		h.failf(ErrTwoOffsets, "%s was at offset %d, and is at %s by %s", w.Key, w.offset, at, witness)
	case at.Offset < w.floor:
		h.failf(ErrLost, "%s is at %s by %s, but the log had reached %d before it was sent", w.Key, at, witness, w.floor)
	}
	w.offset, h.byPlace[at], h.ends[at.Partition] = at.Offset, w, max(h.ends[at.Partition], at.Offset+1)
}

// Counts sums up a history.
type Counts struct {
	Writes, Changes, Transactions Tally
	// Landed counts the unknown writes that were read.
	Landed int
	Reads  int
}

// AddTo adds this history to a sum.
func (h *History) AddTo(sum *Counts) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, t := range h.transactions {
		sum.Transactions[t.outcome]++
	}
	for _, w := range h.writes {
		if w.transaction != nil {
			continue
		}
		sum.Writes[w.outcome]++
		if w.outcome == Unknown && w.offset != nowhere {
			sum.Landed++
		}
	}
	for _, c := range h.changes {
		sum.Changes[c.outcome]++
	}
	for _, r := range h.readers {
		sum.Reads += r.reads
	}
}
