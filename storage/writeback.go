package storage

import (
	"io/fs"
	"slices"

	"pandad/reactor"
)

// maxWriteback bounds one background write, because commits queue behind it on the device.
const maxWriteback = 1 << 20

type wants uint8

const (
	wantSpace      wants = 1 << iota // open the active segment and reserve space in it
	wantWriteback                    // move the tail's whole blocks to segments
	wantCheckpoint                   // take a snapshot, to free journal space
)

// upkeepState is a log's background writing. One flow at a time does it, so its steps never race.
type upkeepState struct {
	wants  wants
	queued bool
	flow   *reactor.Flow
	// writingBack keeps commits from writing to the segment.
	writingBack bool
	// reserving says that the segment is about to have more space.
	reserving bool
	// housed means that the log's directory and a checkpoint in it are durable.
	housed        bool
	hasCheckpoint bool
	// leaving says that the log is on its way to another shard.
	leaving bool
	// watchers are the flows in awaitUntil.
	watchers []*reactor.Flow
}

// awaitUntil returns once done, which it asks whenever background work on the log ends.
func (l *Log) awaitUntil(f *reactor.Flow, done func() bool) {
	u := &l.upkeep
	u.watchers = append(u.watchers, f)
	for !done() {
		f.AwaitWake()
	}
	u.watchers = slices.DeleteFunc(u.watchers, func(watcher *reactor.Flow) bool { return watcher == f })
}

func (l *Log) wakeWatchers() {
	for _, f := range l.upkeep.watchers {
		f.Wake()
	}
}

func (l *Log) want(w wants) {
	l.upkeep.wants |= w
	if !l.upkeep.queued {
		l.upkeep.queued = true
		l.store.upkeep.Add((*upkeepJob)(l))
	}
}

// unwrittenBlocks returns the applied bytes that could go to segments.
func (l *Log) unwrittenBlocks() int64 { return reactor.AlignDown(l.applying.applied.pos) - l.written }

// hasUnsettled reports whether a full segment still needs writing. They settle in order.
func (l *Log) hasUnsettled() bool {
	seg := l.firstUnsettled()
	return seg.first.pos < l.applying.first.pos && l.final(seg.appended)
}

// planUpkeep follows a commit.
func (l *Log) planUpkeep() {
	if l.deleted() {
		return
	}
	t := &l.store.tuning
	if !l.upkeep.writingBack && (l.unwrittenBlocks() >= int64(t.WritebackBytes) || l.hasUnsettled()) {
		l.want(wantWriteback)
	}
	if l.applying.applied.pos-l.checkpoint.pos >= int64(t.CheckpointBytes) {
		l.store.checkpoints.begin(l, forSpace)
	}
	if l.applying.applied.pos >= l.cleanup.replanAt {
		l.planCleanup()
	}
}

type upkeepJob Log

func (job *upkeepJob) Work(f *reactor.Flow) {
	l := (*Log)(job)
	u := &l.upkeep
	wanted := u.wants
	u.wants, u.flow = 0, f
	if wanted&wantWriteback != 0 {
		l.awaitStep(f, l.awaitWriteback)
	}
	if wanted&wantSpace != 0 {
		l.awaitStep(f, l.awaitReserve)
	}
	if wanted&wantCheckpoint != 0 {
		l.awaitCheckpoint(f)
	}
	u.queued, u.flow = false, nil
	if l.store.failed {
		return
	}
	if u.wants != 0 {
		l.want(0)
	}
	l.resumeJournalling()
	l.wakeWatchers()
}

// awaitStep runs step until it succeeds, waiting out a full disk. Any other error stops the store.
// It reports false if the step did not succeed, because of that or because the log was deleted.
func (l *Log) awaitStep(f *reactor.Flow, step func(*reactor.Flow) error) bool {
	for !l.deleted() && !l.store.failed {
		l.store.writers.AwaitEnter(f)
		err := step(f)
		l.store.writers.Leave()
		switch {
		case err == nil:
			return true
		case outOfSpace(err):
			l.store.space.ranOut()
			f.AwaitDelay(retryDelay)
		default:
			l.store.fail(err)
		}
	}
	return false
}

// awaitUseForWriting opens seg's file, making it if it holds nothing yet.
func (l *Log) awaitUseForWriting(f *reactor.Flow, seg *segment) error {
	files := &l.store.files
	if l.durable > seg.first.pos || seg.reserved > 0 {
		return files.awaitUse(f, l.key, seg, reactor.Create)
	}
	if err := l.awaitHouse(f); err != nil {
		return err
	}
	if !l.upkeep.hasCheckpoint {
		if err := l.store.awaitWriteChecked(f, l.key.checkpointPath(), appendSnapshotHeader(nil, l.key, 0, 0, 0)); err != nil {
			return err
		}
		l.upkeep.hasCheckpoint = true
	}
	if err := files.awaitUse(f, l.key, seg, reactor.Create); err != nil {
		return err
	}
	err := awaitSyncDir(f, l.key.dir())
	if err != nil {
		files.release(seg)
	}
	return err
}

