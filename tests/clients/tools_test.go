package clients

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pandad/bench/apache"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// The classes behind Kafka's scripts, under org.apache.kafka.tools.
const (
	topicsTool          = "TopicCommand"
	configsTool         = "ConfigCommand"
	groupsTool          = "consumer.group.ConsumerGroupCommand"
	consoleConsumerTool = "consumer.ConsoleConsumer"
)

func installKafka(t *testing.T) apache.Installation {
	t.Helper()
	kafka, err := apache.Install(t.Context())
	check.NoError(t, err)
	return kafka
}

// A toolbox runs Kafka's command-line tools against one deployment.
type toolbox struct {
	inspector
	kafka apache.Installation
}

func (tb toolbox) launch(class string, args ...string) *program {
	tb.t.Helper()
	return start(tb.t, tb.kafka.Tool(slices.Concat([]string{"org.apache.kafka.tools." + class}, args)...)...)
}

func (tb toolbox) start(class string, args ...string) *program {
	tb.t.Helper()
	return tb.launch(class, slices.Concat([]string{"--bootstrap-server", tb.broker.Addr}, args)...)
}

// run returns the output of a tool that must succeed.
func (tb toolbox) run(class string, args ...string) output {
	tb.t.Helper()
	return outputOf(tb.start(class, args...))
}

// output is a tool's lines, with single spaces between the columns.
type output struct {
	t     *testing.T
	lines []string
}

func outputOf(p *program) output {
	p.t.Helper()
	out := output{t: p.t}
	for _, line := range p.finish() {
		out.lines = append(out.lines, strings.Join(strings.Fields(line), " "))
	}
	return out
}

func (o output) count(pattern string, args ...any) (n int) {
	matcher := regexp.MustCompile(fmt.Sprintf(pattern, args...))
	for _, line := range o.lines {
		if matcher.MatchString(line) {
			n++
		}
	}
	return n
}

// expect is needed after every run, since several tools print their errors and exit with 0.
func (o output) expect(pattern string, args ...any) {
	o.t.Helper()
	if o.count(pattern, args...) == 0 {
		o.t.Errorf("no line matches %q in:\n%.4000s", fmt.Sprintf(pattern, args...), text(o.lines))
	}
}

func TestKafkaTools(t *testing.T) {
	needFullRun(t)
	kafka, b := installKafka(t), deploy(t, anyBroker)
	for name, test := range map[string]func(*testing.T, toolbox){
		"topics":              testTopicsTool,
		"configs":             testConfigsTool,
		"consumer-groups":     testConsumerGroupsTool,
		"offsets":             testDeleteRecordsAndGetOffsets,
		"log-dirs":            testLogDirsTool,
		"console":             testConsoleProducerAndConsumer,
		"consumer-perf-test":  testConsumerPerformance,
		"e2e-latency":         testEndToEndLatency,
		"dump-log":            testDumpLog,
		"transactions":        testTransactionsTool,
		"reassign-partitions": testReassignTool,
		"leader-election":     testLeaderElectionTool,
		"metadata-quorum":     testQuorumTool,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(t, toolbox{inspect(t, b), kafka})
		})
	}
}

func testTopicsTool(t *testing.T, tb toolbox) {
	topic := harness.TopicName()
	tb.run(topicsTool, "--create", "--topic", topic, "--partitions", "2", "--config", "cleanup.policy=compact").expect("^Created topic %s", topic)
	tb.run(topicsTool, "--list").expect("^%s$", topic)
	tb.run(topicsTool, "--alter", "--topic", topic, "--partitions", "3")
	described := tb.run(topicsTool, "--describe", "--topic", topic)
	described.expect(`^Topic: %s TopicId: \S{22} PartitionCount: 3 ReplicationFactor: %d Configs: .*cleanup.policy=compact`, topic, tb.broker.replicas())
	described.expect(`^Topic: %s Partition: 2 Leader: [1-%[2]d] Replicas: (,?[1-%[2]d]){%[2]d} Isr: (,?[1-%[2]d]){%[2]d} `, topic, tb.broker.replicas())
	tb.run(topicsTool, "--delete", "--topic", topic)
	tb.settle("the topic is gone", func(in inspector) bool { return len(in.find(topic)) == 0 })
	check.Len(t, tb.find(topic), 0)
}

