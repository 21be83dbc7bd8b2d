package speed

import (
	"encoding/json"
	"net/http"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/bench/compare/machine"
	"pandad/net/admin/status"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	clusterSize = 3
	// clusterPatience allows for copying gigabytes.
	clusterPatience = 5 * time.Minute
)

// cluster is three processes of one shard each, pinned to the CPUs in turn.
type cluster struct {
	*harness.Cluster
	b *testing.B
}

func startCluster(b *testing.B) cluster {
	b.Helper()
	must(b, cpusErr)
	var each []harness.Options
	for i := range clusterSize {
		each = append(each, harness.Options{CPUs: strconv.Itoa(cpus[i%len(cpus)]), Memory: "1GiB"})
	}
	return cluster{harness.StartClusterOf(b, each...), b}
}

func (c cluster) await(what string, done func() bool) {
	c.b.Helper()
	if !machine.Await(c.b.Context(), 50*time.Millisecond, clusterPatience, done) {
		c.b.Fatal("gave up waiting until ", what)
	}
}

// other returns any broker but one.
func (c cluster) other(than *harness.Broker) *harness.Broker {
	return c.Brokers[(slices.Index(c.Brokers, than)+1)%clusterSize]
}

func (c cluster) controller() *harness.Broker {
	c.b.Helper()
	var seen status.Cluster
	c.await("there is a controller", func() bool {
		reply, err := http.Get(c.Brokers[0].AdminURL() + "/cluster")
		must(c.b, err)
		defer reply.Body.Close()
		must(c.b, json.NewDecoder(reply.Body).Decode(&seen))
		return seen.Controller >= 0
	})
	return c.Broker(seen.Controller)
}

// replicated is a topic with a replica on every broker.
type replicated struct {
	cluster
	name       string
	partitions int
}

// create returns once every replica is in sync.
func (c cluster) create(partitions int, configs ...string) replicated {
	c.b.Helper()
	spec := raw.NewTopic(harness.TopicName(), partitions, append(configs, "min.insync.replicas=2")...)
	spec.ReplicationFactor = clusterSize
	conn := c.Brokers[0].Dial(c.b)
	created := check.One(c.b, conn.Call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, spec)).Topics)
	check.Code(c.b, "CreateTopics", created.ErrorCode, nil)
	topic := replicated{c, spec.Topic, partitions}
	topic.awaitInSync(conn, clusterSize)
	return topic
}

// every reports whether a broker describes all the partitions with a leader, and as wanted.
func (t replicated) every(conn *harness.Client, wanted func(kmsg.MetadataResponseTopicPartition) bool) bool {
	t.b.Helper()
	described := check.One(t.b, conn.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, t.name)).Topics).Partitions
	return len(described) == t.partitions &&
		!slices.ContainsFunc(described, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader < 0 || !wanted(p) })
}

func (t replicated) isInSync(conn *harness.Client, replicas int) bool {
	t.b.Helper()
	return t.every(conn, func(p kmsg.MetadataResponseTopicPartition) bool { return len(p.ISR) == replicas })
}

func (t replicated) awaitInSync(conn *harness.Client, replicas int) {
	t.b.Helper()
	t.await(strconv.Itoa(replicas)+" replicas are in sync", func() bool { return t.isInSync(conn, replicas) })
}

// bringBack starts a stopped broker, and returns when it leads its share again. It waits until the
// broker is missed first, lest the metadata from before its stop pass for its return.
func (t replicated) bringBack(broker *harness.Broker) {
	t.b.Helper()
	conn := t.other(broker).Dial(t.b)
	t.awaitInSync(conn, clusterSize-1)
	broker.Start()
	t.awaitInSync(conn, clusterSize)
	t.await("the preferred replicas lead", func() bool {
		conn.Call[*kmsg.ElectLeadersResponse](&kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: 10_000}) // sooner than they would
		return t.every(conn, func(p kmsg.MetadataResponseTopicPartition) bool { return p.Leader == p.Replicas[0] })
	})
}
