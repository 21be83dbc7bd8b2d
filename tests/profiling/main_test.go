// Package profiling plants trouble on one shard of a running broker, and checks that each instrument points at it.
package profiling

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/google/pprof/profile"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cmd/pandad/top"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) { harness.Main(m) }

// start returns a broker with two shards, and a topic whose partition p is on shard p.
func start(t *testing.T, flags ...string) (*harness.Broker, raw.Topic) {
	t.Helper()
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 2, Flags: flags})
	return b, b.Dial(t).CreateTopic(2)
}

// costlyTopic makes its partitions' shards compress each batch, which takes tens of milliseconds for a costlyBatch.
func costlyTopic(t *testing.T, b *harness.Broker, partitions int) raw.Topic {
	t.Helper()
	return b.Dial(t).CreateTopic(partitions, "compression.type=gzip", "compression.gzip.level=9")
}

func costlyBatch() raw.Batch {
	random, text := rand.New(rand.NewPCG(1, 1)), make([]byte, 900_000)
	for i := range text {
		text[i] = 'a' + byte(random.IntN(16))
	}
	return raw.NewBatch(time.Now().UnixMilli(), text)
}

// produce sends one append over and over under a client id, until the test ends.
func produce(t *testing.T, b *harness.Broker, clientID string, a raw.Append) {
	conn := b.Dial(t).Conn
	frame := kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID)).AppendRequest(nil, raw.Produce(raw.ProduceVersion, -1, a), 0)
	var running sync.WaitGroup
	t.Cleanup(running.Wait)
	running.Go(func() {
		for t.Context().Err() == nil {
			err := conn.SendBytes(frame)
			if err == nil {
				_, err = conn.ReceiveFrame()
			}
			if err != nil {
				t.Errorf("produce as %q: %v", clientID, err)
				return
			}
		}
	})
}

func runTop(t *testing.T, b *harness.Broker) top.Report {
	t.Helper()
	var report top.Report
	out := harness.Run(t, "top", "--admin", b.AdminURL(), "--once", "--json", "--interval", "500ms")
	check.NoError(t, json.Unmarshal([]byte(out), &report))
	check.Len(t, report.Shards, 2)
	return report
}

// samplesIn profiles a shard, and counts the samples with a function whose name contains part.
func samplesIn(t *testing.T, b *harness.Broker, shard int, part string) (samples int64) {
	t.Helper()
	path := filepath.Join(t.TempDir(), "cpu.prof")
	harness.Run(t, "profile", "--admin", b.AdminURL(), "--shard", fmt.Sprint(shard), "--seconds", "1", "--output", path)
	encoded, err := os.ReadFile(path)
	check.NoError(t, err)
	taken, err := profile.ParseData(encoded)
	check.NoError(t, err)
	taken.FilterSamplesByName(regexp.MustCompile(regexp.QuoteMeta(part)), nil, nil, nil)
	for _, sample := range taken.Sample {
		check.Equal(t, "shard label", sample.Label["shard"], []string{fmt.Sprint(shard)})
		check.One(t, sample.Label["group"])
		samples += sample.Value[0]
	}
	return samples
}
