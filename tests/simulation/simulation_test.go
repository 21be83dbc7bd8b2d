package simulation

import (
	"flag"
	"io"
	"maps"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"pandad/reactor/sim"
)

var (
	onlySeed  = flag.Int64("seed", -1, "run only this seed, and log every event")
	seedCount = flag.Int("seeds", 0, "run this many seeds instead of each test's own number")
)

func TestMain(m *testing.M) {
	// A seed makes much garbage and keeps little, so the default would collect all the time.
	debug.SetGCPercent(800)
	debug.SetMemoryLimit(1 << 30)
	m.Run()
}

// shownFailures is how many failing seeds a test reports in full. It then starts no more.
const shownFailures = 3

// playSeeds runs script under count seeds on all cores, and checks that between them they saw all of wanted.
func playSeeds(t *testing.T, count int, script func(*scenario), wanted ...string) {
	if *onlySeed >= 0 {
		if result := play(uint64(*onlySeed), t.Output(), script); result.err != nil {
			t.Fatal(result.err)
		}
		return
	}
	if *seedCount > 0 {
		count = *seedCount
	}
	results := make([]outcome, count)
	var next, failures atomic.Int64
	var workers sync.WaitGroup
	for range runtime.GOMAXPROCS(0) {
		workers.Go(func() {
			for seed := next.Add(1) - 1; seed < int64(count) && failures.Load() < shownFailures; seed = next.Add(1) - 1 {
				if results[seed] = play(uint64(seed), nil, script); results[seed].err != nil {
					failures.Add(1)
				}
			}
		})
	}
	workers.Wait()
	seen := map[string]int{}
	for seed, result := range results {
		if result.err != nil {
			t.Errorf("seed %d: %v\nreplay: go test ./tests/simulation -run '^%s$' -seed %d -v", seed, result.err, t.Name(), seed)
		}
		for event, times := range result.seen {
			seen[event] += times
		}
	}
	for _, event := range slices.Sorted(maps.Keys(seen)) {
		t.Logf("%7d × %s", seen[event], event)
	}
	if missed := slices.DeleteFunc(wanted, func(event string) bool { return seen[event] > 0 }); len(missed) > 0 && !t.Failed() {
		t.Errorf("%d seeds never saw: %s", count, strings.Join(missed, ", "))
	}
}

func TestCrashes(t *testing.T) {
	count := 1000
	if testing.Short() {
		count = 50
	}
	playSeeds(t, count, crashes, string(powerLoss), string(kill), string(cleanStop), failStop, endedBeforeReady,
		topicDeleted, partitionMoved, retryDeduplicated, produceRefused, incrementalFetch,
		offsetCommitted, classicSynced, partitionsReassigned, coordinatorMoved, coordinatorUnavailable)
}

func TestBitFlips(t *testing.T) {
	if testing.Short() {
		playSeeds(t, 50, bitFlip)
		return
	}
	playSeeds(t, 300, bitFlip, journalReported, segmentReported)
}

func TestSeedReplays(t *testing.T) { checkReplays(t, crashes, "TestCrashes") }

// checkReplays checks that each seed of script, which test runs, has a trace of its own and the same each time.
func checkReplays(t *testing.T, script func(*scenario), test string) {
	traces := map[uint64]bool{}
	for seed := range uint64(10) {
		first, again := play(seed, nil, script), play(seed, io.Discard, script)
		if first.trace != again.trace {
			t.Errorf("seed %d gave the traces %x and %x; compare the output of two runs with -run '^%s$' -seed %[1]d -v",
				seed, first.trace, again.trace, test)
		}
		if traces[first.trace] {
			t.Errorf("seed %d has the trace of an earlier one", seed)
		}
		traces[first.trace] = true
	}
}

func TestLyingFlushIsCaught(t *testing.T) {
	checkLiesAreCaught(t, func(s *scenario) {
		s.minIdle = patience
		s.workload(0)
		s.loseAcknowledgedWrites()
		s.start()
		s.auditAll()
	})
}

// loseAcknowledgedWrites has every disk lie about a few writes, and then lose them with the power.
func (s *scenario) loseAcknowledgedWrites() {
	for _, m := range s.machines {
		m.disk.FlushesLie = true
	}
	s.spawnProducer("producer", true)
	s.quota = 3
	s.await("the work", s.workDone)
	s.dismissClients()
	for _, m := range s.machines {
		m.disk.PowerLoss(sim.KeepNone)
		m.disk.FlushesLie = false
	}
}

func checkLiesAreCaught(t *testing.T, lies func(*scenario)) {
	losses := 0
	for seed := range uint64(10) {
		if err := play(seed, nil, lies).err; err == nil {
			t.Errorf("seed %d passed on a disk that lost acknowledged writes", seed)
		} else if strings.Contains(err.Error(), "records were lost") {
			losses++
		}
	}
	if losses == 0 {
		t.Error("no seed failed for its lost records")
	}
}
