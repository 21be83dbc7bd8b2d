package bench

import (
	"fmt"
	"math"
	"os"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sys/unix"

	"pandad/bench/load"
)

// progressLine returns what redraws and what removes a line on a terminal.
// Anywhere else there is no line.
func progressLine(terminal *os.File) (show func(load.Progress), erase func()) {
	const startOver = "\r\x1b[K"
	if _, err := unix.IoctlGetTermios(int(terminal.Fd()), unix.TCGETS); err != nil {
		return nil, func() {}
	}
	show = func(p load.Progress) {
		fmt.Fprintf(terminal, "%s%s %.1f s: %s/s in, %s/s out", startOver, p.Phase, p.Elapsed.Seconds(),
			size(p.Produced.Over(p.Elapsed).BytesPerSecond), size(p.Consumed.Over(p.Elapsed).BytesPerSecond))
	}
	return show, func() { fmt.Fprint(terminal, startOver) }
}

func summary(r load.Result) string {
	var text strings.Builder
	fmt.Fprintf(&text, "%s: %s\n", r.Scenario.Name, headline(r))
	fmt.Fprintf(&text, "Measured for %.2f s", r.Window.Seconds())
	if r.Capped {
		fmt.Fprintf(&text, ", until the run had written its limit of %s", size(float64(r.Scenario.MaxBytes)))
	}
	text.WriteString(".\n\n")

	if r.Produced.Records > 0 || !r.Scenario.Headline.IsOperation() {
		writeTraffic(&text, r)
	} else if r.Operations.Count() > 1 {
		writeLatencies(&text, row{humanize.Comma(r.Operations.Count()) + " timed", r.Operations})
	}
	writeChecks(&text, r)
	fmt.Fprintf(&text, "The load used %.0f%% of a core.\n", 100*r.Generator.CPU)
	if r.Generator.Bottleneck {
		text.WriteString("The load generator was the bottleneck: the broker may be faster than these figures.\n")
	}
	return text.String()
}

func writeTraffic(text *strings.Builder, r load.Result) {
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "PER SECOND\tRECORDS\tREQUESTS\tBYTES\tON THE WIRE")
	traffic := func(name string, t load.Traffic) {
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%s\n", name, count(t.RecordsPerSecond), count(t.RequestsPerSecond), size(t.BytesPerSecond), size(t.WireBytesPerSecond))
	}
	traffic("produced", r.Produced)
	if r.Scenario.Consumers > 0 {
		traffic("consumed", r.Consumed)
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a strings.Builder takes everything
	if r.Scenario.Transactional() {
		writeLatencies(text, row{"produce to acknowledgement", r.AckLatency}, row{"begin to commit", r.Operations}, row{"begin to visible", r.EndToEnd})
		fmt.Fprintf(text, "Committed %s transactions. Requests repeated after CONCURRENT_TRANSACTIONS: %s.\n", humanize.Comma(r.Operations.Count()), humanize.Comma(r.Retries))
		return
	}
	writeLatencies(text, row{"before the clean-up", r.QuietLatency}, row{"to acknowledgement", r.AckLatency},
		row{"to consumer", r.EndToEnd}, row{"of which sent late", r.Generator.Lateness})
	if r.Scenario.Rate == 0 {
		text.WriteString("These latencies are those of a full queue; --rate sends on a schedule instead.\n")
	}
	if held := r.Generator.HeldBack; held > 0 {
		fmt.Fprintf(text, "Requests that waited for the broker to answer earlier ones: %s. The latencies include that wait.\n", humanize.Comma(held))
	}
}

type row struct {
	name  string
	times load.Histogram
}

func writeLatencies(text *strings.Builder, rows ...row) {
	table := tabwriter.NewWriter(text, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "LATENCY\tP50\tP99\tP99.9\tP99.99\tMAX")
	for _, row := range rows {
		if row.times.Count() == 0 {
			continue
		}
		fmt.Fprint(table, row.name)
		for _, percentile := range []float64{50, 99, 99.9, 99.99, 100} {
			fmt.Fprint(table, "\t", latency(row.times.Percentile(percentile)))
		}
		fmt.Fprintln(table)
	}
	fmt.Fprintln(table)
	_ = table.Flush() // a strings.Builder takes everything
}

var operationChecks = map[load.Headline]string{
	load.OffsetCommits: "Read back the last offsets of every group.\n",
	load.RebalanceTime: "Every member got the assignment that its leader made.\n",
	load.MetadataTime:  "Every reply had each partition, with a leader.\n",
}

func writeChecks(text *strings.Builder, r load.Result) {
	text.WriteString(operationChecks[r.Scenario.Headline])
	if r.Verified.Readers > 0 {
		fmt.Fprintf(text, "Read %s records (%s): none lost, duplicated, out of order or corrupt.\n", humanize.Comma(r.Verified.Records), size(float64(r.Verified.Bytes)))
	}
	if r.Verified.Aborted > 0 {
		fmt.Fprintf(text, "They are exactly those committed: the consumer skipped %s aborted ones.\n", humanize.Comma(r.Verified.Aborted))
	}
	if c := r.Cleaned; c.Removed > 0 {
		fmt.Fprintf(text, "The clean-up removed %s, from %s to %s after the change of settings.\n", size(float64(c.Removed)), latency(c.FirstShrink), latency(c.Took))
	}
	if r.Cleaned.Survivors > 0 {
		fmt.Fprintf(text, "It left %s records: exactly the last of each key.\n", humanize.Comma(r.Cleaned.Survivors))
	}
}

func headline(r load.Result) string {
	value, unit := r.Figure()
	switch r.Scenario.Headline {
	case load.EndToEndLatency:
		return latency(r.EndToEnd.Percentile(99)) + " from produce to consume at p99"
	case load.DeliveredBytes:
		return size(value) + "/s delivered to each consumer"
	case load.DrainedBytes:
		return size(value) + "/s of backlog drained"
	case load.ProducedBytes:
		return size(value) + "/s produced"
	case load.OffsetCommits:
		return count(value) + " " + unit
	case load.Transactions:
		return count(value) + " transactions/s, " + latency(r.EndToEnd.Percentile(99)) + " from begin to visible at p99"
	case load.RebalanceTime:
		return latency(r.Operations.Percentile(50)) + " a rebalance at the median"
	case load.MetadataTime:
		return latency(r.Operations.Percentile(50)) + " a request at the median"
	case load.CreationTime:
		return latency(r.Operations.Percentile(50)) + " until every partition was usable"
	case load.CompactedBytes:
		return size(value) + "/s compacted"
	case load.Disturbance:
		return fmt.Sprintf("%.2f times the quiet p99 during the clean-up", value)
	default:
		return count(value) + " " + unit + " produced"
	}
}

func count(n float64) string { return humanize.Comma(int64(math.Round(n))) }

func size(bytes float64) string { return humanize.SIWithDigits(math.Round(bytes), 2, "B") }

func latency(d time.Duration) string {
	if d < time.Millisecond {
		return fmt.Sprintf("%.0f µs", d.Seconds()*1e6)
	}
	return fmt.Sprintf("%.2f ms", d.Seconds()*1e3)
}