// awaitHouse makes the log's directory.
func (l *Log) awaitHouse(f *reactor.Flow) error {
	if l.upkeep.housed {
		return nil
	}
	err := awaitMakeDir(f, l.key.dir())
	if err == nil && l.upkeep.hasCheckpoint {
		err = awaitSyncDir(f, l.key.dir()) // an earlier process may have died just after its rename
	}
	l.upkeep.housed = err == nil
	return err
}

// awaitSegmentOp runs op on seg's file.
func (l *Log) awaitSegmentOp(f *reactor.Flow, verb string, seg *segment, op reactor.Op) error {
	if err := l.awaitUseForWriting(f, seg); err != nil {
		return err
	}
	op.FD = seg.fd
	err := f.Await(op).Err
	l.store.files.release(seg)
	if err != nil {
		return &fs.PathError{Op: verb, Path: l.key.segmentPath(seg.name()), Err: err}
	}
	return nil
}

// reserveStep is how far ahead a segment's space is reserved. It grows with the segment, so that little is wasted.
func (l *Log) reserveStep(seg *segment) int64 {
	t := &l.store.tuning
	return min(max(2*seg.filePos(seg.appended.pos), 4*int64(t.BypassBytes)), int64(t.JournalBytes/8))
}

func (l *Log) reserveLimit(seg *segment) int64 {
	return reactor.AlignDown(max(seg.appended.pos, seg.first.pos+l.options.SegmentBytes))
}

func (l *Log) awaitReserve(f *reactor.Flow) error {
	l.upkeep.reserving = true
	defer func() {
		l.upkeep.reserving = false
		l.resumeJournalling()
	}()
	seg, space := l.applying, &l.store.space
	end := seg.appended.pos
	if step := l.reserveStep(seg); step < space.credit && seg.next == nil {
		end += step
		space.credit -= step
	}
	start, end := max(seg.reserved, l.written, seg.first.pos), min(reactor.AlignUp(end), l.reserveLimit(seg))
	if end <= start {
		// Only the file is needed.
		err := l.awaitUseForWriting(f, seg)
		if err == nil {
			l.store.files.release(seg)
		}
		return err
	}
	err := l.awaitSegmentOp(f, "allocate", seg, reactor.Op{Kind: reactor.Allocate, Offset: seg.filePos(start), Size: end - start})
	if err == nil {
		seg.reserved = end
	}
	return err
}

// awaitWriteback writes the whole blocks that are applied by now, and settles the segments that they complete.
func (l *Log) awaitWriteback(f *reactor.Flow) error {
	u := &l.upkeep
	u.writingBack = true
	for l.written != l.durable {
		f.AwaitWake()
	}
	last := l.applying
	err := l.awaitWriteBlocks(f, reactor.AlignDown(last.applied.pos))
	u.writingBack = false
	l.resumeJournalling()
	for seg := l.firstUnsettled(); err == nil && seg != last && l.final(seg.appended); seg = seg.next {
		err = l.awaitSettle(f, seg)
		l.planCleanup()
	}
	if err == nil && l.hasUnsettled() { // another segment filled meanwhile
		l.want(wantWriteback)
	}
	return err
}

func (l *Log) firstUnsettled() *segment {
	i := len(l.segments) - 1
	for i > 0 && !l.segments[i-1].settled {
		i--
	}
	return l.segments[i]
}

func (l *Log) awaitWriteBlocks(f *reactor.Flow, target int64) error {
	vec := l.store.files.vecs.Get()
	defer l.store.files.vecs.Put(vec)
	for seg := l.firstUnsettled(); l.durable < target; {
		end := min(target, l.durable+maxWriteback)
		if seg.next != nil {
			if end = min(end, seg.next.first.pos); end <= l.durable {
				seg = seg.next
				continue
			}
		}
		*vec, end = l.appendTailPieces((*vec)[:0], l.durable, end)
		write := reactor.Op{Kind: reactor.WriteSync, Vec: *vec, Offset: seg.filePos(l.durable)}
		if err := l.awaitSegmentOp(f, "write", seg, write); err != nil {
			return err
		}
		l.durable, l.written = end, end
		l.cacheTail()
	}
	return nil
}

// awaitSettle finishes a full segment, whose blocks are all written, so that Kafka's tools can read its file.
func (l *Log) awaitSettle(f *reactor.Flow, seg *segment) error {
	err := l.awaitSegmentOp(f, "truncate", seg, reactor.Op{Kind: reactor.Truncate, Size: seg.size()})
	if err == nil {
		err = l.awaitSegmentOp(f, "flush", seg, reactor.Op{Kind: reactor.Sync})
	}
	if err == nil {
		err = l.awaitStoreMarks(f, seg, len(seg.index.recent))
	}
	if err == nil {
		seg.settled, seg.index.recent = true, nil
	}
	return err
}

// awaitUnreserve gives back the space that an idle log has reserved, or that an earlier start may have.
func (l *Log) awaitUnreserve(f *reactor.Flow) error {
	seg := l.applying
	surplus := seg.reserved > l.durable || l.checkpoint.inherited && l.durable > seg.first.pos
	if !surplus || l.rewinding() || l.written != l.durable || l.durable < seg.first.pos {
		return nil
	}
	seg.reserved = l.durable
	return l.awaitSegmentOp(f, "truncate", seg, reactor.Op{Kind: reactor.Truncate, Size: seg.filePos(l.durable)})
}
