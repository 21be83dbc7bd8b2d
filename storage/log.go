package storage

import (
	"errors"
	"time"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/storage/record"
)

// Machine is the state that a log's entries build: a partition's producers, or the cluster's metadata.
type Machine interface {
	// Apply takes the next durable entry, live or in replay. The batch is borrowed for the call.
	// It is only the summary, unless the log is Essential.
	Apply(index uint64, batch record.Batch)
	// Advanced follows a run of Apply calls.
	Advanced()
	// Snapshot appends the state that the applied entries have built.
	Snapshot(dst []byte) []byte
	// Restore takes a snapshot, before any Apply. The bytes are borrowed for the call.
	Restore(snapshot []byte) error
}

// Options are a log's settings.
type Options struct {
	// SegmentBytes is the size at which a new segment starts.
	SegmentBytes int64
	// Essential marks the metadata log. It takes appends on a full disk, and its Machine gets whole batches, of at most
	// MaxEssentialBatch bytes. Its snapshot is all that it needs, so full segments are deleted.
	Essential bool
	// Policy says which records to remove. Nil keeps all.
	Policy *Policy
}

// MaxEssentialBatch is a batch size that fits the smallest journal write.
const MaxEssentialBatch = 8 << 10

// Log is a sequence of record batches. An entry is appended, then journalled, then applied; readers see only
// applied entries. Its bytes are durable in segment files up to a block boundary, and held in the tail from there.
type Log struct {
	store   *Store
	key     Key
	options Options
	machine Machine
	// err refuses appends and reads: ErrDeleted or a *Damage.
	err error

	// segments is nil until the log is loaded. The last one takes appends.
	segments []*segment
	applying *segment
	tail     tail
	// durable is where the flushed part of the segment files ends, and written where the part handed to the kernel does.
	durable, written int64

	journalling *segment
	journalled  point
	// sequence numbers the log's journal records, and revision its snapshots.
	sequence, appliedSequence, revision uint64
	// inFlight counts the journal records that are not durable yet.
	inFlight       int
	dirty          reactor.Link[Log]
	dirtyIn        *reactor.List[Log]
	appendedAt     time.Duration
	lastBatchBytes int

	upkeep     upkeepState
	checkpoint checkpointState
	reading    readState
	cleanup    cleanupState
	// Both are nil in a log that was never replicated.
	replica *replication
	noting  *reactor.Queue[note]
}

// NewLog returns the log named key, without touching the disk. There may be only one for a key.
func (s *Store) NewLog(key Key, options Options, machine Machine) *Log {
	return &Log{store: s, key: key, options: options, machine: machine}
}

// Configure replaces the log's options.
func (l *Log) Configure(options Options) {
	l.options = options
	l.planCleanup()
}

// Open returns nil once the log is loaded and its Machine restored. The methods that describe the log need that.
func (l *Log) Open(retry reactor.Task) error {
	switch {
	case l.err != nil:
		return l.err
	case l.segments == nil:
		return l.startRead(readLoad, retry)
	}
	return nil
}

// AwaitOpen is Open for a flow.
func (l *Log) AwaitOpen(f *reactor.Flow) error { return AwaitReady(f, l.Open) }

// AwaitReady calls try until it returns something other than ErrPending. It calls it from the retry task itself,
// before anything can evict what try was waiting for.
func AwaitReady(f *reactor.Flow, try func(retry reactor.Task) error) error {
	var retry reactor.TaskFunc
	var err error
	retry = func() {
		err = try(retry)
		f.Wake()
	}
	for err = try(retry); errors.Is(err, ErrPending); {
		f.AwaitWake()
	}
	return err
}

// Key returns the log's name.
func (l *Log) Key() Key { return l.key }

// StartOffset returns the first offset that the log holds.
func (l *Log) StartOffset() int64 { return max(l.segments[0].first.offset, l.cleanup.trimmedTo) }

// EndOffset returns the offset after the last entry that is applied and committed.
func (l *Log) EndOffset() int64 {
	if l.replica != nil {
		return l.replica.committed.offset
	}
	return l.applying.applied.offset
}

