// Package cluster checks replication from outside, on real processes. Leadership may move at any time on
// a busy machine, so the tests follow it as a client would, and assert nothing about how long anything takes.
package cluster

import (
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/admin/client"
	"pandad/net/admin/status"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) { harness.Main(m) }

// inShort are the tests that -short keeps.
var inShort = []string{"TestRetriedBatchesSurviveTheirLeader", "TestGrowingFromOneBrokerToThree"}

func begin(t *testing.T) {
	t.Helper()
	harness.PandadOnly(t)
	if testing.Short() && !slices.Contains(inShort, t.Name()) {
		t.Skip("not with -short")
	}
	t.Parallel()
}

// inRack describes a broker. Each has a rack, since only a client in its rack may read a follower.
func inRack(rack string) harness.Options {
	return harness.Options{Rack: rack, Shards: 2, Memory: "128MiB", Set: []string{
		"group.initial.rebalance.delay.ms=0", "group.consumer.assignment.interval.ms=0", "offsets.topic.num.partitions=4",
		"transaction.state.log.num.partitions=4",
	}}
}

type cluster struct {
	*harness.Cluster
	t *testing.T
}

// start begins a test on three brokers in three racks.
func start(t *testing.T) cluster {
	t.Helper()
	return startIn(t, "a", "b", "c")
}

func startIn(t *testing.T, racks ...string) cluster {
	t.Helper()
	begin(t)
	var each []harness.Options
	for _, rack := range racks {
		each = append(each, inRack(rack))
	}
	return cluster{harness.StartClusterOf(t, each...), t}
}

// running returns the brokers that run, but for some.
func (c cluster) running(except ...*harness.Broker) []*harness.Broker {
	return slices.DeleteFunc(slices.Clone(c.Brokers), func(b *harness.Broker) bool { return !b.Running() || slices.Contains(except, b) })
}

// ask sends one request on a connection of its own.
func (c cluster) ask[R kmsg.Response](b *harness.Broker, req kmsg.Request) R {
	c.t.Helper()
	conn := b.Dial(c.t)
	defer conn.Conn.Close()
	return conn.Call[R](req)
}

func (c cluster) client(options ...kgo.Opt) *kgo.Client {
	c.t.Helper()
	cl, err := kgo.NewClient(append(options, kgo.SeedBrokers(c.Addrs()...), kgo.MetadataMinAge(50*time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 50 * time.Millisecond }), kgo.RequestRetries(500))...)
	check.NoError(c.t, err)
	c.t.Cleanup(cl.Close)
	return cl
}

func (c cluster) admin() *kadm.Client { return kadm.NewClient(c.client()) }

// command runs "pandad cluster" with a Kafka address, and returns its output.
func (c cluster) command(args ...string) string {
	c.t.Helper()
	return harness.Run(c.t, append([]string{"cluster", "--brokers", c.running()[0].Addr, "--timeout", raw.Patience.String()}, args...)...)
}

func (c cluster) status(b *harness.Broker) status.Cluster {
	c.t.Helper()
	view, err := (&client.Client{Addr: b.AdminURL()}).Cluster(c.t.Context())
	check.NoError(c.t, err)
	return view
}

// awaitAll waits until something holds for each running broker in turn.
func (c cluster) awaitAll(what string, holds func(*harness.Broker) bool) {
	c.t.Helper()
	for _, b := range c.running() {
		harness.Eventually(c.t, what+", as seen by broker "+idOf(b), func() bool { return holds(b) })
	}
}

// awaitHealth waits until the running brokers are the whole cluster, and have nothing left to do.
func (c cluster) awaitHealth() {
	c.t.Helper()
	c.awaitAll("the cluster is healthy", func(b *harness.Broker) bool {
		s := c.status(b)
		return len(s.Brokers) == len(c.running()) && s.Controller >= 0 && s.Leaderless+s.UnderReplicated+s.Reassigning == 0 &&
			!slices.ContainsFunc(s.Brokers, func(m status.Member) bool { return !m.Alive || m.Draining })
	})
}

func (c cluster) controller() *harness.Broker {
	c.t.Helper()
	return c.awaitOne("there is a controller", func(b *harness.Broker) bool { return c.status(b).Controller == b.ID })
}

// awaitOne returns a running broker for which something holds.
func (c cluster) awaitOne(what string, holds func(*harness.Broker) bool) (found *harness.Broker) {
	c.t.Helper()
	harness.Eventually(c.t, what, func() bool {
		return slices.ContainsFunc(c.running(), func(b *harness.Broker) bool {
			found = b
			return holds(b)
		})
	})
	return found
}

func idOf(b *harness.Broker) string { return strconv.Itoa(int(b.ID)) }

func ids(brokers ...*harness.Broker) (all []int32) {
	for _, b := range brokers {
		all = append(all, b.ID)
	}
	return all
}

func sorted(ids []int32) []int32 { return slices.Sorted(slices.Values(ids)) }

func batch(values ...string) raw.Batch { return raw.NewBatch(time.Now().UnixMilli(), values...) }
