package storage

import (
	"fmt"
	"maps"
	"math"
	"slices"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/storage/record"
	"pandad/tests/harness/check"
)

func keepAll() *Policy {
	return &Policy{SegmentMillis: math.MaxInt64, RetentionMillis: -1, RetentionBytes: -1, MaxLagMillis: math.MaxInt64, TombstoneMillis: math.MaxInt64}
}

// newCleanedRig returns a started rig with one log, which keeps all until apply.
func newCleanedRig(t testing.TB, seed uint64) *rig {
	r := newRig(t, seed, 1)
	r.options = Options{SegmentBytes: 8 << 10, Policy: keepAll()}
	r.tuning.CleanupPause, r.tuning.CompactionKeys, r.tuning.CompactionBytes = 10*time.Millisecond, 1000, 1<<20
	r.start()
	return r
}

func (r *rig) apply(change func(*Policy)) {
	r.options.Policy = new(*r.options.Policy)
	change(r.options.Policy)
	r.run(func(*reactor.Flow) { r.models[0].log.Configure(r.options) })
}

// put appends a batch with a record for each key, dated now. Size 0 makes tombstones.
func (r *rig) put(size int, keys ...int) { r.putIn(r.models[0], size, keys...) }

func (r *rig) putIn(m *model, size int, keys ...int) {
	var records []record.Record
	for _, key := range keys {
		records = append(records, record.Record{Key: fmt.Append(nil, key), Value: slices.Grow([]byte(nil), size)[:size]})
	}
	r.putBatch(m, record.AppendBatch(nil, r.world.WallTime().UnixMilli(), records...))
}

func (r *rig) putBatch(m *model, batch record.Batch) {
	r.run(func(f *reactor.Flow) {
		check.NoError(r.t, AwaitReady(f, func(retry reactor.Task) error {
			err := m.log.Admit(retry)
			if err == nil {
				batch.Stamp(m.log.NextOffset(), 1)
				m.sent = append(m.sent, batch)
				m.log.Append(batch)
			}
			return err
		}))
	})
	r.acknowledged()
}

// contents returns the log's offsets, and the offset of each key's value.
func (r *rig) contents() (offsets []int64, values map[string]int64) { return r.contentsOf(0) }

func (r *rig) contentsOf(log int) (offsets []int64, values map[string]int64) {
	r.t.Helper()
	l := r.models[log].log
	r.run(func(f *reactor.Flow) { check.NoError(r.t, l.AwaitOpen(f)) })
	data, err := r.read(log, l.StartOffset())
	check.NoError(r.t, err)
	values = map[string]int64{}
	for batch, ok := record.Next(data); ok; batch, ok = record.Next(data) {
		for got := range new(record.Decoder).Records(batch) {
			if offsets, values[string(got.Key)] = append(offsets, got.Offset), got.Offset; got.Value == nil {
				delete(values, string(got.Key))
			}
		}
		data = data[len(batch):]
	}
	return offsets, values
}

func (r *rig) expectNoLitter() {
	r.t.Helper()
	l := r.models[0].log
	for _, file := range slices.Concat(r.filesWith(".log"), r.filesWith(".marks")) {
		if !slices.ContainsFunc(l.segments, func(s *segment) bool { return file == l.key.segmentPath(s.name()) || file == l.key.indexPath(s.name()) }) {
			r.t.Errorf("%s is left over", file)
		}
	}
}

func TestCleanupSurvivesACrashAtEveryOperation(t *testing.T) {
	for n, struck := 1, true; struck; n++ {
		r := newCleanedRig(t, uint64(n))
		r.tuning.CompactionKeys, r.tuning.CompactionBytes = 6, 2<<10
		r.start()
		for i := range 20 {
			r.put(700, i%7, 7+i%2)
		}
		r.put(0, 0, 8)
		_, want := r.contents()
		survival := []sim.Survival{sim.KeepSome, sim.KeepNone}[n%2]
		r.disk.AtOperation(n, func() {
			if r.process.Kill(); n%3 > 0 {
				r.disk.PowerLoss(survival)
			}
		})
		r.apply(func(p *Policy) { p.Compact, p.SegmentMillis, p.TombstoneMillis = true, 1, 100 })
		r.world.RunFor(5 * time.Second)
		struck = !r.process.Alive()

		r.disk.AtOperation(1+r.world.Random().IntN(60), func() { r.disk.PowerLoss(sim.KeepSome) })
		r.start()
		r.world.RunFor(time.Second)
		r.disk.AtOperation(1<<30, func() {})
		r.start()
		r.run(func(f *reactor.Flow) { check.NoError(t, r.models[0].log.AwaitOpen(f)) })
		r.world.RunFor(5 * time.Second)
		offsets, got := r.contents()
		if !maps.Equal(got, want) || len(offsets) != len(want) || r.models[0].log.EndOffset() != 42 {
			t.Fatalf("after a crash at operation %d it has the offsets %v and the values %v, not %v", n, offsets, got, want)
		}
		r.expectNoLitter()
		r.process.Kill()
	}
}

func TestCompactionWaitsForItsSettings(t *testing.T) {
	r := newCleanedRig(t, 1)
	expect := func(after time.Duration, want ...int64) {
		t.Helper()
		r.world.RunFor(after)
		got, _ := r.contents()
		check.Equal(t, fmt.Sprint("offsets at ", r.world.Now()), got, want)
	}
	r.apply(func(p *Policy) {
		p.Compact, p.SegmentMillis, p.DirtyRatio = true, 100, 0.5
		p.MinLagMillis, p.MaxLagMillis, p.TombstoneMillis = 10_000, 60_000, 100_000
	})
	r.put(2000, 1, 1, 2)
	expect(9*time.Second, 0, 1, 2)
	expect(2*time.Second, 1, 2)

	r.put(0, 2) // too little to reach the ratio
	expect(59*time.Second, 1, 2, 3)
	expect(2*time.Second, 1, 3)
	r.start()
	expect(98*time.Second, 1, 3)
	expect(2*time.Second, 1)

	data, err := r.read(0, 3)
	check.NoError(t, err)
	if last := record.Batch(data); len(last) != record.HeaderSize || last.NextOffset() != 4 {
		t.Errorf("a reader at the removed last record gets %x, not an empty batch that leads to the end", data)
	}
}