// NextOffset returns the base offset that the next appended batch must have.
func (l *Log) NextOffset() int64 { return l.active().appended.offset }

// AppliedIndex returns the index of the last applied entry.
func (l *Log) AppliedIndex() uint64 { return l.applying.applied.index }

// MaxTimestamp returns the greatest timestamp of the applied entries, or NoTime.
func (l *Log) MaxTimestamp() int64 {
	greatest := int64(NoTime)
	for _, seg := range l.segments {
		greatest = max(greatest, seg.applied.maxTime)
	}
	return greatest
}

// Size returns the bytes of the applied entries that the log still stores.
func (l *Log) Size() (bytes int64) {
	for _, seg := range l.segments {
		bytes += seg.size()
	}
	return bytes
}

func (l *Log) active() *segment { return l.segments[len(l.segments)-1] }

// Admit returns nil if Append may be called now.
func (l *Log) Admit(retry reactor.Task) error {
	if err := l.openTail(retry); err != nil || l.options.Essential {
		return err
	}
	s := l.store
	if err := s.space.admit(); err != nil {
		if errors.Is(err, ErrPending) {
			s.held.Push(retry)
		}
		return err
	}
	if s.shard.Memory.Unwritten.Room() <= 0 {
		s.held.Push(retry)
		s.checkpoints.schedule()
		return ErrPending
	}
	return nil
}

// openTail is Open that also brings back the last, partial block, which an idle log leaves in its checkpoint.
func (l *Log) openTail(retry reactor.Task) error {
	if err := l.Open(retry); err != nil {
		return err
	}
	if l.tailEvicted() {
		return l.startRead(readLoad, retry)
	}
	return nil
}

// Append copies batch, whose base offset is NextOffset, to the end of the log, and returns its entry's index.
// The Machine applies it once it is durable.
func (l *Log) Append(batch record.Batch) uint64 {
	seg := l.active()
	if size := seg.filePos(seg.appended.pos); size > 0 && size+int64(len(batch)) > l.options.SegmentBytes {
		l.padTail()
		seg = l.roll()
	}
	l.lastBatchBytes = len(batch)
	l.appendToTail(seg.appended.pos, batch)
	seg.appended = seg.appended.after(batch)
	l.appendedAt = l.store.shard.Now()
	l.store.space.credit -= int64(len(batch))
	l.store.journal.markDirty(l)
	return seg.appended.index
}

func (l *Log) roll() *segment {
	full := l.active()
	start := full.appended
	start.pos = reactor.AlignUp(start.pos)
	full.next = newSegment(start, l.store.tuning.IndexInterval)
	l.segments = append(l.segments, full.next)
	return full.next
}

// applyThrough applies the tail's entries up to the position end in seg.
func (l *Log) applyThrough(seg *segment, end int64) {
	l.applying = seg
	for seg.applied.pos < end {
		batch := l.tailSummary(seg.applied.pos)
		if l.options.Essential {
			batch = l.tailBytes(seg.applied.pos, batch.Size())
		}
		l.apply(batch)
	}
}

// apply is the one way by which an entry takes effect, live or in replay.
func (l *Log) apply(batch record.Batch) {
	l.applying.apply(batch, l.store.shard.WallMillis())
	l.machine.Apply(l.applying.applied.index, batch)
}

// takeOffline refuses further appends and reads. Nothing is cut: a restart finds the files as they are.
func (l *Log) takeOffline(damage *Damage) {
	if l.err != nil {
		return
	}
	l.err = damage
	l.report("a partition is offline, because its data is damaged", damage)
	if l.replica != nil && !l.store.checkpoints.replaying {
		l.machine.Advanced()
	}
	l.wakeWatchers()
}

func (l *Log) report(message string, damage *Damage) {
	l.store.shard.Log.Error(message,
		zap.Stringer("partition", l.key), zap.String("file", damage.File),
		zap.Int64("position", damage.Position), zap.String("reason", damage.Reason))
}
