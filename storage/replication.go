package storage

import (
	"errors"

	"pandad/reactor"
)

// Consensus is the Machine of a log that may be replicated. Such a log's durable entries are not final until Commit
// says so: readers do not see them, their segments do not settle, and AwaitCut can take them back.
type Consensus interface {
	Machine
	// Noted takes a durable Note, in its place among the entries, live or in replay.
	Noted(body []byte) error
	// Recommit says in replay that so many entries had been committed.
	Recommit(entries uint64)
	// SnapshotConsensus and RestoreConsensus are for what the Machine's own snapshot leaves out.
	SnapshotConsensus(dst []byte) []byte
	RestoreConsensus(snapshot []byte) error
}

type replication struct {
	// committed has no position.
	committed point
	// damage is in a segment. It fails reads from disk, but not appends, until a Copy replaces the segments.
	damage *Damage
	// rewinding keeps everything from the files while the log in memory is not the one that they hold.
	rewinding bool
	rewinds   uint32
	// Compaction waits for another replica: while it has fewer entries than slowest, or copies until copiedUntil.
	slowest                uint64
	slowUntil, copiedUntil int64
}

// note waits for the journal. It follows the entries before at.
type note struct {
	at   point
	body []byte
}

var errNotReplicated = errors.New("it belongs to a replicated log")

func (l *Log) consensus() (Consensus, error) {
	if c, ok := l.machine.(Consensus); ok {
		return c, nil
	}
	return nil, errNotReplicated
}

// Commit makes the first entries, which end at offset, final. From the first call on, no others are.
func (l *Log) Commit(entries uint64, offset int64) {
	if l.replica == nil {
		l.replica = new(replication)
	}
	l.replica.committed = point{offset: offset, index: entries}
	if len(l.segments) > 1 && l.hasUnsettled() && !l.store.checkpoints.replaying && !l.deleted() {
		l.want(wantWriteback)
	}
}

// final reports whether nothing before p can be cut.
func (l *Log) final(p point) bool { return l.replica == nil || p.index <= l.replica.committed.index }

// trail is what a record that ends at end says of the committed entries: one more than it is ahead of them, or 0.
func (l *Log) trail(end point) uint16 {
	if l.replica == nil || end.index-l.replica.committed.index >= 1<<16-1 {
		return 0
	}
	return uint16(end.index-l.replica.committed.index) + 1
}

// Note journals body, which is small and now the log's, after the entries so far. The log must be open.
func (l *Log) Note(body []byte) {
	l.notes().Push(note{l.active().appended, body})
	l.appendedAt = l.store.shard.Now()
	l.readyNotes()
}

func (l *Log) notes() *reactor.Queue[note] {
	if l.noting == nil {
		l.noting = new(reactor.Queue[note])
	}
	return l.noting
}

func (l *Log) hasNotes() bool { return l.noting != nil && l.noting.Len() > 0 }

// readyNotes brings the last block back, since any record calls for a snapshot, and a snapshot holds that block.
func (l *Log) readyNotes() {
	if l.tailEvicted() {
		_ = l.startRead(readLoad, nil)
		return
	}
	l.holdPartialBlock()
	l.store.journal.markDirty(l)
}

func (l *Log) takeNote(body []byte) error {
	c, err := l.consensus()
	if err != nil {
		return err
	}
	return c.Noted(body)
}

// Err returns what keeps the log offline, if anything does.
func (l *Log) Err() error { return l.err }

// Damaged reports whether a replicated log needs a Copy of its segments.
func (l *Log) Damaged() bool { return l.replica != nil && l.replica.damage != nil }

// segmentDamaged deals with committed bytes that cannot be read back.
func (l *Log) segmentDamaged(damage *Damage) {
	switch {
	case l.replica == nil || damage.File == l.key.checkpointPath():
		l.takeOffline(damage)
	case l.replica.damage == nil:
		l.replica.damage = damage
		l.report("a replica is damaged, and needs a copy from another", damage)
		l.machine.Advanced()
	}
}

func (l *Log) rewinding() bool { return l.replica != nil && l.replica.rewinding }

// Trim is AwaitTrim for an offset that the log's entries hold, so that replay finds it again.
func (l *Log) Trim(offset int64) {
	l.cleanup.trimmedTo = max(l.cleanup.trimmedTo, offset)
	l.planCleanup()
}

// WaitFor keeps compaction from the entries after the first so many, which another replica still needs one by one,
// until a time in Unix milliseconds. Zero ends that.
func (l *Log) WaitFor(entries uint64, until int64) {
	l.replica.slowest, l.replica.slowUntil = entries, until
}

// Entries returns how many were appended.
func (l *Log) Entries() uint64 { return l.active().appended.index }

// AwaitTail runs use when it may append, whatever the memory and the disk have room for.
func (l *Log) AwaitTail(f *reactor.Flow, use func()) error {
	return AwaitReady(f, func(retry reactor.Task) error {
		err := l.openTail(retry)
		if err == nil {
			use()
		}
		return err
	})
}

// awaited reports whether compaction should wait for another replica.
func (l *Log) awaited() bool {
	r, now := l.replica, l.store.shard.WallMillis()
	return r != nil && (r.copiedUntil > now || r.slowest > 0 && r.slowUntil > now && r.slowest < l.firstUnsettled().first.index)
}
