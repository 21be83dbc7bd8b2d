package storage

import (
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
)

// A snapshot is everything about a log that its segment files do not hold, at an applied entry.
// It is a checkpoint file's payload, or the body of a journal record.
//
//	| key | revision: 8 | sequence: 8 | durable: 8 | sections: tag 1, length 4, bytes |
//
// Every section is needed, so an unknown tag is an error. A later format adds tags.
const (
	sectionSegments  = 1
	sectionTail      = 2 // the bytes from durable to the applied end
	sectionMachine   = 3
	sectionCleanup   = 4 // from format 2
	sectionConsensus = 5 // from format 3, in a replicated log
	sectionAborts    = 6 // from format 3, in a log that has any
)

type snapshot struct {
	key                Key
	revision, sequence uint64
	durable            int64
	segments           []*segment
	tail, machine      []byte
	// consensus is nil unless the log is replicated.
	consensus []byte
	cleaned
}

var errBadSnapshot = errors.New("a snapshot is malformed")

func appendSection(dst []byte, tag int8, body func([]byte) []byte) []byte {
	dst = kbin.AppendInt32(kbin.AppendInt8(dst, tag), 0)
	start := len(dst)
	dst = body(dst)
	kbin.AppendInt32(dst[:start-4], int32(len(dst)-start))
	return dst
}

func appendSnapshotHeader(dst []byte, key Key, revision, sequence uint64, durable int64) []byte {
	dst = kbin.AppendInt64(key.appendTo(dst), int64(revision))
	return kbin.AppendInt64(kbin.AppendInt64(dst, int64(sequence)), durable)
}

// appendSnapshot takes the log's next snapshot.
func (l *Log) appendSnapshot(dst []byte) []byte {
	l.revision++
	dst = appendSnapshotHeader(dst, l.key, l.revision, l.appliedSequence, l.durable)
	dst = appendSection(dst, sectionSegments, func(dst []byte) []byte {
		for seg := l.segments[0]; seg != l.applying.next; seg = seg.next {
			dst = seg.appendTo(dst)
		}
		return dst
	})
	dst = appendSection(dst, sectionCleanup, l.appendCleanup)
	if l.hasAborts() {
		dst = appendSection(dst, sectionAborts, l.appendAborts)
	}
	dst = appendSection(dst, sectionTail, func(dst []byte) []byte { return l.copyTail(dst, l.durable, l.applying.applied.pos) })
	if c, ok := l.machine.(Consensus); ok && l.replica != nil {
		dst = appendSection(dst, sectionConsensus, c.SnapshotConsensus)
	}
	return appendSection(dst, sectionMachine, l.machine.Snapshot)
}

func (s *segment) appendTo(dst []byte) []byte {
	dst = s.applied.appendTo(s.first.appendTo(dst))
	dst = kbin.AppendBool(dst, s.settled)
	dst = kbin.AppendInt32(dst, int32(s.index.interval))
	dst = kbin.AppendInt32(dst, int32(s.index.stored))
	dst = kbin.AppendInt32(dst, int32(len(s.index.recent)))
	for _, m := range s.index.recent {
		dst = m.appendTo(dst)
	}
	return dst
}

// appendCleanup encodes what retention and compaction keep, the last part for each segment.
//
//	| trimmed to: 8 | compacted to: 8 | count: 4 | count times: offset 8, time 8 | generation 4, born 8, touched 8 |
func (l *Log) appendCleanup(dst []byte) []byte {
	c := &l.cleanup
	dst = kbin.AppendArrayLen(kbin.AppendInt64(kbin.AppendInt64(dst, c.trimmedTo), c.compactedTo), len(c.tombstones))
	for _, t := range c.tombstones {
		dst = kbin.AppendInt64(kbin.AppendInt64(dst, t.below), t.since)
	}
	for seg := l.segments[0]; seg != l.applying.next; seg = seg.next {
		dst = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendUint32(dst, seg.generation), seg.bornAt), seg.touchedAt)
	}
	return dst
}

func (s *snapshot) readCleanup(r kbin.Reader) bool {
	s.trimmedTo, s.compactedTo = r.Int64(), r.Int64()
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		s.tombstones = append(s.tombstones, tombstoneAge{r.Int64(), r.Int64()})
	}
	for _, seg := range s.segments {
		seg.generation, seg.bornAt, seg.touchedAt = r.Uint32(), r.Int64(), r.Int64()
	}
	return r.Ok() && len(r.Src) == 0
}

func readSegment(r *kbin.Reader) (*segment, bool) {
	s := &segment{first: readMark(r), applied: readMark(r), settled: r.Bool()}
	s.appended = s.applied.point
	s.index.interval, s.index.stored = int64(r.Int32()), int(r.Int32())
	for count := r.Int32(); count > 0 && r.Ok(); count-- {
		s.index.recent = append(s.index.recent, readMark(r))
	}
	sound := (s.first.pos >= 0 || s.first.pos == compactedPos && s.settled) && s.first.pos%reactor.BlockSize == 0 && s.first.pos <= s.applied.pos &&
		s.index.stored >= 0 && s.settled == (len(s.index.recent) == 0)
	return s, sound && r.Ok()
}

