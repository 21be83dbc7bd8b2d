package speed

import (
	"slices"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	openFileLimit = 1024
	// idleTime is longer than the ten seconds after which a shard gives memory back.
	idleTime = 12 * time.Second
)

// BenchmarkIdlePartitions writes once to each of 100,000 partitions, under a limit of 1,024 open files, and reports the
// broker's memory and files once it is idle. Then it does so again after a restart in which every partition has been asked for its end.
func BenchmarkIdlePartitions(b *testing.B) {
	harness.Start(b, harness.Options{}).Stop() // builds the binary, which takes more files
	limitOpenFiles(b)
	for b.Loop() {
		broker := harness.Start(b, harness.Options{})
		report := watchFootprint(b, broker)
		c := broker.Dial(b)
		spans := createSpans(b, c, scaled(100_000), 1000)
		batch := batchOf(1).From(c.NewProducer()).Encode()
		for _, s := range spans {
			for _, p := range check.One(b, c.Call[*kmsg.ProduceResponse](s.produce(batch)).Topics).Partitions {
				check.Code(b, "produce", p.ErrorCode, nil)
			}
		}
		report("")

		broker.Stop()
		broker.Start()
		report, c = watchFootprint(b, broker), broker.Dial(b)
		for _, s := range spans {
			check.Equal(b, "end offsets", slices.Compact(s.ends(b, c)), []int64{1})
			expectLastBatch(b, c, s[len(s)/2], 1)
		}
		report("restarted-")
		broker.Stop()
	}
}

// expectLastBatch fetches the last record before end.
func expectLastBatch(b *testing.B, c *harness.Client, p raw.Partition, end int64) {
	b.Helper()
	last := check.One(b, harness.Batches(b, check.One(b, c.Fetch(raw.Fetch(raw.FetchVersion, p.At(end-1))))))
	check.Equal(b, "end of the last batch", last.BaseOffset+int64(len(last.Records)), end)
}

// limitOpenFiles lowers this process's hard limit, since a broker would raise a soft one. Only a privileged process gets it back.
func limitOpenFiles(b *testing.B) {
	b.Helper()
	var before syscall.Rlimit
	must(b, syscall.Getrlimit(syscall.RLIMIT_NOFILE, &before))
	must(b, syscall.Setrlimit(syscall.RLIMIT_NOFILE, &syscall.Rlimit{Cur: openFileLimit, Max: openFileLimit}))
	b.Cleanup(func() { _ = syscall.Setrlimit(syscall.RLIMIT_NOFILE, &before) })
}

// watchFootprint samples a broker's open files until report is called, which first leaves the broker idle.
func watchFootprint(b *testing.B, broker *harness.Broker) (report func(prefix string)) {
	b.Helper()
	process, err := procfs.NewProc(broker.Pid())
	must(b, err)
	limits, err := process.Limits()
	must(b, err)
	check.Equal(b, "the broker's limit on open files", limits.OpenFiles, openFileLimit)
	var most atomic.Int64
	go func() {
		for files, err := process.FileDescriptorsLen(); err == nil; files, err = process.FileDescriptorsLen() {
			most.Store(max(most.Load(), int64(files)))
			time.Sleep(10 * time.Millisecond)
		}
	}()
	return func(prefix string) {
		time.Sleep(idleTime)
		status, err := process.NewStatus()
		must(b, err)
		files, err := process.FileDescriptorsLen()
		must(b, err)
		b.ReportMetric(float64(status.VmRSS)/(1<<20), prefix+"idle-MiB")
		b.ReportMetric(float64(status.VmHWM)/(1<<20), prefix+"peak-MiB")
		b.ReportMetric(float64(files), prefix+"idle-files")
		b.ReportMetric(float64(most.Load()), prefix+"peak-files")
	}
}
