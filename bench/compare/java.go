package main

import (
	"bytes"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/bench/child"
	"pandad/bench/load"
)

const (
	javaLabel = "java"
	// flushingDivisor shortens the run of the flushing Kafka, which is far slower than the client.
	flushingDivisor = 6
)

var javaScenario = load.Scenario{
	Name: javaLabel, Headline: load.ProducedBytes, Partitions: 16, RecordBytes: 1024,
	Description: fmt.Sprintf("Kafka's ProducerPerformance with default settings sends %d records of 1 KiB to 16 partitions; the first %d warm its JVM (a sixth of each for the flushing Kafka)", javaRecords, javaWarmedBy),
}

// produceWithJava runs Kafka's own producer benchmark and counts what arrived.
// The broker's costs cover the whole run, and the rate its steady state.
func (t *turn) produceWithJava(ctx context.Context, j job) (result load.Result, err error) {
	scenario := j.scenario
	topic, payload := "compare-java-"+rand.Text(), filepath.Join(t.dir, "payload")
	if err := os.WriteFile(payload, bytes.Repeat([]byte{'x'}, scenario.RecordBytes), 0o600); err != nil {
		return result, err
	}
	settings := map[string]*string{}
	for name, value := range t.topicSettings() {
		settings[name] = &value
	}
	if err := t.broker.withClient(func(client *kgo.Client) error {
		_, err := kadm.NewClient(client).CreateTopic(ctx, int32(scenario.Partitions), -1, settings, topic)
		return err
	}); err != nil {
		return result, err
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 10*time.Second)
		defer cancel()
		err = errors.Join(err, t.broker.withClient(func(client *kgo.Client) error {
			_, err := kadm.NewClient(client).DeleteTopic(ctx, topic)
			return err
		}))
	}()

	records, warmedBy := int64(javaRecords), javaWarmedBy
	if t.topicSettings() != nil {
		records, warmedBy = records/flushingDivisor, warmedBy/flushingDivisor
	}
	command := t.kafka.Java("-Xmx512m", "org.apache.kafka.tools.ProducerPerformance", "--bootstrap-server", t.broker.addresses[0],
		"--topic", topic, "--payload-file", payload, "--throughput", "-1",
		"--num-records", fmt.Sprint(records), "--warmup-records", fmt.Sprint(warmedBy))
	producer := exec.CommandContext(ctx, command[0], command[1:]...)
	if err := t.prepareMeter(); err != nil {
		return result, err
	}
	start, err := time.Now(), t.openWindow()
	text, runErr := producer.CombinedOutput()
	result = load.Result{Scenario: scenario, Window: time.Since(start)}
	rate, parseErr := steadyRate(text)
	if err := errors.Join(err, runErr, parseErr, t.closeWindow()); err != nil {
		return result, err
	}
	result.Total = load.Counts{Records: records, Bytes: records * int64(scenario.RecordBytes)}
	result.Produced = load.Traffic{Counts: result.Total, RecordsPerSecond: rate, BytesPerSecond: rate * float64(scenario.RecordBytes)}
	result.Generator.CPU = (producer.ProcessState.UserTime() + producer.ProcessState.SystemTime()).Seconds() / result.Window.Seconds()
	result.Generator.Bottleneck = result.Generator.CPU > 0.9*float64(len(t.loadCPUs))
	result.Verified = load.Verified{Readers: 1, Records: records, ReadBack: true}
	return result, t.broker.readBack(ctx, topic, records)
}

// The decimal mark follows the JVM's locale, and the fraction does not matter.
var steadyLine = regexp.MustCompile(`steady state records sent, (\d{1,15})[.,]\d+ records/sec`)

func steadyRate(output []byte) (float64, error) {
	match := steadyLine.FindSubmatch(output)
	if match == nil {
		return 0, fmt.Errorf("ProducerPerformance printed no steady-state summary: %s", child.Tail(output))
	}
	return strconv.ParseFloat(string(match[1]), 64)
}

// readBack checks that a topic holds exactly so many records, and that all can be read.
func (b *broker) readBack(ctx context.Context, topic string, want int64) error {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	return b.withClient(func(client *kgo.Client) error {
		ends, err := kadm.NewClient(client).ListEndOffsets(ctx, topic)
		var stored, read int64
		ends.Each(func(end kadm.ListedOffset) { stored += end.Offset })
		for err == nil && read < stored {
			fetches := client.PollFetches(ctx)
			read, err = read+int64(fetches.NumRecords()), fetches.Err()
		}
		if err == nil && read != want {
			err = fmt.Errorf("read back %d records of the %d sent", read, want)
		}
		return err
	}, kgo.ConsumeTopics(topic))
}
