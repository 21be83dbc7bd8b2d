package clients

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// startMirrorMaker runs a file that docs/migrating.md shows, after replacing pairs of strings in it.
func startMirrorMaker(t *testing.T, file string, ends map[string]inspector, oldNew ...string) *program {
	t.Helper()
	page, err := os.ReadFile("../../docs/migrating.md")
	check.NoError(t, err)
	_, block, found := strings.Cut(string(page), "```properties\n# "+file+"\n")
	if !found {
		t.Fatalf("docs/migrating.md lacks %s", file)
	}
	block, _, _ = strings.Cut(block, "```")
	return startConnect(t, "mirror.MirrorMaker", append([]string{strings.NewReplacer(oldNew...).Replace(block)}, replicationFactors(ends)...))
}

// replicationFactors are the lines that put MirrorMaker's topics on every broker of the ends that are clusters.
func replicationFactors(ends map[string]inspector) (lines []string) {
	for name, end := range ends {
		for other := range ends {
			if other == name || !end.broker.isCluster() {
				continue
			}
			for _, kind := range []string{"", "checkpoints.topic.", "heartbeats.topic.", "config.storage.", "offset.storage.", "status.storage."} {
				lines = append(lines, fmt.Sprintf("%s->%s.%sreplication.factor = %d", other, name, kind, end.broker.replicas()))
			}
			lines = append(lines, fmt.Sprintf("%s->%s.offset-syncs.topic.replication.factor = %d", name, other, end.broker.replicas()))
		}
	}
	return lines
}

// content is what a mirror preserves of a partition: all but the offsets.
func (in inspector) content(p raw.Partition) (lines []string) {
	in.t.Helper()
	for i, r := range in.records(p) {
		lines = append(lines, fmt.Sprintf("%d %d %s:%s %v", i, r.Timestamp, r.Key, r.Value, r.Headers))
	}
	return lines
}

// expectMirrored waits until a topic has a copy under the given name, and returns the copy's partitions.
func expectMirrored(t *testing.T, mirror *program, from inspector, topic string, to inspector, name string) (copies []raw.Partition) {
	t.Helper()
	originals := from.find(topic)
	mirror.await(name+" exists", func() bool {
		copies = to.find(name)
		return len(copies) == len(originals)
	})
	to.expectReplicated(name)
	for i, original := range originals {
		want := from.content(original)
		mirror.await(name+" has the records", func() bool { return to.offset(copies[i], raw.Latest) >= int64(len(want)) })
		expectSame(t, "mirrored to "+name, to.content(copies[i]), want)
	}
	return copies
}

// expectGroupAtEnd waits until a group that had read everything has the end of each copy as its offset.
func expectGroupAtEnd(mirror *program, to inspector, group string, copies []raw.Partition) {
	mirror.t.Helper()
	mirror.await("the offsets of "+group+" are translated", func() bool { return to.caughtUp(group, copies) })
}

// expectNoRecordSkipped checks a group that is behind. MirrorMaker may set it further back.
func expectNoRecordSkipped(t *testing.T, mirror *program, from, to inspector, group string) {
	t.Helper()
	mirror.await("the offsets of "+group+" are translated", func() bool { return len(to.committed(group)) == len(from.committed(group)) })
	for _, p := range from.find("orders") {
		name := partitionName(p.Topic.Name, p.Index)
		read, translated := from.committed(group)[name]-from.offset(p, raw.Earliest), to.committed(group)[name]
		if translated > read {
			t.Errorf("%s had read %d records of %s, and resumes at %d", group, read, name, translated)
		}
	}
}

// addOrders adds records with headers to each partition, and has the group "billing" read them all.
func (in inspector) addOrders() {
	in.t.Helper()
	for _, p := range in.find("orders") {
		batch := keyedBatch(numbered(harness.TopicName()+"-", 100)...).Compressed(raw.LZ4)
		batch.Records[50].Headers = []kmsg.Header{{Key: "trace", Value: []byte("id")}}
		in.commit("billing", p, in.Produce(p, batch)+100)
	}
}

