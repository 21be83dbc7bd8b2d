package storage

import (
	"time"

	"pandad/reactor"
)

const (
	// maxCommits bounds the journal writes in flight. Appends that arrive meanwhile share the next one.
	maxCommits = 2
	// Only a small commit that is overlapAfter old gets company: the disk is then slow to flush. Otherwise another
	// commit costs more CPU and device work than it saves waiting.
	overlapAfter = 500 * time.Microsecond
	// witnessDelay is how long an idle journal waits for a write that would vouch for the last one anyway.
	witnessDelay = 50 * time.Millisecond
)

// journal decides when to commit, and acknowledges commits in order.
type journal struct {
	store *Store
	ring  ring
	salt  uint64

	// These are the logs with something to journal, in order of arrival. Those that are restating have a snapshot.
	essential, restating, dirty reactor.List[Log]
	commits                     reactor.Queue[*commit]
	spareCommits                reactor.Spares[commit]
	spareWrites                 reactor.Spares[diskWrite]
	scheduled                   bool

	// head is the stream position of the next write, and durable the end of the acknowledged ones.
	head, durable int64
	// witnessed is the end of the writes that an acknowledged one vouches for.
	witnessed int64
	// recordsEnd is the end of the last write that had records, and latest the header of the last write.
	recordsEnd int64
	latest     writeHeader
	// witness was armed when head was witnessAfter.
	witness      reactor.Timer
	witnessAfter int64
	witnessDue   bool
	drainer      *reactor.Flow
}

func (j *journal) init(store *Store) {
	j.store, j.ring.store = store, store
	j.witness.Task = reactor.TaskFunc(func() {
		j.witnessDue = true
		j.schedule()
	})
}

func (j *journal) markDirty(l *Log) {
	list := &j.dirty
	if l.options.Essential {
		list = &j.essential
	} else if l.checkpoint.restating != nil {
		list = &j.restating
	}
	if l.dirtyIn != list {
		l.markClean()
		l.dirtyIn = list
		list.PushBack(&l.dirty, l)
	}
	j.schedule()
}

func (l *Log) markClean() {
	if l.dirtyIn != nil {
		l.dirtyIn.Remove(&l.dirty)
		l.dirtyIn = nil
	}
}

func (j *journal) waiting() int { return j.essential.Len() + j.restating.Len() + j.dirty.Len() }

// behind reports that appends should wait for checkpoints while the ring still has room for their snapshots.
// In a full ring each would need a file, which is far slower, and the ring would stay full.
func (j *journal) behind() bool {
	s := j.store
	return j.head-j.oldest() > int64(s.tuning.JournalBytes/4*3) && len(s.checkpoints.running) > 0 && !s.space.full
}

func (j *journal) schedule() {
	if !j.scheduled {
		j.scheduled = true
		j.store.shard.AtTurnEnd(j)
	}
}

// Run commits what this turn appended.
func (j *journal) Run() {
	j.scheduled = false
	if j.store.failed {
		return
	}
	for more := true; more && j.mayCommit(); {
		more = j.commitOnce()
	}
	j.ring.growIfNeeded()
	j.store.checkpoints.start()
	if j.commits.Len() > 0 {
		return
	}
	// Only a new write puts the witness off. Run also follows every checkpoint, and those may go on for minutes.
	if j.needsWitness() && !j.witnessDue && (j.witnessAfter != j.head || !j.witness.Armed()) {
		j.witnessAfter = j.head
		j.store.shard.Arm(&j.witness, witnessDelay)
	}
	if j.drainer != nil {
		j.drainer.Wake()
	}
}

func (j *journal) mayCommit() bool {
	if j.commits.Len() == 0 {
		return true
	}
	first := j.commits.At(0)
	return j.commits.Len() < maxCommits && first.bytes < j.store.tuning.BypassBytes && j.store.shard.Now()-first.submittedAt >= overlapAfter
}

