package simulation

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// ledger is every record that one partition was given, and the rules by which it may lose them.
type ledger struct {
	*partition
	settings          []string
	compacts, deletes bool
	// Times are in milliseconds, and -1 is no limit.
	segmentBytes, retentionBytes, retention, tombstones, lag int64

	// records are by offset. Those from acknowledged on may not have arrived yet.
	records      []raw.Record
	acknowledged int64
	// DeleteRecords was sent for mayStart, and answered for mustStart.
	mayStart, mustStart int64
}

// reading is one pass over a partition.
type reading struct {
	start, bytes int64
	offsets      []int64
}

// mostBytes bounds what the records from offset on can take in batches.
func (l *ledger) mostBytes(offset int64) (size int64) {
	const overhead = 128
	for _, r := range l.records[offset:] {
		size += overhead + int64(len(r.Value))
	}
	return size
}

func (l *ledger) checkStart(start, mustStart, now int64, seen map[string]int) error {
	switch {
	case start < mustStart:
		return fmt.Errorf("it starts at %d, but the records before %d were deleted", start, mustStart)
	case start > int64(len(l.records)):
		return fmt.Errorf("it starts at %d, beyond all records", start)
	case start <= l.mayStart:
		return nil
	}
	seen[startAdvanced]++
	for _, r := range l.records[l.mayStart:start] {
		expired := l.retention >= 0 && now-r.Timestamp >= l.retention
		if !expired && (l.retentionBytes < 0 || l.mostBytes(start) < l.retentionBytes) && l.checkMissing(r.Offset, now, seen) != nil {
			return fmt.Errorf("it starts at %d, but nothing allows removing offset %d", start, r.Offset)
		}
	}
	return nil
}

// replacement returns the next record with the same key, if there is one.
func (l *ledger) replacement(offset int64) *raw.Record {
	later := l.records[offset+1:]
	if at := slices.IndexFunc(later, func(r raw.Record) bool { return bytes.Equal(r.Key, l.records[offset].Key) }); at >= 0 {
		return &later[at]
	}
	return nil
}

func (l *ledger) checkMissing(offset, now int64, seen map[string]int) error {
	r := l.records[offset]
	switch by := l.replacement(offset); {
	case !l.compacts:
	case by != nil && now-by.Timestamp >= l.lag:
		seen[gapRead]++
		return nil
	case r.Value == nil && now-r.Timestamp >= l.lag+l.tombstones:
		seen[tombstoneGone]++
		return nil
	}
	return fmt.Errorf("offset %d, with the key %s, was lost", offset, r.Key)
}

// checkFetch returns the position that follows batches.
func (l *ledger) checkFetch(read *reading, position int64, batches []byte, now int64, seen map[string]int) (int64, error) {
	if len(batches) == 0 {
		return position, fmt.Errorf("a fetch at %d, before the end, gave nothing", position)
	}
	read.bytes += int64(len(batches))
	for first, rest, whole := cutBatch(batches); whole; first, rest, whole = cutBatch(rest) {
		var header kmsg.RecordBatch
		decoded, err := raw.DecodeBatches(first)
		if err = errors.Join(err, header.ReadFrom(first)); err != nil {
			return position, err
		}
		end, got := header.FirstOffset+int64(header.LastOffsetDelta)+1, decoded[0].Records
		if end <= position || end > int64(len(l.records)) {
			return position, fmt.Errorf("a fetch at %d gave a batch that ends at %d", position, end)
		}
		for ; position < end; position++ {
			at := slices.IndexFunc(got, func(r raw.Record) bool { return r.Offset == position })
			if want := l.records[position]; at < 0 {
				err = l.checkMissing(position, now, seen)
			} else if r := got[at]; !bytes.Equal(r.Key, want.Key) || !bytes.Equal(r.Value, want.Value) || (r.Value == nil) != (want.Value == nil) || r.Timestamp != want.Timestamp {
				err = fmt.Errorf("offset %d is not the record that was written there", position)
			} else {
				read.offsets = append(read.offsets, position)
			}
			if err != nil {
				return position, err
			}
		}
	}
	return position, nil
}

// settled checks a partition that has been left alone for longer than any of its settings, and has files of that size.
func (l *ledger) settled(read reading, files int64) error {
	for _, offset := range read.offsets {
		switch {
		case l.retention >= 0:
			return fmt.Errorf("offset %d outlives retention.ms", offset)
		case l.compacts && l.replacement(offset) != nil:
			return fmt.Errorf("offset %d was replaced, and is still there", offset)
		case l.compacts && l.records[offset].Value == nil:
			return fmt.Errorf("the tombstone at offset %d is still there", offset)
		}
	}
	// Deleted records stay in their segment for as long as others do.
	var slack int64
	if l.mayStart > 0 && read.start < l.acknowledged {
		slack = l.segmentBytes
	}
	if files > read.bytes+slack {
		return fmt.Errorf("its segments take %d bytes, but hold %d", files, read.bytes)
	}
	if l.retentionBytes >= 0 && read.bytes > l.retentionBytes+l.segmentBytes {
		return fmt.Errorf("it has %d bytes, over a segment more than retention.bytes", read.bytes)
	}
	return nil
}
