package clients

import (
	"fmt"
	"slices"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// A client is a library in one of its modes, behind a program that README.md describes.
type client struct {
	name         string
	command      []string // the broker's address and then settings follow
	settings     []string
	defaultCodec raw.Codec
	kip848       bool // its groups use the consumer protocol
	noAdmin      bool // it can only read metadata

	noTransactions bool // it cannot both commit and abort
}

func (c client) start(t *testing.T, b deployment) *program {
	t.Helper()
	return start(t, slices.Concat(c.command, []string{b.Addr}, c.settings)...)
}

// java returns the command line for a class and its arguments, on a directory of jars. Options may precede the class.
func java(jars string, class ...string) []string {
	return append([]string{
		"java", "-Xmx384m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC", "-XX:-UsePerfData", "--enable-native-access=ALL-UNNAMED",
		"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-Djava.io.tmpdir=.", // a killed JVM leaves files there
		"-cp", installed("java/target/classes") + ":" + installed("java/"+jars+"/classes") + ":" + installed("java/"+jars+"/*"),
	}, class...)
}

func python(file string) []string {
	return []string{installed("python/venv/bin/python"), "-u", installed("python/" + file)}
}

func golang(library string) []string { return []string{installed("go/client"), library} }

const (
	quickHeartbeat   = "heartbeat.interval.ms=100"
	consumerProtocol = "group.protocol=consumer"
)

var (
	currentJava = client{name: "java-4", command: java("current", "Client"), settings: []string{quickHeartbeat}}
	sarama      = client{name: "sarama", command: golang("sarama")}
)

var allClients = []client{
	currentJava,
	{name: "java-4-kip848", command: java("current", "Client"), settings: []string{consumerProtocol}, kip848: true},
	{name: "java-3-cooperative", command: java("previous", "Client"), settings: []string{
		quickHeartbeat, "partition.assignment.strategy=org.apache.kafka.clients.consumer.CooperativeStickyAssignor",
	}},
	{name: "kcat", command: []string{"bash", installed("kcat/client.sh")}, noAdmin: true, noTransactions: true},
	{name: "confluent-kafka", command: python("with_confluent_kafka.py"), settings: []string{quickHeartbeat}},
	{name: "confluent-kafka-kip848", command: python("with_confluent_kafka.py"), settings: []string{consumerProtocol}, kip848: true},
	{name: "kafka-python", command: python("with_kafka_python.py")},
	{name: "aiokafka", command: python("with_aiokafka.py")},
	{name: "franz-go", command: golang("franz-go"), defaultCodec: raw.Snappy},
	{name: "franz-go-kip848", command: golang("franz-go"), settings: []string{consumerProtocol}, defaultCodec: raw.Snappy, kip848: true},
	sarama,
	{name: "kafka-go", command: golang("kafka-go"), noTransactions: true},
	{name: "kafkajs", command: []string{"node", installed("node/client.js")}},
}

// A quick run gives each client one kind of broker, in turn.
func TestClients(t *testing.T) {
	needClients(t)
	for i, client := range allClients {
		for k, kind := range brokerKinds {
			if (testing.Short() || harness.OnKafka()) && k != i%len(brokerKinds) {
				continue
			}
			t.Run(fmt.Sprintf("%s/%d shards on %s", client.name, kind.Shards, kind.IO), func(t *testing.T) {
				t.Parallel()
				client.runScenario(t, deploy(t, kind), everyCodec(client))
			})
		}
	}
}

// Told a Kafka release, Sarama sends that release's request versions. Here it
// does not ask the broker first, as its older releases never did.
func TestSaramaAtEveryVersionSetting(t *testing.T) {
	needClients(t)
	b := deploy(t, anyBroker)
	versions := sarama.start(t, b).ask("versions")
	if len(versions) < 20 || versions[0] != "2.1.0" {
		t.Fatalf("Sarama's version settings from 2.1 up are %v", versions)
	}
	for _, version := range versions {
		t.Run(version, func(t *testing.T) {
			t.Parallel()
			pinned := sarama
			pinned.settings = []string{version}
			// Of the codecs, only zstd depends on the request versions.
			pinned.runScenario(t, b, []codecSetting{{"zstd", raw.Zstd}})
		})
	}
}

func (c client) runScenario(t *testing.T, b deployment, codecs []codecSetting) {
	view := inspect(t, b)
	first := c.start(t, b)
	if !c.noAdmin {
		administerTopic(t, view, first)
	}
	all := produce(t, view, first, codecs)
	expectListed(t, first, "topics", all[0].Topic.Name)
	expectAnswer(t, first, fmt.Sprint(partitions), "partitions", all[0].Topic.Name)
	c.consumeThroughRebalances(t, view, first, c.start(t, b), all)
}