func TestCompactionEndsWhenItsPolicyChanges(t *testing.T) {
	r := newCleanedRig(t, 1)
	for range 40 {
		r.put(1000, 1)
	}
	r.apply(func(p *Policy) { p.Compact = true })
	state := &r.models[0].log.cleanup
	r.until("its turn", func() bool { return state.compactionQueued || r.models[0].log.segments[0].users > 0 })
	r.until("its start", func() bool { return state.busy && !state.compactionQueued })
	r.apply(func(p *Policy) { p.MinLagMillis = time.Hour.Milliseconds() })
	r.rest()
	offsets, _ := r.contents()
	check.Len(t, offsets, 40)
	r.expectNoLitter()
}

func TestCompactedSegmentsAreMergedAndSearchable(t *testing.T) {
	r := newCleanedRig(t, 1)
	var times []int64
	for i := range 100 {
		times = append(times, r.world.WallTime().UnixMilli())
		r.put(1000, max(0, i%4-2)*i) // every fourth key is unique
		r.world.RunFor(10 * time.Millisecond)
	}
	r.apply(func(p *Policy) { p.Compact, p.SegmentMillis = true, 1 })
	r.rest()
	for _, file := range r.filesWith(".marks") {
		r.disk.RemoveFile(file)
	}
	r.start()
	check.Equal(t, "first record after the 41st's time", r.search(0, times[40]).BaseOffset(), 43)
	r.expectLogged("rebuilding a damaged index")
	offsets, _ := r.contents()
	check.Len(t, offsets, 26)
	check.Len(t, r.filesWith(".log"), 4)
}

func TestCompactionReportsDamageAndReplacesNothing(t *testing.T) {
	for _, position := range []int64{7, 100} { // a base offset, which no CRC covers, and a value
		r := newCleanedRig(t, 1)
		for range 20 {
			r.put(1000, 1)
		}
		r.rest()
		files := r.filesWith(".log")
		r.disk.FlipBit(files[0], position, 0)
		r.apply(func(p *Policy) { p.Compact = true })
		r.rest()
		r.expectLogged("a partition is offline")
		check.Equal(t, "segments", r.filesWith(".log"), files)
	}
}

func TestRetention(t *testing.T) {
	r := newCleanedRig(t, 1)
	startAfter := func(wait time.Duration) int64 {
		r.contents() // loads it
		r.world.RunFor(wait)
		r.expectNoLitter()
		return r.models[0].log.StartOffset()
	}
	r.apply(func(p *Policy) { p.RetentionBytes, p.RetentionMillis = 20<<10, 60_000 })
	for range 40 {
		r.put(1900, 1) // four to a segment
	}
	check.Equal(t, "start by size", startAfter(time.Second), 28)

	r.run(func(f *reactor.Flow) { check.NoError(t, r.models[0].log.AwaitTrim(f, 33)) })
	r.disk.PowerLoss(sim.KeepNone)
	r.start()
	check.Equal(t, "start after a trim", startAfter(50*time.Second), 33)
	check.Equal(t, "start by time", startAfter(11*time.Second), 40)
	check.Len(t, r.filesWith(".log"), 0)

	r.start()
	r.put(10, 1)
	offsets, _ := r.contents()
	check.Equal(t, "offsets", offsets, []int64{40})
}

func TestRecordsThatArriveOldGetSomeTime(t *testing.T) {
	r := newCleanedRig(t, 1)
	r.apply(func(p *Policy) { p.RetentionMillis, p.GraceMillis = time.Hour.Milliseconds(), 60_000 })
	r.produce(0, 100) // dated 1970
	r.world.RunFor(59 * time.Second)
	check.Equal(t, "start within the grace", r.models[0].log.StartOffset(), 0)
	r.world.RunFor(2 * time.Second)
	check.Equal(t, "start after it", r.models[0].log.StartOffset(), 1)
}

func TestAnOldCheckpointCostsNoFile(t *testing.T) {
	r := newCleanedRig(t, 1)
	for range 20 {
		r.put(1000, 1)
	}
	r.rest()
	old := r.disk.ReadFile(keyOf(0).checkpointPath())
	r.apply(func(p *Policy) { p.Compact = true })
	r.rest()
	r.process.Kill()
	files := r.filesWith(".log")
	r.disk.WriteFile(keyOf(0).checkpointPath(), old)
	r.start()
	r.run(func(f *reactor.Flow) { _ = r.models[0].log.AwaitOpen(f) })
	r.rest()
	r.expectLogged("it is missing")
	check.Equal(t, "segments", r.filesWith(".log"), files)
}

func TestTombstoneAgesStayBoundedAndNeverYounger(t *testing.T) {
	var ages []tombstoneAge
	for i := range int64(1000) {
		ages = addTombstoneAge(ages, tombstoneAge{below: i, since: i * i})
	}
	check.Len(t, ages, maxTombstoneAges)
	check.Equal(t, "ends", [2]tombstoneAge{ages[0], ages[maxTombstoneAges-1]}, [2]tombstoneAge{{0, 0}, {999, 999 * 999}})
}
