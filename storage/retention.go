package storage

import (
	"cmp"
	"path"
	"slices"
	"time"

	"pandad/reactor"
)

// A log loses records in three steps: it changes in memory, a checkpoint file makes that durable, and the files that
// the checkpoint does not name are removed. A crash between any two leaves the old log or the new, and some litter.

// awaitEdit runs edit, which may wait, and returns once the checkpoint file has its result.
func (l *Log) awaitEdit(f *reactor.Flow, edit func()) error {
	state, c := &l.checkpoint, &l.store.checkpoints
	err := AwaitReady(f, func(retry reactor.Task) error {
		err := l.openTail(retry)
		if err == nil {
			state.editors++
			l.holdPartialBlock()
		}
		return err
	})
	if err != nil {
		return err
	}
	edit()
	state.edits++
	edits := state.edits
	l.awaitUntil(f, func() bool {
		if l.err != nil || state.storedEdits >= edits {
			return true
		}
		if !state.running {
			c.pin(l, l.store.journal.head)
			c.begin(l, forMemory)
		}
		return false
	})
	if state.editors--; l.err == nil {
		l.restOrPin()
	}
	l.wakeWatchers()
	return l.err
}

// AwaitTrim durably deletes the records before offset, which is at most EndOffset. Their space is freed soon after.
func (l *Log) AwaitTrim(f *reactor.Flow, offset int64) error {
	if offset <= l.StartOffset() && l.checkpoint.edits == l.checkpoint.storedEdits {
		return nil
	}
	err := l.awaitEdit(f, func() { l.cleanup.trimmedTo = max(l.cleanup.trimmedTo, offset) })
	l.planCleanup()
	return err
}

// awaitTidy ends the active segment and removes old ones, as far as that is due.
func (l *Log) awaitTidy(f *reactor.Flow) error {
	if l.cleanup.littered {
		if err := l.awaitSweep(f); err != nil {
			return err
		}
	}
	now := l.store.shard.WallMillis()
	if err := l.awaitExpire(f, now); err != nil || l.rollDue() > now {
		return err
	}
	if err := l.awaitRoll(f); err != nil {
		return err
	}
	return l.awaitExpire(f, now)
}

func (l *Log) awaitExpire(f *reactor.Flow, now int64) error {
	if count := l.expiredSegments(now); count > 0 {
		return l.awaitReplaceSegments(f, l.segments[0], l.segments[count], nil, func() {})
	}
	return nil
}

// awaitRoll starts a new segment, and returns once the one before is settled, unless that must wait for a commit.
func (l *Log) awaitRoll(f *reactor.Flow) error {
	full := l.applying
	err := AwaitReady(f, func(retry reactor.Task) error {
		err := l.openTail(retry)
		if err == nil && l.rewinding() {
			return errInterrupted
		}
		if full = l.applying; err == nil && full.next == nil && full.size() > 0 {
			l.padTail()
			l.roll()
			l.store.journal.markDirty(l)
		}
		return err
	})
	if err == nil {
		l.awaitUntil(f, func() bool { return l.err != nil || full.settled || full.next == nil || !l.final(full.appended) })
	}
	return cmp.Or(l.err, err)
}

// awaitReplaceSegments puts segments in the place of the settled ones from first up to end, and calls also with that change.
func (l *Log) awaitReplaceSegments(f *reactor.Flow, first, end *segment, segments []*segment, also func()) error {
	var replaced []*segment
	replace := func() {
		from, to := slices.Index(l.segments, first), slices.Index(l.segments, end)
		replaced = slices.Clone(l.segments[from:to])
		for _, old := range replaced {
			l.store.forgetSegment(old)
		}
		l.segments = slices.Replace(l.segments, from, to, segments...)
		for i := max(0, from-1); i < from+len(segments); i++ {
			l.segments[i].next = l.segments[i+1]
		}
		l.forgetReads()
		also()
	}
	err := l.awaitEdit(f, func() { l.awaitBetweenReads(f, replace) })
	var bytes int64
	for _, old := range replaced {
		bytes += old.size()
	}
	for _, old := range replaced {
		if err == nil {
			l.awaitShrink(f, old, max(minShrinkStep, reactor.AlignUp(bytes/maxShrinkSteps)))
			err = l.awaitRemoveFiles(f, old)
		}
	}
	l.store.space.check()
	return err
}

// Freeing many blocks at once holds up commits for milliseconds where the file system discards them.
const (
	minShrinkStep  = 1 << 20
	maxShrinkSteps = 1024
	shrinkPause    = time.Millisecond
)

// awaitShrink frees most of a file that is about to be removed, a step at a time.
func (l *Log) awaitShrink(f *reactor.Flow, seg *segment, step int64) {
	if seg.size() <= step {
		return
	}
	// The removal reports any error.
	_ = awaitWithFile(f, reactor.Open, l.key.segmentPath(seg.name()), func(fd reactor.FD, size int64) error {
		for size -= step; size > 0 && !l.interrupted() && !l.store.space.full; size -= step {
			f.Await(reactor.Op{Kind: reactor.Truncate, FD: fd, Size: reactor.AlignDown(size)})
			f.AwaitDelay(shrinkPause)
		}
		return nil
	})
}

func (l *Log) awaitRemoveFiles(f *reactor.Flow, seg *segment) error {
	if err := awaitRemove(f, l.key.segmentPath(seg.name())); err != nil {
		return err
	}
	return awaitRemove(f, l.key.indexPath(seg.name()))
}

// awaitSweep removes the files of segments that the log no longer has, or never got. Its checkpoint must be up to date.
func (l *Log) awaitSweep(f *reactor.Flow) error {
	l.cleanup.littered = false
	// Later files without a generation may be those of a segment that is being made.
	end, needed := l.firstUnsettled(), map[string]bool{}
	for seg := l.segments[0]; seg != end; seg = seg.next {
		needed[path.Base(l.key.segmentPath(seg.name()))] = true
		needed[path.Base(l.key.indexPath(seg.name()))] = true
		f.AwaitTurn()
	}
	limit := segmentName{offset: end.first.offset}.String()
	names, err := awaitListDir(f, l.key.dir())
	var litter []string
	for _, name := range names {
		if needed[name] {
			delete(needed, name)
		} else if match := segmentFile.FindStringSubmatch(name); match != nil && (match[1] < limit || match[2] != "") {
			litter = append(litter, name)
		}
		f.AwaitTurn()
	}
	if err != nil || len(litter) == 0 {
		return err
	}
	// Where a segment is missing, the checkpoint may be an old one, and the litter all that there is.
	for seg := l.segments[0]; seg != end; seg = seg.next {
		if file := l.key.segmentPath(seg.name()); needed[path.Base(file)] {
			return &Damage{File: file, Reason: "it is missing"}
		}
		f.AwaitTurn()
	}
	err = awaitSyncDir(f, l.key.dir()) // an earlier process may have died just after renaming its checkpoint
	for _, name := range litter {
		if err == nil {
			err = awaitRemove(f, l.key.pathOf(name))
		}
	}
	l.store.space.check()
	return err
}