// oldest returns the position before which recovery needs nothing.
func (j *journal) oldest() int64 { return j.store.checkpoints.oldestPin(j.durable) }

// needsWitness reports whether a write without records would tell recovery something new.
func (j *journal) needsWitness() bool {
	return j.latest.durable < j.recordsEnd || j.latest.oldest < min(j.oldest(), j.recordsEnd)
}

// commitOnce starts a write if there is something to write and room for it, and reports whether to try another.
func (j *journal) commitOnce() bool {
	j.ring.advance()
	if j.waiting() == 0 && !j.witnessDue && !j.ring.starved() {
		return false
	}
	c := j.newCommit()
	fitted := c.gather(&j.essential, claimEssential) && c.gather(&j.restating, claimData) && (j.behind() || c.gather(&j.dirty, claimData))
	if !fitted && j.ring.room(claimData) < j.store.tuning.maxWrite() {
		j.ring.wantsNext = true
	}
	if len(c.entries) > 0 || j.wantsBareWrite() {
		j.submit(c)
		return true
	}
	j.recycle(c)
	return j.ring.advance()
}

// wantsBareWrite decides on a write without records: a witness, or one that frees a file for waiting commits.
func (j *journal) wantsBareWrite() bool {
	if j.commits.Len() > 0 {
		return false
	}
	if j.ring.wantsNext && j.ring.frees(j.oldest()) && j.ring.room(claimLastBlock) > 0 {
		return true
	}
	if j.witnessDue = j.witnessDue && j.needsWitness(); j.witnessDue && j.ring.room(claimEssential) == 0 {
		j.ring.wantsNext = true
		return false
	}
	return j.witnessDue
}

func (j *journal) submit(c *commit) {
	file := j.ring.current
	c.header.length, c.header.oldest, c.header.durable = len(c.data), j.oldest(), j.durable
	c.header.put(c.data)
	padded := c.data[:c.header.padded()]
	clear(padded[len(c.data):])

	write := c.newWrite(file.fd, int64(file.used))
	write.op.Vec = append(write.op.Vec, padded)
	write.path = file.path
	j.store.shard.Submit(&write.op)

	j.head += c.header.padded()
	file.used, file.end = file.used+len(padded), j.head
	j.latest, j.witnessDue = c.header, false
	if len(c.entries) > 0 {
		j.recordsEnd = j.head
	}
	c.submittedAt, c.bytes = j.store.shard.Now(), c.bytes+len(padded)
	j.commits.Push(c)
}

// acknowledge finishes the commits that are durable and have none before them that is not:
// recovery stops at the first torn write.
func (j *journal) acknowledge() {
	for !j.store.failed && j.commits.Len() > 0 && j.commits.At(0).pending == 0 {
		c := j.commits.Pop()
		j.durable, j.witnessed = c.header.at+c.header.padded(), c.header.durable
		j.ring.recycle(c.header.oldest)
		if c.appends {
			j.store.stats.CommitTime.Observe(j.store.shard.Now() - c.submittedAt)
			j.store.stats.CommitBytes.Observe(c.bytes)
		}
		for i := range c.entries {
			c.entries[i].finish()
		}
		j.recycle(c)
		j.schedule()
	}
}

// CommitAge returns for how long the oldest unfinished commit has been with the disk.
func (s *Store) CommitAge() time.Duration {
	if s.journal.commits.Len() == 0 {
		return 0
	}
	return s.shard.Now() - s.journal.commits.At(0).submittedAt
}

// AwaitDrained returns when every append so far is durable and witnessed.
func (s *Store) AwaitDrained(f *reactor.Flow) {
	j := &s.journal
	j.drainer = f
	for j.waiting()+j.commits.Len() > 0 || j.latest.durable < j.recordsEnd {
		if !j.witnessDue {
			j.witnessDue = true
			j.schedule()
		}
		f.AwaitWake()
	}
	j.drainer = nil
}
