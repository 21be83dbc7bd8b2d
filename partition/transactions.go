package partition

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/storage"
	"pandad/storage/record"
)

// standing is where a producer's transactions are in one partition.
type standing struct {
	// open says that the batches from first on have no marker yet.
	open  bool
	first int64
	// marked is the highest number of a marker. Older ones are ignored.
	marked           uint64
	coordinatorEpoch int32
}

func (w *window) addMarker(m *record.Marker) {
	if m.Epoch > w.epoch || !w.known {
		w.epoch, w.count, w.next = m.Epoch, 0, 0
	}
	w.standing = standing{marked: max(w.marked, m.Number), coordinatorEpoch: m.CoordinatorEpoch}
}

// StableOffset returns the offset before which every transaction has ended.
func (p *Partition) StableOffset() int64 {
	if oldest := p.producers.open.Front(); oldest != nil {
		return max(oldest.applied.first, p.log.StartOffset())
	}
	return p.log.EndOffset()
}

// end returns the offset up to which a consumer may read.
func (p *Partition) end(onlyCommitted bool) int64 {
	if onlyCommitted {
		return p.StableOffset()
	}
	return p.log.EndOffset()
}

// applyTransactional follows the apply of such a batch to from.
func (p *Partition) applyTransactional(from *producer, batch record.Batch) {
	switch open := &p.producers.open; {
	case from.applied.open == from.openLink.Linked():
	case from.applied.open:
		open.PushBack(&from.openLink, from)
		p.openChanged()
	default:
		open.Remove(&from.openLink)
		p.openChanged()
	}
	if m, ok := batch.Marker(); ok && p.OnMarker != nil {
		p.OnMarker(m, batch.BaseOffset())
	}
}

func (p *Partition) openChanged() {
	h, oldest := p.host, p.producers.open.Front()
	if oldest == nil {
		p.log.Hold(storage.NoHold)
		h.unstable.Remove(&p.unstable)
		return
	}
	if p.log.Hold(oldest.applied.first); !p.unstable.Linked() {
		h.unstable.PushBack(&p.unstable, p)
	}
	if !h.sweeper.Armed() {
		h.shard.Arm(&h.sweeper, sweepInterval)
	}
}

// appendStandings encodes those of the producers that have had a transaction. It follows appendTo, and takes the rest.
//
//	| for each: id 8, seen at 8, epoch 2, open 1, first 8, marked 8, coordinator epoch 4 |
func (t *producers) appendStandings(dst []byte) []byte {
	for p := t.bySilence.Front(); p != nil; p = p.link.Next() {
		if w := &p.applied; w.standing != (standing{}) {
			dst = kbin.AppendInt16(kbin.AppendInt64(kbin.AppendInt64(dst, p.id), p.seenAt), w.epoch)
			dst = kbin.AppendInt32(kbin.AppendInt64(kbin.AppendInt64(kbin.AppendBool(dst, w.open), w.first), int64(w.marked)), w.coordinatorEpoch)
		}
	}
	return dst
}

func (t *producers) readStandings(r *kbin.Reader) {
	var open []*producer
	for r.Ok() && len(r.Src) > 0 {
		id, seenAt := r.Int64(), r.Int64()
		p := t.byID[id]
		if p == nil {
			p = t.restore(id, seenAt)
		}
		w := &p.applied
		if w.epoch, w.standing = r.Int16(), (standing{r.Bool(), r.Int64(), uint64(r.Int64()), r.Int32()}); w.open {
			open = append(open, p)
		}
	}
	slices.SortFunc(open, func(a, b *producer) int { return cmp.Compare(a.applied.first, b.applied.first) })
	for _, p := range open {
		t.open.PushBack(&p.openLink, p)
	}
}
