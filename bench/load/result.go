package load

import (
	"slices"
	"time"
)

// Headline names the figure that a scenario is about.
type Headline string

// Bytes are those of keys and values, before compression.
const (
	ProducedBytes    Headline = "produced-bytes"
	ProducedRecords  Headline = "produced-records"
	ProducedRequests Headline = "produced-requests"
	// DeliveredBytes is what the average consumer received, so a broker gains
	// nothing by serving producers and starving consumers.
	DeliveredBytes Headline = "delivered-bytes"
	// DrainedBytes is the same while the consumers work through a backlog.
	DrainedBytes Headline = "drained-bytes"
	// EndToEndLatency is the 99th percentile from produce to consume.
	EndToEndLatency Headline = "end-to-end-latency"
	// Transactions is those committed a second.
	Transactions Headline = "transactions"

	// OffsetCommits is the OffsetCommit requests answered a second.
	OffsetCommits Headline = "offset-commits"
	// RebalanceTime is the median from the JoinGroup that starts a rebalance until every member has its assignment.
	RebalanceTime Headline = "rebalance-time"
	// CreationTime is from one CreateTopics until every partition answers ListOffsets.
	CreationTime Headline = "creation-time"
	// MetadataTime is the median time of a Metadata request for all of the run's topics.
	MetadataTime Headline = "metadata-time"
	// CompactedBytes is the bytes of batches with repeated keys, over the time from
	// setting cleanup.policy=compact until the topic has shrunk.
	CompactedBytes Headline = "compacted-bytes"
	// Disturbance is the 99th percentile from produce to acknowledgement while
	// another topic is cleaned up, as a multiple of what it was just before.
	Disturbance Headline = "disturbance"
)

var (
	trafficHeadlines   = []Headline{ProducedBytes, ProducedRecords, ProducedRequests, DeliveredBytes, DrainedBytes, EndToEndLatency, Transactions}
	operationHeadlines = []Headline{OffsetCommits, RebalanceTime, CreationTime, MetadataTime, CompactedBytes, Disturbance}
)

// IsOperation says that a headline is about groups, partitions or a clean-up, and not just about moving records.
func (h Headline) IsOperation() bool { return slices.Contains(operationHeadlines, h) }

// Result is what one run measured.
type Result struct {
	Scenario Scenario `json:"scenario"`
	// Window is how long the measurement lasted.
	Window time.Duration `json:"window_ns"`
	// Capped says that the byte limit ended the window early.
	Capped bool `json:"capped"`
	// Produced was acknowledged within the window.
	Produced Traffic `json:"produced"`
	// Consumed was received within the window, by all consumers together.
	Consumed Traffic `json:"consumed"`
	// Total was acknowledged in the whole run, with warm-up and backlog.
	Total     Counts    `json:"total"`
	Generator Generator `json:"generator"`
	// AckLatency and EndToEnd count each record that was due within the window,
	// however late its answer came, from the time at which it was due. EndToEnd
	// is empty without tailing consumers. With transactions it counts those instead,
	// from their beginning until the consumer has all of their records.
	AckLatency Histogram `json:"ack_latency"`
	EndToEnd   Histogram `json:"end_to_end_latency"`
	// Series has at most 100 points, of EndToEnd or, without it, AckLatency.
	Series   []Point  `json:"series"`
	Verified Verified `json:"verified"`
	// Operations has the time of each transaction, commit, rebalance, creation or Metadata request that began within the window.
	Operations Histogram `json:"operations,omitzero"`
	// Retries counts the requests of those transactions that were repeated after CONCURRENT_TRANSACTIONS.
	Retries int64 `json:"retries,omitempty"`
	// QuietLatency is what AckLatency was before a clean-up.
	QuietLatency Histogram `json:"quiet_latency,omitzero"`
	Cleaned      Cleaned   `json:"cleaned,omitzero"`
}

// Cleaned is what retention or compaction did.
type Cleaned struct {
	// Bytes are those of the batches that it was meant for, and Removed is how far the topic shrank.
	Bytes   int64 `json:"bytes"`
	Removed int64 `json:"removed_bytes"`
	// FirstShrink and Took count from the change of the topic's settings.
	FirstShrink time.Duration `json:"first_shrink_ns"`
	Took        time.Duration `json:"took_ns"`
	// Survivors are the records read back after compaction: exactly the last of each key.
	Survivors int64 `json:"survivors"`
}

