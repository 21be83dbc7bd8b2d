package simulation

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"pandad/tests/harness/raw"
)

// history is the checker. Clients tell it all that they send and receive, and it keeps the first contradiction.
// It knows nothing of the broker but its answers.
type history struct {
	err         error
	topics      []*topic // every incarnation, in order of creation
	batches     int
	producerIDs map[int64]bool
	// stale allows answers that were right some time ago, as from a deposed leader or a lagging broker.
	stale bool
	// mayReturn has the names of topics with a request to create them that may still be on its way.
	mayReturn []string
	groupHistory
	transactionHistory
}

func (h *history) failf(format string, args ...any) {
	if h.err == nil {
		h.err = fmt.Errorf(format, args...)
	}
}

// partition is what clients know of one log.
type partition struct {
	topic *topic
	index int32
	// end is the highest offset that the broker has vouched for, in any answer.
	end       int64
	owners    []*batch // by offset; nil where nothing has been seen
	placed    []*batch
	byContent map[string]*batch
	lookups   []lookup
	// leaderEnds has the lowest end that the leader of each epoch gave.
	leaderEnds map[int32]int64
	// replicas is where the last audit of a cluster found it.
	replicas []*machine
}

func (p *partition) String() string { return fmt.Sprintf("%s partition %d", p.topic, p.index) }

func (p *partition) wireName() raw.Partition {
	return raw.Topic{Name: p.topic.name, ID: p.topic.id}.Partition(int(p.index))
}

func (p *partition) owner(offset int64) *batch {
	if offset >= int64(len(p.owners)) {
		return nil
	}
	return p.owners[offset]
}

// newBatch registers a batch that is about to be sent. Batches of one stream must be made in the order sent.
func (h *history) newBatch(p *partition, stream string, from raw.Producer, times []int64, filler []byte) *batch {
	h.batches++
	b := &batch{id: h.batches, partition: p, times: times, stream: stream, floor: p.end, offset: nowhere, epoch: nowhere}
	b.encode(from, filler)
	p.byContent[string(b.bytes[contentAt:])] = b
	return b
}

func (h *history) sent(b *batch) { b.open++ }

func (h *history) refused(b *batch) {
	if b.open--; b.open == 0 && b.offset != nowhere {
		h.failf("%s: %s was refused, but is at offset %d", b.partition, b, b.offset)
	}
}

// stored records that the broker put b at offset, by its acknowledgement or by a fetch.
func (h *history) stored(b *batch, offset int64) {
	p := b.partition
	switch {
	case b.offset == offset && offset >= 0:
		return
	case b.offset != nowhere:
		h.failf("%s: %s was doubled or moved: it was at offset %d and is at %d", p, b, b.offset, offset)
		return
	case b.open == 0:
		h.failf("%s: %s was refused, but is at offset %d", p, b, offset)
		return
	case offset < b.floor:
		h.failf("%s: records were lost: %s is at offset %d, but the log had reached %d before it was sent", p, b, offset, b.floor)
		return
	case offset > p.offered():
		h.failf("%s: a gap: %s is at offset %d, but only %d records were ever sent", p, b, offset, p.offered())
		return
	}
	b.offset = offset
	for _, other := range p.placed {
		if other.offset < b.next() && b.offset < other.next() {
			h.failf("%s: %s at offset %d was lost: %s is at %d", p, other, other.offset, b, offset)
		}
		if other.stream == b.stream && (other.id < b.id) != (other.offset < b.offset) {
			h.failf("%s: reordered: %s is at offset %d and %s at %d", p, other, other.offset, b, offset)
		}
	}
	p.placed, p.end = append(p.placed, b), max(p.end, b.next())
	for int64(len(p.owners)) < b.next() {
		p.owners = append(p.owners, nil)
	}
	for at := offset; at < b.next(); at++ {
		p.owners[at] = b
	}
}

// offered bounds the offsets that the partition can have used.
func (p *partition) offered() int64 { return int64(len(p.byContent)) * maxRecords }

// reached records a high watermark from a request that was sent when the partition's end was known.
func (h *history) reached(p *partition, known, watermark int64) {
	if watermark < known && !h.stale {
		h.failf("%s: records were lost: it ends at offset %d, but had reached %d; the first one missing is of %v",
			p, watermark, known, p.owner(max(0, watermark)))
	}
	p.end = max(p.end, watermark)
}

