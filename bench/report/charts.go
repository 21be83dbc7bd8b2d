package report

import (
	"fmt"
	"math"
	"slices"
	"strings"

	"pandad/bench/load"
)

// Charts are laid out here and drawn by templates, so that their text stays
// text and their colours follow the reader's light or dark scheme.

type point struct{ X, Y float64 }

type tick struct {
	At    float64
	Label string
}

// logAxis maps whole decades of values onto a span of pixels.
type logAxis struct{ low, high, from, to float64 }

func newLogAxis(values []float64, from, to float64) logAxis {
	const overhang = 0.02 // a rate of 99.9 should not cost a decade
	low := math.Floor(math.Log10(slices.Min(values)) + overhang)
	return logAxis{low, max(math.Ceil(math.Log10(slices.Max(values))-overhang), low+1), from, to}
}

func (a logAxis) at(value float64) float64 {
	return pixel(a.from + (math.Log10(value)-a.low)/(a.high-a.low)*(a.to-a.from))
}

func (a logAxis) ticks(unit string) (ticks []tick) {
	for decade := a.low; decade <= a.high; decade++ {
		steps := []float64{1}
		if decade < a.high && a.high-a.low <= 2 {
			steps = []float64{1, 2, 5}
		}
		for _, step := range steps {
			value := step * math.Pow(10, decade)
			ticks = append(ticks, tick{a.at(value), Quantity(value, unit)})
		}
	}
	return ticks
}

func pixel(v float64) float64 { return math.Round(v*10) / 10 }

// The plot area of a line chart; the template draws the same frame.
const left, right, top, bottom = 62, 400, 12, 212

// lineChart plots latencies, on a logarithmic axis.
type lineChart struct {
	Title, XLabel  string
	XTicks, YTicks []tick
	Lines          []line
	Dots           bool
}

type line struct {
	Name   string
	Colour int
	Points []point
}

// Path is the points as SVG spells them.
func (l line) Path() string {
	var path strings.Builder
	for _, p := range l.Points {
		fmt.Fprintf(&path, "%g,%g ", p.X, p.Y)
	}
	return path.String()
}

// add takes a contender's points, without those that have no latency.
func (c *lineChart) add(s *Section, contender string, points []point) {
	points = slices.DeleteFunc(points, func(p point) bool { return p.Y <= 0 })
	if len(points) > 0 {
		c.Lines = append(c.Lines, line{contender, s.colour(contender), points})
	}
}

func (s *Section) colour(contender string) int {
	if i := slices.Index([]string{Pandad, Kafka, KafkaFlushing}, contender); i >= 0 {
		return i
	}
	return 3 + slices.Index(s.contenders(), contender)%2
}

func (c *lineChart) values() (xs, ys []float64) {
	for _, l := range c.Lines {
		for _, p := range l.Points {
			xs, ys = append(xs, p.X), append(ys, p.Y)
		}
	}
	return xs, ys
}

// place turns values into pixels.
func (c *lineChart) place(x func(float64) float64) {
	_, ys := c.values()
	y := newLogAxis(ys, bottom, top)
	c.YTicks = y.ticks("s")
	for _, l := range c.Lines {
		for i, p := range l.Points {
			l.Points[i] = point{x(p.X), y.at(p.Y)}
		}
	}
}

// placeEvenly is place for an axis from 0 to end with evenly spread labels.
func (c *lineChart) placeEvenly(end float64, labels []string) {
	c.place(func(x float64) float64 { return pixel(left + x/end*(right-left)) })
	for i, label := range labels {
		c.XTicks = append(c.XTicks, tick{pixel(left + float64(i*(right-left))/float64(len(labels)-1)), label})
	}
}

var percentiles = []float64{50, 90, 99, 99.9, 99.99, 100}

// A path is one of the two latencies that a run records.
type path struct {
	name string
	of   func(*load.Result) load.Histogram
}

var paths = []path{
	{"produce to consume", func(l *load.Result) load.Histogram { return l.EndToEnd }},
	{"produce to acknowledgement", func(l *load.Result) load.Histogram { return l.AckLatency }},
}

func (p path) merged(runs []Run) (all load.Histogram) {
	for _, run := range runs {
		if run.Load != nil {
			all.Merge(p.of(run.Load))
		}
	}
	return all
}

func (s *Section) percentileChart(scenario string, p path) *lineChart {
	chart := &lineChart{Title: scenario + ": " + p.name, XLabel: "percentile, runs merged", Dots: true}
	for _, contender := range s.contenders() {
		merged := p.merged(s.cell(scenario, contender))
		var points []point
		for i, percentile := range percentiles {
			points = append(points, point{float64(i), merged.Percentile(percentile).Seconds()})
		}
		chart.add(s, contender, points)
	}
	if len(chart.Lines) == 0 {
		return nil
	}
	chart.placeEvenly(float64(len(percentiles)-1), percentileNames())
	return chart
}

