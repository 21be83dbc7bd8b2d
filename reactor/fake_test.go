package reactor

import (
	"slices"
	"testing"
	"time"
)

// fakeBackend has a clock that moves only when a test or a sleep moves it, and completes operations at the next Poll.
type fakeBackend struct {
	Backend // the socket methods, which the loop never calls

	now       time.Duration
	yieldCost time.Duration
	submitted []*Op
	hold      bool // keeps submitted operations pending

	sleeps                 []time.Duration
	wakes, yields          int
	mapped, discardedBytes int
	discardCost            time.Duration
	closed                 bool
}

func newFake() (*Reactor, *fakeBackend) {
	backend := &fakeBackend{}
	return New(backend, [32]byte{}), backend
}

func (b *fakeBackend) Submit(op *Op)       { b.submitted = append(b.submitted, op) }
func (b *fakeBackend) Wake()               { b.wakes++ }
func (b *fakeBackend) Now() time.Duration  { return b.now }
func (b *fakeBackend) WallTime() time.Time { return time.Unix(1000, 0).Add(b.now) }
func (b *fakeBackend) Close()              { b.closed = true }

func (b *fakeBackend) Poll(wait time.Duration, done []*Op) []*Op {
	switch {
	case len(b.submitted) > 0 && !b.hold:
		for _, op := range b.submitted {
			op.N = len(op.Path)
		}
		done, b.submitted = append(done, b.submitted...), b.submitted[:0]
	case wait == Forever:
		panic("the loop would sleep for ever")
	case wait > 0:
		b.sleeps = append(b.sleeps, wait)
		b.now += wait
	}
	return done
}

func (b *fakeBackend) Yield() {
	b.yields++
	b.now += b.yieldCost
}

func (b *fakeBackend) Map(size int) []byte {
	b.mapped += size
	return make([]byte, size)
}

func (b *fakeBackend) Discard(mapped []byte) {
	b.discardedBytes += len(mapped)
	b.now += b.discardCost
}

// settle turns the loop, sleeping through timers, until nothing is left to do.
func settle(r *Reactor) {
	for wait := time.Duration(0); wait != Forever; {
		if r.Turn(wait) {
			wait = 0
		} else {
			wait = r.PrepareToSleep()
		}
	}
}

// trace records the order of events.
type trace []string

func (tr *trace) add(event string)       { *tr = append(*tr, event) }
func (tr *trace) task(event string) Task { return TaskFunc(func() { tr.add(event) }) }
func (tr *trace) OnComplete(op *Op)      { tr.add(op.Path) }

// expect checks the events since the last call.
func (tr *trace) expect(t *testing.T, want ...string) {
	t.Helper()
	if !slices.Equal(*tr, want) {
		t.Fatalf("events %q, want %q", *tr, want)
	}
	*tr = nil
}

type failer interface {
	Helper()
	Fatalf(format string, args ...any)
}

func equal[T comparable](t failer, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func panicOf(f func()) (cause any) {
	defer func() { cause = recover() }()
	f()
	return nil
}

func (*fakeBackend) Prefault(int) {}
