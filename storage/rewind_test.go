package storage

import (
	"bytes"
	"encoding/binary"
	"slices"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/storage/record"
)

// follower is a replicated log's Machine. Its entries are committed only when the test says so.
type follower struct {
	log *Log
	// notes has how far each was from its place.
	notes     []uint64
	committed uint64
}

func (*follower) Apply(uint64, record.Batch) {}
func (*follower) Advanced()                  {}
func (*follower) Snapshot(dst []byte) []byte { return dst }
func (*follower) Restore([]byte) error       { return nil }
func (*follower) Recommit(uint64)            {}

func (m *follower) Noted(body []byte) error {
	m.notes = append(m.notes, m.log.AppliedIndex()-binary.BigEndian.Uint64(body))
	m.commit(m.committed)
	return nil
}

func (m *follower) commit(entries uint64) {
	m.committed = entries
	m.log.Commit(entries, int64(entries))
}

func (m *follower) SnapshotConsensus(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(dst, m.committed)
}

func (m *follower) RestoreConsensus(snapshot []byte) error {
	m.commit(binary.BigEndian.Uint64(snapshot))
	return nil
}

// startFollower recovers with the first log replicated.
func (r *rig) startFollower() *follower {
	m := new(follower)
	r.follower = m
	r.start()
	r.run(func(f *reactor.Flow) { must(r.t, m.log.AwaitOpen(f)) })
	return m
}

// batchesOf returns count batches from offset on, of sizes that reach the journal, extents and new segments.
func (r *rig) batchesOf(offset, count int, epoch int32) (batches []record.Batch) {
	for i := range count {
		value := bytes.Repeat([]byte{byte(epoch)}, []int{50, 3000, 20 << 10}[r.world.Random().IntN(3)])
		batch := record.Batch(record.AppendBatch(nil, 1, record.Record{Value: value}))
		batch.Stamp(int64(offset+i), epoch)
		batches = append(batches, batch)
	}
	return batches
}

// awaitFollow appends batches with a note after some, each of which has the number of entries before it.
func (r *rig) awaitFollow(f *reactor.Flow, m *follower, batches []record.Batch) {
	for _, batch := range batches {
		must(r.t, m.log.AwaitTail(f, func() {
			if m.log.Entries() == 0 || r.world.Random().IntN(3) == 0 {
				m.log.Note(binary.BigEndian.AppendUint64(nil, m.log.Entries()))
			}
			m.log.Append(batch)
		}))
		f.AwaitDelay(time.Duration(r.world.Random().IntN(500)) * time.Microsecond)
	}
	for m.log.AppliedIndex() < m.log.Entries() {
		f.AwaitDelay(time.Millisecond)
	}
	if slices.ContainsFunc(m.notes, func(moved uint64) bool { return moved != 0 }) {
		r.t.Errorf("notes are out of place by %v", m.notes)
	}
}

// committedBytes commits all that the log has, and reads it.
func (r *rig) committedBytes(m *follower) []byte {
	m.commit(m.log.Entries())
	data, err := r.read(0, m.log.StartOffset())
	must(r.t, err)
	return data
}

// A crash during a cut, and the appends that overwrite it, leaves the old entries or a prefix of the new.
func TestCutSurvivesACrashAtAnyStep(t *testing.T) {
	for seed := range uint64(300) {
		r := newRig(t, seed, 1)
		random, m := r.world.Random(), r.startFollower()
		old := r.batchesOf(0, 2+random.IntN(25), 1)
		kept := random.IntN(len(old))
		r.run(func(f *reactor.Flow) { r.awaitFollow(f, m, old) })
		m.commit(uint64(random.IntN(kept + 1)))
		if visible, err := r.read(0, 0); err != nil || !bytes.Equal(visible, slices.Concat(old[:m.committed]...)) {
			t.Fatalf("seed %d: a reader sees %d bytes of %d committed batches: %v", seed, len(visible), m.committed, err)
		}
		if seed%3 == 0 {
			r.rest()
		}
		fresh, done := slices.Concat(old[:kept], r.batchesOf(kept, 8, 2)), false
		r.disk.AtOperation(1+random.IntN(70), func() { r.disk.PowerLoss(sim.KeepSome) })
		r.run(func(f *reactor.Flow) {
			must(t, m.log.AwaitCut(f, uint64(kept), func() {}))
			r.awaitFollow(f, m, fresh[kept:])
			done = true
		})
		r.disk.AtOperation(0, nil)
		r.disk.PowerLoss(sim.KeepSome)
		got, want := r.committedBytes(r.startFollower()), slices.Concat(fresh...)
		isNew := bytes.HasPrefix(want, got) && len(got) >= len(slices.Concat(old[:kept]...))
		if done && !bytes.Equal(got, want) || !isNew && !bytes.Equal(got, slices.Concat(old...)) {
			t.Fatalf("seed %d: after a cut at %d of %d (done: %v) the log has %d bytes\n%s", seed, kept, len(old), done, len(got), &r.output)
		}
	}
}

func TestCopyReplacesTheLogWholeOrNotAtAll(t *testing.T) {
	for seed := range uint64(150) {
		r := newRig(t, seed, 1)
		random, m := r.world.Random(), r.startFollower()
		old, start := r.batchesOf(0, 1+random.IntN(15), 1), random.IntN(20)
		copied, done := r.batchesOf(start, 1+random.IntN(15), 2), false
		r.run(func(f *reactor.Flow) { r.awaitFollow(f, m, old) })
		end := int64(start + len(copied))
		r.disk.AtOperation(1+random.IntN(90), func() { r.disk.PowerLoss(sim.KeepSome) })
		r.run(func(f *reactor.Flow) {
			must(t, m.log.AwaitCopy(f, func(c *Copy) error {
				c.StartAt(int64(start))
				for _, batch := range copied {
					must(t, c.AwaitAdd(batch))
				}
				must(t, c.AwaitEnd(end, end))
				return c.AwaitReplaceAll(f, uint64(end), end, func() { m.commit(uint64(end)) })
			}))
			done = true
		})
		r.disk.AtOperation(0, nil)
		r.disk.PowerLoss(sim.KeepSome)
		got := r.committedBytes(r.startFollower())
		if !bytes.Equal(got, slices.Concat(copied...)) && (done || !bytes.Equal(got, slices.Concat(old...))) {
			t.Fatalf("seed %d: after a copy (done: %v) the log has %d bytes\n%s", seed, done, len(got), &r.output)
		}
	}
}
