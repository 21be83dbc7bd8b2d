package storage

import (
	"errors"
	"fmt"
	"math"
	"slices"

	"pandad/reactor"
	"pandad/shard"
	"pandad/storage/record"
)

// Owners tells a replay whose the logs are.
type Owners interface {
	// ShardOf returns the shard that owns key, or false to leave its records alone. Any shard may call it.
	ShardOf(key Key) (int, bool)
	// LogOf returns the log of key, not yet loaded. It is called on the shard that owns key.
	LogOf(key Key) *Log
}

// replayedLog is one log's progress through its history. Only its owner uses it.
type replayedLog struct {
	*history
	owner int
	log   *Log
}

// AwaitReplay rebuilds the logs that owners claims. A log with damage goes offline, and that is no error.
func (r *Recovery) AwaitReplay(f *reactor.Flow, owners Owners) error {
	byKey := map[Key]*replayedLog{}
	byShard := make([][]*replayedLog, len(r.stores))
	for _, h := range r.logs {
		if id, ok := owners.ShardOf(h.key); ok {
			byKey[h.key] = &replayedLog{history: h, owner: id}
			byShard[id] = append(byShard[id], byKey[h.key])
		}
	}
	onOwners := func(work func(s *Store, f *reactor.Flow, logs []*replayedLog)) error {
		return r.stores[0].shard.AwaitSome(f, func(id int) bool { return len(byShard[id]) > 0 },
			func(on *shard.Shard, f *reactor.Flow) error {
				work(r.stores[on.ID], f, byShard[on.ID])
				return nil
			})
	}
	err := onOwners(func(s *Store, f *reactor.Flow, logs []*replayedLog) { s.awaitBases(f, logs, owners) })

	// Only the generations need an order. A log that moved is in two journals of one, but the checkpoint of the move
	// replaces its records in the first.
	for _, g := range r.generations {
		journals := slices.DeleteFunc(slices.Clone(r.journals), func(j *oldJournal) bool { return j.boot != g.boot || len(j.logs) == 0 })
		if err == nil {
			err = r.awaitEachJournal(f, journals, func(s *Store, f *reactor.Flow, j *oldJournal) error {
				return r.awaitReplayJournal(f, s, j, byKey)
			})
		}
	}
	if err != nil {
		return err
	}
	return onOwners(func(s *Store, _ *reactor.Flow, logs []*replayedLog) {
		for _, p := range logs {
			p.finish()
			r.replayed[s.shard.ID] = append(r.replayed[s.shard.ID], p.log)
		}
	})
}

// awaitBases reads the logs' checkpoints, several at a time.
func (s *Store) awaitBases(f *reactor.Flow, logs []*replayedLog, owners Owners) {
	running := min(readFlows, len(logs))
	for range running {
		s.shard.Control.Go(func(loader *reactor.Flow) {
			for len(logs) > 0 {
				p := logs[0]
				logs = logs[1:]
				p.log = owners.LogOf(p.key)
				p.awaitBase(loader)
			}
			running--
			f.Wake()
		})
	}
	for running > 0 {
		f.AwaitWake()
	}
}

// awaitBase loads the log from its checkpoint, unless a snapshot in a journal is newer.
func (p *replayedLog) awaitBase(f *reactor.Flow) {
	s, err := p.log.awaitReadCheckpoint(f)
	if err == nil && s.revision >= p.snapshot {
		err = p.restore(&s)
	}
	if err != nil {
		p.log.takeOffline(asDamage(err, p.key.checkpointPath(), 0))
	}
}

func (p *replayedLog) restore(s *snapshot) error {
	for _, rec := range p.damaged {
		if rec.kind == recordSnapshot && rec.index > s.revision || rec.kind != recordSnapshot && rec.sequence > s.sequence {
			return rec.damage
		}
	}
	if err := p.log.restore(s); err != nil {
		return err
	}
	if p.inSegments() {
		p.log.dropTail()
	} else {
		p.log.store.checkpoints.pin(p.log, 0)
	}
	return nil
}

// inSegments reports whether an extent is still to come. Everything before it is durable in segments already,
// so replay needs no tail until then, and never writes to a block that the journal could not restore.
func (p *replayedLog) inSegments() bool { return p.log.sequence < p.extent }

func (p *replayedLog) finish() {
	l := p.log
	if l.err == nil && (l.segments == nil || l.sequence < p.last) {
		l.takeOffline(&Damage{File: p.key.checkpointPath(), Reason: "records that should follow it are missing from the journal"})
	}
	if l.err != nil {
		l.store.checkpoints.pinned.Remove(&l.checkpoint.link)
		if !l.upkeep.queued {
			l.dropTail()
		}
		return
	}
	l.machine.Advanced()
}

// replayedRecord is a record on its way to its log's shard. Its body is borrowed from the reading shard.
type replayedRecord struct {
	journalRecord
	to       *replayedLog
	path     string
	position int64
}

