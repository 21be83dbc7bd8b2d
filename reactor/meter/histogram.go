// Package meter has the counters that a shard keeps about itself. They are plain memory, written by one thread
// without atomics or allocation. Anybody else gets a copy, made on that thread.
package meter

import "math/bits"

// Buckets is the number of a Histogram's buckets.
const Buckets = 36

// Histogram counts nanoseconds or bytes by powers of two.
type Histogram struct {
	// Counts[i] counts the values below UpperBound(i) that no earlier bucket counts. The last has all larger ones too.
	Counts [Buckets]int64 `json:"counts"`
	Sum    int64          `json:"sum"`
}

// UpperBound returns the least value that is too large for a bucket.
func UpperBound(bucket int) int64 { return 1 << bucket }

// Observe counts one value. A negative one counts as zero.
func (h *Histogram) Observe[N ~int | ~int64](value N) {
	value = max(0, value)
	h.Counts[min(bits.Len64(uint64(value)), Buckets-1)]++
	h.Sum += int64(value)
}

// Count returns the number of values.
func (h *Histogram) Count() int64 {
	var total int64
	for _, count := range h.Counts {
		total += count
	}
	return total
}
