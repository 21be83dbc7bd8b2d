package storage

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

const firstJournal = "journal/1-0-0"

// unacknowledge has the model expect exactly keep batches of a log, as if the rest had been in flight.
func (r *rig) unacknowledge(log, keep int) {
	m := r.models[log]
	m.sent, m.acked = m.sent[:keep], keep
}

// The cases are those of oldJournal. Each starts with one block of journal for each of two logs.
func TestJournalRecovery(t *testing.T) {
	const third = 2 * reactor.BlockSize
	for _, c := range []struct {
		name string
		run  func(r *rig)
	}{
		{"intact", func(r *rig) {
			r.disk.PowerLoss(sim.KeepNone)
			r.start()
			if r.output.Len() > 0 {
				r.t.Errorf("a clean journal was reported:\n%s", &r.output)
			}
			r.verifyAll()
		}},
		{"one header bit flipped/of a write", func(r *rig) { flipHeaderBit(r, 17) }},
		{"one header bit flipped/of a record", func(r *rig) { flipHeaderBit(r, writeHeaderSize+20) }},
		{"unwitnessed, and bad/torn tail", func(r *rig) {
			r.produce(0, 2000)
			r.process.Kill()
			r.wipe(firstJournal, third+1024)
			r.unacknowledge(0, 1)
			r.start()
			r.expectLogged("dropping a torn write")
			r.verifyAll()
		}},
		{"unwitnessed, and bad/a write beyond it never returns", func(r *rig) {
			r.disk.Latency = sim.Delay{Min: time.Millisecond, Max: time.Millisecond}
			r.run(func(f *reactor.Flow) {
				r.awaitAppend(f, 0, 100)
				f.AwaitDelay(overlapAfter + 100*time.Microsecond)
				r.awaitAppend(f, 1, 100)
			})
			r.acknowledged()
			r.process.Kill()
			whole := r.disk.ReadFile(firstJournal)
			r.wipe(firstJournal, third)
			r.unacknowledge(0, 1)
			r.unacknowledge(1, 1)
			r.start()
			r.expectLogged("dropping a torn write")
			r.disk.PowerLoss(sim.KeepNone)
			r.disk.WriteFile(firstJournal, whole)
			r.start()
			r.verifyAll()
		}},
		{"unwitnessed, and bad/torn extent", func(r *rig) {
			r.produceExtent(0)
			r.process.Kill()
			m := r.models[0]
			seg := m.log.applying
			r.wipe(keyOf(0).segmentPath(seg.name()), seg.filePos(m.log.durable)-512)
			r.unacknowledge(0, len(m.sent)-1)
			r.start()
			r.expectLogged("dropping a torn write")
			r.verifyAll()
			r.produce(0, 20<<10)
			r.rest()
			r.verifyAll()
		}},
		{"witnessed, with a bad body", func(r *rig) {
			r.process.Kill()
			const body = writeHeaderSize + recordHeaderSize + 80
			r.disk.FlipBit(firstJournal, body, 3)
			for range 3 {
				r.start()
				r.expectOffline(0, firstJournal)
				r.produce(1, 100)
				r.rest()
				r.verify(1)
			}
			if len(r.filesWith("journal/2-")) > 0 {
				r.t.Error("a journal without damage was kept")
			}
			r.process.Kill()
			r.disk.FlipBit(firstJournal, body, 3)
			r.start()
			r.verifyAll()
		}},
		{"witnessed, with a lost header/of a write", func(r *rig) {
			r.process.Kill()
			r.wipe(firstJournal, 0)
			r.expectRefusal("a write is missing")
		}},
		{"witnessed, with a lost header/of a record", func(r *rig) {
			r.process.Kill()
			r.disk.FlipBit(firstJournal, writeHeaderSize+20, 0)
			r.disk.FlipBit(firstJournal, writeHeaderSize+21, 0)
			r.expectRefusal(firstJournal + " is damaged at byte 40")
		}},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, 1, 2)
			r.start()
			r.produce(0, 100)
			r.produce(1, 100)
			c.run(r)
		})
	}
}

