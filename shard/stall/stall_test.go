package stall

import (
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zaptest/observer"

	"pandad/reactor"
	"pandad/reactor/epoll"
)

const (
	ms        = time.Millisecond
	threshold = 20 * ms
)

// script is a loop whose turns, each a start and a length, are set in advance.
type script struct {
	origin time.Time
	turns  [][2]time.Duration
	looks  int
}

func (s *script) Activity() (busyFor time.Duration, turn uint64, group string) {
	s.looks++
	now := time.Since(s.origin)
	for _, t := range s.turns {
		if now >= t[0] {
			turn++
			if now < t[0]+t[1] {
				busyFor = now - t[0]
			}
		}
	}
	return busyFor, turn, "checkpoint"
}

// watch runs s as shard 1 on a virtual clock, and returns the warnings that were logged before the stop.
func watch(t *testing.T, s *script, length time.Duration) (warnings []map[string]any) {
	synctest.Test(t, func(*testing.T) {
		core, logs := observer.New(zap.WarnLevel)
		s.origin = time.Now()
		defer Watch([]Loop{&script{}, s}, threshold, zap.New(core))()
		<-time.After(length)
		for _, entry := range logs.All() {
			warnings = append(warnings, entry.ContextMap())
		}
	})
	return warnings
}

func TestEachLongTurnIsReportedOnce(t *testing.T) {
	turns := [][2]time.Duration{{1 * ms, 19 * ms}, {27 * ms, 21 * ms}, {48 * ms, 200 * ms}, {3000 * ms, time.Hour}}
	warnings := watch(t, &script{turns: turns}, 10*time.Second)
	want := []struct {
		about time.Duration
		stack bool
	}{{21 * ms, true}, {200 * ms, false}, {hung + threshold/followSteps, true}}
	if len(warnings) != len(want) {
		t.Fatalf("%v", warnings)
	}
	for i, w := range warnings {
		length, err := time.ParseDuration(w["at_least"].(string))
		if err != nil || length > want[i].about || length < want[i].about-threshold/followSteps ||
			w["shard"] != int64(1) || w["group"] != "checkpoint" || (w["no_stack"] != nil) != want[i].stack {
			t.Errorf("got %v, want %+v", w, want[i])
		}
	}
}

func TestWakeUpsAreFew(t *testing.T) {
	idle, busy := &script{}, &script{}
	for start := range 1000 {
		busy.turns = append(busy.turns, [2]time.Duration{time.Duration(start) * 10 * ms, ms})
	}
	if warnings := append(watch(t, idle, 10*time.Second), watch(t, busy, 10*time.Second)...); len(warnings) > 0 {
		t.Errorf("%v", warnings)
	}
	if idle.looks > 60 || busy.looks > 510 {
		t.Errorf("%d looks at an idle shard and %d at a busy one, in 10 s", idle.looks, busy.looks)
	}
}

type hog struct {
	entered  chan struct{}
	released atomic.Bool
}

func (h *hog) spin() {
	close(h.entered)
	for !h.released.Load() {
		continue
	}
}

func TestTheStackIsThatOfTheRunningCoroutine(t *testing.T) {
	for name, plant := range map[string]func(*reactor.Group, *hog){
		"loop": func(g *reactor.Group, h *hog) { g.Schedule(reactor.TaskFunc(h.spin)) },
		"flow": func(g *reactor.Group, h *hog) { g.Go(func(*reactor.Flow) { h.spin() }) },
	} {
		backend, err := epoll.New(t.TempDir())
		if err != nil {
			t.Fatal(err)
		}
		h, done := &hog{entered: make(chan struct{})}, make(chan struct{})
		go func() {
			defer close(done)
			r := reactor.New(backend, [32]byte{})
			defer r.Close()
			g := r.NewGroup("test", 1)
			// Bystanders with the same label: disk workers, waiting flows, and flows that have not begun.
			for range 3 {
				g.Go(func(f *reactor.Flow) {
					f.Await(reactor.Op{Kind: reactor.FreeSpace})
					f.AwaitWake()
				})
			}
			plant(g, h)
			g.Go(func(*reactor.Flow) { r.Stop() })
			r.Observe("7", threshold)
			r.Run(false)
		}()
		<-h.entered
		stack, err := runningStack(7)
		_, otherErr := runningStack(8)
		h.released.Store(true)
		<-done
		if !slices.ContainsFunc(stack, func(frame string) bool { return strings.Contains(frame, "(*hog).spin stall_test.go:") }) || otherErr == nil {
			t.Errorf("%s: %q, %v; of another shard: %v", name, stack, err, otherErr)
		}
	}
}
