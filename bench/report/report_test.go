package report

import (
	"bytes"
	"encoding/json"
	"encoding/xml"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pandad/bench/load"
	"pandad/tests/harness/check"
)

func throughputRuns(scenario, contender string, cpu time.Duration, bound bool, rates ...float64) (runs []Run) {
	for _, rate := range rates {
		result := &load.Result{
			Produced:  load.Traffic{Records: 1e6, Bytes: 1e9, BytesPerSecond: rate, RecordsPerSecond: rate / 1000},
			Generator: load.Generator{Bottleneck: bound},
		}
		runs = append(runs, Run{Scenario: scenario, Contender: contender, Load: result, Usage: &Usage{ProcessCPU: cpu}})
	}
	return runs
}

func latencyRun(contender string, latency time.Duration) Run {
	result := &load.Result{Scenario: load.Scenario{Headline: load.EndToEndLatency}, Window: time.Second}
	result.Produced.RecordsPerSecond = 10_000
	result.EndToEnd.Record(latency, 1000)
	result.Series = []load.Point{{P99: latency}, {At: time.Second / 4}, {At: time.Second / 2, P99: 2 * latency}}
	return Run{Scenario: "latency-10000", Contender: contender, Load: result}
}

func disturbedRun(contender string, quiet, disturbed time.Duration) Run {
	result := &load.Result{Scenario: load.Scenario{Headline: load.Disturbance}, Window: time.Second, Cleaned: load.Cleaned{Removed: 5e8}}
	result.QuietLatency.Record(quiet, 1000)
	result.AckLatency.Record(disturbed, 1000)
	return Run{Scenario: "beside-retention", Contender: contender, Load: result}
}

func rebalanceRun(contender string, took time.Duration) Run {
	result := &load.Result{Scenario: load.Scenario{Headline: load.RebalanceTime}}
	result.Operations.Record(took, 1)
	return Run{Scenario: "rebalance", Contender: contender, Load: result}
}

func transactionRun(contender string, count int64, visible time.Duration) Run {
	result := &load.Result{Scenario: load.Scenario{Headline: load.Transactions, ProducesPerTransaction: 1}, Window: time.Second}
	result.Operations.Record(visible, count)
	result.EndToEnd.Record(visible, count)
	return Run{Scenario: "txn-single", Contender: contender, Load: result, Flushes: 3 * count}
}

func TestTransactionsHaveTargetsAndFlushCounts(t *testing.T) {
	runs := []Run{transactionRun(Pandad, 300, time.Millisecond), transactionRun(PandadDeferring, 400, time.Millisecond), transactionRun(Kafka, 100, 1500*time.Microsecond)}
	check.Equal(t, "verdicts", verdicts(ClusterTransactions, runs...), "throughput 3× met; p99 to visible 1.5× missed; throughput 4×; p99 to visible 1.5×")
	var text strings.Builder
	check.NoError(t, (&Results{Sections: []*Section{{Name: Transactions, Runs: runs}}}).WriteMarkdown(&text))
	check.Equal(t, text.String(), strings.Contains(text.String(), "| txn-single | pandad flush=commit | 1 | 400 | 3 |"), true)

	for inside, want := range map[float64]string{101: met, 100: missed} {
		imports := append(throughputRuns(PlainImport, Pandad, 0, false, 100), throughputRuns(TransactionalImport, PandadDeferring, 0, false, inside)...)
		check.Equal(t, "import", strings.HasSuffix(verdicts(Transactions, imports...), "over import – "+want), true)
	}
}

func verdicts(section string, runs ...Run) string {
	var rows []string
	for _, row := range (&Section{Name: section, Runs: runs}).ratios() {
		rows = append(rows, strings.Join(strings.Fields(row.Measure+" "+row.Advantage.String()+" "+row.Verdict), " "))
	}
	return strings.Join(rows, "; ")
}

