package admin

import (
	"maps"

	"github.com/prometheus/client_golang/prometheus"

	"pandad/reactor/meter"
)

// series emits metrics under a set of labels.
type series struct {
	out    chan<- prometheus.Metric
	labels prometheus.Labels
}

func (s series) with(name, value string) series {
	labels := prometheus.Labels{name: value}
	maps.Copy(labels, s.labels)
	return series{s.out, labels}
}

func (s series) describe(name, help string) *prometheus.Desc {
	return prometheus.NewDesc("pandad_"+name, help, nil, s.labels)
}

func (s series) counter[N int64 | float64](name, help string, value N) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.CounterValue, float64(value))
}

func (s series) gauge[N int | int64 | float64](name, help string, value N) {
	s.out <- prometheus.MustNewConstMetric(s.describe(name, help), prometheus.GaugeValue, float64(value))
}

// scale picks the buckets of a meter.Histogram that are worth a series each.
type scale struct {
	first, last, step int
	perUnit           float64
	// less makes a bound inclusive, as Prometheus's are. It matters for sizes, many of which are powers of two.
	less int64
}

var (
	fineTimes   = scale{first: 13, last: 30, step: 1, perUnit: 1e9}        // 8 µs to 1.07 s
	coarseTimes = scale{first: 12, last: 30, step: 2, perUnit: 1e9}        // 4 µs to 1.07 s
	sizes       = scale{first: 13, last: 25, step: 1, perUnit: 1, less: 1} // 8 KiB to 32 MiB
)

func (s series) histogram(name, help string, h *meter.Histogram, on scale) {
	buckets := map[float64]uint64{}
	var count uint64
	for i, n := range h.Counts {
		count += uint64(n)
		if i >= on.first && i <= on.last && (i-on.first)%on.step == 0 {
			buckets[float64(meter.UpperBound(i)-on.less)/on.perUnit] = count
		}
	}
	s.out <- prometheus.MustNewConstHistogram(s.describe(name, help), count, float64(h.Sum)/on.perUnit, buckets)
}
