package load

import (
	"math"
	"time"

	"pandad/storage/record"
)

const (
	never        = time.Duration(math.MaxInt64)
	seriesPoints = 100
	seriesDigits = 2
)

// meter counts a run's traffic, and fills in the result for its window.
type meter struct {
	result             Result
	produced, consumed Counts // in the whole run
	start, end         time.Duration
	// series has a histogram for each slice of the window. When the window
	// outlasts them, neighbours merge and the slices double.
	series []Histogram
	slice  time.Duration
}

func newMeter(s Scenario) *meter {
	m := &meter{start: never, end: never, slice: s.Duration/seriesPoints + 1}
	m.result = Result{Scenario: s, AckLatency: newHistogram(fullDigits), EndToEnd: newHistogram(fullDigits)}
	m.result.Generator.Lateness = newHistogram(fullDigits)
	for range seriesPoints {
		m.series = append(m.series, newHistogram(seriesDigits))
	}
	return m
}

// open starts a window that ends at end, or at close if that comes first.
func (m *meter) open(now, end time.Duration) {
	m.start, m.end = now, end
	m.result.Produced.Counts, m.result.Consumed.Counts = m.produced, m.consumed
}

// reopen forgets what an open window has measured, and starts it again.
func (m *meter) reopen(now time.Duration) {
	r := &m.result
	r.AckLatency.reset()
	r.Generator.Lateness.reset()
	r.Generator.HeldBack = 0
	for _, h := range m.series {
		h.reset()
	}
	m.open(now, never)
}

func (m *meter) close(now time.Duration) {
	r := &m.result
	m.end, r.Window = min(m.end, now), now-m.start
	r.Produced = m.produced.since(r.Produced.Counts).Over(r.Window)
	r.Consumed = m.consumed.since(r.Consumed.Counts).Over(r.Window)
}

func (m *meter) covers(due time.Duration) bool { return m.start <= due && due < m.end }

// granted takes a request of an open loop as it is handed to its writer.
func (m *meter) granted(due, now time.Duration, heldBack bool) {
	if m.covers(due) {
		m.result.Generator.Lateness.Record(now-due, 1)
		if heldBack {
			m.result.Generator.HeldBack++
		}
	}
}

func (m *meter) acknowledged(due, now time.Duration, records int64) {
	m.produced.addRecords(records, m.result.Scenario.RecordBytes)
	if m.covers(due) {
		m.result.AckLatency.Record(now-due, records)
		if m.result.Scenario.Consumers == 0 {
			m.plot(due, now, records)
		}
	}
}

// operated takes a commit, a rebalance or whatever else a scenario repeats.
func (m *meter) operated(start, end time.Duration) {
	if m.covers(start) {
		m.result.Operations.Record(end-start, 1)
	}
}

// received takes a checked batch. Its due time is zero when it was read back.
func (m *meter) received(due, now time.Duration, batch record.Batch) {
	records := recordCount(batch)
	m.consumed.addRecords(records, m.result.Scenario.RecordBytes)
	m.result.Verified.Batches++
	m.result.Verified.Records += records
	m.result.Verified.Bytes += int64(len(batch))
	if m.covers(due) {
		m.result.EndToEnd.Record(now-due, records)
		m.plot(due, now, records)
	}
}

// revealed takes a transaction once the consumer has all of it.
func (m *meter) revealed(began, now time.Duration) {
	if m.covers(began) && m.result.Scenario.Consumers > 0 {
		m.result.EndToEnd.Record(now-began, 1)
		m.plot(began, now, 1)
	}
}

func (m *meter) plot(due, now time.Duration, records int64) {
	for (due-m.start)/m.slice >= seriesPoints {
		m.slice *= 2
		for i := 1; i < seriesPoints; i++ {
			m.series[i/2].Merge(m.series[i])
			m.series[i].reset()
		}
	}
	m.series[(due-m.start)/m.slice].Record(now-due, records)
}

// finish returns the result, once every record has been answered and read.
func (m *meter) finish() Result {
	m.result.Total = m.produced
	for i, h := range m.series {
		if h.Count() > 0 {
			m.result.Series = append(m.result.Series, Point{time.Duration(i) * m.slice, h.Count(), h.Percentile(50), h.Percentile(99), h.Percentile(100)})
		}
	}
	return m.result
}