func flipHeaderBit(r *rig, pos int64) {
	r.process.Kill()
	r.disk.FlipBit(firstJournal, pos, 5)
	r.start()
	r.expectLogged("corrected a flipped bit")
	r.verifyAll()
}

// produceExtent appends large batches until one has bypassed the journal.
func (r *rig) produceExtent(log int) {
	for before := r.store.stats.Extents; r.store.stats.Extents == before; {
		r.world.RunFor(time.Second) // for the file to be made
		r.produce(log, 12<<10)
	}
}

// Each case starts from a stopped store, in which log 0 has settled segments and the journal is not needed.
func TestDamagedFiles(t *testing.T) {
	checkpoint, segment, index := keyOf(0).checkpointPath(), keyOf(0).segmentPath(segmentName{}), keyOf(0).indexPath(segmentName{})
	refused := func(text string) func(*rig, string) { return func(r *rig, _ string) { r.expectRefusal(text) } }
	offline := func(r *rig, file string) {
		r.start()
		r.expectOffline(0, file)
		r.verify(1)
	}
	rebuilt := func(r *rig, _ string) {
		r.start()
		r.verifyAll()
		r.expectLogged("rebuilding a damaged index")
		r.start()
		if r.verifyAll(); r.output.Len() > 0 {
			r.t.Errorf("the rebuilt index was not kept:\n%s", &r.output)
		}
	}
	const missing = -1
	for _, c := range []struct {
		name, file string
		flip       int64
		expect     func(r *rig, file string)
	}{
		{"missing format", formatPath, missing, refused("format is missing")},
		{"damaged format", formatPath, 2, refused("does not name a pandad data format")},
		{"missing manifest", manifestPath, missing, refused("it is missing, though there is data")},
		{"damaged manifest", manifestPath, 14, refused("manifest is damaged")},
		{"missing checkpoint", checkpoint, missing, offline},
		{"damaged checkpoint", checkpoint, 50, offline},
		{"missing index", index, missing, rebuilt},
		{"damaged index", index, 50, rebuilt},
		{"missing segment", segment, missing, offline},
		{"flipped base offset", segment, 7, offline},
		{"flipped length", segment, 11, offline},
		{"flipped leader epoch", segment, 15, offline},
		{"flipped value", segment, 30_000, offline},
	} {
		t.Run(c.name, func(t *testing.T) {
			r := newRig(t, 1, 2)
			r.start()
			r.produce(0, repeat(3000, 50)...)
			r.produce(1, 100)
			r.rest()
			r.process.Kill()
			if c.flip == missing {
				r.disk.RemoveFile(c.file)
			} else {
				r.disk.FlipBit(c.file, c.flip, 1)
			}
			before := r.filesWith(".log")
			c.expect(r, c.file)
			if after := r.filesWith(".log"); len(after) != len(before) {
				t.Errorf("segments were %v and are %v", before, after)
			}
		})
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	r := newRig(t, 1, 0)
	r.disk.WriteFile(formatPath, []byte("pandad data format 99\n"))
	r.expectRefusal("format 99")
}

// The workload includes a restart, so crashes strike recovery too. A second crash follows soon after each first.
func TestCrashAtEveryOperation(t *testing.T) {
	crashes := map[string]func(*rig){
		"kill":                func(r *rig) { r.process.Kill() },
		"power loss":          func(r *rig) { r.disk.PowerLoss(sim.KeepSome) },
		"total loss of cache": func(r *rig) { r.disk.PowerLoss(sim.KeepNone) },
	}
	for name, crash := range crashes {
		t.Run(name, func(t *testing.T) {
			for n, struck := 1, true; struck; n++ {
				r := newRig(t, uint64(n), 2)
				r.tuning.JournalBytes, r.tuning.JournalFileBytes = 256<<10, 64<<10
				r.disk.AtOperation(n, func() { crash(r) })
				r.start()
				r.produce(0, 100, 9000, 9000, 30_000, 5000, 20_000, 100)
				r.produce(1, 100, 5000)
				if r.process.Alive() {
					r.start()
					r.produce(1, 100)
					r.rest()
				}
				struck = !r.process.Alive()
				r.disk.AtOperation(1+r.world.Random().IntN(60), func() { r.disk.PowerLoss(sim.KeepSome) })
				r.start()
				r.world.RunFor(time.Second)
				r.disk.AtOperation(1<<30, func() {})
				r.start()
				r.verifyAll()
				r.produce(0, 10_000)
				r.disk.PowerLoss(sim.KeepNone)
				r.start()
				r.verifyAll()
				r.process.Kill()
			}
		})
	}
}

func TestReplayWithLittleMemory(t *testing.T) {
	r := newRig(t, 1, 200)
	r.memory, r.tuning.JournalBytes = 128<<20, 32<<20
	r.start()
	for range 5 {
		r.run(func(f *reactor.Flow) {
			for log := range r.models {
				r.awaitAppend(f, log, 3000)
			}
		})
		r.acknowledged()
	}
	r.disk.PowerLoss(sim.KeepNone)
	r.memory = 1 << 20
	most := 0
	r.disk.Observe = func(*reactor.Op, string) { most = max(most, r.store.shard.Memory.Unwritten.Used()) }
	r.start()
	if limit := r.store.shard.Memory.Unwritten.Limit(); most > 2*limit {
		t.Errorf("replay held %d bytes of tails, with a limit of %d", most, limit)
	}
	r.verifyAll()
	r.disk.PowerLoss(sim.KeepSome)
	r.start()
	r.verifyAll()
}

// The simulator panics if a buffer changes while it is written, or if two writes in flight overlap.
func TestTinyBatchesOnSlowDisk(t *testing.T) {
	for seed := range uint64(10) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRig(t, seed, 1)
			r.start()
			r.disk.Latency = sim.Delay{Min: time.Millisecond, Max: 20 * time.Millisecond}
			r.run(func(f *reactor.Flow) {
				for i := range 5000 {
					r.awaitAppend(f, 0, 1+i%50)
					f.AwaitDelay(100 * time.Microsecond)
				}
			})
			r.disk.PowerLoss(sim.KeepSome)
			if r.models[0].acked == 0 {
				t.Fatal("nothing was acknowledged")
			}
			r.start()
			r.verifyAll()
		})
	}
}

