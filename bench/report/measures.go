package report

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"pandad/bench/load"
)

// A measure draws one number from a run, or 0 when the run does not have it.
type measure struct {
	name, unit   string
	lessIsBetter bool
	of           func(Run) float64
}

var (
	cpuPerGB = usageMeasure("CPU per GB", "s", func(u Usage, moved load.Counts) float64 {
		return u.CPU().Seconds() / float64(moved.Bytes) * 1e9
	})
	cpuPerRecord = usageMeasure("CPU per record", "s", func(u Usage, moved load.Counts) float64 {
		return u.CPU().Seconds() / float64(moved.Records)
	})
	cpuPerOperation = measure{"CPU per operation", "s", true, func(r Run) float64 {
		if r.Usage == nil || r.Load == nil {
			return 0
		}
		return r.Usage.CPU().Seconds() / float64(r.Load.Operations.Count())
	}}
	peakMemory    = usageMeasure("peak memory", "B", func(u Usage, _ load.Counts) float64 { return float64(u.PeakMemory) })
	chargedMemory = usageMeasure("with page cache", "B", func(u Usage, _ load.Counts) float64 { return float64(u.ChargedMemory) })
	diskPerByte   = measure{"disk bytes per byte", "", true, func(r Run) float64 {
		if r.Usage == nil || r.Load == nil || r.Load.Scenario.Headline.IsOperation() {
			return 0
		}
		return float64(r.Usage.DiskBytes+r.Usage.DeferredBytes) / float64(r.Load.Produced.Bytes)
	}}
	compiling    = measure{"JVM compiling", "%", true, func(r Run) float64 { return 100 * r.Compiling() }}
	generatorCPU = loadMeasure("generator's CPU", "%", true, func(l *load.Result) float64 { return 100 * l.Generator.CPU })
	recordRate   = loadMeasure("records", "records/s", false, func(l *load.Result) float64 { return l.Produced.RecordsPerSecond })
	diskRate     = measure{"disk's durable rate", "B/s", false, func(r Run) float64 { return r.DiskRate }}
	startTime    = startMeasure("time to ready", "s", func(s Startup) float64 { return s.Ready.Seconds() })
	idleMemory   = startMeasure("idle memory", "B", func(s Startup) float64 { return float64(s.IdleMemory) })
	p50          = endToEnd(50)
	p99          = endToEnd(99)
	p999         = endToEnd(99.9)

	window       = loadMeasure("window", "s", true, func(l *load.Result) float64 { return l.Window.Seconds() })
	quietP99     = loadMeasure("quiet p99", "s", true, func(l *load.Result) float64 { return l.QuietLatency.Percentile(99).Seconds() })
	disturbedP99 = loadMeasure("p99", "s", true, func(l *load.Result) float64 { return l.AckLatency.Percentile(99).Seconds() })
	removed      = loadMeasure("removed", "B", false, func(l *load.Result) float64 { return float64(l.Cleaned.Removed) })
	firstShrink  = loadMeasure("first shrank after", "s", true, func(l *load.Result) float64 { return l.Cleaned.FirstShrink.Seconds() })
	cleanupTime  = loadMeasure("done after", "s", true, func(l *load.Result) float64 { return l.Cleaned.Took.Seconds() })
)

func loadMeasure(name, unit string, lessIsBetter bool, of func(*load.Result) float64) measure {
	return measure{name, unit, lessIsBetter, func(r Run) float64 {
		if r.Load == nil {
			return 0
		}
		return of(r.Load)
	}}
}

// usageMeasure sets usage against the records produced, drained or compacted.
func usageMeasure(name, unit string, of func(Usage, load.Counts) float64) measure {
	return measure{name, unit, true, func(r Run) float64 {
		switch {
		case r.Usage == nil || r.Load == nil:
			return 0
		case r.Load.Scenario.Headline == load.DrainedBytes:
			return of(*r.Usage, r.Load.Consumed.Counts)
		case r.Load.Scenario.Headline == load.CompactedBytes:
			return of(*r.Usage, load.Counts{Bytes: r.Load.Cleaned.Bytes})
		case r.Load.Scenario.Headline.IsOperation():
			return of(*r.Usage, load.Counts{})
		}
		return of(*r.Usage, r.Load.Produced.Counts)
	}}
}

func startMeasure(name, unit string, of func(Startup) float64) measure {
	return measure{name, unit, true, func(r Run) float64 {
		if r.Startup == nil {
			return 0
		}
		return of(*r.Startup)
	}}
}

