// Package storage keeps logs durable: a journal per shard for the commit path, and segments per log for the
// long term. A Store and its Logs are used only on their shard. docs/storage-format.md describes the files.
//
// An appended batch is copied to its log's tail in memory (log.go, tail.go). At the end of the turn one commit
// gathers all logs' new bytes into one journal write (commit.go). Once that is flushed the batches are applied
// and readable (read.go). In the background tails move to segments (writeback.go) and checkpoints free the
// journal (checkpoint.go), while a janitor applies retention and compaction (janitor.go).
// After a crash the journals are scanned (scan.go) and replayed (recovery.go).
package storage

import (
	"errors"
	"fmt"

	"pandad/reactor"
	"pandad/shard"
)

// Flows that may run at once. Other logs wait their turn. Most upkeep flows wait for a commit to carry their snapshot;
// few at a time may write, because commits queue behind them on the device.
const (
	upkeepFlows   = 256
	upkeepWriters = 16
	readFlows     = 16
)

var (
	// ErrPending means "not yet": the task that the caller passed runs once when it is worth asking again.
	ErrPending = errors.New("pending")
	// ErrDiskFull refuses an append while the volume has no more than the store's reserve.
	ErrDiskFull = errors.New("the disk is full")
	// ErrDeleted is the answer of a log that is being deleted.
	ErrDeleted = errors.New("the log is deleted")
)

// Damage is acknowledged data that cannot be read back as it was written.
type Damage struct {
	// File is relative to the data directory.
	File     string
	Position int64
	Reason   string
}

func (d *Damage) Error() string {
	return fmt.Sprintf("%s is damaged at byte %d: %s", d.File, d.Position, d.Reason)
}

// Store is one shard's storage.
type Store struct {
	shard     *shard.Shard
	tuning    Tuning
	onFailure func(error)
	failed    bool
	stats     Stats

	journal     journal
	checkpoints checkpointer
	space       space
	cache       cache
	files       openFiles
	janitor     janitor

	background *reactor.Group
	upkeep     *reactor.Crew
	writers    reactor.Gate
	reads      *reactor.Crew
	// held are appends waiting for memory or for word of free space. A log has at most one here.
	held         reactor.Queue[reactor.Task]
	releasing    bool
	housekeeping reactor.Timer
	// joined holds a header or batch that straddles two chunks, until the next one does.
	joined []byte
}

// NewStore returns the store of s. It takes appends once a Recovery has finished.
// onFailure is called at most once, when a write or flush has failed; the store then acknowledges nothing more.
func NewStore(s *shard.Shard, tuning Tuning, onFailure func(error)) *Store {
	store := &Store{shard: s, tuning: tuning, onFailure: onFailure, background: s.NewGroup("checkpoint", 50)}
	store.upkeep = store.background.NewCrew(upkeepFlows)
	store.writers.Free = upkeepWriters
	store.reads = s.NewGroup("cold read", 50).NewCrew(readFlows)
	store.housekeeping.Task = reactor.TaskFunc(store.keepHouse)
	store.journal.init(store)
	store.janitor.init(store)
	store.checkpoints.store = store
	store.space.store = store
	store.cache.store = store
	store.files.store = store
	return store
}

func (s *Store) fail(err error) {
	if !s.failed {
		s.failed = true
		s.onFailure(err)
	}
}

// canAnswerHeld reports whether a held append could be admitted or refused.
func (s *Store) canAnswerHeld() bool { return s.shard.Memory.Unwritten.Room() > 0 || s.space.full }

// releaseHeld lets waiting appends ask again, after the caller has returned.
func (s *Store) releaseHeld() {
	if s.held.Len() > 0 && !s.releasing && s.canAnswerHeld() {
		s.releasing = true
		s.shard.Defer((*releaseTask)(s))
	}
}

type releaseTask Store

// Run goes oldest first and stops when the memory is taken: waking every log for each freed chunk is quadratic.
func (task *releaseTask) Run() {
	s := (*Store)(task)
	s.releasing = false
	for waiting := s.held.Len(); waiting > 0 && s.canAnswerHeld(); waiting-- {
		s.held.Pop().Run()
	}
	if s.held.Len() > 0 {
		s.checkpoints.schedule()
	}
}

// tidySoon arms the store's only periodic timer, which stops once nothing is left to give up.
func (s *Store) tidySoon() {
	if !s.housekeeping.Armed() {
		s.shard.Arm(&s.housekeeping, s.tuning.IdleAfter/8)
	}
}

func (s *Store) keepHouse() {
	s.checkpoints.schedule()
	expired := s.shard.Now() - s.tuning.IdleAfter
	s.cache.dropUnusedSince(expired)
	s.files.closeUnusedSince(expired)
	if cap(s.joined) > 2*MaxEssentialBatch {
		s.joined = nil // a lookup by time has copied a large batch
	}
	if s.space.full {
		s.space.check()
	}
	if s.checkpoints.pinned.Len() > 0 || !s.cache.empty() || s.files.unused.Len() > 0 || s.space.full {
		s.tidySoon()
	}
}
