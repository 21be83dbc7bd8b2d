package storage

import (
	"errors"
	"slices"

	"pandad/reactor"
)

func (l *Log) deleted() bool { return l.err != nil && errors.Is(l.err, ErrDeleted) }

// Abandon refuses further work and forgets the appends that no commit has taken. AwaitRelease must follow.
func (l *Log) Abandon() {
	l.err = ErrDeleted
	l.markClean()
	l.store.janitor.logs.Remove(&l.cleanup.link)
	if l.upkeep.flow != nil {
		l.upkeep.flow.Wake()
	}
	l.wakeWatchers()
}

// AwaitRelease frees the memory, files and journal space of an abandoned log, once the kernel is done with them.
func (l *Log) AwaitRelease(f *reactor.Flow) {
	s := l.store
	l.awaitUntil(f, func() bool {
		return l.inFlight == 0 && !l.upkeep.queued && l.reading.kind == readNothing && !l.cleanup.busy && !l.rewinding()
	})
	s.checkpoints.pinned.Remove(&l.checkpoint.link)
	s.checkpoints.setRestatedBytes(l, 0)
	s.checkpoints.settleInheritance(l)
	s.checkpoints.schedule()
	l.dropTail()
	l.forgetReads()
	for _, seg := range l.segments {
		s.forgetSegment(seg)
	}
	s.releaseHeld()
}

func (s *Store) forgetSegment(seg *segment) {
	s.files.closeSegment(seg)
	s.cache.dropIndex(&seg.index)
}

// AwaitRemove durably removes the files of the logs named by keys, none of which may be in use.
// Their records may stay in the journal, so the caller must remember not to replay them.
func (s *Store) AwaitRemove(f *reactor.Flow, keys []Key) error {
	for _, key := range keys {
		names, err := awaitListDir(f, key.dir())
		for _, name := range append(names, "") {
			if err == nil {
				err = awaitRemove(f, key.pathOf(name))
			}
		}
		if err != nil {
			return err
		}
	}
	if len(keys) == 0 {
		return nil
	}
	s.space.check()
	return awaitSyncDir(f, topicsDir)
}

// awaitDropSegments removes the first *count segments, which a durable snapshot has made needless.
func (l *Log) awaitDropSegments(f *reactor.Flow, count *int) error {
	for ; *count > 0; *count-- {
		seg := l.segments[0]
		l.awaitBetweenReads(f, func() {
			l.store.forgetSegment(seg)
			l.segments = slices.Delete(l.segments, 0, 1)
		})
		if err := l.awaitRemoveFiles(f, seg); err != nil {
			*count--
			return err
		}
	}
	return nil
}