func (in inspector) leaveUnread(group string, records int64) {
	in.t.Helper()
	for _, p := range in.find("orders") {
		in.commit(group, p, in.offset(p, raw.Latest)-records)
	}
}

// createOrders makes a topic whose offsets do not start at 0, so that a copy's differ.
func (in inspector) createOrders() {
	in.t.Helper()
	const skipped = 30
	topic := in.Create(raw.NewTopic("orders", 3, "retention.ms=86400000"))
	for _, p := range in.find(topic.Name) {
		in.fill(p, skipped)
		request := &kmsg.DeleteRecordsRequest{Version: 2, TimeoutMillis: 30_000, Topics: []kmsg.DeleteRecordsRequestTopic{
			{Topic: topic.Name, Partitions: []kmsg.DeleteRecordsRequestTopicPartition{{Partition: p.Index, Offset: skipped}}},
		}}
		in.atLeader(p, func(c *harness.Client) int16 {
			return check.One(in.t, check.One(in.t, c.Call[*kmsg.DeleteRecordsResponse](request).Topics).Partitions).ErrorCode
		})
		check.Equal(in.t, "log start", in.offset(p, raw.Earliest), skipped)
	}
	in.addOrders()
}

func TestMirrorMakerMovesFromKafkaAndBack(t *testing.T) {
	needFullRun(t)
	harness.PandadOnly(t)
	node, err := installKafka(t).Start(t.Context(), t.TempDir(), "group.initial.rebalance.delay.ms=0", "offsets.topic.num.partitions=1")
	check.NoError(t, err)
	t.Cleanup(node.Stop)
	kafka, pandad := inspect(t, lone(&harness.Broker{Addr: node.Addr})), inspect(t, deploy(t, anyBroker))
	move := func(from, to inspector, oldNew ...string) {
		t.Helper()
		from.leaveUnread("audit", 90) // MirrorMaker looks for groups at its start
		ends := map[string]inspector{"kafka": kafka, "pandad": pandad}
		mirror := startMirrorMaker(t, "move.properties", ends, append(oldNew, "kafka.internal:9092", node.Addr, "pandad.internal:9092", pandad.broker.Addr)...)
		expectGroupAtEnd(mirror, to, "billing", expectMirrored(t, mirror, from, "orders", to, "orders"))
		from.addOrders()
		from.leaveUnread("audit", 80)
		expectGroupAtEnd(mirror, to, "billing", expectMirrored(t, mirror, from, "orders", to, "orders"))
		expectNoRecordSkipped(t, mirror, from, to, "audit")
		check.Equal(t, "retention.ms of the copy", to.setting("orders", "retention.ms"), "86400000")
		mirror.terminate()
	}

	kafka.createOrders()
	move(kafka, pandad)

	pandad.addOrders()
	kafka.DeleteTopic(kafka.find("orders")[0].Topic)
	move(pandad, kafka, "kafka->pandad.enabled", "pandad->kafka.enabled")
}

func TestMirrorMakerLinksTwoRegions(t *testing.T) {
	needFullRun(t)
	harness.PandadOnly(t)
	east, west := inspect(t, deploy(t, anyBroker)), inspect(t, deploy(t, anyBroker))
	east.createOrders()
	west.createOrders()
	mirror := startMirrorMaker(t, "regions.properties", map[string]inspector{"east": east, "west": west},
		"east.internal:9092", east.broker.Addr, "west.internal:9092", west.broker.Addr)
	expectGroupAtEnd(mirror, west, "billing", expectMirrored(t, mirror, east, "orders", west, "east.orders"))
	expectGroupAtEnd(mirror, east, "billing", expectMirrored(t, mirror, west, "orders", east, "west.orders"))
	mirror.terminate()
	check.Len(t, east.find("west.east.orders"), 0)
}