func TestBatchLargerThanJournalAndMemory(t *testing.T) {
	r := newRig(t, 1, 2)
	r.memory = 1 << 20
	r.start()
	r.produce(0, 100, 5<<20, 100, 3<<20)
	r.produce(1, 2<<20)
	r.disk.PowerLoss(sim.KeepNone)
	r.start()
	r.verifyAll()
}

func TestRestartsLeaveOneGeneration(t *testing.T) {
	r := newRig(t, 1, 1)
	for range 5 {
		r.start()
		r.produce(0, 100)
	}
	r.rest()
	payload, _ := decodeChecked(manifestPath, r.disk.ReadFile(manifestPath))
	generations, _ := decodeManifest(payload)
	if len(generations) != 1 || len(r.filesWith("journal/")) != len(r.filesWith("journal/5-")) {
		t.Errorf("the manifest has %v and the disk %v", generations, r.filesWith("journal/"))
	}
}

func TestRestartGivesBackReservedSpace(t *testing.T) {
	r := newRig(t, 1, 1)
	r.options.SegmentBytes = 1 << 20
	r.start()
	r.produceExtent(0)
	r.start()
	r.rest()
	file, all := r.disk.ReadFile(keyOf(0).segmentPath(segmentName{})), slices.Concat(r.models[0].sent...)
	if len(file) != reactor.AlignDown(len(all)) {
		t.Errorf("the segment takes %d bytes for %d of data", len(file), len(all))
	}
	r.verifyAll()
}
