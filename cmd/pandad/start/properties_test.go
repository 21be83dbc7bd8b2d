package start

import (
	"fmt"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"pandad/broker"
	"pandad/tests/harness/check"
)

// usualFile has the keys of the file that Kafka ships.
const usualFile = `# one node
process.roles=broker,controller
node.id=4
controller.quorum.bootstrap.servers=localhost:9093
listeners=PLAINTEXT://:19092,CONTROLLER://:9093
inter.broker.listener.name=PLAINTEXT
advertised.listeners=PLAINTEXT://localhost:19092,CONTROLLER://localhost:9093
controller.listener.names=CONTROLLER
listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,\
    SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL

num.io.threads = 8
log.dirs=/srv/logs
num.partitions : 3
offsets.topic.replication.factor=1
log.retention.hours=24
authorizer.class.name=
`

func loadKafkaFile(t testing.TB, args, file string) (*options, error) {
	o := newOptions(pflag.NewFlagSet("start", pflag.ContinueOnError))
	check.NoError(t, o.flags.Parse(strings.Fields(args)))
	return o, o.loadProperties([]byte(file))
}

func TestKafkasFileStartsOnLoopback(t *testing.T) {
	for _, file := range []string{usualFile, "\ufeff" + strings.ReplaceAll(usualFile, "\n", "\r\n")} {
		o, err := loadKafkaFile(t, "--set num.partitions=5", file)
		check.NoError(t, err)
		check.Equal(t, "config", o.config, broker.Config{
			DataDir: "/srv/logs", Host: "127.0.0.1", KafkaPort: 19092, AdminPort: 9644, PeerPort: 33145, AdvertisedAddr: "localhost:19092", IO: "auto",
			Properties: map[string]string{"node.id": "4", "num.partitions": "5", "log.retention.hours": "24"},
		})
		check.Equal(t, "notices", o.notices, []string{
			`serving on loopback only; --insecure serves ":19092", without authentication`,
			`ignoring ["controller.quorum.bootstrap.servers" "inter.broker.listener.name" "num.io.threads" "offsets.topic.replication.factor" "process.roles"]`,
		})
	}
}

func TestAnEmptyPolicyIsKept(t *testing.T) {
	o, err := loadKafkaFile(t, "", "log.cleanup.policy=\nnum.partitions=\nmax.connections.per.ip=100")
	check.NoError(t, err)
	check.Equal(t, "properties", o.config.Properties, map[string]string{"log.cleanup.policy": ""})
}

func TestKafkasListeners(t *testing.T) {
	const public = "listeners=plaintext://192.0.2.1:1\nadvertised.listeners=PLAINTEXT://kafka.example:2"
	for _, c := range []struct{ args, file, want string }{
		{"", "", "127.0.0.1 9092 "},
		{"", public, "127.0.0.1 1 "},
		{"--insecure", public, "192.0.2.1 1 kafka.example:2"},
		{"--insecure", "broker.id=1", "0.0.0.0 9092 "},
		{"--kafka-port 0", usualFile, "127.0.0.1 0 "},
		{"", "listeners=A://[::1]:1, B://:2\nlistener.security.protocol.map=A:PLAINTEXT,B:PLAINTEXT", "::1 1 "},
	} {
		o, err := loadKafkaFile(t, c.args, c.file)
		check.NoError(t, err)
		check.Equal(t, c.args+c.file, fmt.Sprintf("%s %d %s", o.config.Host, o.config.KafkaPort, o.config.AdvertisedAddr), c.want)
	}
}

func TestKafkaFilesThatStopTheStart(t *testing.T) {
	for file, want := range map[string]string{
		"listeners=SASL_SSL://:9092": `uses "SASL_SSL"`,
		"listeners=PLAINTEXT://:1,A://:2\nlistener.security.protocol.map=A:SSL": `"A" uses "SSL"`,
		"authorizer.class.name=org.example.Mine":                                "authorizer.class.name",
		"SSL.keystore.location=/k":                                              "SSL.keystore.location",
		"listener.name.a.plain.sasl.jaas.config=secret":                         "sasl.jaas.config",
		"create.topic.policy.class.name=x":                                      "policy",
		"max.connections.per.ip=0":                                              "max.connections.per.ip",
		"max.connections.per.ip.overrides=a:10,b:0":                             "overrides",
		"listeners=9092":                                                        "NAME://HOST:PORT",
		"listeners=C://:1\ncontroller.listener.names=C":                         "none for clients",
		"log.retention.hours=a week":                                            "Invalid value a week for configuration log.retention.hours",
	} {
		if _, err := loadKafkaFile(t, "", file); err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "secret") {
			t.Errorf("%q: %v", file, err)
		}
	}
}

func FuzzKafkaFile(f *testing.F) {
	f.Add(usualFile)
	f.Fuzz(func(t *testing.T, file string) {
		if o, err := loadKafkaFile(t, "", file); err == nil && !isLocal(o.config.Host) {
			t.Errorf("it serves on %q without --insecure", o.config.Host)
		}
	})
}