// leaderEnded records the end that the leader of epoch gave. However stale, it must cover all earlier epochs.
func (p *partition) leaderEnded(epoch int32, end int64) {
	if p.leaderEnds == nil {
		p.leaderEnds = map[int32]int64{}
	}
	if lowest, seen := p.leaderEnds[epoch]; !seen || end < lowest {
		p.leaderEnds[epoch] = end
	}
}

// fetched checks the records that a fetch from position returned. It returns the next position and their batch count.
func (h *history) fetched(p *partition, position, watermark int64, records []byte) (next int64, batches int) {
	for {
		encoded, rest, whole := cutBatch(records)
		if !whole {
			return position, batches
		}
		offset, epoch := int64(binary.BigEndian.Uint64(encoded)), int32(binary.BigEndian.Uint32(encoded[epochAt:]))
		b := p.byContent[string(encoded[contentAt:])]
		if b == nil {
			h.failf("%s: the %d bytes served at offset %d were changed or never sent here; expected %v",
				p, len(encoded), offset, p.owner(position))
			return position, batches
		}
		h.stored(b, offset)
		switch {
		case offset > position:
			h.failf("%s: a gap: offset %d was due, but %s is at %d", p, position, b, offset)
		case b.next() <= position || batches > 0 && offset != position:
			h.failf("%s: offset %d was due, but %s at %d was served again", p, position, b, offset)
		case b.next() > watermark:
			h.failf("%s: %s at offset %d was served beyond the high watermark %d", p, b, offset, watermark)
		case epoch < 0 || b.epoch != nowhere && b.epoch != epoch:
			h.failf("%s: the leader epoch of %s at offset %d changed from %d to %d", p, b, offset, b.epoch, epoch)
		}
		b.epoch, position, records = epoch, b.next(), rest
		batches++
	}
}

// lookup is an answer of ListOffsets: the first record dated target or later is at offset, and dated timestamp.
type lookup struct {
	target, offset, timestamp int64
	known                     int64 // the partition's end when the question was sent
}

func (h *history) lookedUp(p *partition, l lookup) {
	if h.stale {
		l.known = 0
	}
	p.lookups, p.end = append(p.lookups, l), max(p.end, l.offset+1)
	h.checkLookup(p, l)
}

func (h *history) checkLookup(p *partition, l lookup) {
	skipped := l.offset
	if l.offset == nowhere {
		skipped = l.known
	}
	for _, b := range p.placed {
		for i, at := range b.times {
			offset := b.offset + int64(i)
			if offset < skipped && at >= l.target || offset == l.offset && (at < l.target || at != l.timestamp) {
				h.failf("%s: the search for time %d gave offset %d dated %d, but offset %d is dated %d",
					p, l.target, l.offset, l.timestamp, offset, at)
			}
		}
	}
}

// readWhole records that p was read from its start to its end, which settles what earlier answers left open.
func (h *history) readWhole(p *partition) {
	for _, l := range p.lookups {
		h.checkLookup(p, l)
	}
	p.lookups = nil
	owners := slices.DeleteFunc(slices.Clone(p.owners), func(b *batch) bool { return b == nil || b.epoch == nowhere })
	for i := 1; i < len(owners); i++ {
		if before, b := owners[i-1], owners[i]; b.epoch < before.epoch {
			h.failf("%s: the leader epoch falls from %d to %d at offset %d", p, before.epoch, b.epoch, b.offset)
		}
	}
	for _, epoch := range slices.Sorted(maps.Keys(p.leaderEnds)) {
		if b := p.owner(max(0, p.leaderEnds[epoch])); b != nil && b.epoch != nowhere && b.epoch < epoch {
			h.failf("%s: the leader of epoch %d served before it had caught up: it ended at offset %d, without %s of epoch %d",
				p, epoch, p.leaderEnds[epoch], b, b.epoch)
		}
	}
}

func (h *history) producerIDIssued(id int64) {
	if h.producerIDs[id] || id < 0 {
		h.failf("producer id %d is invalid or reused", id)
	}
	if h.producerIDs == nil {
		h.producerIDs = map[int64]bool{}
	}
	h.producerIDs[id] = true
}
