package report

import (
	"embed"
	"fmt"
	"html/template"
	"io"
	"slices"
	"strings"
	"time"

	"pandad/bench/load"
)

//go:embed *.tmpl
var templateFiles embed.FS

var templates = template.Must(template.ParseFS(templateFiles, "*.tmpl"))

type page struct {
	*Results
	Took, Tally string
	Chart       ratioChart
	Views       []sectionView
}

type sectionView struct {
	*Section
	Heading  string
	Ratios   []ratio
	Charts   []*lineChart
	Tables   []table
	Problems []string
}

type table struct {
	Title string
	Head  []string
	Rows  [][]string
}

func (r *Results) writeHTML(w io.Writer) error {
	p := page{Results: r, Took: r.Elapsed.Round(time.Second).String(), Tally: r.tally(), Chart: r.ratioChart()}
	for _, s := range r.Sections {
		tables := slices.DeleteFunc([]table{s.latencyTable(), s.transactionTable(), s.cleanupTable(), s.costTable(), s.loadTable()}, func(t table) bool { return len(t.Rows) == 0 })
		p.Views = append(p.Views, sectionView{s, s.heading(), s.ratios(), s.charts(), tables, s.problems()})
	}
	return templates.ExecuteTemplate(w, "page", p)
}

func (r *Results) writeSVG(w io.Writer) error {
	return templates.ExecuteTemplate(w, "ratios", r.ratioChart())
}

func (s *Section) flush() string {
	if s.FlushTime == 0 {
		return "flush time not measured"
	}
	return "a flush takes " + Quantity(s.FlushTime.Seconds(), "s")
}

func (s *Section) heading() string { return s.Title + " (" + s.flush() + ")" }

// tally counts the targets of pandad with its defaults.
func (r *Results) tally() string {
	judged, reached := 0, 0
	for _, s := range r.Sections {
		for _, row := range s.ratios() {
			if (row.Contender == Pandad || row.Contender == PandadDeferring) && row.Target() != "" && row.Verdict != "" && row.Verdict != generatorBound {
				judged++
				if row.Verdict == met {
					reached++
				}
			}
		}
	}
	text := fmt.Sprintf("pandad meets %d of the %d targets measured.", reached, judged)
	if judged == 0 {
		text = "No target was measured."
	}
	if !r.Complete {
		text += " The comparison did not run to its end."
	}
	return text
}

func (s *Section) problems() (lines []string) {
	for _, run := range s.Runs {
		if line := run.Scenario + ", " + run.Contender + ": " + run.String(); run.Failure != "" && !slices.Contains(lines, line) {
			lines = append(lines, line)
		}
	}
	return lines
}

func (s *Section) latencyTable() table {
	t := table{Title: "Latency, runs merged", Head: slices.Concat([]string{"scenario", "broker and path", "records"}, percentileNames(), []string{"generator late, p99.9"})}
	lateness := path{of: func(l *load.Result) load.Histogram { return l.Generator.Lateness }}
	for _, scenario := range s.latencyScenarios() {
		for _, p := range paths {
			for _, contender := range s.contenders() {
				runs := s.cell(scenario, contender)
				merged := p.merged(runs)
				if merged.Count() == 0 {
					continue
				}
				row := []string{scenario, contender + ", " + p.name, fmt.Sprint(merged.Count())}
				for _, percentile := range percentiles {
					row = append(row, Quantity(merged.Percentile(percentile).Seconds(), "s"))
				}
				t.Rows = append(t.Rows, append(row, Quantity(lateness.merged(runs).Percentile(99.9).Seconds(), "s")))
			}
		}
	}
	return t
}

func (s *Section) cleanupTable() table {
	return s.medians("Clean-ups, medians", removed, removed, firstShrink, cleanupTime, window)
}

func (s *Section) costTable() table {
	return s.medians("Costs, medians", window, cpuPerGB, cpuPerRecord, cpuPerOperation, peakMemory, chargedMemory, diskPerByte, compiling, generatorCPU)
}

// medians has a row for each contender in each scenario whose runs have the key measure, and a column for each measure that some run has.
func (s *Section) medians(title string, key measure, measures ...measure) table {
	measures = slices.DeleteFunc(measures, func(m measure) bool { return m.over(s.Runs).runs == 0 })
	t := table{Title: title, Head: []string{"scenario", "broker", "runs"}}
	for _, m := range measures {
		t.Head = append(t.Head, m.name)
	}
	for _, scenario := range s.scenarios() {
		for _, contender := range s.contenders() {
			runs := s.cell(scenario, contender)
			measured := key.over(runs).runs
			if measured == 0 {
				continue
			}
			row := []string{scenario, contender, fmt.Sprint(measured)}
			for _, m := range measures {
				row = append(row, m.over(runs).String())
				if m.name == generatorCPU.name && mostlyGeneratorBound(runs) {
					row[len(row)-1] += ", the bottleneck"
				}
			}
			t.Rows = append(t.Rows, row)
		}
	}
	return t
}

func (s *Section) loadTable() table {
	t := table{Title: "Loads", Head: []string{"scenario", "load", "rate", "warm-up", "window"}}
	for _, scenario := range s.scenarios() {
		if i := slices.IndexFunc(s.Runs, func(r Run) bool { return r.Scenario == scenario && r.Load != nil }); i >= 0 {
			l := s.Runs[i].Load
			t.Rows = append(t.Rows, []string{
				scenario, l.Scenario.Description, Quantity(l.Scenario.Rate, "records/s"),
				Quantity(l.Scenario.Warmup.Seconds(), "s"), Quantity(l.Window.Seconds(), "s"),
			})
		}
	}
	return t
}

// WriteMarkdown writes each section's table of ratios, and that of its transactions.
func (r *Results) WriteMarkdown(w io.Writer) error {
	var text strings.Builder
	escape := strings.NewReplacer("|", `\|`, "<", "&lt;", "\n", " ")
	writeRow := func(cells ...string) {
		for _, cell := range cells {
			text.WriteString("| " + escape.Replace(cell) + " ")
		}
		text.WriteString("|\n")
	}
	text.WriteString(r.tally() + " Figures are medians. An advantage above 1× is pandad's; its range is from the least to the most favourable pair of runs.\n")
	for _, s := range r.Sections {
		fmt.Fprintf(&text, "\n### %s\n\n", escape.Replace(s.heading()))
		text.WriteString("| Scenario | pandad | " + escape.Replace(r.Baseline()) + " | Advantage | Range | Target | Verdict | Kafka flushing | Advantage |\n|---|--:|--:|--:|--:|--:|---|--:|--:|\n")
		for _, row := range s.ratios() {
			writeRow(
				row.Label(), row.Ours.String(), row.Kafka.String(), row.Advantage.String(), row.Advantage.Spread(),
				row.Target(), strings.TrimSpace(row.Verdict+" "+row.Remark()), row.Flushing.String(), row.OverFlushing.String(),
			)
		}
		if t := s.transactionTable(); len(t.Rows) > 0 {
			text.WriteString("\n" + t.Title + ":\n\n")
			writeRow(t.Head...)
			text.WriteString("|---|---|" + strings.Repeat("--:|", len(t.Head)-2) + "\n")
			for _, row := range t.Rows {
				writeRow(row...)
			}
		}
		for _, problem := range s.problems() {
			text.WriteString("\n" + escape.Replace(problem) + "\n")
		}
	}
	_, err := io.WriteString(w, text.String())
	return err
}
