package reactor

import (
	"testing"
	"time"
)

// hog is background work that never ends. Each step takes cost.
type hog struct {
	group      *Group
	backend    *fakeBackend
	cost, used time.Duration
}

func startHog(group *Group, backend *fakeBackend, cost time.Duration) *hog {
	h := &hog{group: group, backend: backend, cost: cost}
	group.Schedule(h)
	return h
}

func (h *hog) Run() {
	h.backend.now += h.cost
	h.used += h.cost
	h.group.Schedule(h)
}

func turns(r *Reactor, count int) {
	for range count {
		r.Turn(0)
	}
}

func expectRatio(t *testing.T, a, b time.Duration, want float64) {
	t.Helper()
	if got := float64(a) / float64(b); got < 0.95*want || got > 1.05*want {
		t.Fatalf("%v to %v is %.2f, want %.2f", a, b, got, want)
	}
}

func TestGroupsShareTimeByWeight(t *testing.T) {
	r, backend := newFake()
	heavy := startHog(r.NewGroup("heavy", 100), backend, 7*time.Microsecond)
	middle := startHog(r.NewGroup("middle", 25), backend, 40*time.Microsecond)
	light := startHog(r.NewGroup("light", 1), backend, 20*time.Microsecond)
	turns(r, 5000)
	expectRatio(t, heavy.used, middle.used, 4)
	expectRatio(t, heavy.used, light.used, 100)
}

func TestIdleGroupEarnsNoCredit(t *testing.T) {
	r, backend := newFake()
	idle := r.NewGroup("idle", 10)
	busy := startHog(r.NewGroup("busy", 10), backend, 10*time.Microsecond)
	turns(r, 1000)
	busy.used = 0
	late := startHog(idle, backend, 10*time.Microsecond)
	turns(r, 100)
	expectRatio(t, late.used, busy.used, 1)
}

func TestBackgroundNeitherStarvesNorDelaysRequests(t *testing.T) {
	for requests, want := range map[time.Duration]time.Duration{0: Slice, Slice: Slice, 20 * Slice: 10 * Slice} {
		r, backend := newFake()
		background := startHog(r.NewGroup("background", 1), backend, Slice/10)
		r.Defer(TaskFunc(func() { backend.now += requests }))
		r.Turn(0)
		equal(t, "background time after requests of "+requests.String(), background.used, want)
	}
}

func TestGroupRunsItsTasksInOrder(t *testing.T) {
	r, _ := newFake()
	var events trace
	group := r.NewGroup("background", 1)
	for _, name := range []string{"a", "b", "c"} {
		group.Schedule(events.task(name))
	}
	settle(r)
	events.expect(t, "a", "b", "c")
}
