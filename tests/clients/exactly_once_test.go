package clients

import (
	"context"
	"encoding/json/v2"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness/check"
)

// A processor copies the committed records of a topic, behind a program that README.md describes.
type processor struct {
	name    string
	command []string
	flushes []string // the values of transaction.flush that it is safe with
	counts  bool     // it adds to each value the number of records so far with that key, which it keeps as state
	toFiles bool     // it writes to Spark's file sink, since Spark's Kafka sink may repeat records
}

var (
	bothFlushes  = []string{"produce", "commit"}
	defaultFlush = bothFlushes[:1]
)

var processors = []processor{
	{name: "confluent-kafka", command: python("copy_with_confluent_kafka.py"), flushes: bothFlushes},
	{name: "kafka-streams", command: java("streams", "CountWithStreams"), flushes: bothFlushes, counts: true},
	{name: "flink", command: java("flink", "-Xmx768m", "CountWithFlink"), flushes: defaultFlush, counts: true},
	{name: "spark", flushes: defaultFlush, toFiles: true, command: append([]string{"env", "SPARK_LOCAL_IP=127.0.0.1"},
		java("spark", "-Xmx768m", "--add-opens=java.base/sun.nio.ch=ALL-UNNAMED", "CopyWithSpark")...)},
}

func TestExactlyOnce(t *testing.T) {
	needFullRun(t)
	for _, p := range processors {
		for _, flush := range p.flushes {
			t.Run(p.name+"/flush at "+flush, func(t *testing.T) {
				p.runThroughCrashes(t, deployOn(t, 3, anyBroker, "transaction.flush="+flush))
			})
		}
	}
}

// runThroughCrashes kills each broker, then the processor, and then all brokers at once, while records flow.
func (p processor) runThroughCrashes(t *testing.T, b deployment) {
	view, dir := inspect(t, b), t.TempDir()
	from, to := view.CreateTopic(4).Name, view.CreateTopic(4).Name
	openOutput := func() reader {
		if p.toFiles {
			return func() []string { return readFileSink(t, filepath.Join(dir, to)) }
		}
		return readCommitted(t, b, to)
	}
	launch := func() *program {
		return start(t, slices.Concat(p.command, []string{strings.Join(b.addrs(), ","), from, to, dir})...)
	}
	running, feed, output := launch(), startFeeder(t, b, from), openOutput()
	awaitProgress := func(when string) {
		t.Helper()
		fed := int(feed.commits.Load())
		running.await("new input reaches the output "+when, func() bool { return len(output()) > fed+10*len(feedKeys) })
		t.Logf("%d records are out %s", len(output()), when)
	}

	awaitProgress("at first")
	for _, victim := range b.brokers {
		victim.Kill()
		awaitProgress(fmt.Sprint("without broker ", victim.ID))
		victim.Start()
		awaitProgress(fmt.Sprint("with broker ", victim.ID))
	}
	running.kill()
	running = launch()
	awaitProgress("after the processor's crash")
	b.crash()
	awaitProgress("after the crash of all brokers")
	feed.finish(t)

	input := readCommitted(t, b, from).toEnd(running)
	feed.expectStored(t, input)
	if p.counts {
		input = withCounts(input)
	}
	expectSame(t, "the output, read through the crashes", output.toEnd(running), input)
	expectSame(t, "the output, read afterwards", openOutput().toEnd(running), input)
}

func withCounts(lines []string) (counted []string) {
	counts := map[string]int{}
	for _, line := range lines {
		key, _, _ := strings.Cut(line, ":")
		counts[key]++
		counted = append(counted, fmt.Sprint(line, " ", counts[key]))
	}
	return counted
}

// A reader returns all the "key:value" lines that it has found so far. Those of a key are in order.
type reader func() []string

// toEnd reads until every key has the feeder's last value.
func (read reader) toEnd(running *program) (lines []string) {
	running.t.Helper()
	running.await("the last records are read", func() bool {
		lines = read()
		ended := map[string]bool{}
		for _, line := range lines {
			if key, value, _ := strings.Cut(line, ":"); strings.HasPrefix(value, lastValue) {
				ended[key] = true
			}
		}
		return len(ended) == len(feedKeys)
	})
	return lines
}

func readCommitted(t *testing.T, b deployment, topic string) reader {
	t.Helper()
	client, err := kgo.NewClient(append(quickRetries(b),
		kgo.ConsumeTopics(topic), kgo.FetchIsolationLevel(kgo.ReadCommitted()), kgo.FetchMaxWait(100*time.Millisecond))...)
	check.NoError(t, err)
	t.Cleanup(client.Close)
	var lines []string
	return func() []string {
		ctx, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
		defer cancel()
		fetches := client.PollFetches(ctx)
		if ctx.Err() == nil {
			check.NoError(t, fetches.Err())
		}
		for r := range fetches.RecordsAll() {
			lines = append(lines, fmt.Sprintf("%s:%s", r.Key, r.Value))
		}
		return lines
	}
}

// readFileSink reads the files that Spark has committed, which are those in its log.
func readFileSink(t *testing.T, dir string) (lines []string) {
	t.Helper()
	linesOf := func(path string) []string {
		data, err := os.ReadFile(path)
		check.NoError(t, err)
		return strings.Fields(string(data))
	}
	logs, err := filepath.Glob(filepath.Join(dir, "_spark_metadata", "[0-9]*"))
	check.NoError(t, err)
	seen := map[string]bool{} // every tenth log repeats those before it
	for _, log := range logs {
		for _, line := range linesOf(log)[1:] {
			var entry struct {
				Path string `json:"path"`
			}
			check.NoError(t, json.Unmarshal([]byte(line), &entry))
			if !seen[entry.Path] {
				seen[entry.Path] = true
				lines = append(lines, linesOf(filepath.Join(dir, filepath.Base(entry.Path)))...)
			}
		}
	}
	return lines
}
