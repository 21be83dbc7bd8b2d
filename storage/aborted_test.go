package storage

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/storage/record"
	"pandad/tests/harness/check"
)

// writeTransactions interleaves those of a few producers, and returns the aborted ones and each key's committed offset.
func (r *rig) writeTransactions(random *rand.Rand, steps int) (aborted []Abort, values map[string]int64) {
	type written struct {
		key    string
		offset int64
	}
	open, values := make([][]written, 4), map[string]int64{}
	for step := range steps + len(open) {
		id, next, now := random.IntN(len(open)), r.models[0].log.NextOffset(), r.world.WallTime().UnixMilli()
		if step >= steps {
			id = step - steps
		}
		if step < steps && random.IntN(4) > 0 {
			key := fmt.Sprint(random.IntN(20))
			batch := record.Batch(record.AppendBatch(nil, now, record.Record{Key: []byte(key), Value: make([]byte, 1+random.IntN(2000))}))
			batch.MakeTransactional(int64(id), 0, 0)
			r.putBatch(r.models[0], batch)
			open[id] = append(open[id], written{key, next})
			continue
		}
		m := record.Marker{ProducerID: int64(id), Commit: random.IntN(2) == 0, First: -1}
		for _, w := range slices.Backward(open[id]) {
			if m.First = w.offset; m.Commit {
				values[w.key] = max(values[w.key], w.offset)
			}
		}
		if r.putBatch(r.models[0], record.AppendMarker(nil, now, &m)); !m.Commit && m.First >= 0 {
			aborted = append(aborted, Abort{m.ProducerID, m.First, next})
		}
		open[id] = nil
	}
	return aborted, values
}

func (r *rig) restartAfterPowerLoss() *Log {
	r.disk.PowerLoss(sim.KeepSome)
	r.start()
	r.run(func(f *reactor.Flow) { check.NoError(r.t, r.models[0].log.AwaitOpen(f)) })
	return r.models[0].log
}

func TestAbortsAreFoundForEveryRange(t *testing.T) {
	for seed := range uint64(10) {
		r, random := newCleanedRig(t, seed), rand.New(rand.NewPCG(seed, 0))
		r.run(func(f *reactor.Flow) { check.NoError(t, r.models[0].log.AwaitOpen(f)) })
		all, _ := r.writeTransactions(random, 200)
		if seed%2 == 0 {
			r.rest()
		}
		l := r.restartAfterPowerLoss()
		for from := range l.EndOffset() {
			to := from + 1 + random.Int64N(30)
			want := slices.DeleteFunc(slices.Clone(all), func(a Abort) bool { return a.Last < from || a.First >= to })
			check.Equal(t, "aborts", l.Aborts([]Abort{}, from, to), want)
		}
	}
}

func TestCompactionKeepsOnlyWhatWasCommitted(t *testing.T) {
	for seed := range uint64(10) {
		r := newCleanedRig(t, seed)
		r.tuning.CompactionKeys = 3 + int(seed)*5
		l := r.restartAfterPowerLoss()
		_, want := r.writeTransactions(rand.New(rand.NewPCG(seed, 0)), 200)
		before, _ := r.contents()

		r.run(func(*reactor.Flow) { l.Hold(0) })
		r.apply(func(p *Policy) { p.Compact, p.MaxLagMillis = true, 10 })
		r.world.RunFor(time.Second)
		held, _ := r.contents()
		check.Equal(t, "offsets while a transaction is open", held, before)

		r.run(func(*reactor.Flow) { l.Hold(NoHold) })
		r.world.RunFor(10 * time.Second)
		l = r.restartAfterPowerLoss()
		offsets, values := r.contents()
		delete(values, "\x00\x00\x00\x01") // the key of a commit marker
		check.Equal(t, "values", values, want)
		check.Equal(t, "no more markers than records", len(offsets) <= 2*len(want), true)
		check.Len(t, l.Aborts(nil, 0, l.EndOffset()), 0)

		// A replica's copy can have such a gap just before an open transaction.
		for i, next := range offsets[1:] {
			r.run(func(f *reactor.Flow) {
				check.NoError(t, AwaitReady(f, func(retry reactor.Task) error {
					_, read, err := l.Read(nil, offsets[i]+1, ReadLimit{Bytes: 1 << 20, Before: next}, retry)
					check.Equal(t, "bytes from a gap before the bound", read.Bytes, 0)
					return err
				}))
			})
		}
	}
}
