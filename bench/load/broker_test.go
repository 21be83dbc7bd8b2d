package load

import (
	"context"
	"errors"
	"runtime"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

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

func TestPrefixIsAllThatAUserNeeds(t *testing.T) {
	broker := harness.Start(t, harness.Options{Shards: 1, Memory: "512MiB", TLS: harness.NewCertificates(t), Login: true})
	admin := broker.Dial(t)
	user := admin.AddUser("load")
	options := Options{Brokers: []string{broker.Addr}, Security: Security{broker.TLS.Config(t, user), user.SASL()}}
	if _, err := Run(t.Context(), small("fan-out"), options); !errors.Is(err, kerr.TopicAuthorizationFailed) {
		t.Fatalf("without ACLs: %v", err)
	}
	for _, kind := range []kmsg.ACLResourceType{kmsg.ACLResourceTypeTopic, kmsg.ACLResourceTypeGroup, kmsg.ACLResourceTypeTransactionalId} {
		acl := harness.Allowing(user, kmsg.ACLOperationAll, kind, NamePrefix)
		acl.ResourcePatternType = kmsg.ACLResourcePatternTypePrefixed
		admin.AddACLs(acl)
	}
	for _, name := range []string{"fan-out", "offset-commits", "txn-single"} {
		s := builtin(name)
		s.Warmup, s.Duration = 0, 30*time.Millisecond
		if _, err := Run(t.Context(), s, options); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}
