package harness

import (
	"io"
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
	response, err := http.Get(b.AdminURL() + "/metrics")
	check.NoError(b.t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	check.NoError(b.t, err)
	check.Equal(b.t, "status of /metrics", response.StatusCode, http.StatusOK)
	series := map[string]float64{}
	for line := range strings.Lines(string(body)) {
		if !strings.HasPrefix(line, "#") {
			name, value, _ := strings.CutLast(strings.TrimSpace(line), " ")
			series[name], err = strconv.ParseFloat(value, 64)
			check.NoError(b.t, err)
		}
	}
	return series
}
