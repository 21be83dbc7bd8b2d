package storage

import (
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"pandad/reactor"
	"pandad/storage/record"
)

// countOpenSegments looks at the segments themselves, not at the list that bounds them.
func (r *rig) countOpenSegments() (open int) {
	for _, m := range r.models {
		for _, seg := range m.log.segments {
			if seg.open {
				open++
			}
		}
	}
	return open
}

func TestOneFlushForManyLogs(t *testing.T) {
	r := newRig(t, 1, 100)
	r.start()
	r.verifyAll()
	r.produce(0, 10)
	before := r.disk.Flushes
	for _, m := range r.models {
		if err := m.log.Admit(nil); err != nil {
			t.Fatal(err)
		}
		m.log.Append(m.next(100))
	}
	r.acknowledged()
	if flushes := r.disk.Flushes - before; flushes != 1 {
		t.Errorf("%d flushes", flushes)
	}
}

func TestBulkDataIsWrittenAboutOnce(t *testing.T) {
	const total = 48 << 20
	for _, c := range []struct{ size, inFlight int }{{128 << 10, 1}, {128 << 10, 5}, {1 << 20, 1}, {1 << 20, 5}} {
		t.Run(fmt.Sprintf("%+v", c), func(t *testing.T) {
			r := newRig(t, 1, 1)
			r.memory, r.options.SegmentBytes = 256<<20, 1<<30
			r.tuning = DefaultTuning(r.memory, 1<<40, 8)
			written := 0
			r.disk.Observe = func(op *reactor.Op, _ string) {
				if op.Kind == reactor.WriteSync { // which leaves out the zeros of new journal files
					written += op.VecLen()
				}
			}
			r.start()
			for m := r.models[0]; len(m.sent) < total/c.size; {
				r.run(func(f *reactor.Flow) { r.awaitAppend(f, 0, c.size) })
				r.until("an acknowledgement", func() bool { return len(m.sent)-m.acked < c.inFlight })
			}
			r.rest()
			if written > total*12/10 {
				t.Errorf("%d bytes were written for %d", written, total)
			}
		})
	}
}

func TestIdleLogsHoldNothing(t *testing.T) {
	r := newRig(t, 1, 3)
	r.options.SegmentBytes = 1 << 20
	r.start()
	r.produce(0, 100)
	r.produce(1, repeat(3000, 50)...)
	r.produce(2, 100, 100_000)
	if batch := r.search(2, 1); !slices.Equal(batch, r.models[2].sent[1]) {
		t.Errorf("the lookup by time found %d bytes", len(batch))
	}
	for range 2 {
		r.rest()
		s, memory := r.store, r.store.shard.Memory
		if used := memory.Unwritten.Used() + memory.Tails.Used() + memory.Cold.Used() + memory.Scratch.Used(); used > 0 {
			t.Errorf("%d bytes of buffers", used)
		}
		if cap(s.joined) > 2*MaxEssentialBatch || s.cache.marks > 0 {
			t.Errorf("%d bytes of a batch and %d marks on the heap", cap(s.joined), s.cache.marks)
		}
		if open := r.countOpenSegments(); open > 0 || s.checkpoints.pinned.Len() > 0 {
			t.Errorf("%d open files and %d pins", open, s.checkpoints.pinned.Len())
		}
		if s.housekeeping.Armed() || s.journal.witness.Armed() {
			t.Error("a timer is armed")
		}
		r.verifyAll()
	}
}

func TestBacklogScanLeavesTailsCached(t *testing.T) {
	r := newRig(t, 1, 2)
	r.memory, r.options.SegmentBytes = 2<<20, 1<<20
	r.start()
	r.produce(0, repeat(30_000, 150)...)
	r.rest()
	r.produce(1, repeat(10_000, 12)...)
	r.world.RunFor(time.Second)
	if r.store.cache.tails.Len() == 0 {
		t.Fatal("no tail is evictable")
	}
	r.verify(0)
	before := r.disk.BytesRead
	if r.verify(1); r.disk.BytesRead > before {
		t.Errorf("reading the tail took %d bytes from the disk", r.disk.BytesRead-before)
	}
}

func TestOpenFilesStayBounded(t *testing.T) {
	r := newRig(t, 1, 100)
	r.start()
	most := 0
	r.disk.Observe = func(*reactor.Op, string) { most = max(most, r.countOpenSegments()) }
	for log := range r.models {
		r.produce(log, 20_000, 20_000)
	}
	r.verifyAll()
	if most > r.tuning.OpenFiles+upkeepFlows || r.countOpenSegments() > r.tuning.OpenFiles {
		t.Errorf("%d files were open at once, and %d still are", most, r.countOpenSegments())
	}
}