func testConfigsTool(t *testing.T, tb toolbox) {
	topic := tb.CreateTopic(1, "segment.ms=3600000").Name
	tb.run(configsTool, "--topic", topic, "--alter", "--add-config", "retention.ms=7200000,cleanup.policy=[compact,delete]", "--delete-config", "segment.ms").
		expect("^Completed updating config for topic %s", topic)
	described := tb.run(configsTool, "--topic", topic, "--describe")
	described.expect(`^retention.ms=7200000 sensitive=false synonyms=\{DYNAMIC_TOPIC_CONFIG:retention.ms=7200000`)
	described.expect(`^cleanup.policy=compact,delete `)
	check.Equal(t, "overrides", described.count("sensitive="), 2)
	tb.run(configsTool, "--broker", "1", "--describe", "--all").expect(`^num.partitions=1 sensitive=false`)
}

func testConsumerGroupsTool(t *testing.T, tb toolbox) {
	p := tb.CreateTopic(1).Partition(0)
	tb.fill(p, 10)
	topic := p.Topic.Name
	var groups []string
	var members []*program
	for _, protocol := range []string{"classic", "consumer"} {
		group := newGroupName()
		member := tb.start(consoleConsumerTool, "--topic", topic, "--group", group, "--from-beginning",
			"--command-property", "group.protocol="+protocol, "--command-property", "auto.commit.interval.ms=100")
		member.await("it has committed", func() bool { return tb.caughtUp(group, []raw.Partition{p}) })
		groups, members = append(groups, group), append(members, member)
	}
	classic, consumer := groups[0], groups[1]
	both := func(args ...string) output {
		return tb.run(groupsTool, append(args, "--group", classic, "--group", consumer)...)
	}

	listed := tb.run(groupsTool, "--list", "--type", "--state")
	listed.expect("^%s Classic Stable$", classic)
	listed.expect("^%s Consumer Stable$", consumer)
	offsets, assignments, states := both("--describe"), both("--describe", "--members", "--verbose"), both("--describe", "--state")
	for i, group := range groups {
		offsets.expect(`^%s %s 0 10 10 0 \S+ /127.0.0.1 console-consumer$`, group, topic)
		assignments.expect(`^%s \S+ /127.0.0.1 console-consumer 1 \S+ %s:0 `, group, topic)
		coordinator := tb.coordinator(group)
		states.expect(`^%s %s \(%d\) %s Stable 1$`, group, tb.broker.addrs()[coordinator-1], coordinator, []string{"range", "uniform"}[i])
	}
	both("--delete").expect("Group '%s' could not be deleted.*GroupNotEmptyException", consumer)

	for _, member := range members {
		member.terminate()
	}
	reset := both("--reset-offsets", "--topic", topic, "--shift-by", "-6", "--execute")
	for _, group := range groups {
		reset.expect("^%s %s 0 4$", group, topic)
		check.Equal(t, "offsets after the reset", tb.committed(group), map[string]int64{partitionName(topic, 0): 4})
	}
	tb.run(groupsTool, "--delete-offsets", "--group", classic, "--topic", topic).expect("^%s 0 Successful$", topic)
	check.Equal(t, "offsets after their deletion", tb.committed(classic), map[string]int64{})
	both("--delete").expect("^Deletion of requested consumer groups .* was successful")
	check.Equal(t, "offsets of the deleted group", tb.committed(consumer), map[string]int64{})
}

func testDeleteRecordsAndGetOffsets(t *testing.T, tb toolbox) {
	p := tb.CreateTopic(1).Partition(0)
	batch := keyedBatch(numbered("key-", 10)...)
	batch.Records[7].Timestamp += 1000
	tb.Produce(p, batch)
	topic := p.Topic.Name
	request := writeLines(t, fmt.Sprintf(`{"version": 1, "partitions": [{"topic": %q, "partition": 0, "offset": 3}]}`, topic))
	tb.run("DeleteRecordsCommand", "--offset-json-file", request).expect("^partition: %s-0 low_watermark: 3$", topic)
	for time, offset := range map[string]int{"earliest": 3, "latest": 10, "max-timestamp": 7, fmt.Sprint(batch.Records[0].Timestamp + 1): 7} {
		tb.run("GetOffsetShell", "--topic", topic, "--time", time).expect("^%s:0:%d$", topic, offset)
	}
}

