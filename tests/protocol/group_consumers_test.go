package protocol

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const flockPartitions = 6

var (
	eager       = []kgo.Opt{kgo.Balancers(kgo.RangeBalancer())}
	cooperative = []kgo.Opt{kgo.Balancers(kgo.CooperativeStickyBalancer())}
	serverSide  = []kgo.Opt{kgo.ServerSideBalancer()}
)

// flock is franz-go consumers in one group. It fails its test if two of them hold a partition, or read a record.
type flock struct {
	groupClient
	broker   *harness.Broker
	topic    raw.Topic
	produced int64

	mu     sync.Mutex
	owners map[int32]*kgo.Client
	read   map[string]bool
	alive  int
}

func startFlock(t *testing.T) *flock {
	b := harness.Start(t, harness.Options{Shards: 2, Set: slices.Concat(quickGroups,
		[]string{"group.consumer.min.heartbeat.interval.ms=20", "group.consumer.heartbeat.interval.ms=20"})})
	g := newGroup(t, b.Dial(t))
	return &flock{groupClient: g, broker: b, topic: g.CreateTopic(flockPartitions), owners: map[int32]*kgo.Client{}, read: map[string]bool{}}
}

func (f *flock) locked(work func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	work()
}

func (f *flock) setOwner(holds bool) func(context.Context, *kgo.Client, map[string][]int32) {
	return func(_ context.Context, client *kgo.Client, partitions map[string][]int32) {
		f.locked(func() {
			for _, index := range partitions[f.topic.Name] {
				if other := f.owners[index]; holds && other != nil && other != client {
					f.t.Errorf("partition %d has two owners", index)
				}
				if delete(f.owners, index); holds {
					f.owners[index] = client
				}
			}
		})
	}
}

// add starts a consumer, and returns how to stop it.
func (f *flock) add(protocol []kgo.Opt) (stop func()) {
	client, err := kgo.NewClient(append([]kgo.Opt{
		kgo.SeedBrokers(f.broker.Addr), kgo.ConsumerGroup(f.id), kgo.ConsumeTopics(f.topic.Name),
		kgo.HeartbeatInterval(20 * time.Millisecond), kgo.FetchMaxWait(50 * time.Millisecond), kgo.MetadataMinAge(20 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 20 * time.Millisecond }), kgo.DisableAutoCommit(), kgo.BlockRebalanceOnPoll(),
		kgo.OnPartitionsAssigned(f.setOwner(true)), kgo.OnPartitionsRevoked(f.setOwner(false)), kgo.OnPartitionsLost(f.setOwner(false)),
	}, protocol...)...)
	check.NoError(f.t, err)
	ctx, cancel := context.WithCancel(context.Background())
	var polling sync.WaitGroup
	polling.Go(func() {
		for ; ctx.Err() == nil; client.AllowRebalance() {
			for r := range client.PollFetches(ctx).RecordsAll() {
				f.locked(func() {
					if f.read[string(r.Value)] {
						f.t.Errorf("%s was read twice", r.Value)
					}
					f.read[string(r.Value)] = true
				})
			}
			if err := client.CommitUncommittedOffsets(ctx); err != nil && ctx.Err() == nil {
				f.t.Errorf("commit: %v", err)
			}
		}
	})
	f.alive++
	stop = sync.OnceFunc(func() {
		f.alive--
		cancel()
		polling.Wait()
		client.CloseAllowingRebalance()
	})
	f.t.Cleanup(stop)
	return stop
}

// expectWorking waits for even shares, and then for a new record of each partition to be read and committed.
func (f *flock) expectWorking(groupType string) {
	f.t.Helper()
	harness.Eventually(f.t, "the shares are even", func() bool {
		shares := map[*kgo.Client]int{}
		f.locked(func() {
			for _, owner := range f.owners {
				shares[owner]++
			}
		})
		return slices.Equal(slices.Collect(maps.Values(shares)), slices.Repeat([]int{flockPartitions / f.alive}, f.alive)) && f.state() == groupType+" Stable"
	})
	f.produced++
	for index := range flockPartitions {
		f.Produce(f.topic.Partition(index), batch(fmt.Sprint("record ", f.produced, " of ", index)))
	}
	harness.Eventually(f.t, "all is committed", func() bool { return slices.Equal(f.offsets(), slices.Repeat([]int64{f.produced}, flockPartitions)) })
	f.locked(func() { check.Equal(f.t, "records read", len(f.read), int(f.produced)*flockPartitions) })
}

func TestConsumersShareATopicThroughRebalancesAndRestarts(t *testing.T) {
	for name, tc := range map[string]struct {
		protocol  []kgo.Opt
		groupType string
	}{"eager": {eager, "classic"}, "cooperative": {cooperative, "classic"}, "server-side": {serverSide, "consumer"}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := startFlock(t)
			stopFirst := f.add(tc.protocol)
			f.expectWorking(tc.groupType)
			f.add(tc.protocol)
			f.add(tc.protocol)
			f.expectWorking(tc.groupType)
			stopFirst()
			f.expectWorking(tc.groupType)
			for _, stop := range []func(){f.broker.Kill, f.broker.Stop} {
				f.Client = restart(t, f.broker, stop)
				f.expectWorking(tc.groupType)
			}
			f.add(tc.protocol)
			f.expectWorking(tc.groupType)
		})
	}
}

func TestConsumersMigrateOneAtATime(t *testing.T) {
	f := startFlock(t)
	stopClassic := f.add(cooperative)
	f.add(cooperative)
	f.expectWorking("classic")
	stopModern := f.add(serverSide)
	f.expectWorking("consumer")
	stopClassic()
	f.expectWorking("consumer")
	f.add(cooperative)
	f.expectWorking("consumer")
	stopModern()
	f.expectWorking("classic")
}
