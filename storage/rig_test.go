package storage

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/shard"
	"pandad/storage/record"
)

// rig is one store on a simulated disk, and a model of each of its logs. A log is named by its partition number.
type rig struct {
	t       testing.TB
	world   *sim.World
	disk    *sim.Disk
	process *sim.Process
	store   *Store
	tuning  Tuning
	options Options
	memory  int
	// output is what the latest start has logged.
	output bytes.Buffer
	models []*model
	// follower, if set, is the first log's Machine in the place of its model.
	follower *follower
}

// model is what a log was given and has acknowledged. It is also the log's Machine, which counts entries.
type model struct {
	t              testing.TB
	log            *Log
	sent           []record.Batch
	applied, acked int
}

func (m *model) Apply(index uint64, batch record.Batch) {
	m.applied++
	if int(index) != m.applied || m.applied > len(m.sent) || !bytes.HasPrefix(m.sent[m.applied-1], batch) {
		m.t.Errorf("entry %d of %v, applied as number %d, is not what was appended", index, m.log.key, m.applied)
	}
}

func (m *model) Advanced() { m.acked = max(m.acked, m.applied) }

func (m *model) Snapshot(dst []byte) []byte {
	return binary.BigEndian.AppendUint64(dst, uint64(m.applied))
}

func (m *model) Restore(snapshot []byte) error {
	m.applied = int(binary.BigEndian.Uint64(snapshot))
	return nil
}

// next adds a batch of one record, whose time is its offset and whose value has size bytes.
func (m *model) next(size int) record.Batch {
	offset := int64(len(m.sent))
	pattern := fmt.Appendf(nil, "<%d>", offset)
	batch := record.Batch(record.AppendBatch(nil, offset, record.Record{Value: bytes.Repeat(pattern, size/len(pattern)+1)[:size]}))
	batch.Stamp(offset, 1)
	m.sent = append(m.sent, batch)
	return batch
}

func keyOf(log int) Key { return Key{Topic: [16]byte{1}, Partition: int32(log)} }

// newRig returns a rig that is not started, with sizes so small that a few kilobytes reach every path.
func newRig(t testing.TB, seed uint64, logs int) *rig {
	r := &rig{t: t, world: sim.NewWorld(seed), memory: 16 << 20, options: Options{SegmentBytes: 64 << 10}}
	r.disk = r.world.NewDisk()
	r.tuning = Tuning{
		JournalBytes: 1 << 20, JournalFileBytes: 128 << 10, BypassBytes: 8 << 10, WritebackBytes: 16 << 10,
		IndexInterval: 1 << 10, CheckpointBytes: 256 << 10, IdleAfter: 10 * time.Second, OpenFiles: 8,
	}
	for range logs {
		r.models = append(r.models, &model{t: t})
	}
	t.Cleanup(func() {
		if r.process != nil {
			r.process.Kill()
		}
	})
	return r
}

func (r *rig) ShardOf(Key) (int, bool) { return 0, true }
func (r *rig) LogOf(key Key) *Log      { return r.models[key.Partition].log }

// tryStart kills any running process and recovers in a new one.
func (r *rig) tryStart() (err error) {
	if r.process != nil {
		r.process.Kill()
	}
	r.process = r.disk.Start(1)
	s := shard.Connect(r.process.Reactors, r.memory, shard.QueueLength)[0]
	r.output.Reset()
	s.Log = shard.NewLogger(&r.output)
	r.store = NewStore(s, r.tuning, func(err error) { r.t.Errorf("the store failed: %v", err) })
	for i, m := range r.models {
		m.applied, m.log = 0, r.store.NewLog(keyOf(i), r.options, m)
	}
	if m := r.follower; m != nil {
		m.log = r.store.NewLog(keyOf(0), r.options, m)
		r.models[0].log = m.log
	}
	r.run(func(f *reactor.Flow) {
		var recovery *Recovery
		if recovery, err = AwaitRecovery(f, []*Store{r.store}); err == nil {
			err = recovery.AwaitReplay(f, r)
		}
		if err == nil {
			err = recovery.AwaitFinish(f)
		}
	})
	return err
}

func (r *rig) start() {
	r.t.Helper()
	if err := r.tryStart(); err != nil {
		r.t.Fatalf("start: %v", err)
	}
}

// run does nothing once a planned crash has struck.
func (r *rig) run(body func(*reactor.Flow)) {
	r.t.Helper()
	if r.process.Alive() && !r.process.RunFlow(0, body) && r.process.Alive() {
		r.t.Fatal("a flow is stuck")
	}
}

