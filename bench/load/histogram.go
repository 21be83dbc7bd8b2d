package load

import (
	"encoding/json"
	"time"

	hdr "github.com/HdrHistogram/hdrhistogram-go"
)

const (
	longestLatency = time.Hour
	fullDigits     = 3
)

// Histogram counts durations to three significant digits. The zero value is
// empty. Its JSON has some percentiles for readers, and the HDR encoding.
type Histogram struct {
	counts *hdr.Histogram // of nanoseconds
}

func newHistogram(digits int) Histogram {
	return Histogram{hdr.New(1, int64(longestLatency), digits)}
}

// Record counts a duration n times.
func (h *Histogram) Record(d time.Duration, n int64) {
	if h.counts == nil {
		*h = newHistogram(fullDigits)
	}
	_ = h.counts.RecordValues(int64(min(max(d, 0), longestLatency)), n) // fails only out of range
}

// Merge adds the counts of another histogram.
func (h *Histogram) Merge(other Histogram) {
	if other.counts == nil {
		return
	}
	if h.counts == nil {
		*h = newHistogram(fullDigits)
	}
	h.counts.Merge(other.counts)
}

func (h Histogram) reset() {
	if h.Count() > 0 {
		h.counts.Reset()
	}
}

// Count is the number of durations recorded.
func (h Histogram) Count() int64 {
	if h.counts == nil {
		return 0
	}
	return h.counts.TotalCount()
}

// Percentile takes 0 to 100, where 100 is the maximum. It is 0 when empty.
func (h Histogram) Percentile(p float64) time.Duration {
	if h.Count() == 0 {
		return 0
	}
	return time.Duration(h.counts.ValueAtPercentile(p))
}

type histogramJSON struct {
	Count int64         `json:"count"`
	P50   time.Duration `json:"p50_ns"`
	P99   time.Duration `json:"p99_ns"`
	P999  time.Duration `json:"p99.9_ns"`
	P9999 time.Duration `json:"p99.99_ns"`
	Max   time.Duration `json:"max_ns"`
	HDR   string        `json:"hdr,omitempty"`
}

// MarshalJSON implements json.Marshaler.
func (h Histogram) MarshalJSON() ([]byte, error) {
	out := histogramJSON{h.Count(), h.Percentile(50), h.Percentile(99), h.Percentile(99.9), h.Percentile(99.99), h.Percentile(100), ""}
	if out.Count > 0 {
		encoded, err := h.counts.Encode(hdr.V2CompressedEncodingCookieBase)
		if err != nil {
			return nil, err
		}
		out.HDR = string(encoded)
	}
	return json.Marshal(out)
}

// UnmarshalJSON implements json.Unmarshaler.
func (h *Histogram) UnmarshalJSON(text []byte) error {
	var in histogramJSON
	err := json.Unmarshal(text, &in)
	if h.counts = nil; err == nil && in.HDR != "" {
		h.counts, err = hdr.Decode([]byte(in.HDR))
	}
	return err
}