// awaitReplayJournal reads j on s, and lends each file's records to their owners.
func (r *Recovery) awaitReplayJournal(f *reactor.Flow, s *Store, j *oldJournal, byKey map[Key]*replayedLog) error {
	from, to := int64(math.MaxInt64), int64(0)
	for _, h := range j.logs {
		if byKey[h.key] != nil {
			from, to = min(from, h.from), max(to, h.to)
		}
	}
	reader := journalReader{store: s, journal: j}
	defer reader.close()
	parcels := make([][]replayedRecord, len(r.stores))
	var w foundWrite
	for at := from; at < to; {
		for file := j.fileOf(at); at < to && j.fileOf(at) == file; at += w.padded() {
			if err := reader.awaitWrite(f, at, &w); err != nil {
				return err
			}
			if !w.present || w.unreadable >= 0 {
				return &Damage{File: w.path, Position: w.position, Reason: "it changed during recovery"}
			}
			for _, rec := range w.records {
				if p := byKey[rec.key]; p != nil && rec.intact {
					parcels[p.owner] = append(parcels[p.owner], replayedRecord{rec, p, w.path, w.position + int64(rec.offset)})
				}
			}
		}
		_ = s.shard.AwaitSome(f, func(id int) bool { return len(parcels[id]) > 0 }, func(on *shard.Shard, f *reactor.Flow) error {
			for i := range parcels[on.ID] {
				parcels[on.ID][i].awaitReplay(f)
			}
			return nil
		})
		for id := range parcels {
			parcels[id] = parcels[id][:0]
		}
	}
	return nil
}

func (rec *replayedRecord) awaitReplay(f *reactor.Flow) {
	p, l := rec.to, rec.to.log
	var err error
	switch {
	case l.err != nil:
	case l.segments == nil:
		if rec.kind == recordSnapshot && rec.index == p.snapshot {
			var s snapshot
			if s, err = decodeSnapshot(rec.body); err == nil {
				err = p.restore(&s)
			}
		}
	case rec.kind != recordSnapshot && rec.sequence > l.sequence:
		if err = p.awaitRoom(f); err == nil {
			err = p.replay(&rec.journalRecord)
		}
	}
	if err != nil {
		l.takeOffline(asDamage(err, rec.path, rec.position))
	}
	f.AwaitTurn()
}

// awaitRoom lets checkpoints make room when this start has less memory than the journals need.
func (p *replayedLog) awaitRoom(f *reactor.Flow) error {
	s := p.log.store
	for s.shard.Memory.Unwritten.Room() <= 0 && !s.space.full && s.checkpoints.pinned.Len()+len(s.checkpoints.running) > 0 {
		s.held.Push(f.Waker())
		s.checkpoints.schedule()
		f.AwaitWake()
	}
	for !p.inSegments() && p.log.tailEvicted() {
		if err := AwaitReady(f, p.log.openTail); err != nil {
			return err
		}
	}
	return nil
}

func (p *replayedLog) replay(rec *journalRecord) error {
	l := p.log
	if rec.sequence != l.sequence+1 {
		return fmt.Errorf("the partition's records %d to %d are missing before this one", l.sequence+1, rec.sequence-1)
	}
	keepsTail := !p.inSegments()
	if rec.newSegment {
		if keepsTail {
			l.padTail()
		}
		l.applying = l.roll()
	}
	seg := l.applying
	if rec.pos != seg.applied.pos || rec.index != seg.applied.index {
		return errors.New("a record does not continue its partition")
	}
	var err error
	switch rec.kind {
	case recordBatches:
		if err = l.replayBatches(rec.body); err == nil && keepsTail {
			l.appendToTail(rec.pos, rec.body)
		}
	case recordExtent:
		err = l.replayExtent(rec, rec.sequence == p.extent)
	case recordNote:
		if err = l.takeNote(rec.body); keepsTail {
			l.holdPartialBlock()
		}
	default:
		err = fmt.Errorf("a record has the unknown kind %d", rec.kind)
	}
	if err != nil {
		return err
	}
	if c, ok := l.machine.(Consensus); ok && l.replica != nil && rec.trail > 0 {
		c.Recommit(seg.applied.index + 1 - uint64(rec.trail))
	}
	seg.appended = seg.applied.point
	l.journalling, l.journalled = seg, seg.appended
	l.sequence, l.appliedSequence = rec.sequence, rec.sequence
	if !p.inSegments() {
		l.store.checkpoints.pin(l, 0)
	}
	return nil
}

var errMalformedRecord = errors.New("a record is malformed")

func (l *Log) replayBatches(data []byte) error {
	for len(data) > 0 {
		batch, ok := record.Next(data)
		if !ok {
			return errMalformedRecord
		}
		l.apply(batch)
		data = data[len(batch):]
	}
	return nil
}

func (l *Log) replayExtent(rec *journalRecord, last bool) error {
	e, ok := parseExtent(rec)
	if !ok {
		return errMalformedRecord
	}
	for _, header := range e.headers {
		l.apply(header)
	}
	if last {
		l.durable, l.written = reactor.AlignDown(e.end), reactor.AlignDown(e.end)
		l.upkeep.housed = true
		l.appendToTail(l.durable, e.remainder)
	}
	return nil
}
