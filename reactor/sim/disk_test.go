package sim_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

func TestPowerLossLeavesEachSectorAnyValueSinceItsFlush(t *testing.T) {
	overwrite := func(survival sim.Survival) func(*rig) string {
		return func(r *rig) string {
			fd := r.create("f")
			r.do(r.write(reactor.Write, fd, 0, 1, 'a'))
			r.do(r.write(reactor.WriteSync, fd, 0, 1, 'b'))
			r.do(r.write(reactor.Write, fd, 0, 1, 'c'))
			r.do(r.write(reactor.Write, fd, 0, 1, 'd'))
			r.disk.PowerLoss(survival)
			return r.sectors("f")
		}
	}
	wantOutcomes(t, []string{"d"}, overwrite(sim.KeepAll))
	wantOutcomes(t, []string{"b"}, overwrite(sim.KeepNone))
	mixed := outcomes(t, overwrite(sim.KeepSome))
	if strings.Trim(strings.Join(mixed, ""), "bcd") != "" {
		t.Errorf("a value from before the flush came back: %q", mixed)
	}
	if !slices.ContainsFunc(mixed, func(s string) bool { return strings.Contains(s, "bcd") }) {
		t.Errorf("no block holds sectors of all three writes: %q", mixed)
	}
}

func TestPowerLossKeepsOrLosesEachSizeChange(t *testing.T) {
	wantOutcomes(t, []string{"0", "100", "12288", "8192"}, func(r *rig) string {
		fd := r.create("f")
		r.do(r.write(reactor.Write, fd, 0, 2, 'a'))
		r.do(reactor.Op{Kind: reactor.Truncate, FD: fd, Size: 100})
		r.do(reactor.Op{Kind: reactor.Allocate, FD: fd, Size: 3 * block})
		r.disk.PowerLoss(sim.KeepSome)
		return fmt.Sprint(len(r.disk.ReadFile("f")))
	})
}

func TestFlushCoversOnlyWritesThatCompletedBeforeIt(t *testing.T) {
	wantOutcomes(t, []string{"a"}, func(r *rig) string {
		fd := r.create("f")
		r.do(r.write(reactor.Write, fd, 0, 1, 'a'))
		racing := r.submit(r.write(reactor.Write, fd, 1, 1, 'b'))
		r.do(reactor.Op{Kind: reactor.Sync, FD: fd})
		r.await(racing)
		r.disk.PowerLoss(sim.KeepNone)
		return r.sectors("f")
	})
}

func TestOperationsReorder(t *testing.T) {
	wantOutcomes(t, []string{"false", "true"}, func(r *rig) string {
		fd := r.create("f")
		first := r.submit(r.write(reactor.Write, fd, 0, 1, 'a'))
		r.do(r.write(reactor.Write, fd, 1, 1, 'b'))
		return fmt.Sprint(first.done)
	})
}

func TestNamesNeedTheirDirectoryFlushed(t *testing.T) {
	names := func(flushed ...string) func(*rig) string {
		return func(r *rig) string {
			r.onPath(reactor.MakeDir, "d")
			r.do(r.write(reactor.WriteSync, reactor.FD(r.onPath(reactor.Create, "d/f").N), 0, 1, 'a'))
			for _, directory := range flushed {
				r.onPath(reactor.SyncDir, directory)
			}
			r.disk.PowerLoss(sim.KeepSome)
			return fmt.Sprint(r.disk.Exists("d"), r.disk.Files())
		}
	}
	wantOutcomes(t, []string{"false []", "true []", "true [d/f]"}, names())
	wantOutcomes(t, []string{"false []", "true [d/f]"}, names("d"))
	wantOutcomes(t, []string{"true []", "true [d/f]"}, names("."))
	wantOutcomes(t, []string{"true [d/f]"}, names("d", "."))
}

func TestRenameIsAtomicAndRemoveMayBeLost(t *testing.T) {
	want := []string{"[f gone new] a", "[f gone] b", "[f new] a", "[f] b"}
	wantOutcomes(t, want, func(r *rig) string {
		r.do(r.write(reactor.WriteSync, r.create("f"), 0, 1, 'a'))
		r.do(r.write(reactor.WriteSync, r.create("new"), 0, 1, 'b'))
		r.create("gone")
		r.do(reactor.Op{Kind: reactor.Rename, Path: "new", NewPath: "f"})
		r.onPath(reactor.Remove, "gone")
		r.disk.PowerLoss(sim.KeepSome)
		return fmt.Sprint(r.disk.Files(), " ", r.sectors("f"))
	})
}

func TestFlushedRenameBetweenDirectoriesStays(t *testing.T) {
	wantOutcomes(t, []string{"[f]"}, func(r *rig) string {
		r.onPath(reactor.MakeDir, "d")
		r.onPath(reactor.Create, "d/f")
		r.do(reactor.Op{Kind: reactor.Rename, Path: "d/f", NewPath: "f"})
		r.onPath(reactor.SyncDir, ".")
		r.disk.PowerLoss(sim.KeepSome)
		return fmt.Sprint(r.disk.Files())
	})
}

