package start

import (
	"os"
	"reflect"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"pandad/broker"
)

func load(t *testing.T, args, environ, file string) (broker.Config, error) {
	t.Helper()
	t.Chdir(t.TempDir())
	if err := os.WriteFile("pandad.yaml", []byte(file), 0o600); err != nil {
		t.Fatal(err)
	}
	o := newOptions(pflag.NewFlagSet("start", pflag.ContinueOnError))
	if err := o.flags.Parse(strings.Fields(args)); err != nil {
		t.Fatal(err)
	}
	return o.load(append(strings.Fields(environ), "PANDAD_CONFIG=pandad.yaml"))
}

func TestFlagsBeatVariablesBeatTheFile(t *testing.T) {
	got, err := load(t,
		"--shards 3 --insecure=false --set node.id=3 --set log.cleanup.policy=delete,delete",
		"PANDAD_SHARDS=2 PANDAD_INSECURE=true PANDAD_KAFKA_PORT=0 PANDAD_NODE_ID=2 PANDAD_NUM_PARTITIONS=2 PANDAD_IO=",
		"\ufeffshards: 1\r\nkafka-port: 1\r\nio: epoll\r\ncpus: [0, 2-3]\r\nmemory: 1.5Gi\r\n"+
			"node.id: 1\r\nnum.partitions: 1\r\nmessage.max.bytes: 2e6\r\ndelete:\r\n  topic.enable: false\r\n")
	want := broker.Config{
		Registry: usualRegistry,
		Host:     "127.0.0.1", AdminPort: 9644, PeerPort: 33145, Shards: 3, IO: "epoll", CPUs: []int{0, 2, 3}, Memory: 3 << 29,
		Properties: map[string]string{
			"node.id": "3", "log.cleanup.policy": "delete,delete", "num.partitions": "2",
			"message.max.bytes": "2000000", "delete.topic.enable": "false",
		},
	}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v, %v\nwant %+v", got, err, want)
	}
}

func TestForeignVariablesAreIgnored(t *testing.T) {
	got, err := load(t, "", `PANDAD_BROKERS=b:1 PANDADTEST_REQUIRE_ALL=1 PANDAD_PORT=tcp://192.0.2.1:9092 PANDAD_PORT_9092_TCP_ADDR=192.0.2.1
		PANDAD_SERVICE_HOST=192.0.2.1 PANDAD_ADMIN_SERVICE_PORT_HTTP=1 PANDAD_ADMIN_PORT=tcp://192.0.2.1:1`, "# nothing\n")
	if err != nil || got.KafkaPort != 9092 || got.AdminPort != 9644 {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestMistakesNameTheirSource(t *testing.T) {
	for _, c := range []struct{ environ, file, want string }{
		{"PANDAD_DATADIR=x", "", `unknown variable "PANDAD_DATADIR": did you mean PANDAD_DATA_DIR?`},
		{"PANDAD_PORT=9092", "", `unknown variable "PANDAD_PORT"`},
		{"PANDAD_SHARDS=two", "", `PANDAD_SHARDS: invalid value "two" for shards: must be an integer`},
		{"PANDAD_NUM_PARTITIONS=0", "", "PANDAD_NUM_PARTITIONS: Invalid value 0"},
		{"", "shard: 2", `pandad.yaml: unknown key "shard": did you mean shards?`},
		{"", "num.partiton: 2", "did you mean num.partitions?"},
		{"", "log.dirs: /data", "use --data-dir"},
		{"", "set:\n  num.partitions: 2", "move num.partitions to the top level"},
		{"", "config: other.yaml", `unknown key "config"`},
		{"", "data-dir:", "data-dir has no value"},
		{"", "data-dir: {}", "data-dir has no value"},
		{"", "insecure: maybe", "true or false"},
		{"", "memory: 1,5G", "such as 512MiB"},
		{"", "num.partitions=3", `write one "key: value" a line`},
	} {
		if _, err := load(t, "", c.environ, c.file); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%+v: %v", c, err)
		}
	}
}

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"2g": 2 << 30, "2GB": 2 << 30, "2Gi": 2 << 30, "512 MiB": 512 << 20, "4096": 4096,
		"": 0, "0": 0, "-1G": 0, "1e30G": 0, "2X": 0,
	} {
		if got, err := parseSize(text); got != want || (err != nil) != (want == 0) {
			t.Errorf("parseSize(%q) = %d, %v", text, got, err)
		}
	}
}

func FuzzLoadYAML(f *testing.F) {
	f.Add([]byte("cpus: [0, 1]\nmemory: 1GiB\nnum: {partitions: 3}\n"))
	f.Fuzz(func(t *testing.T, text []byte) {
		o := newOptions(pflag.NewFlagSet("start", pflag.ContinueOnError))
		if err := o.loadYAML(text); err == nil && (o.config.Memory < 0 || o.file != "") {
			t.Errorf("%q gave %+v", text, o)
		}
	})
}

var usualRegistry = broker.Registry{Serve: true, Port: broker.DefaultRegistryPort, Optional: true}
