package load

import (
	"encoding/json"
	"testing"
	"time"
)

func TestResultSurvivesJSON(t *testing.T) {
	var before, after Result
	before.AckLatency.Record(100*time.Microsecond, 990)
	before.AckLatency.Record(time.Second, 10)
	text, err := json.Marshal(before)
	if err == nil {
		err = json.Unmarshal(text, &after)
	}
	if err != nil {
		t.Fatal(err)
	}
	var merged Histogram
	merged.Merge(before.AckLatency)
	merged.Merge(after.AckLatency)
	merged.Merge(after.EndToEnd)
	if merged.Count() != 2000 || merged.Percentile(99).Round(time.Microsecond) != 100*time.Microsecond || merged.Percentile(99.9).Round(10*time.Millisecond) != time.Second {
		t.Fatalf("%d values, p99 %s, p99.9 %s", merged.Count(), merged.Percentile(99), merged.Percentile(99.9))
	}
}

func TestSeriesStretchesOverALongWindow(t *testing.T) {
	m := newMeter(Scenario{Duration: time.Second})
	m.open(time.Second, never)
	for due := time.Duration(0); due < 8*time.Second; due += time.Millisecond {
		latency := time.Millisecond
		if due == 1500*time.Millisecond {
			latency = time.Second
		}
		m.acknowledged(due, due+latency, 1)
	}
	series, records := m.finish().Series, int64(0)
	for i, p := range series {
		records += p.Records
		if holdsStall := p.At <= 500*time.Millisecond && series[i+1].At > 500*time.Millisecond; holdsStall != (p.Max >= time.Second) {
			t.Errorf("point %+v", p)
		}
	}
	if len(series) > seriesPoints || records != 7000 {
		t.Fatalf("%d points with %d records", len(series), records)
	}
}

func TestBottleneckVerdict(t *testing.T) {
	for _, c := range []struct {
		cpu          float64
		late, answer time.Duration
		want         bool
	}{
		{0.95, 0, time.Millisecond, true},
		{0.3, 5 * time.Millisecond, 6 * time.Millisecond, true},
		{0.3, time.Millisecond, 6 * time.Millisecond, false},
		{0.3, 40 * time.Microsecond, 60 * time.Microsecond, false},
	} {
		r := Result{Scenario: Scenario{Headline: EndToEndLatency}, Generator: Generator{CPU: c.cpu}}
		r.Generator.Lateness.Record(c.late, 1)
		r.EndToEnd.Record(c.answer, 1)
		if limitedByGenerator(r) != c.want {
			t.Errorf("%+v got the other verdict", c)
		}
	}
}