func testLogDirsTool(t *testing.T, tb toolbox) {
	p := tb.CreateTopic(1).Partition(0)
	size := tb.fill(p, 10)
	tb.run("LogDirsCommand", "--describe", "--topic-list", p.Topic.Name).
		expect(`("partition":"%s-0","size":%d,.*){%d}`, p.Topic.Name, size, tb.broker.replicas())
}

func testConsoleProducerAndConsumer(t *testing.T, tb toolbox) {
	topic := harness.TopicName() // the producer creates it
	producer := tb.start("ConsoleProducer", "--topic", topic, "--reader-property", "parse.key=true", "--reader-property", "key.separator=:")
	producer.send(input...)
	producer.finish()
	tb.expectReplicated(topic)
	consumer := tb.start(consoleConsumerTool, "--topic", topic, "--from-beginning", "--max-messages", fmt.Sprint(len(input)),
		"--formatter-property", "print.key=true", "--formatter-property", "key.separator=:")
	expectSame(t, "consumed", consumer.finish(), input)
}

func testConsumerPerformance(t *testing.T, tb toolbox) {
	topic := tb.CreateTopic(partitions)
	for i := range partitions {
		tb.fill(topic.Partition(i), 5000)
	}
	// The fifth column counts the records.
	tb.run("ConsumerPerformance", "--topic", topic.Name, "--num-records", "40000").expect(`^([^,]+, ){4}40000, `)
}

func testEndToEndLatency(t *testing.T, tb toolbox) {
	p := tb.CreateTopic(1).Partition(0)
	tb.run("EndToEndLatency", "--topic", p.Topic.Name, "--num-records", "500", "--producer-acks", "all", "--record-size", "100").expect("^Avg latency: ")
	check.Equal(t, "end offset", tb.offset(p, raw.Latest), 500)
}

func testDumpLog(t *testing.T, tb toolbox) {
	harness.PandadOnly(t)
	// A clean stop writes out the sealed segment, so this test has a broker of its own.
	b := deploy(t, anyBroker)
	in := inspect(t, b)
	p := in.CreateTopic(1, "segment.bytes=1048576").Partition(0)
	for _, codec := range raw.Codecs {
		in.Produce(p, keyedBatch(numbered(codec.String(), 10)...).Compressed(codec))
	}
	for range 3 {
		in.fill(p, 4000) // over half a segment
	}
	records := in.records(p)
	b.Stop()

	segments, err := filepath.Glob(filepath.Join(b.DataDir, "topics", fmt.Sprintf("%x-0*", p.Topic.ID), "*.log"))
	check.NoError(t, err)
	if len(segments) < 2 {
		t.Fatalf("no segment is sealed: %v", segments)
	}
	var sealed int
	_, err = fmt.Sscanf(filepath.Base(segments[1]), "%d.log", &sealed)
	check.NoError(t, err)
	dump := outputOf(tb.launch("DumpLogSegments", "--files", segments[0], "--print-data-log"))
	check.Equal(t, "complaints", dump.count("isvalid: false|invalid bytes"), 0)
	for _, codec := range raw.Codecs {
		dump.expect("compresscodec: %v .* isvalid: true", codec.Wire())
	}
	var got, want []string
	recordPattern := regexp.MustCompile(`^\| offset: (\d+) .* key: (\S+) payload: (\S+)$`)
	for _, line := range dump.lines {
		if match := recordPattern.FindStringSubmatch(line); match != nil {
			got = append(got, strings.Join(match[1:], " "))
		}
	}
	for _, r := range records[:sealed] {
		want = append(want, fmt.Sprintf("%d %s %s", r.Offset, r.Key, r.Value))
	}
	expectSame(t, "dumped", got, want)
}
