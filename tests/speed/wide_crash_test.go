package speed

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

const (
	crashWriters      = 4
	crashSpanWidth    = 50
	crashBatchRecords = 15 // the Java client's default batch
	maxCrashBytes     = 20e9
)

// BenchmarkRestartAfterKill writes 10 GB to 10,000 partitions, kills the broker under that load, and times it from exec until it
// has answered a produce and a fetch. Each further op adds 200 MB and kills it again. all-ms is until every partition has given its end offset.
func BenchmarkRestartAfterKill(b *testing.B) {
	broker := harness.Start(b, harness.Options{})
	var logs []*spanLog
	for _, s := range createSpans(b, broker.Dial(b), scaled(10_000), crashSpanWidth) {
		logs = append(logs, &spanLog{span: s, ends: make([]int64, len(s))})
	}
	var written atomic.Int64
	var served, servedAll []time.Duration
	for goal := int64(scaled(10e9)); b.Loop(); goal += int64(scaled(200e6)) {
		if goal > maxCrashBytes {
			b.Fatal("too many ops for the disk; use -benchtime 5x")
		}
		killUnderLoad(b, broker, logs, &written, goal)

		start := time.Now()
		broker.Start()
		c := broker.Dial(b)
		probed := logs[max(0, slices.IndexFunc(logs, func(l *spanLog) bool { return l.unanswered }))]
		offset := c.Produce(probed.span[0], batchOf(1))
		expectLastBatch(b, c, probed.span[0], offset+1)
		served = append(served, time.Since(start))
		probed.ends[0]++
		for _, l := range logs {
			l.checkEnds(b, c)
		}
		servedAll = append(servedAll, time.Since(start))
		for _, l := range logs {
			expectLastBatch(b, c, l.span[1], l.ends[1])
		}
	}
	b.ReportMetric(0, "ns/op") // it is mostly the writing
	b.ReportMetric(float64(written.Load())/1e9, "GB")
	for name, times := range map[string][]time.Duration{"serving": served, "all": servedAll} {
		slices.Sort(times)
		b.ReportMetric(float64(times[len(times)/2].Milliseconds()), name+"-ms")
		b.ReportMetric(float64(slices.Max(times).Milliseconds()), name+"-worst-ms")
	}
}

// spanLog is what a span's partitions have acknowledged.
type spanLog struct {
	span       span
	ends       []int64
	unanswered bool // a batch was on its way to each
}

func (l *spanLog) checkEnds(b *testing.B, c *harness.Client) {
	b.Helper()
	found := l.span.ends(b, c)
	for i, end := range found {
		if end != l.ends[i] && (!l.unanswered || end != l.ends[i]+crashBatchRecords) {
			b.Fatalf("%+v ends at %d, but was acknowledged up to %d", l.span[i], end, l.ends[i])
		}
	}
	l.ends, l.unanswered = found, false
}

// killUnderLoad kills the broker once so many bytes are acknowledged in all.
func killUnderLoad(b *testing.B, broker *harness.Broker, logs []*spanLog, written *atomic.Int64, goal int64) {
	b.Helper()
	loaded, stop := context.WithCancelCause(b.Context())
	defer stop(nil)
	errEnough := errors.New("enough is written")
	ended := make(chan struct{})
	for share := range slices.Chunk(logs, len(logs)/crashWriters) {
		c := broker.Dial(b)
		producer := c.NewProducer()
		go func() {
			stop(writeRounds(c.Conn, producer, share, func(bytes int64) {
				if written.Add(bytes) >= goal {
					stop(errEnough)
				}
			}))
			ended <- struct{}{}
		}()
	}
	<-loaded.Done()
	broker.Kill()
	for range crashWriters {
		<-ended
	}
	if err := context.Cause(loaded); !errors.Is(err, errEnough) {
		b.Fatal(err)
	}
}

// writeRounds sends a batch to each partition in turn, until something fails.
func writeRounds(conn *raw.Conn, producer raw.Producer, logs []*spanLog, acknowledged func(bytes int64)) error {
	for ; ; producer.Sequence += crashBatchRecords {
		batch := batchOf(crashBatchRecords).From(producer).Encode()
		for _, l := range logs {
			l.unanswered = true
			if err := conn.Send(l.span.produce(batch)); err != nil {
				return err
			}
			reply, err := conn.Receive()
			if err != nil {
				return err
			}
			for _, p := range reply.(*kmsg.ProduceResponse).Topics[0].Partitions {
				end := &l.ends[p.Partition-l.span[0].Index]
				if p.ErrorCode != 0 || p.BaseOffset != *end {
					return errors.Join(fmt.Errorf("partition %d took a batch at offset %d, not %d", p.Partition, p.BaseOffset, *end), kerr.ErrorForCode(p.ErrorCode))
				}
				*end += crashBatchRecords
			}
			l.unanswered = false
			acknowledged(int64(len(l.span) * crashBatchRecords * recordBytes))
		}
	}
}
