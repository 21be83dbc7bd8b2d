package storage

import (
	"errors"
	"time"

	"pandad/reactor"
)

const (
	// tidyFlows is how many logs may end or remove segments at once. One at a time is compacted, which bounds the memory.
	tidyFlows = 8
	// clockCheck bounds a wait for a time of day, since the clock may be set.
	clockCheck = time.Minute
	// shortageDelay puts off a compaction that has no disk space.
	shortageDelay = 30 * time.Second
	// awaitedDelay puts off one that another replica is not ready for.
	awaitedDelay = time.Second
)

// janitor starts retention and compaction when they are due. It has one timer for all logs.
type janitor struct {
	store *Store
	// logs have something due, none of it before next.
	logs  reactor.List[Log]
	next  int64
	timer reactor.Timer

	rounds, tidiers, compactor *reactor.Crew
	// lookedAt is when the last round began.
	lookedAt time.Duration
	looking  bool
}

// cleaned is what retention and compaction have done to a log. It is part of the snapshot.
type cleaned struct {
	// Records below trimmedTo are deleted. Below compactedTo, no key has two.
	trimmedTo, compactedTo int64
	tombstones             []tombstoneAge
}

type cleanupState struct {
	cleaned
	link reactor.Link[Log]
	due  int64
	// replanAt is the position at which appends may change due.
	replanAt int64
	// unheld is how far below NoHold the log is held.
	unheld int64
	// notBefore follows a shortage of space.
	notBefore int64
	// littered says that there may be files which the log no longer has.
	littered bool
	// busy says that a flow has the log's settled segments to itself.
	busy                         bool
	tidyQueued, compactionQueued bool
}

func (j *janitor) init(store *Store) {
	group := store.shard.NewGroup("cleanup", 25)
	*j = janitor{store: store, next: never, rounds: group.NewCrew(1), tidiers: group.NewCrew(tidyFlows), compactor: group.NewCrew(1)}
	j.timer.Task = reactor.TaskFunc(func() {
		j.looking = true
		j.rounds.Add(j)
	})
}

func (j *janitor) arm() {
	if s := j.store.shard; !j.looking && j.next != never {
		wait := time.Duration(min(max(0, j.next-s.WallMillis()), clockCheck.Milliseconds())) * time.Millisecond
		s.Arm(&j.timer, max(wait, j.lookedAt+j.store.tuning.CleanupPause-s.Now()))
	}
}

// Work looks at every log that has something due, if the first of them has.
func (j *janitor) Work(f *reactor.Flow) {
	if now := j.store.shard.WallMillis(); j.next <= now {
		j.next, j.lookedAt = never, j.store.shard.Now()
		for left := j.logs.Len(); left > 0 && j.logs.Len() > 0; left-- {
			if l := j.logs.Front(); l.cleanup.due <= now {
				j.logs.Remove(&l.cleanup.link)
				l.cleanup.tidyQueued = true
				j.tidiers.Add((*tidyJob)(l))
			} else {
				j.logs.PushBack(&l.cleanup.link, l)
				j.next = min(j.next, l.cleanup.due)
			}
			f.AwaitTurn()
		}
	}
	j.looking = false
	j.arm()
}

// errInterrupted ends the cleanup of a log that is deleted, damaged or moving, or has a new policy.
var errInterrupted = errors.New("interrupted")

var errAwaited = errors.New("another replica is behind")

func (l *Log) interrupted() bool {
	return l.err != nil || l.upkeep.leaving || l.store.failed || l.rewinding() || l.Damaged()
}

// planCleanup follows whatever may make retention or compaction due sooner. A plan that is too early is harmless.
func (l *Log) planCleanup() {
	c, j, p := &l.cleanup, &l.store.janitor, l.options.Policy
	c.replanAt = never
	if p == nil || l.segments == nil || l.interrupted() || l.store.checkpoints.replaying || c.busy || c.tidyQueued {
		return
	}
	size, end := l.Size(), l.applying.applied.pos
	if c.due = l.tidyDue(size); !c.compactionQueued {
		c.due = min(c.due, max(c.notBefore, l.compactionDue()))
	}
	if l.applying.size() == 0 {
		c.replanAt = end + 1
	} else if oldest := l.segments[0]; oldest.settled && p.RetentionBytes > size-oldest.size() {
		c.replanAt = later(end, p.RetentionBytes-(size-oldest.size()))
	}
	if c.due == never {
		j.logs.Remove(&c.link)
		return
	}
	if !c.link.Linked() {
		j.logs.PushBack(&c.link, l)
	}
	if c.due < j.next {
		j.next = c.due
		j.arm()
	}
}

// awaitCleaning runs work alone on the log, and deals with its failure.
func (l *Log) awaitCleaning(f *reactor.Flow, work func(*reactor.Flow) error) {
	c := &l.cleanup
	if l.interrupted() {
		return
	}
	c.busy = true
	l.store.janitor.logs.Remove(&c.link)
	err := work(f)
	switch damage, damaged := errors.AsType[*Damage](err); {
	case err == nil, errors.Is(err, errInterrupted), errors.Is(err, ErrDeleted):
	case damaged:
		l.segmentDamaged(damage)
	case errors.Is(err, errAwaited):
		c.notBefore = l.store.shard.WallMillis() + awaitedDelay.Milliseconds()
	case outOfSpace(err):
		l.store.space.ranOut()
		c.notBefore = l.store.shard.WallMillis() + shortageDelay.Milliseconds()
	default:
		l.store.fail(err)
	}
	c.busy = false
	l.wakeWatchers()
	l.planCleanup()
}

type tidyJob Log

func (job *tidyJob) Work(f *reactor.Flow) {
	l := (*Log)(job)
	c, s := &l.cleanup, l.store
	if c.tidyQueued = false; c.busy {
		return // a compaction has begun, and plans again when it ends
	}
	l.awaitCleaning(f, func(f *reactor.Flow) error {
		err := l.awaitTidy(f)
		if err == nil && !c.compactionQueued && max(c.notBefore, l.compactionDue()) <= s.shard.WallMillis() {
			c.compactionQueued = true
			s.janitor.compactor.Add((*compactionJob)(l))
		}
		return err
	})
}

type compactionJob Log

func (job *compactionJob) Work(f *reactor.Flow) {
	l := (*Log)(job)
	l.awaitUntil(f, func() bool { return !l.cleanup.busy })
	l.cleanup.compactionQueued = false
	l.awaitCleaning(f, l.awaitCompaction)
}
