package storage

import (
	"encoding/binary"
	"math"
	"slices"
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/storage/record"
)

// Abort is a transaction that was aborted: the producer's batches from First to its marker at Last.
type Abort struct {
	ProducerID, First, Last int64
}

// aborts lists those whose markers are in one segment. So whatever removes, rewrites or copies the markers does the same
// to the index, and a consumer is never told of an abort without its marker.
type aborts struct {
	list []Abort
	// longest is the greatest distance from a First to its Last.
	longest int64
}

func (s *segment) addAbort(a Abort) {
	if s.aborts == nil {
		s.aborts = new(aborts)
	}
	s.aborts.list, s.aborts.longest = append(s.aborts.list, a), max(s.aborts.longest, a.Last-a.First)
}

// abortsFrom returns those whose markers are at or after offset.
func (s *segment) abortsFrom(offset int64) []Abort {
	if s.aborts == nil {
		return nil
	}
	list := s.aborts.list
	return list[sort.Search(len(list), func(i int) bool { return list[i].Last >= offset }):]
}

// cutAborts forgets those beyond the segment's applied end.
func (s *segment) cutAborts() {
	if cut := len(s.abortsFrom(s.applied.offset)); cut > 0 {
		s.aborts.list = s.aborts.list[:len(s.aborts.list)-cut]
	}
}

// Aborts appends those that overlap the offsets from from to before to, in the order of their markers.
func (l *Log) Aborts(found []Abort, from, to int64) []Abort {
	for seg := l.segmentOf(from); seg != nil; seg = seg.next {
		for _, a := range seg.abortsFrom(from) {
			if a.Last-seg.aborts.longest >= to {
				break
			}
			if a.First < to {
				found = append(found, a)
			}
		}
	}
	return found
}

// Hold keeps retention and compaction from the segments that reach beyond offset, where an open transaction begins.
// NoHold ends that.
func (l *Log) Hold(offset int64) {
	before := l.heldFrom()
	if l.cleanup.unheld = NoHold - offset; l.segments != nil && before < min(offset, l.applying.first.offset) {
		l.planCleanup()
	}
}

// NoHold is the offset that holds nothing back.
const NoHold = math.MaxInt64

func (l *Log) heldFrom() int64 { return NoHold - l.cleanup.unheld }

// cleanable reports whether retention and compaction may touch seg.
func (l *Log) cleanable(seg *segment) bool {
	return seg.settled && seg.applied.offset <= max(l.heldFrom(), l.cleanup.trimmedTo)
}

// appendAborts encodes the index as varints.
//
//	| for each segment: count | count times: producer id, last less the one before, last less first |
func (l *Log) appendAborts(dst []byte) []byte {
	var last int64
	for seg := l.segments[0]; seg != l.applying.next; seg = seg.next {
		list := seg.abortsFrom(0)
		dst = binary.AppendVarint(dst, int64(len(list)))
		for _, a := range list {
			dst = binary.AppendVarint(binary.AppendVarint(binary.AppendVarint(dst, a.ProducerID), a.Last-last), a.Last-a.First)
			last = a.Last
		}
	}
	return dst
}

func (l *Log) hasAborts() bool {
	return slices.ContainsFunc(l.segments, func(seg *segment) bool { return seg.aborts != nil })
}

func (s *snapshot) readAborts(r kbin.Reader) bool {
	var last int64
	for _, seg := range s.segments {
		for count := r.Varlong(); count > 0 && r.Ok(); count-- {
			producerID := r.Varlong()
			last += r.Varlong()
			seg.addAbort(Abort{producerID, last - r.Varlong(), last})
		}
	}
	return r.Ok() && len(r.Src) == 0
}

// outcomes tells a walk over the log, from its start and in order, which batches of transactions are of no more use.
type outcomes struct {
	log *Log
	// aborted has, by producer, the aborts that overlap the current segment and have not been passed.
	aborted map[int64][]Abort
	// surviving has the producers of whose current transaction a record was kept.
	surviving map[int64]bool
}

func (l *Log) newOutcomes() outcomes { return outcomes{l, map[int64][]Abort{}, map[int64]bool{}} }

func (o *outcomes) enter(seg *segment) {
	clear(o.aborted)
	for _, a := range o.log.Aborts(nil, seg.first.offset, seg.applied.offset) {
		o.aborted[a.ProducerID] = append(o.aborted[a.ProducerID], a)
	}
}

// isAborted is for batches of records.
func (o *outcomes) isAborted(batch record.Batch) bool {
	if !batch.Transactional() {
		return false
	}
	list := o.aborted[batch.ProducerID()]
	for len(list) > 0 && list[0].Last < batch.BaseOffset() {
		list = list[1:]
		o.aborted[batch.ProducerID()] = list
	}
	return len(list) > 0 && list[0].First <= batch.BaseOffset()
}

// keepsMarker reports whether any record of its transaction is left.
func (o *outcomes) keepsMarker(marker record.Batch) bool {
	kept := o.surviving[marker.ProducerID()]
	delete(o.surviving, marker.ProducerID())
	return kept
}
