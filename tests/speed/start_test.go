package speed

import (
	"fmt"
	"os"
	"path/filepath"
	"testing"
	"time"

	"pandad/tests/harness"
)

// BenchmarkStart times a process with default settings from exec to "ready", on a new data directory.
func BenchmarkStart(b *testing.B) {
	harness.Start(b, harness.Options{}).Stop() // builds the binary
	for b.Loop() {
		started := harness.Start(b, harness.Options{})
		b.StopTimer()
		started.Stop()
		b.StartTimer()
	}
}

// BenchmarkIdle watches an empty broker from just after its start. One op is a second.
func BenchmarkIdle(b *testing.B) {
	started := harness.Start(b, harness.Options{})
	time.Sleep(100 * time.Millisecond) // its first journal files
	before := cpuTime(b, started.Pid())
	for b.Loop() {
		time.Sleep(time.Second)
	}
	b.ReportMetric(100*float64(cpuTime(b, started.Pid())-before)/float64(b.Elapsed()), "%core")
	b.ReportMetric(float64(started.PeakRSS())/1e6, "peak-MB")
}

// cpuTime adds up the scheduler's exact count for each of a process's threads.
func cpuTime(b *testing.B, pid int) time.Duration {
	b.Helper()
	files, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", pid))
	must(b, err)
	var total time.Duration
	for _, file := range files {
		var ran time.Duration
		if text, err := os.ReadFile(file); err == nil { // a thread may have ended
			_, err = fmt.Sscan(string(text), &ran)
			must(b, err)
		}
		total += ran
	}
	if total == 0 {
		b.Skip("this kernel has no schedstat")
	}
	return total
}