func endToEnd(percentile float64) measure {
	return loadMeasure(percentileName(percentile), "s", true, func(l *load.Result) float64 {
		return l.EndToEnd.Percentile(percentile).Seconds()
	})
}

func percentileName(percentile float64) string {
	if percentile == 100 {
		return "max"
	}
	return fmt.Sprint("p", percentile)
}

// headlines returns what a run is about; nothing if it failed.
func headlines(r Run) []measure {
	switch {
	case r.Startup != nil:
		return []measure{startTime, idleMemory}
	case r.Load == nil:
		return nil
	case r.Load.Scenario.Headline == load.EndToEndLatency:
		return []measure{p50, p99, p999}
	}
	figure := func(l *load.Result) float64 {
		value, _ := l.Figure()
		return value
	}
	switch _, unit := r.Load.Figure(); unit {
	case "×":
		return []measure{quietP99, disturbedP99, loadMeasure(disturbanceName, unit, true, figure)}
	case "txn/s":
		return []measure{loadMeasure(throughputName, unit, false, figure), visibleP99}
	case "s":
		return []measure{loadMeasure(timeName, unit, true, figure)}
	default:
		return []measure{loadMeasure(throughputName, unit, false, figure)}
	}
}

const (
	throughputName  = "throughput"
	timeName        = "time"
	disturbanceName = "p99 over quiet p99"
)

// summary describes the runs that have a figure.
type summary struct {
	runs              int
	median, low, high float64
	unit              string
}

func (m measure) over(runs []Run) summary {
	var values []float64
	for _, run := range runs {
		if v := m.of(run); v > 0 && !math.IsInf(v, 0) {
			values = append(values, v)
		}
	}
	n := len(values)
	if n == 0 {
		return summary{}
	}
	slices.Sort(values)
	return summary{n, (values[(n-1)/2] + values[n/2]) / 2, values[0], values[n-1], m.unit}
}

// advantage is how many times better ours is than theirs: the ratio of the
// medians, between those of the least and the most favourable pair of runs.
func (m measure) advantage(ours, theirs summary) summary {
	if ours.runs == 0 || theirs.runs == 0 {
		return summary{}
	}
	if m.lessIsBetter {
		ours, theirs = theirs, ours
	}
	return summary{max(ours.runs, theirs.runs), ours.median / theirs.median, ours.low / theirs.high, ours.high / theirs.low, "×"}
}

// String is the median.
func (s summary) String() string { return Quantity(s.median, s.unit) }

// Spread is the range, or nothing for a single run.
func (s summary) Spread() string {
	if s.runs < 2 {
		return ""
	}
	return Quantity(s.low, s.unit) + " – " + Quantity(s.high, s.unit)
}

// Quantity prints three significant digits, with a decimal prefix where the
// unit takes one. Zero stands for no figure and prints as a dash.
func Quantity(value float64, unit string) string {
	if !(value > 0) {
		return "–"
	}
	value, _ = strconv.ParseFloat(strconv.FormatFloat(value, 'e', 2, 64), 64)
	prefixes := []string{"n", "µ", "m", "", "k", "M", "G"}
	const none = 3
	step := min(max(int(math.Floor(math.Log10(value)/3+1e-9))+none, 0), len(prefixes)-1)
	if unit == "×" || unit == "%" || unit == "" || (unit == "s") == (step > none) {
		step = none
	}
	number := strconv.FormatFloat(value/math.Pow(1000, float64(step-none)), 'g', 6, 64)
	switch unit {
	case "×", "%", "":
		return number + unit
	case "s", "B", "B/s":
		return number + " " + prefixes[step] + unit
	}
	return number + prefixes[step] + " " + unit
}

// String is the line that is printed when a run ends.
func (r Run) String() string {
	if r.Failure != "" {
		if r.Overloaded {
			return r.Failure
		}
		return "FAILED: " + r.Failure
	}
	var parts []string
	for _, m := range append(headlines(r), transactionFlush, transactionRetry, firstShrink, cleanupTime, cpuPerGB, cpuPerRecord, cpuPerOperation, peakMemory, diskPerByte, compiling, generatorCPU, diskRate) {
		if s := m.over([]Run{r}); s.runs > 0 {
			parts = append(parts, strings.TrimPrefix(m.name+" "+s.String(), throughputName+" "))
		}
	}
	if r.Load != nil && r.Load.Generator.Bottleneck {
		parts = append(parts, "generator-bound")
	}
	return strings.Join(parts, ", ")
}
