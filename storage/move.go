package storage

import "pandad/reactor"

// A log moves to another shard through its files. The new shard makes its own Log and calls Expect on it, the old
// one calls AwaitHandOver, and then the new one calls Arrive. Recovery needs no word of it: the checkpoint
// replaces all records in the old shard's journal.

// CanHandOver reports whether the log is healthy and the disk has room for its checkpoint.
func (l *Log) CanHandOver() bool {
	s := l.store
	return l.err == nil && l.replica == nil && !l.hasNotes() && !s.space.full && s.space.granted > int64(s.shard.Memory.Unwritten.Used())
}

// AwaitHandOver returns when the log's files hold all of it and nothing is writing to them, or when it is abandoned.
// Nobody may append meanwhile. Abandon must follow at once.
func (l *Log) AwaitHandOver(f *reactor.Flow) {
	l.upkeep.leaving = true
	l.awaitUntil(f, func() bool {
		if l.segments == nil || l.deleted() || !l.upkeep.queued && !l.cleanup.busy && l.atRest() {
			return true
		}
		l.store.checkpoints.begin(l, forMemory)
		return false
	})
}

// Expect makes everything that needs the log wait until Arrive. The log must be new.
func (l *Log) Expect() { l.reading.kind = readExpected }

// Arrive lets the log load.
func (l *Log) Arrive() {
	l.reading.kind = readLoad
	l.store.reads.Add((*readJob)(l))
}
