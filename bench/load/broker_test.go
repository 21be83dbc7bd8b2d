package load

import (
	"context"
	"runtime"
	"testing"

	"pandad/tests/harness"
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestBacklogIsReadAfterARestart(t *testing.T) {
	broker := harness.Start(t, harness.Options{Shards: 2, Memory: "512MiB"})
	s := small("cold-backlog")
	r, err := Run(t.Context(), s, Options{
		Brokers:      []string{broker.Addr},
		AfterBacklog: func(context.Context) error { broker.Kill(); broker.Start(); return nil },
	})
	if err != nil || r.Consumed.Bytes < s.BacklogBytes || r.Verified.Records != r.Total.Records {
		t.Fatalf("consumed %+v, verified %+v of %+v: %v", r.Consumed.Counts, r.Verified, r.Total, err)
	}
}

func TestOperationsOnPandad(t *testing.T) {
	broker := harness.Start(t, harness.Options{Shards: 2, Memory: "512MiB", Set: []string{"group.initial.rebalance.delay.ms=0"}})
	runOperations(t, func(*testing.T) Options { return Options{Brokers: []string{broker.Addr}} })
}

func TestRequestsDoNotAllocate(t *testing.T) {
	broker := harness.Start(t, harness.Options{Shards: 1, Memory: "512MiB"})
	s := small("small")
	s.Consumers, s.MaxBytes = 1, 4e6
	var before, after runtime.MemStats
	r, err := Run(t.Context(), s, Options{
		Brokers:      []string{broker.Addr},
		BeforeWindow: func() error { runtime.ReadMemStats(&before); return nil },
		AfterWindow:  func() error { runtime.ReadMemStats(&after); return nil },
	})
	// Without a warm-up, a few buffers find their size within the window.
	if allocations := after.Mallocs - before.Mallocs; err != nil || allocations > 100 || r.Produced.Requests < 10_000 {
		t.Fatalf("%d allocations for %d requests: %v", allocations, r.Produced.Requests, err)
	}
}
