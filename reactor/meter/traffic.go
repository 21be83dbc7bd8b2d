package meter

import "time"

const (
	trafficWindow = time.Second
	// requestBytes is how many bytes cost a shard about as much as one more request does.
	requestBytes = 8 << 10
)

// Rate is the traffic of one second.
type Rate struct {
	Bytes, Requests int64
}

// Load is the work that the traffic makes, in bytes.
func (r Rate) Load() int64 { return r.Bytes + r.Requests*requestBytes }

// Usage is one source's traffic in the current second. The source embeds it.
type Usage struct {
	rate Rate
}

// Source is a busy source and its traffic.
type Source[T any] struct {
	Owner T
	Rate
}

// Traffic finds the busiest sources of the last whole second, at a cost that follows those that were active.
type Traffic[T any] struct {
	ends    time.Duration
	active  []activeSource[T]
	busiest Ranking[Source[T]]
	total   Rate
}

type activeSource[T any] struct {
	owner T
	usage *Usage
}

// Add counts one request of size bytes for owner, whose field usage is.
func (t *Traffic[T]) Add(now time.Duration, owner T, usage *Usage, size int) {
	if now >= t.ends {
		t.closeWindow(now)
	}
	if usage.rate.Requests == 0 {
		t.active = append(t.active, activeSource[T]{owner, usage})
	}
	usage.rate.Bytes += int64(size)
	usage.rate.Requests++
}

func (t *Traffic[T]) closeWindow(now time.Duration) {
	t.busiest, t.total = Ranking[Source[T]]{}, Rate{}
	fresh := now < t.ends+trafficWindow
	for _, source := range t.active {
		if rate := source.usage.rate; fresh {
			t.busiest.Offer(Source[T]{source.owner, rate}, rate.Load())
			t.total.Bytes, t.total.Requests = t.total.Bytes+rate.Bytes, t.total.Requests+rate.Requests
		}
		source.usage.rate = Rate{}
	}
	clear(t.active)
	t.active, t.ends = t.active[:0], now-now%trafficWindow+trafficWindow
}

// Busiest returns the busiest sources, until the next Add, and the traffic of all.
func (t *Traffic[T]) Busiest(now time.Duration) ([]Ranked[Source[T]], Rate) {
	if now >= t.ends {
		t.closeWindow(now)
	}
	return t.busiest.Items(), t.total
}