func TestEssentialLogDropsItsSegments(t *testing.T) {
	r := newRig(t, 1, 1)
	r.options = Options{SegmentBytes: 16 << 10, Essential: true}
	r.start()
	r.produce(0, repeat(3000, 100)...)
	r.rest()
	if files := r.filesWith(topicsDir); len(files) != 2 {
		t.Errorf("want a checkpoint and one segment, got %v", files)
	}
	r.start()
	r.produce(0, 100)
	if applied := r.models[0].applied; applied != 101 {
		t.Errorf("the state has %d entries", applied)
	}
}

func TestFullDiskRefusesAppendsAndServesReads(t *testing.T) {
	r := newRig(t, 1, 1)
	r.start()
	r.produce(0, repeat(3000, 30)...)
	r.disk.Fill(0)
	r.rest()
	r.run(func(f *reactor.Flow) {
		if err := AwaitReady(f, r.models[0].log.Admit); !errors.Is(err, ErrDiskFull) {
			t.Errorf("got %v", err)
		}
	})
	r.start()
	r.verifyAll()
	r.disk.Unfill()
	r.rest()
	r.produce(0, 100)
	r.verifyAll()
}

func TestCheckpointsDoNotPutOffTheWitness(t *testing.T) {
	r := newRig(t, 1, 1)
	r.start()
	r.produce(0, 100)
	r.run(func(f *reactor.Flow) {
		for range 10 {
			r.store.checkpoints.schedule()
			f.AwaitDelay(witnessDelay / 2)
		}
	})
	if r.store.journal.needsWitness() {
		t.Error("an acknowledged write has no witness")
	}
}

func TestHeldAppendsAreNotAllWokenForEachChunk(t *testing.T) {
	r := newRig(t, 1, 2000)
	r.memory = 1 << 20
	r.start()
	r.verifyAll()
	asked, admitted := 0, 0
	for _, m := range r.models {
		var try reactor.TaskFunc
		try = func() {
			if asked++; m.log.Admit(try) == nil {
				m.log.Append(m.next(100))
				admitted++
			}
		}
		try()
	}
	r.world.RunUntil(time.Hour, func() bool { return admitted == len(r.models) })
	if admitted < len(r.models) || asked > 4*admitted {
		t.Errorf("%d appends were admitted after asking %d times", admitted, asked)
	}
	r.acknowledged()
	r.verifyAll()
}

func TestWholeBatches(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var m model
		limit := ReadLimit{Bytes: rapid.IntRange(0, 30_000).Draw(t, "bytes"), AtLeastOne: rapid.Bool().Draw(t, "at least one")}
		want, open := 0, true
		for i, size := range rapid.SliceOfN(rapid.IntRange(0, 9000), 0, 10).Draw(t, "sizes") {
			batch := m.next(size)
			if open = open && (want+len(batch) <= limit.Bytes || i == 0 && limit.AtLeastOne); open {
				want += len(batch)
			}
		}
		var pieces []Piece
		size := rapid.IntRange(1, 2*record.HeaderSize).Draw(t, "first piece")
		for data := slices.Concat(m.sent...); len(data) > 0; size = rapid.IntRange(1, 3).Draw(t, "blocks") * reactor.BlockSize {
			size = min(size, len(data))
			pieces, data = append(pieces, Piece{Bytes: data[:size]}), data[size:]
		}
		if got := WholeBatches(pieces, limit); got != want {
			t.Fatalf("got %d, want %d", got, want)
		}
	})
}

func TestDeletionAtAnyMomentFreesEverything(t *testing.T) {
	for seed := range uint64(100) {
		r := newRig(t, seed, 1)
		r.start()
		l, random := r.models[0].log, r.world.Random()
		r.run(func(f *reactor.Flow) {
			for range 1 + random.IntN(40) {
				r.awaitAppend(f, 0, random.IntN(40_000))
				f.AwaitDelay(time.Duration(random.IntN(500)) * time.Microsecond)
			}
			l.Abandon()
			l.AwaitRelease(f)
			if err := r.store.AwaitRemove(f, []Key{l.key}); err != nil {
				t.Error(err)
			}
		})
		memory, c := r.store.shard.Memory, &r.store.checkpoints
		if memory.Unwritten.Used()+memory.Tails.Used()+r.countOpenSegments()+c.pinned.Len()+len(c.running) > 0 || r.disk.Exists(l.key.dir()) {
			t.Fatalf("seed %d: a buffer, pin or file is left", seed)
		}
		r.process.Kill()
	}
}

func TestHugeBatchIsNotHeldUpByTheSmallOnesBehindIt(t *testing.T) {
	r := newRig(t, 1, 1)
	r.memory, r.options.SegmentBytes = 64<<20, 1<<30
	r.start()
	r.run(func(f *reactor.Flow) {
		r.awaitAppend(f, 0, 2*r.store.tuning.maxWrite())
		for range 2 * reactor.MaxVec * mediumChunk / 8000 {
			r.awaitAppend(f, 0, 8000)
		}
	})
	r.acknowledged()
	r.verifyAll()
}