func TestVerdicts(t *testing.T) {
	pair := func(scenario string, cpu time.Duration, bound bool, rate float64) []Run {
		return append(throughputRuns(scenario, Pandad, cpu, bound, rate), throughputRuns(scenario, Kafka, time.Second, false, 100)...)
	}
	onDisk := func(rate float64) []Run {
		runs := pair(bulk, time.Second, false, 150)
		runs[0].DiskRate = rate
		return runs
	}
	for _, c := range []struct {
		name, section string
		runs          []Run
		want          string
	}{
		{"exactly on target", Throughput, pair("small", time.Second, false, 300), "throughput 3× met"},
		{"short of it", Throughput, pair("small", time.Second/4, false, 299), "throughput 2.99× missed"},
		{"CPU stands in", Throughput, pair("small", time.Second/4, true, 200), "throughput 2× generator-bound; CPU per record, standing in 4× met"},
		{"CPU misses too", Throughput, pair("small", time.Second/2, true, 200), "throughput 2× generator-bound; CPU per record, standing in 2× missed"},
		{"met despite the generator", Throughput, pair("small", time.Second/2, true, 400), "throughput 4× met; CPU per record, standing in 2×"},
		{"slow disk lowers the target", Throughput, onDisk(160), "throughput 1.5× met; CPU per GB 1× missed"},
		{"fast disk leaves it", Throughput, onDisk(1000), "throughput 1.5× missed; CPU per GB 1× missed"},
		{"a loss without a target", Clients, pair("java", time.Second, false, 50), "throughput 0.5× behind"},
		{"shared cores", Shared, pair("keyed", time.Second, true, 110), "throughput 1.1× met"},
		{"secure throughput", Secure, pair("keyed", time.Second, false, 149), "throughput 1.49× missed"},
		{"secure saturation", Secure, pair(Saturation, time.Second, false, 149), "throughput 1.49×"},
		{"secure latency", Secure, []Run{latencyRun(Pandad, 1000), latencyRun(Kafka, 2000)}, "p50 2×; p99 2× met; p99.9 2×"},
		{"one failed run", Throughput, append(pair("small", time.Second, false, 900), Run{Scenario: "small", Contender: Pandad, Failure: "lost"}), "throughput 9× failed"},
		{"no Kafka", Throughput, throughputRuns("small", Pandad, time.Second, false, 1), "throughput –"},
		{"less latency is better", Latency, []Run{latencyRun(Pandad, 1000), latencyRun(Kafka, 2000)}, "p50 2× met; p99 2× missed; p99.9 2× missed"},
		{"a quicker operation", Operations, []Run{rebalanceRun(Pandad, 1000), rebalanceRun(Kafka, 2000)}, "time 2× met"},
		{"a slower one", Operations, []Run{rebalanceRun(Pandad, 2000), rebalanceRun(Kafka, 1000)}, "time 0.5× missed"},
		{"little disturbed, without Kafka", Operations, []Run{disturbedRun(Pandad, 1000, 1490)}, "quiet p99 –; p99 –; p99 over quiet p99 – met"},
		{"disturbed, though less than Kafka", Operations, []Run{disturbedRun(Pandad, 100, 151), disturbedRun(Kafka, 200, 1510)}, "quiet p99 2×; p99 10×; p99 over quiet p99 – missed"},
		{"overloaded", Latency, []Run{{Scenario: "latency-10000", Contender: Pandad, Failure: "not run", Overloaded: true}, latencyRun(Kafka, 2000)}, "p50 – missed; p99 – missed; p99.9 – missed"},
	} {
		check.Equal(t, c.name, verdicts(c.section, c.runs...), c.want)
	}
}

func TestGeneratorBoundRowsAreMarkedInAnySection(t *testing.T) {
	for want, bound := range map[string][2]bool{
		"| met |": {}, "| met (the generator limited pandad) |": {true, false},
		"| met (the generator limited Kafka) |": {false, true}, "| met (the generator limited pandad and Kafka) |": {true, true},
	} {
		runs := append(throughputRuns("small", Pandad, 1, bound[0], 200), throughputRuns("small", Kafka, 1, bound[1], 100)...)
		var table strings.Builder
		check.NoError(t, (&Results{Sections: []*Section{{Name: Shared, Runs: runs}}}).WriteMarkdown(&table))
		check.Equal(t, table.String()+" has "+want, strings.Contains(table.String(), want), true)
	}
}

func TestAKafkaThatStillCompilesIsMarked(t *testing.T) {
	kafka := throughputRuns(bulk, Kafka, 1, false, 100)
	kafka[0].Usage.CompilerCPU, kafka[0].Load.Window = time.Second, 2*time.Second
	s := Section{Name: Cluster, Runs: append(throughputRuns(bulk, Pandad, 1, false, 200), kafka...)}
	for _, row := range check.Len(t, s.ratios(), 2) {
		check.Equal(t, row.Label(), row.Remark(), "(Kafka was not warm: compiling took 50% of a core)")
	}
}