func percentileNames() (names []string) {
	for _, percentile := range percentiles {
		names = append(names, percentileName(percentile))
	}
	return names
}

// timeChart lays a contender's runs end to end, so that none is chosen.
func (s *Section) timeChart(scenario string) *lineChart {
	chart := &lineChart{Title: scenario + ": p99 over time", XLabel: "measured time, runs end to end"}
	var end float64
	for _, contender := range s.contenders() {
		var points []point
		var elapsed float64
		for _, run := range s.cell(scenario, contender) {
			if run.Load == nil {
				continue
			}
			for _, p := range run.Load.Series {
				points = append(points, point{elapsed + p.At.Seconds(), p.P99.Seconds()})
			}
			elapsed += run.Load.Window.Seconds()
		}
		chart.add(s, contender, points)
		end = max(end, elapsed)
	}
	if len(chart.Lines) == 0 || end <= 0 {
		return nil
	}
	chart.placeEvenly(end, []string{"0", Quantity(end/2, "s"), Quantity(end, "s")})
	return chart
}

func (s *Section) rateChart(m measure) *lineChart {
	chart := &lineChart{Title: "Throughput against " + m.name + ", produce to consume", XLabel: "records a second", Dots: true}
	for _, contender := range s.contenders() {
		var points []point
		for _, scenario := range s.latencyScenarios() {
			runs := s.cell(scenario, contender)
			if rate := recordRate.over(runs); rate.runs > 0 {
				points = append(points, point{rate.median, m.over(runs).median})
			}
		}
		slices.SortFunc(points, func(a, b point) int { return int(a.X - b.X) })
		chart.add(s, contender, points)
	}
	if len(chart.Lines) == 0 {
		return nil
	}
	xs, _ := chart.values()
	x := newLogAxis(xs, left, right)
	chart.place(x.at)
	chart.XTicks = x.ticks("")
	return chart
}

func (s *Section) latencyScenarios() []string { return s.scenariosOf(load.EndToEndLatency) }

func (s *Section) scenariosOf(headline load.Headline) []string {
	return distinct(slices.DeleteFunc(slices.Clone(s.Runs), func(r Run) bool {
		return r.Load == nil || r.Load.Scenario.Headline != headline
	}), func(r Run) string { return r.Scenario })
}

func (s *Section) charts() []*lineChart {
	var charts []*lineChart
	for _, scenario := range s.latencyScenarios() {
		charts = append(charts, s.percentileChart(scenario, paths[0]), s.percentileChart(scenario, paths[1]), s.timeChart(scenario))
	}
	for _, scenario := range s.scenariosOf(load.Transactions) {
		charts = append(charts, s.percentileChart(scenario, path{"begin to visible", paths[0].of}))
	}
	charts = append(charts, s.rateChart(p50), s.rateChart(p99), s.rateChart(p999))
	return slices.DeleteFunc(charts, func(c *lineChart) bool { return c == nil })
}

// ratioChart has a bar from parity for every ratio that bears on a target.
type ratioChart struct {
	Height, Bottom, Parity float64
	Baseline, Caption      string
	Ticks                  []tick
	Bars                   []bar
}

type bar struct {
	Label, Value, Verdict        string
	Y, Median, Low, High, Target float64
}

func (r *Results) ratioChart() ratioChart {
	const firstRow, rowHeight = 62, 20
	chart := ratioChart{Baseline: r.Baseline(), Caption: "Lines span the runs; diamonds are targets."}
	values := []float64{1}
	for _, s := range r.Sections {
		if r.RunningKafka == "" && (s.Name == Throughput || s.Name == Latency && len(chart.Bars) == 0) {
			chart.Caption = "pandad flushes every write (" + s.flush() + "); Kafka does not. " + chart.Caption
		}
		for _, row := range s.ratios() {
			if row.target == 0 || row.Advantage.runs == 0 {
				continue
			}
			label, a := row.Label(), row.Advantage
			switch s.Name {
			case Shared:
				label += ", shared cores"
			case Cluster, ClusterTransactions:
				label += ", three brokers"
			case Secure:
				label += ", secure"
			}
			y := firstRow + rowHeight*float64(len(chart.Bars))
			chart.Bars = append(chart.Bars, bar{label, a.String(), row.Verdict, y, a.median, a.low, a.high, row.target})
			values = append(values, a.low, a.high, row.target)
		}
	}
	x := newLogAxis(values, 320, 760)
	for i := range chart.Bars {
		b := &chart.Bars[i]
		b.Median, b.Low, b.High, b.Target = x.at(b.Median), x.at(b.Low), x.at(b.High), x.at(b.Target)
	}
	chart.Parity, chart.Ticks = x.at(1), x.ticks("×")
	chart.Bottom = firstRow + rowHeight*float64(len(chart.Bars))
	chart.Height = chart.Bottom + 24
	return chart
}
