package storage

import (
	"slices"
	"time"

	"github.com/valyala/bytebufferpool"

	"pandad/reactor"
)

const (
	// Checkpoints that may be under way: when something is running short, and when nothing is.
	urgentCheckpoints    = upkeepFlows - upkeepWriters
	leisurelyCheckpoints = 2
	// journalPerLog is how much journal each active log is worth before checkpoints start. Few logs are cheap to
	// checkpoint, and then the ring stays small.
	journalPerLog = 256 << 10
)

// checkpointer frees journal space and tail memory. A log with records in the journal pins the oldest of them.
// A snapshot replaces the records, and goes either to the log's checkpoint file or, which is far cheaper for a log
// that stays active, to the journal again.
type checkpointer struct {
	store *Store
	// pinned is in order of pin.
	pinned reactor.List[Log]
	// running logs still hold their old pin.
	running []*Log
	// restatedBytes is the size of the snapshots that live in the journal.
	restatedBytes int
	// inherited counts the logs that still need the journals of earlier starts.
	inherited int
	heir      *reactor.Flow
	replaying bool
}

type checkpointCause uint8

const (
	forSpace checkpointCause = iota
	forMemory
	forAge
)

type checkpointState struct {
	link     reactor.Link[Log]
	pin      int64
	pinnedAt time.Duration
	// sequence, pos and takenInReplay describe the last snapshot.
	sequence      uint64
	pos           int64
	takenInReplay bool
	inherited     bool
	// edits counts the changes that no journal record describes, and storedEdits those that the checkpoint file has.
	// While there are editors, the log does not rest.
	edits, storedEdits uint32
	editors            int32

	running bool
	cause   checkpointCause
	oldPin  int64
	// paused keeps new appends out of the journal until those in flight are applied.
	paused bool
	// restating is a snapshot that waits for a commit, and restated says that its commit is durable.
	restating     []byte
	restated      bool
	restatedBytes int
}

// pin notes that l has a record at the journal position at.
func (c *checkpointer) pin(l *Log, at int64) {
	if state := &l.checkpoint; !state.link.Linked() {
		state.pin, state.pinnedAt = at, c.store.shard.Now()
		c.pinned.PushBack(&state.link, l)
		c.store.tidySoon()
	}
}

// oldestPin returns the lowest pin, or limit if that is lower.
func (c *checkpointer) oldestPin(limit int64) int64 {
	if first := c.pinned.Front(); first != nil {
		limit = min(limit, first.checkpoint.pin)
	}
	for _, l := range c.running {
		limit = min(limit, l.checkpoint.oldPin)
	}
	return limit
}

// schedule calls start at the end of the turn.
func (c *checkpointer) schedule() { c.store.journal.schedule() }

// start begins checkpoints, oldest pin first, for as long as there is a cause.
func (c *checkpointer) start() {
	if c.store.journal.ring.starved() {
		for _, l := range c.running {
			if l.checkpoint.restating != nil {
				l.upkeep.flow.Wake()
			}
		}
	}
	for l := c.pinned.Front(); l != nil && !l.checkpoint.running; l = c.pinned.Front() {
		cause, limit := c.causeFor(l)
		if len(c.running) >= limit {
			return
		}
		c.begin(l, cause)
	}
}

// causeFor says why the log with the oldest pin needs a checkpoint, and how many may run for that cause.
func (c *checkpointer) causeFor(l *Log) (checkpointCause, int) {
	s := c.store
	unwritten, ring := s.shard.Memory.Unwritten, s.tuning.JournalBytes
	allowed := min(max(c.pinned.Len()*journalPerLog, ring/16), ring/2)
	switch {
	case unwritten.Room() < unwritten.Limit()/4:
		return forMemory, upkeepWriters
	case c.replaying:
		return forSpace, 0
	case s.journal.ring.starved() && s.journal.ring.full.Len() > 0, s.journal.head-l.checkpoint.pin > int64(allowed):
		return forSpace, urgentCheckpoints
	case s.space.full:
		return forSpace, 0
	case l.checkpoint.inherited:
		return forSpace, urgentCheckpoints
	case s.shard.Now()-l.checkpoint.pinnedAt >= s.tuning.IdleAfter:
		return forAge, leisurelyCheckpoints
	}
	return forSpace, 0
}

func (c *checkpointer) begin(l *Log, cause checkpointCause) {
	state := &l.checkpoint
	if state.running || !state.link.Linked() {
		return
	}
	state.running, state.cause, state.oldPin = true, cause, state.pin
	c.pinned.Remove(&state.link)
	c.running = append(c.running, l)
	l.want(wantCheckpoint)
}

// settleInheritance notes that l no longer needs old journals.
func (c *checkpointer) settleInheritance(l *Log) {
	if l.checkpoint.inherited {
		l.checkpoint.inherited = false
		if c.inherited--; c.inherited == 0 && c.heir != nil {
			c.heir.Wake()
		}
	}
}

