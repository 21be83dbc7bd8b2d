package machine

import (
	"fmt"
	"os"
	"testing"
	"time"

	"pandad/bench/report"
	"pandad/tests/harness/check"
)

func TestUsageBetweenSamples(t *testing.T) {
	start := sample{process: 100, idle: 50, kernel: map[int]time.Duration{2: 10, 3: 500}, written: 7, dirty: 90}
	end := sample{at: start.at.Add(1000), process: 700, idle: 250, kernel: map[int]time.Duration{2: 40}, written: 17, dirty: 70}
	usage := end.since(start, 1)
	check.Equal(t, "usage", usage, report.Usage{ProcessCPU: 600, KernelCPU: 30, BusyCPU: 800, DiskBytes: 10, DeferredBytes: -20})
	check.Equal(t, "CPU with a core of its own", usage.CPU(), 800)
	start.idle, end.idle = 0, 0
	check.Equal(t, "CPU on shared cores", end.since(start, 0).CPU(), 630)
}

func TestMeterReadsThisProcess(t *testing.T) {
	meter, err := NewMeter([]int{os.Getpid()}, nil, nil)
	check.NoError(t, err)
	check.NoError(t, meter.Start())
	check.NoError(t, meter.Stop())
	check.Equal(t, "has memory", meter.Usage.PeakMemory > 1<<20, true)
}

func FuzzCounter(f *testing.F) {
	f.Add("nr_dirty", int64(12))
	f.Fuzz(func(t *testing.T, rest string, value int64) {
		check.Equal(t, "value", counter(fmt.Sprintf("nr_dirty_threshold 5\nnr_dirty %d\n%s", value, rest), "nr_dirty"), value)
		counter(rest, "nr_dirty")
	})
}
