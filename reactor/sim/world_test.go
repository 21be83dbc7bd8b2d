package sim_test

import (
	"slices"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

func TestSeedDecidesTheTrace(t *testing.T) {
	trace := func(seed uint64, fill byte) uint64 {
		r := newRig(t, seed)
		r.do(r.write(reactor.Write, r.create("f"), 0, 4, fill))
		r.disk.PowerLoss(sim.KeepSome)
		r.restart()
		r.echo(50_000)
		return r.world.Trace()
	}
	first := trace(1, 'a')
	if again, otherSeed, otherBytes := trace(1, 'a'), trace(2, 'a'), trace(1, 'b'); again != first || otherSeed == first || otherBytes == first {
		t.Errorf("trace %x, again %x, another seed %x, other bytes %x", first, again, otherSeed, otherBytes)
	}
}

func TestTimersRunOnTheVirtualClock(t *testing.T) {
	r := newRig(t, 1)
	if !r.process.RunFlow(0, func(f *reactor.Flow) { f.AwaitDelay(30 * time.Minute) }) || r.world.Now().Round(time.Second) != 30*time.Minute {
		t.Errorf("the delay ended at %v", r.world.Now())
	}
}

func TestTimeSlicesEnd(t *testing.T) {
	r := newRig(t, 1)
	fired := false
	r.process.RunFlow(0, func(f *reactor.Flow) {
		r.process.Reactors[0].Arm(&reactor.Timer{Task: reactor.TaskFunc(func() { fired = true })}, time.Millisecond)
		for tries := 0; !fired && tries < 1e6; tries++ {
			f.AwaitTurn()
		}
	})
	if !fired {
		t.Error("a busy flow starved a timer")
	}
}

func TestRunnableShardsTurnInAnyOrder(t *testing.T) {
	wantOutcomes(t, []string{"ab", "ba"}, func(r *rig) (order string) {
		r.process.Reactors[0].Defer(reactor.TaskFunc(func() { order += "a" }))
		r.process.Reactors[1].Defer(reactor.TaskFunc(func() { order += "b" }))
		r.world.RunFor(time.Second)
		return order
	})
}

func TestStoppedReactorTurnsNoMore(t *testing.T) {
	r := newRig(t, 1)
	r.process.Reactors[0].Stop()
	c := r.submit(reactor.Op{Kind: reactor.FreeSpace})
	if r.world.RunUntil(time.Minute, func() bool { return c.done }) {
		t.Error("a stopped reactor ran a handler")
	}
}

func TestKillUnwindsFlowsWithoutEffect(t *testing.T) {
	r := newRig(t, 1)
	unwound := false
	r.world.After(time.Second, r.process.Kill)
	returned := r.process.RunFlow(0, func(f *reactor.Flow) {
		defer func() {
			unwound = true
			r.submit(reactor.Op{Kind: reactor.Create, Path: "f"})
		}()
		f.AwaitDelay(time.Minute)
	})
	r.world.RunFor(time.Second)
	if returned || !unwound || r.disk.Exists("f") {
		t.Errorf("returned: %v, unwound: %v, files: %q", returned, unwound, r.disk.Files())
	}
}

func TestDiscardZeroes(t *testing.T) {
	r := newRig(t, 1)
	mapped := r.filled(3*block, 'a')
	r.process.Reactors[0].Backend().Discard(mapped)
	if slices.Max(mapped) != 0 {
		t.Error("discarded memory kept its bytes")
	}
}