func (c *checkpointer) setRestatedBytes(l *Log, size int) {
	c.restatedBytes += size - l.checkpoint.restatedBytes
	l.checkpoint.restatedBytes = size
}

// atRest reports whether the log's files hold all of it, with less than a block in the checkpoint.
func (l *Log) atRest() bool {
	state := &l.checkpoint
	return !state.link.Linked() && !state.running && state.editors == 0 && !l.hasUnjournalled() &&
		l.active().appended.pos-l.durable < reactor.BlockSize
}

func (l *Log) awaitCheckpoint(f *reactor.Flow) {
	c, state := &l.store.checkpoints, &l.checkpoint
	if !l.awaitSnapshot(f) && !l.deleted() {
		return // the store has failed, and the pin stays
	}
	state.running = false
	l.store.stats.Checkpoints++
	at := slices.Index(c.running, l)
	c.running = slices.Delete(c.running, at, at+1)
	if !state.takenInReplay {
		c.settleInheritance(l)
	}
	if !l.deleted() {
		l.restOrPin()
	}
	c.schedule()
}

// restOrPin makes sure that a log whose tail cannot be evicted gets a checkpoint, even if no record pins it.
func (l *Log) restOrPin() {
	if !l.checkpoint.running && !l.hasUnjournalled() && (l.checkpoint.inherited || !l.atRest()) {
		l.store.checkpoints.pin(l, l.store.journal.head)
	}
	l.cacheTail()
}

// awaitSnapshot makes a snapshot durable and reports whether it did.
func (l *Log) awaitSnapshot(f *reactor.Flow) bool {
	s, state := l.store, &l.checkpoint
	// A log that has not moved since its last snapshot would otherwise go round the journal for ever.
	active := state.inherited || l.sequence > state.sequence && s.shard.Now()-l.appendedAt < s.tuning.IdleAfter
	dropsSegments := l.options.Essential && len(l.segments) > 1
	restate := active && state.cause != forMemory && !s.journal.ring.starved() && !dropsSegments

	if unwritten := l.unwrittenBlocks(); l.hasUnsettled() || unwritten > s.tuning.smallTail() || unwritten > 0 && !restate {
		if !l.awaitStep(f, l.awaitWriteback) {
			return false
		}
	}
	if l.storableMarks(l.firstUnsettled()) > 0 && !l.awaitStep(f, l.awaitStoreWholeBlocks) || (!active || state.inherited) && !l.awaitStep(f, l.awaitUnreserve) {
		return false
	}

	state.paused = true
	for l.inFlight > 0 {
		f.AwaitWake()
	}
	state.paused = false
	if l.deleted() {
		return false
	}
	scratch := bytebufferpool.Get()
	defer bytebufferpool.Put(scratch)
	scratch.B = l.appendSnapshot(scratch.B)
	edits := state.edits
	s.checkpoints.pinned.Remove(&state.link)
	state.sequence, state.pos, state.takenInReplay = l.appliedSequence, l.applying.applied.pos, s.checkpoints.replaying
	l.tail.growth /= 2
	if !active {
		l.tail.growth = 0
	}

	if restate && l.awaitRestate(f, scratch.B) {
		return true
	}
	l.resumeJournalling()
	return l.awaitCheckpointFile(f, scratch.B, edits)
}

func (l *Log) awaitStoreWholeBlocks(f *reactor.Flow) error {
	if seg := l.firstUnsettled(); l.storableMarks(seg) > 0 {
		return l.awaitStoreMarks(f, seg, l.storableMarks(seg))
	}
	return nil
}

// awaitRestate journals a snapshot, unless the journal cannot spare the room.
func (l *Log) awaitRestate(f *reactor.Flow, snapshot []byte) bool {
	s, state := l.store, &l.checkpoint
	c := &s.checkpoints
	if len(snapshot) > min(s.tuning.maxWrite(), journalPerLog)/2 || c.restatedBytes-state.restatedBytes+len(snapshot) > s.tuning.JournalBytes/4 {
		return false
	}
	c.setRestatedBytes(l, len(snapshot))
	state.restating, state.restated = snapshot, false
	s.journal.markDirty(l)
	for !state.restated {
		if state.restating != nil && (s.journal.ring.starved() || l.deleted()) {
			state.restating = nil
			return false
		}
		f.AwaitWake()
	}
	return true
}

func (l *Log) awaitCheckpointFile(f *reactor.Flow, snapshot []byte, edits uint32) bool {
	settled := slices.Index(l.segments, l.firstUnsettled())
	l.store.checkpoints.setRestatedBytes(l, 0)
	written := l.awaitStep(f, func(f *reactor.Flow) error {
		if err := l.awaitHouse(f); err != nil {
			return err
		}
		return l.store.awaitWriteChecked(f, l.key.checkpointPath(), snapshot)
	})
	if !written {
		return false
	}
	l.upkeep.hasCheckpoint, l.checkpoint.storedEdits = true, edits
	if l.options.Essential {
		return l.awaitStep(f, func(f *reactor.Flow) error { return l.awaitDropSegments(f, &settled) })
	}
	return true
}
