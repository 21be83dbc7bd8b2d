package storage

import (
	"math"
	"slices"

	"pandad/storage/record"
)

// Policy says when a log starts a new segment by age, and which records it removes. Times are in milliseconds.
type Policy struct {
	SegmentMillis, SegmentJitterMillis int64
	// RetentionMillis and RetentionBytes are negative for no limit. A segment whose records were old when they came
	// still stays for GraceMillis after the last of them, or for RetentionMillis if that is shorter.
	RetentionMillis, RetentionBytes, GraceMillis int64

	Compact                                     bool
	TombstoneMillis, MinLagMillis, MaxLagMillis int64
	// DirtyRatio is the share of a log that must be new since the last compaction.
	DirtyRatio float64
	Levels     record.Levels
}

// The functions here return when something is due, in Unix milliseconds.
const (
	atOnce = 0
	never  = math.MaxInt64
)

func later(at, delay int64) int64 { return at + min(delay, never-max(at, 0)) }

// recordTime is the latest of the records' own times or, if they have none, the broker's.
func (s *segment) recordTime() int64 {
	if s.applied.maxTime < 0 {
		return s.touchedAt
	}
	return s.applied.maxTime
}

// expiry returns when seg may go, if it is the oldest of a log of size bytes.
func (l *Log) expiry(seg *segment, size int64) int64 {
	p := l.options.Policy
	switch {
	case seg.size() == 0:
		return never
	case seg.applied.offset <= l.cleanup.trimmedTo, p.RetentionBytes >= 0 && size-seg.size() >= p.RetentionBytes:
		return atOnce
	case p.RetentionMillis < 0:
		return never
	}
	return max(later(seg.recordTime(), p.RetentionMillis), later(seg.touchedAt, min(p.RetentionMillis, p.GraceMillis)))
}

// expiredSegments counts the settled segments that may go by now.
func (l *Log) expiredSegments(now int64) (count int) {
	for size := l.Size(); l.cleanable(l.segments[count]) && l.expiry(l.segments[count], size) <= now; count++ {
		size -= l.segments[count].size()
	}
	return count
}

// rollDue returns when the active segment must end: by its age, or so that it can expire.
func (l *Log) rollDue() int64 {
	p, seg := l.options.Policy, l.applying
	if seg.size() == 0 || seg.next != nil {
		return never
	}
	life := p.SegmentMillis
	if jitter := min(p.SegmentJitterMillis, life); jitter > 0 {
		life -= int64(uint64(seg.bornAt^int64(l.key.Partition)<<44) * 0x9E3779B97F4A7C15 % uint64(jitter))
	}
	if p.Compact {
		life = min(life, p.MaxLagMillis)
	}
	if seg != l.segments[0] {
		return later(seg.bornAt, life)
	}
	return min(later(seg.bornAt, life), l.expiry(seg, seg.size()))
}

// tidyDue returns when there is a segment to end, or a file to remove.
func (l *Log) tidyDue(size int64) int64 {
	switch oldest := l.segments[0]; {
	case l.cleanup.littered:
		return atOnce
	case l.cleanable(oldest):
		return min(l.rollDue(), l.expiry(oldest, size))
	}
	return l.rollDue()
}

// compactableAt returns when a settled segment is old enough for its keys to count.
func (l *Log) compactableAt(seg *segment) int64 {
	if lag := l.options.Policy.MinLagMillis; lag > 0 {
		return later(seg.recordTime(), lag)
	}
	return atOnce
}

// compactableEnd returns the offset up to which the log may be compacted by now.
func (l *Log) compactableEnd(now int64) int64 {
	seg := l.segments[0]
	for l.cleanable(seg) && (seg.applied.offset <= l.cleanup.compactedTo || l.compactableAt(seg) <= now) {
		seg = seg.next
	}
	return seg.first.offset
}

// compactionDue returns when enough is dirty, a dirty record has waited too long, or tombstones expire.
func (l *Log) compactionDue() int64 {
	p, due := l.options.Policy, int64(never)
	if !p.Compact {
		return never
	}
	if ages := l.cleanup.tombstones; len(ages) > 0 {
		due = later(ages[0].since, p.TombstoneMillis)
	}
	var total, dirty, allowedAt int64
	for seg := l.segments[0]; l.cleanable(seg); seg = seg.next {
		if total += seg.size(); seg.applied.offset <= l.cleanup.compactedTo {
			continue
		}
		dirty, allowedAt = dirty+seg.size(), max(allowedAt, l.compactableAt(seg))
		if float64(dirty) > p.DirtyRatio*float64(total) {
			return min(due, allowedAt)
		}
		due = min(due, max(allowedAt, later(seg.bornAt, p.MaxLagMillis)))
	}
	return due
}

// tombstoneAge says that compaction has kept the tombstones below an offset since a time.
type tombstoneAge struct {
	below, since int64
}

const maxTombstoneAges = 16

// addTombstoneAge stays within the bound by giving some tombstones the next later age, where that delays them least.
// The oldest are never delayed, so all expire in the end.
func addTombstoneAge(ages []tombstoneAge, newest tombstoneAge) []tombstoneAge {
	if ages = append(ages, newest); len(ages) <= maxTombstoneAges {
		return ages
	}
	delay := func(i int) int64 { return ages[i+1].since - ages[i].since }
	least := 1
	for i := 2; i < len(ages)-1; i++ {
		if delay(i) < delay(least) {
			least = i
		}
	}
	return slices.Delete(ages, least, least+1)
}