func (r *rig) until(what string, done func() bool) {
	r.t.Helper()
	if !r.world.RunUntil(time.Hour, func() bool { return !r.process.Alive() || done() }) {
		r.t.Fatalf("stuck waiting for %s", what)
	}
}

func (r *rig) awaitAppend(f *reactor.Flow, log, size int) {
	m := r.models[log]
	err := AwaitReady(f, func(retry reactor.Task) error {
		err := m.log.Admit(retry)
		if err == nil {
			m.log.Append(m.next(size))
		}
		return err
	})
	if err != nil {
		r.t.Errorf("append to log %d: %v", log, err)
	}
}

func (r *rig) acknowledged() {
	r.t.Helper()
	r.until("acknowledgements", func() bool {
		return !slices.ContainsFunc(r.models, func(m *model) bool { return m.acked < len(m.sent) })
	})
}

// produce appends a batch of each size, each after the one before was acknowledged.
func (r *rig) produce(log int, sizes ...int) {
	r.t.Helper()
	for _, size := range sizes {
		r.run(func(f *reactor.Flow) { r.awaitAppend(f, log, size) })
		r.acknowledged()
	}
}

func (r *rig) drain() { r.run(r.store.AwaitDrained) }

// rest leaves every log idle for long enough to give up all that it holds.
func (r *rig) rest() { r.world.RunFor(4 * r.tuning.IdleAfter) }

// read returns a log's bytes from offset to its end, or to the first error.
func (r *rig) read(log int, offset int64) (data []byte, err error) {
	l := r.models[log].log
	r.run(func(f *reactor.Flow) {
		for err = l.AwaitOpen(f); err == nil && offset < l.EndOffset(); {
			err = AwaitReady(f, func(retry reactor.Task) error {
				pieces, result, err := l.Read(nil, offset, ReadLimit{Bytes: 20 << 10, AtLeastOne: true}, retry)
				for _, piece := range pieces {
					data = append(data, piece.Bytes...)
					piece.Buffer.Release()
				}
				offset = result.NextOffset
				return err
			})
		}
	})
	return data, err
}

// search returns the first batch that reaches a time.
func (r *rig) search(log int, timestamp int64) (found record.Batch) {
	r.run(func(f *reactor.Flow) {
		err := r.models[log].log.AwaitSearch(f, &timestamp, func(batch record.Batch) bool {
			found = slices.Clone(batch)
			return true
		})
		if err != nil {
			r.t.Errorf("search in log %d: %v", log, err)
		}
	})
	return found
}

// verify checks that a log holds all that it acknowledged and nothing that it was not given.
// What it holds counts as acknowledged from then on.
func (r *rig) verify(log int) {
	r.t.Helper()
	m := r.models[log]
	data, err := r.read(log, 0)
	if err != nil || m.applied < m.acked {
		r.t.Fatalf("log %d has %d of %d acknowledged batches: %v", log, m.applied, m.acked, err)
	}
	m.sent, m.acked = m.sent[:m.applied], m.applied
	if !bytes.Equal(data, slices.Concat(m.sent...)) {
		r.t.Fatalf("log %d does not read back as it was written", log)
	}
}

func (r *rig) verifyAll() {
	r.t.Helper()
	for log := range r.models {
		r.verify(log)
	}
}

// expectOffline checks that reading a log ends with damage in file, having served only true bytes.
func (r *rig) expectOffline(log int, file string) {
	r.t.Helper()
	data, err := r.read(log, 0)
	if err == nil || !strings.HasPrefix(err.Error(), file+" is damaged") {
		r.t.Fatalf("log %d: got %v, want damage in %s", log, err, file)
	}
	if !bytes.HasPrefix(slices.Concat(r.models[log].sent...), data) {
		r.t.Fatalf("log %d served damaged bytes", log)
	}
	r.expectLogged("a partition is offline")
}

func (r *rig) expectLogged(text string) {
	r.t.Helper()
	if !strings.Contains(r.output.String(), text) {
		r.t.Fatalf("%q is not in the log:\n%s", text, &r.output)
	}
}

func (r *rig) expectRefusal(text string) {
	r.t.Helper()
	if err := r.tryStart(); err == nil || !strings.Contains(err.Error(), text) {
		r.t.Fatalf("start: got %v, want %q", err, text)
	}
}

func (r *rig) filesWith(part string) []string {
	return slices.DeleteFunc(r.disk.Files(), func(name string) bool { return !strings.Contains(name, part) })
}

// wipe zeroes a sector, as if it had never been written.
func (r *rig) wipe(file string, pos int64) {
	data := r.disk.ReadFile(file)
	clear(data[pos : pos+512])
	r.disk.WriteFile(file, data)
}

func repeat(size, count int) []int { return slices.Repeat([]int{size}, count) }