// Counts is an amount of traffic.
type Counts struct {
	Records  int64 `json:"records"`
	Requests int64 `json:"requests"`
	// Bytes are those of keys and values, before compression.
	Bytes int64 `json:"bytes"`
	// WireBytes are those of Produce requests, or of Fetch replies.
	WireBytes int64 `json:"wire_bytes"`
}

func (c *Counts) addRecords(n int64, recordBytes int) {
	c.Records += n
	c.Bytes += n * int64(recordBytes)
}

func (c *Counts) addFrame(bytes int) {
	c.Requests++
	c.WireBytes += int64(bytes)
}

func (c Counts) since(earlier Counts) Counts {
	return Counts{c.Records - earlier.Records, c.Requests - earlier.Requests, c.Bytes - earlier.Bytes, c.WireBytes - earlier.WireBytes}
}

// Over returns the rates of traffic that took so long.
func (c Counts) Over(d time.Duration) Traffic {
	rate := func(n int64) float64 { return float64(n) / max(d, 1).Seconds() }
	return Traffic{c, rate(c.Records), rate(c.Requests), rate(c.Bytes), rate(c.WireBytes)}
}

// Traffic is an amount of traffic and its rates.
type Traffic struct {
	Counts
	RecordsPerSecond   float64 `json:"records_per_second"`
	RequestsPerSecond  float64 `json:"requests_per_second"`
	BytesPerSecond     float64 `json:"bytes_per_second"`
	WireBytesPerSecond float64 `json:"wire_bytes_per_second"`
}

// Generator says how far the load's own side can be trusted.
type Generator struct {
	// CPU is the share of one core that it worked for within the window.
	// Spinning until a send is due does not count. For an ordinary client it is
	// the whole process's, and may exceed 1.
	CPU float64 `json:"cpu"`
	// Bottleneck says that the figures describe the generator, not the broker.
	Bottleneck bool `json:"bottleneck"`
	// Lateness is how long after their time the generator got to its requests,
	// whether or not it could send them then. It is empty in a closed loop.
	Lateness Histogram `json:"lateness"`
	// HeldBack counts the requests that had to wait for an earlier one's answer.
	HeldBack int64 `json:"held_back"`
}

// Point sums up the latency of the records that were due in one slice of the window.
type Point struct {
	At      time.Duration `json:"at_ns"` // the slice's start
	Records int64         `json:"records"`
	P50     time.Duration `json:"p50_ns"`
	P99     time.Duration `json:"p99_ns"`
	Max     time.Duration `json:"max_ns"`
}

// Verified is what was read and found complete, in order, free of duplicates
// and true to its checksums. Anything else fails the run.
type Verified struct {
	// Readers each read the whole topic; the counts are their sum.
	Readers int   `json:"readers"`
	Batches int64 `json:"batches"`
	Records int64 `json:"records"`
	Bytes   int64 `json:"bytes"` // of batches as stored
	// Aborted are the records of aborted transactions, which a consumer was told to skip.
	Aborted int64 `json:"aborted_records,omitempty"`
	// ReadBack says that the reading came after the window.
	ReadBack bool `json:"read_back"`
}

// Figure returns the scenario's headline figure and its unit: "B/s",
// "records/s", "requests/s", "commits/s" or "txn/s", where more is better, or "s" or "×", where less is.
func (r Result) Figure() (value float64, unit string) {
	switch r.Scenario.Headline {
	case ProducedRecords:
		return r.Produced.RecordsPerSecond, "records/s"
	case ProducedRequests:
		return r.Produced.RequestsPerSecond, "requests/s"
	case DeliveredBytes, DrainedBytes:
		return r.Consumed.BytesPerSecond / float64(r.Scenario.Consumers), "B/s"
	case EndToEndLatency:
		return r.EndToEnd.Percentile(99).Seconds(), "s"
	case OffsetCommits:
		return float64(r.Operations.Count()) / r.Window.Seconds(), "commits/s"
	case Transactions:
		return float64(r.Operations.Count()) / r.Window.Seconds(), "txn/s"
	case RebalanceTime, CreationTime, MetadataTime:
		return r.Operations.Percentile(50).Seconds(), "s"
	case CompactedBytes:
		return float64(r.Cleaned.Bytes) / r.Cleaned.Took.Seconds(), "B/s"
	case Disturbance:
		return r.AckLatency.Percentile(99).Seconds() / r.QuietLatency.Percentile(99).Seconds(), "×"
	default:
		return r.Produced.BytesPerSecond, "B/s"
	}
}