func TestRatioOfMediansAndItsSpread(t *testing.T) {
	s := Section{Runs: append(throughputRuns("s", Pandad, 1, false, 900, 300, 400), throughputRuns("s", Kafka, 1, false, 300, 100, 150, 50)...)}
	check.Equal(t, "advantage", check.One(t, s.ratios()).Advantage, summary{4, 3.2, 1, 18, "×"})
}

func TestQuantity(t *testing.T) {
	for want, got := range map[string]string{
		"107 µs": Quantity(107e-6, "s"), "1 ms": Quantity(999.9e-6, "s"), "1200 s": Quantity(1200, "s"), "1.45 GB/s": Quantity(1.449e9, "B/s"),
		"57k requests/s": Quantity(57_012, "requests/s"), "0.5 records/s": Quantity(0.5, "records/s"), "0.25×": Quantity(0.25, "×"), "–": Quantity(0, "B"),
	} {
		check.Equal(t, "quantity", got, want)
	}
}

func example() *Results {
	const hostile = "<b>a|b&"
	return &Results{Sections: []*Section{
		{Name: Throughput, Title: "Throughput", FlushTime: 107 * time.Microsecond, Notes: []string{hostile}, Runs: append(
			throughputRuns("small", "pandad "+hostile, 1, false, 400, 500), throughputRuns("small", Kafka, 1, false, 100)...)},
		{Name: Latency, Runs: []Run{latencyRun(Pandad, time.Millisecond), latencyRun(Pandad, time.Second), latencyRun(Kafka, time.Millisecond)}},
		{Name: SlowFlush},
		{Name: Operations, Runs: []Run{disturbedRun(Pandad, 1000, 2000)}},
	}}
}

func TestSavedResultsRender(t *testing.T) {
	dir := t.TempDir()
	check.NoError(t, example().Save(dir))
	results, err := Read(filepath.Join(dir, "results.json"))
	check.NoError(t, err)
	check.NoError(t, results.Render(dir))
	for name, wanted := range map[string][]string{
		"report.html": {"Throughput (a flush takes 107 µs)", "&lt;b&gt;a|b&amp;", "meets 0 of the 4 targets", "<td>500 MB", "did not run to its end", "p99 over time", "<td>2000<td>1 ms<td>1 s"},
		"table.md":    {`| small (pandad &lt;b>a\|b&) | 450 B/s | 100 B/s | 4.5× | 4× – 5× | 3× | met |`, "| 2× | – | – |  | pandad at most 1.5× | missed |"},
		"ratios.svg":  {"4.5× met", "107 µs"},
	} {
		text, err := os.ReadFile(filepath.Join(dir, name))
		check.NoError(t, err)
		for _, want := range wanted {
			if !bytes.Contains(text, []byte(want)) {
				t.Errorf("%s lacks %q:\n%s", name, want, text)
			}
		}
		for _, unwanted := range []string{"<b>a", "NaN", "Inf", "ZgotmplZ", "<script", "src="} {
			check.Equal(t, name+" has "+unwanted, bytes.Contains(text, []byte(unwanted)), false)
		}
		if name == "ratios.svg" {
			check.NoError(t, xml.Unmarshal(text, new(struct{})))
		}
	}
}

func FuzzParseAndRender(f *testing.F) {
	seed, err := json.Marshal(example())
	check.NoError(f, err)
	f.Add(seed)
	f.Add([]byte(`{"sections":[null]}`))
	f.Add([]byte(`{"sections":[{"runs":[{"load":{"scenario":{"headline":"delivered-bytes"}},"usage":{"process_cpu_ns":1}},{}]}]}`))
	f.Fuzz(func(t *testing.T, text []byte) {
		if results, err := parse(text); err == nil {
			check.NoError(t, results.writeHTML(io.Discard))
			check.NoError(t, results.WriteMarkdown(io.Discard))
		}
	})
}

func TestOnlyIDsHaveATargetInValidation(t *testing.T) {
	for rate, want := range map[float64]string{96: "met", 94: "missed"} {
		runs := throughputRuns("s", Pandad, time.Second, false, 90, 100, 120)
		runs = append(runs, throughputRuns("s", Validating(DepthID), time.Second, false, rate)...)
		runs = append(runs, throughputRuns("s", Validating(DepthPayload), time.Second, false, 10)...)
		const figures = "throughput –; CPU per record –; "
		check.Equal(t, "rows", verdicts(Validation, runs...), figures+figures+"id over none – "+want+"; "+figures+"payload over none –")
	}
}
