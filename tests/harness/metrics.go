package harness

import (
	"net/http"
	"strconv"
	"strings"

	"pandad/tests/harness/check"
)

// Total sums the series of a metric whose labels contain label.
func (b *Broker) Total(metric, label string) (sum float64) {
	b.t.Helper()
	for series, value := range b.Metrics() {
		if name, labels, _ := strings.Cut(series, "{"); name == metric && strings.Contains(labels, label) {
			sum += value
		}
	}
	return sum
}

// Metrics returns each series' value by its name and labels.
func (b *Broker) Metrics() map[string]float64 {
	b.t.Helper()
	status, body := b.GetAs(b.Operator(), "/metrics")
	check.Equal(b.t, "status of /metrics", status, http.StatusOK)
	series := map[string]float64{}
	for line := range strings.Lines(body) {
		if !strings.HasPrefix(line, "#") {
			name, value, _ := strings.CutLast(strings.TrimSpace(line), " ")
			number, err := strconv.ParseFloat(value, 64)
			check.NoError(b.t, err)
			series[name] = number
		}
	}
	return series
}
