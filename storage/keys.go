package storage

import (
	"hash/maphash"
	"math/bits"

	"pandad/storage/record"
)

const (
	// offsetsPerKey bounds the offsets that a keyTable covers, for each key that it has room for.
	offsetsPerKey = 64
	// bytesPerKey is a keyEntry in a table that is three quarters full, and a bit for each of those offsets.
	bytesPerKey = 22 + offsetsPerKey/8
)

// keyEntry stands for a key by 96 bits of hash, and has its last offset, counted from 1. The seeds are random, so
// nobody can choose keys that collide.
type keyEntry struct {
	hash        uint64
	check, last uint32
}

// keyTable knows which records a run of offsets replaces, within it and before it.
// It is flat, because nearly all of its time goes to cache misses, which it can then overlap.
type keyTable struct {
	// It covers the offsets from from to to, and may go on to end.
	from, to, end int64
	room          int
	seeds         [2]maphash.Seed
	entries       []keyEntry
	// replaced has a bit for each offset that it covers.
	replaced []uint64
	pending  []keyEntry
	touched  uint32
}

// newKeyTable returns one for at most keys keys, with its memory touched. That takes a while.
func newKeyTable(from, end int64, keys int) *keyTable {
	offsets := max(0, min(end-from, int64(keys)*offsetsPerKey, 1<<32-2))
	t := &keyTable{from: from, to: from, end: from + offsets, room: int(min(int64(keys), offsets))}
	t.seeds = [2]maphash.Seed{maphash.MakeSeed(), maphash.MakeSeed()}
	t.entries, t.replaced = make([]keyEntry, t.room*4/3+1), make([]uint64, offsets/64+1)
	clear(t.entries)
	return t
}

func (t *keyTable) full() bool { return t.room == 0 || t.to >= t.end }

func (t *keyTable) entryFor(key []byte) keyEntry {
	return keyEntry{hash: maphash.Bytes(t.seeds[0], key), check: uint32(maphash.Bytes(t.seeds[1], key))}
}

func (t *keyTable) home(e keyEntry) uint64 {
	at, _ := bits.Mul64(e.hash, uint64(len(t.entries)))
	return at
}

// find returns the key's entry, or the free one where it belongs.
func (t *keyTable) find(e keyEntry) *keyEntry {
	for at := t.home(e); ; at++ {
		if at == uint64(len(t.entries)) {
			at = 0
		}
		if found := &t.entries[at]; found.last == 0 || found.hash == e.hash && found.check == e.check {
			return found
		}
	}
}

// add covers as much of the next batch as there is room for.
func (t *keyTable) add(decoder *record.Decoder, batch record.Batch) {
	const overlapped = 256
	for r := range decoder.Records(batch) {
		if r.Offset >= t.from && r.Offset < t.end && r.Key != nil {
			e := t.entryFor(r.Key)
			e.last = uint32(r.Offset-t.from) + 1
			if t.pending = append(t.pending, e); len(t.pending) == overlapped && !t.addPending() {
				return
			}
		}
	}
	if t.addPending() {
		t.to = min(batch.NextOffset(), t.end)
	}
}

// addPending reports whether there is room left.
func (t *keyTable) addPending() bool {
	pending := t.pending
	t.pending = pending[:0]
	for _, e := range pending {
		t.touched += t.entries[t.home(e)].last // loads that wait for nothing run together
	}
	for _, e := range pending {
		found := t.find(e)
		if earlier := found.last - 1; found.last == 0 {
			t.room--
		} else {
			t.replaced[earlier/64] |= 1 << (earlier % 64)
		}
		if *found = e; t.room == 0 {
			t.to = t.from + int64(e.last)
			return false
		}
	}
	return true
}

// replaces reports whether a covered record has the key of r, which comes before t.to, and follows it.
func (t *keyTable) replaces(r *record.Record) bool {
	if r.Offset < t.from {
		return t.find(t.entryFor(r.Key)).last != 0
	}
	bit := r.Offset - t.from
	return t.replaced[bit/64]&(1<<(bit%64)) != 0
}
