package storage

import (
	"fmt"
	"slices"
	"sort"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/storage/record"
)

// An index file is a row of blocks, each written once and laid out as a checked file that holds marks.
// Only a settled segment's last block may be short.
const marksPerBlock = (reactor.BlockSize - checkedHeaderSize) / markSize

// index is a segment's marks, at least interval bytes apart, from its first. The bytes between two are a span.
type index struct {
	interval int64
	// stored counts the marks in the index file, and loaded is nil or a copy of them.
	stored int
	loaded []mark
	// recent are the marks after those. They are part of the log's snapshot. Only a settled segment has none.
	recent []mark
	usedAt time.Duration
	cached reactor.Link[index]
}

// extend adds candidate to marks if the last of them is far enough behind.
func (x *index) extend(marks []mark, candidate mark) []mark {
	if candidate.pos-marks[len(marks)-1].pos >= x.interval {
		return append(marks, candidate)
	}
	return marks
}

// span returns the number of the last mark that beyond refuses; beyond refuses the first mark and accepts
// all from some mark on. It reports false if the answer needs stored marks that are not loaded.
func (x *index) span(beyond func(mark) bool) (number int, ok bool) {
	marks, skipped := x.recent, x.stored
	if x.stored > 0 && (len(marks) == 0 || beyond(marks[0])) {
		if x.loaded == nil {
			return 0, false
		}
		marks, skipped = x.loaded, 0
	}
	return skipped + max(1, sort.Search(len(marks), func(i int) bool { return beyond(marks[i]) })) - 1, true
}

// markAt returns a segment's mark by number, and its applied end for any number past the last.
func (s *segment) markAt(number int) mark {
	switch x := &s.index; {
	case number < x.stored:
		return x.loaded[number]
	case number < x.stored+len(x.recent):
		return x.recent[number-x.stored]
	}
	return s.applied
}

// indexBlockName seeds a block's checksum, so that it is valid in one place only.
func indexBlockName(file string, block int) string { return fmt.Sprintf("%s#%d", file, block) }

func encodeIndex(file string, firstBlock int, marks []mark) []byte {
	var data, payload []byte
	for block := range slices.Chunk(marks, marksPerBlock) {
		payload = payload[:0]
		for _, m := range block {
			payload = m.appendTo(payload)
		}
		data = append(data, encodeChecked(indexBlockName(file, firstBlock+len(data)/reactor.BlockSize), payload)...)
		data = append(data, zeroBlock[:reactor.AlignUp(len(data))-len(data)]...)
	}
	return data
}

func decodeIndex(file string, data []byte, count int) ([]mark, *Damage) {
	marks := make([]mark, 0, min(count, len(data)/markSize))
	for pos := 0; len(marks) < count; pos += reactor.BlockSize {
		block := data[min(pos, len(data)):min(pos+reactor.BlockSize, len(data))]
		payload, ok := decodeChecked(indexBlockName(file, pos/reactor.BlockSize), block)
		wanted := min(marksPerBlock, count-len(marks))
		if !ok || len(payload) < wanted*markSize {
			return nil, &Damage{File: file, Position: int64(pos), Reason: "an index block's checksum is wrong"}
		}
		r := kbin.Reader{Src: payload}
		for range wanted {
			marks = append(marks, readMark(&r))
		}
	}
	return marks, nil
}

func (l *Log) awaitWriteIndex(f *reactor.Flow, seg *segment, firstBlock int, marks []mark) error {
	file := l.key.indexPath(seg.name())
	err := awaitWithFile(f, reactor.Create, file, func(fd reactor.FD, _ int64) error {
		return l.store.awaitWriteBytes(f, file, fd, encodeIndex(file, firstBlock, marks), int64(firstBlock)*reactor.BlockSize)
	})
	if err != nil || firstBlock > 0 {
		return err
	}
	return awaitSyncDir(f, l.key.dir())
}

// awaitStoreMarks moves the first count recent marks to the index file.
func (l *Log) awaitStoreMarks(f *reactor.Flow, seg *segment, count int) error {
	x := &seg.index
	if err := l.awaitWriteIndex(f, seg, x.stored/marksPerBlock, x.recent[:count]); err != nil {
		return err
	}
	if x.loaded != nil {
		l.store.cache.addMarks(x, x.recent[:count])
	}
	x.stored += count
	x.recent = slices.Delete(x.recent, 0, count)
	return nil
}

// storableMarks returns how many recent marks fill whole blocks, and end spans that a rebuild could read.
func (l *Log) storableMarks(seg *segment) int {
	recent := seg.index.recent
	readable := sort.Search(len(recent), func(i int) bool { return recent[i].pos > l.durable || !l.final(recent[i].point) })
	return max(0, readable-1) / marksPerBlock * marksPerBlock
}

// awaitLoadIndex fills seg's loaded marks, from its segment if the index file is damaged.
func (l *Log) awaitLoadIndex(f *reactor.Flow, seg *segment) error {
	x, file := &seg.index, l.key.indexPath(seg.name())
	for x.loaded == nil {
		count, end := x.stored, seg.markAt(x.stored)
		var marks []mark
		data, err := l.store.awaitReadFile(f, file, (count/marksPerBlock+1)*reactor.BlockSize)
		var damage *Damage
		if err != nil {
			damage = asDamage(err, file, 0)
		} else {
			marks, damage = decodeIndex(file, data, count)
		}
		if damage != nil {
			l.store.shard.Log.Error("rebuilding a damaged index from its segment", zap.Error(damage))
			if marks, err = l.awaitRebuildIndex(f, seg, count, end); err != nil {
				return err
			}
		}
		if count == x.stored { // else more were stored meanwhile
			l.store.cache.addMarks(x, marks)
		}
	}
	return nil
}

// rebuildWindow is how much of a segment a rebuild reads at a time.
const rebuildWindow = 256 << 10

// awaitRebuildIndex walks the batch headers from the start of seg to end, between which lie count marks.
func (l *Log) awaitRebuildIndex(f *reactor.Flow, seg *segment, count int, end mark) ([]mark, error) {
	buffer := l.store.shard.Memory.Scratch.Get(rebuildWindow)
	defer buffer.Release()
	file := l.key.segmentPath(seg.name())
	marks, at := []mark{seg.first}, seg.first
	for at.pos < end.pos {
		start := reactor.AlignDown(at.pos)
		window, err := l.awaitReadSegment(f, seg, buffer.Bytes()[:min(rebuildWindow, reactor.AlignUp(end.pos)-start)], start)
		if err != nil {
			return nil, err
		}
		for first := true; at.pos < end.pos; first = false {
			header := record.Batch(window[min(at.pos-start, int64(len(window))):])
			if len(header) < record.HeaderSize && !first {
				break
			}
			if len(header) < record.HeaderSize || !at.admits(header) || header.Size() < record.HeaderSize {
				return nil, &Damage{File: file, Position: seg.filePos(at.pos), Reason: "a batch header is wrong"}
			}
			marks = seg.index.extend(marks, at)
			at = at.after(header)
		}
	}
	if at != end || len(marks) != count {
		return nil, &Damage{File: file, Reason: "its batch headers do not match their checksum"}
	}
	if err := l.awaitWriteIndex(f, seg, 0, marks); err != nil && !outOfSpace(err) {
		l.store.fail(err)
	}
	return marks, nil
}