// decodeSnapshot borrows the tail and the machine's state from data.
// Revision 0, which has no sections, stands for a log without entries.
func decodeSnapshot(data []byte) (snapshot, error) {
	r := kbin.Reader{Src: data}
	s := snapshot{key: readKey(&r), revision: uint64(r.Int64()), sequence: uint64(r.Int64()), durable: r.Int64()}
	for r.Ok() && len(r.Src) > 0 {
		switch tag, body := r.Int8(), r.Bytes(); tag {
		case sectionSegments:
			for list := (kbin.Reader{Src: body}); len(list.Src) > 0; {
				seg, ok := readSegment(&list)
				if !ok {
					return s, errBadSnapshot
				}
				s.segments = append(s.segments, seg)
			}
		case sectionCleanup:
			if !s.readCleanup(kbin.Reader{Src: body}) {
				return s, errBadSnapshot
			}
		case sectionAborts:
			if !s.readAborts(kbin.Reader{Src: body}) {
				return s, errBadSnapshot
			}
		case sectionTail:
			s.tail = body
		case sectionConsensus:
			s.consensus = body
		case sectionMachine:
			s.machine = body
		default:
			return s, fmt.Errorf("a snapshot has the unknown section %d", tag)
		}
	}
	if !r.Ok() || !s.consistent() {
		return s, errBadSnapshot
	}
	return s, nil
}

func (s *snapshot) consistent() bool {
	if len(s.segments) == 0 {
		return s.revision == 0 && s.sequence == 0 && s.durable == 0 && len(s.tail) == 0
	}
	for i, seg := range s.segments[1:] {
		if before := s.segments[i]; before.first.pos != compactedPos && seg.first.pos != reactor.AlignUp(before.applied.pos) {
			return false
		}
	}
	last := s.segments[len(s.segments)-1]
	return !last.settled && s.durable%reactor.BlockSize == 0 && s.durable >= max(0, s.segments[0].first.pos) &&
		s.trimmedTo <= last.applied.offset && s.durable+int64(len(s.tail)) == last.applied.pos
}

// restore makes a log that is not loaded what s describes.
func (l *Log) restore(s *snapshot) error {
	if s.revision == 0 {
		s.segments = []*segment{newSegment(point{}, l.store.tuning.IndexInterval)}
	} else if err := l.machine.Restore(s.machine); err != nil {
		return err
	}
	if s.consensus != nil {
		c, err := l.consensus()
		if err == nil {
			err = c.RestoreConsensus(s.consensus)
		}
		if err != nil {
			return err
		}
	}
	for i, seg := range s.segments[1:] {
		s.segments[i].next = seg
	}
	for _, seg := range s.segments {
		if seg.touchedAt == 0 { // format 1 has no times
			seg.bornAt, seg.touchedAt = l.store.shard.WallMillis(), l.store.shard.WallMillis()
		}
	}
	l.segments, l.cleanup.cleaned = s.segments, s.cleaned
	rewritten := l.replica != nil || l.options.Policy != nil && l.options.Policy.Compact
	l.cleanup.littered = l.active().first.offset > 0 || rewritten && s.revision > 0
	l.revision, l.sequence, l.appliedSequence = s.revision, s.sequence, s.sequence
	l.durable, l.written = s.durable, s.durable
	l.applying, l.journalling, l.journalled = l.active(), l.active(), l.active().appended
	l.upkeep.housed = s.durable > 0
	l.checkpoint.sequence, l.checkpoint.pos = s.sequence, l.journalled.pos
	l.appendToTail(s.durable, s.tail)
	return nil
}

// awaitReadCheckpoint returns the log's checkpoint, which is empty if the log has no files.
func (l *Log) awaitReadCheckpoint(f *reactor.Flow) (snapshot, error) {
	file := l.key.checkpointPath()
	data, err := l.store.awaitReadChecked(f, file)
	if errors.Is(err, fs.ErrNotExist) {
		// A checkpoint is written before the first segment, so segments without one mean that it was lost.
		names, err := awaitListDir(f, l.key.dir())
		if slices.ContainsFunc(names, func(name string) bool { return strings.HasSuffix(name, ".log") }) {
			err = &Damage{File: file, Reason: "it is missing, though the partition has segments"}
		}
		return snapshot{key: l.key}, err
	}
	if err != nil {
		return snapshot{}, err
	}
	l.upkeep.hasCheckpoint = true
	s, err := decodeSnapshot(data)
	if err == nil && s.key != l.key {
		err = errors.New("it belongs to another replica")
	}
	return s, err
}

// awaitLoad loads the log from its checkpoint, or only its evicted tail.
func (l *Log) awaitLoad(f *reactor.Flow) error {
	s, err := l.awaitReadCheckpoint(f)
	switch {
	case err != nil:
		return err
	case l.segments == nil:
		return l.restore(&s)
	case !l.tailEvicted():
		return nil
	case s.revision != l.revision:
		return errors.New("it was replaced while the broker ran")
	}
	l.appendToTail(s.durable, s.tail)
	return nil
}
