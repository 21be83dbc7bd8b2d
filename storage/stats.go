package storage

import "pandad/reactor/meter"

// Stats counts what a store has done since the start.
type Stats struct {
	// CommitTime and CommitBytes describe the commits that held appends. Each is one flush of the journal.
	CommitTime, CommitBytes meter.Histogram
	// Extents counts the segment writes that those commits waited for. Each is one flush more.
	Extents     int64
	Checkpoints int64
	// A read is served from a tail or from the cold cache, or waits for the disk.
	TailHits, ColdHits, Misses int64
}

// Stats returns the store's counters.
func (s *Store) Stats() *Stats { return &s.stats }
