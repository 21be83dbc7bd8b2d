// Package clients runs unchanged Kafka clients against the broker.
package clients

import (
	"bytes"
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) { harness.Main(m) }

const (
	partitions     = 8
	defaultSetting = "default"
	clientPatience = 2 * time.Minute
)

// A trip is one round of producing the input to a topic and consuming it.
type trip struct {
	topic   raw.Topic
	setting string    // the client's name for a codec, or defaultSetting
	codec   raw.Codec // what the client then writes
}

// input has the "key:value" lines that every client produces, in sorted order.
// Some are large, and all compress, since a client may send plain what does not.
var input = func() (lines []string) {
	for i := range 2000 {
		repeats := 100
		if i%500 == 250 {
			repeats = 60_000
		}
		lines = append(lines, fmt.Sprintf("key-%04d:%d%s", i, i, strings.Repeat("value", repeats)))
	}
	return lines
}()

// consumedLine is how each client reports a record.
func consumedLine(topic string, partition int32, offset int64, key, value []byte) string {
	return fmt.Sprintf("%s %d %d %s:%s", topic, partition, offset, key, value)
}

// testClient has a client make a trip with its default settings and one with
// each codec, on each kind of broker. run returns the lines it consumed.
func testClient(t *testing.T, defaultCodec raw.Codec, run func(t *testing.T, addr string, trips []trip) []string) {
	t.Helper()
	for _, opts := range []harness.Options{{Shards: 2, IO: harness.Uring}, {Shards: 2, IO: harness.Epoll}, {Shards: 8, IO: "auto"}} {
		t.Run(fmt.Sprint(opts.Shards, " shards on ", opts.IO), func(t *testing.T) {
			b := harness.Start(t, opts)
			c := b.Dial(t)
			trips := []trip{{c.CreateTopic(partitions), defaultSetting, defaultCodec}}
			for codec := raw.None; codec <= raw.Zstd; codec++ {
				trips = append(trips, trip{c.CreateTopic(partitions), codec.String(), codec})
			}
			consumed := run(t, b.Addr, trips)

			var stored []string
			for _, trip := range trips {
				stored = append(stored, expectStored(t, c, trip)...)
			}
			slices.Sort(consumed)
			slices.Sort(stored)
			check.Len(t, consumed, len(stored))
			check.Equal(t, "consumed what is stored", slices.Equal(consumed, stored), true)
		})
	}
}

// expectStored checks that the topic holds the input once, in order and under
// the trip's codec, and returns the lines that a consumer should report.
func expectStored(t *testing.T, c *harness.Client, trip trip) (lines []string) {
	t.Helper()
	var all []string
	for i := range partitions {
		p := trip.topic.Partition(i)
		var records []string
		for batch := range c.Read(p.At(0)) {
			check.Equal(t, "codec stored for "+trip.setting, batch.Codec, trip.codec)
			for _, r := range batch.Records {
				records = append(records, fmt.Sprintf("%s:%s", r.Key, r.Value))
				lines = append(lines, consumedLine(p.Topic.Name, p.Index, r.Offset, r.Key, r.Value))
			}
		}
		check.Equal(t, trip.setting+": partition is used and in order", len(records) > 0 && slices.IsSorted(records), true)
		all = append(all, records...)
	}
	slices.Sort(all)
	check.Equal(t, trip.setting+": stored the input", slices.Equal(all, input), true)
	return lines
}

// runTool feeds lines to a program and returns the lines that it prints.
func runTool(t *testing.T, stdin []string, name string, args ...string) []string {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), clientPatience)
	defer cancel()
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(strings.Join(stdin, "\n")+"\n"), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s\n%.4000s", cmd, err, &stderr, out)
	}
	return strings.FieldsFunc(string(out), func(r rune) bool { return r == '\n' })
}