func TestKillLeavesWritesVisibleAndUnflushed(t *testing.T) {
	for flush, want := range map[bool]string{false: "a then ", true: "a then a"} {
		wantOutcomes(t, []string{want}, func(r *rig) string {
			r.do(r.write(reactor.Write, r.create("f"), 0, 1, 'a'))
			r.restart()
			visible := r.sectors("f")
			if flush {
				r.do(reactor.Op{Kind: reactor.Sync, FD: reactor.FD(r.onPath(reactor.Open, "f").N)})
			}
			r.disk.PowerLoss(sim.KeepNone)
			return visible + " then " + r.sectors("f")
		})
	}
}

func TestWriteInFlightMayPartlyLand(t *testing.T) {
	got := outcomes(t, func(r *rig) string {
		fd := r.create("f")
		r.do(r.write(reactor.WriteSync, fd, 0, 1, 'a'))
		r.disk.AtOperation(1, r.process.Kill)
		r.submit(r.write(reactor.Write, fd, 0, 1, 'b'))
		r.world.RunUntil(time.Second, func() bool { return !r.process.Alive() })
		return r.sectors("f")
	})
	if !slices.Contains(got, "a") || !slices.Contains(got, "b") || len(got) < 3 {
		t.Errorf("outcomes are %q, want none, all and parts of the write", got)
	}
}

func TestFailedFlushSettlesEachWriteAtOnce(t *testing.T) {
	wantOutcomes(t, []string{"a", "ac", "ba", "bc"}, func(r *rig) string {
		fd := r.create("f")
		r.do(r.write(reactor.WriteSync, fd, 0, 2, 'a'))
		r.do(r.write(reactor.Write, fd, 0, 1, 'b'))
		r.disk.Fail(sim.FlushFault, 1)
		if err := r.try(r.write(reactor.WriteSync, fd, 1, 1, 'c')); !errors.Is(err, reactor.ErrFlush) {
			t.Fatalf("the flush returned %v", err)
		}
		visible := r.sectors("f")
		r.do(reactor.Op{Kind: reactor.Sync, FD: fd})
		r.disk.PowerLoss(sim.KeepSome)
		if durable := r.sectors("f"); durable != visible {
			t.Fatalf("%q was visible, but %q is durable", visible, durable)
		}
		return visible
	})
}

func TestLyingFlushMakesNothingDurable(t *testing.T) {
	wantOutcomes(t, []string{""}, func(r *rig) string {
		r.disk.FlushesLie = true
		r.do(r.write(reactor.WriteSync, r.create("f"), 0, 1, 'a'))
		r.disk.PowerLoss(sim.KeepNone)
		return r.sectors("f")
	})
}

func TestReadAndWriteFaultsStrikeOnce(t *testing.T) {
	r := newRig(t, 1)
	fd := r.create("f")
	for fault, op := range map[sim.Fault]reactor.Op{
		sim.WriteFault: r.write(reactor.Write, fd, 0, 1, 'a'),
		sim.ReadFault:  {Kind: reactor.Read, FD: fd, Buf: r.filled(block, 0)},
	} {
		r.disk.Fail(fault, 2)
		if got := []error{r.try(op), r.try(op), r.try(op)}; !slices.Equal(got, []error{nil, syscall.EIO, nil}) {
			t.Errorf("fault %d gave %v", fault, got)
		}
	}
	if r.disk.BytesWritten != 3*block || r.disk.BytesRead != 3*block || r.disk.Flushes != 1 {
		t.Errorf("counted %d written, %d read, %d flushes", r.disk.BytesWritten, r.disk.BytesRead, r.disk.Flushes)
	}
}

func TestOnlyHolesNeedSpace(t *testing.T) {
	r := newRig(t, 1)
	r.disk.Capacity = 10 * block
	fd := r.create("f")
	r.do(r.write(reactor.Write, fd, 0, 1, 'a'))
	r.do(reactor.Op{Kind: reactor.Allocate, FD: fd, Size: 3 * block})
	r.disk.Fill(0)
	r.do(r.write(reactor.Write, fd, 1, 2, 'b'))
	if err := r.try(r.write(reactor.Write, fd, 3, 1, 'c')); !errors.Is(err, syscall.ENOSPC) {
		t.Errorf("a write beyond the reservation returned %v", err)
	}
	if got := r.sectors("f"); got != "ab" {
		t.Errorf("the file holds %q", got)
	}
	free := func() int64 { return r.do(reactor.Op{Kind: reactor.FreeSpace}).Size / block }
	r.onPath(reactor.Remove, "f")
	whileOpen := free()
	r.do(reactor.Op{Kind: reactor.Close, FD: fd})
	closed := free()
	r.disk.Unfill()
	if got := []int64{whileOpen, closed, free()}; !slices.Equal(got, []int64{0, 3, 10}) {
		t.Errorf("free blocks went %v", got)
	}
}

func TestDamageIsDurable(t *testing.T) {
	r := newRig(t, 1)
	r.disk.WriteFile("f", []byte("abc"))
	r.disk.WriteFile("g", nil)
	r.disk.FlipBit("f", 1, 5)
	r.disk.RemoveFile("g")
	r.disk.PowerLoss(sim.KeepNone)
	r.restart()
	read := r.do(reactor.Op{Kind: reactor.Read, FD: reactor.FD(r.onPath(reactor.Open, "f").N), Buf: r.filled(block, 0)})
	if got, names := string(read.Buf[:read.N]), r.onPath(reactor.ListDir, ".").Names; got != "aBc" || len(names) != 1 {
		t.Errorf("read %q among %q", got, names)
	}
}
