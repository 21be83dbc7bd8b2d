// Package status is what a broker reports about its shards: the source of /metrics, and the JSON of GET /status.
// Counters and histograms run from the start. Times are in nanoseconds. It holds only types.
package status

import (
	"time"

	"pandad/reactor/meter"
)

// Broker is one look at all shards.
type Broker struct {
	At     time.Time `json:"at"`
	Shards []Shard   `json:"shards"`
	// GCTime is the CPU time that Go's collector has used, and GCPauses the time for which it stopped all shards.
	GCTime   time.Duration `json:"gc_time"`
	GCPauses time.Duration `json:"gc_pauses"`
	// HeapBytes is the Go heap in use.
	HeapBytes int64 `json:"heap_bytes"`
}

// Shard is a copy of one shard's counters.
type Shard struct {
	ID  int `json:"id"`
	CPU int `json:"cpu"`
	// Unanswered marks a shard that was too busy to be asked. Its other fields are from its last answer.
	Unanswered bool `json:"unanswered,omitempty"`

	// Work, Poll and Sleep add up to the shard's lifetime.
	Work  time.Duration `json:"work"`
	Poll  time.Duration `json:"poll"`
	Sleep time.Duration `json:"sleep"`
	// Groups divides Work. The group "requests" is all that is not background work, system calls included.
	Groups []Group `json:"groups"`
	// Turns has the length of each loop turn that did something.
	Turns meter.Histogram `json:"turns"`
	// Stalls counts the turns that passed the stall threshold.
	Stalls int64 `json:"stalls"`
	// Submissions counts IO operations, and Enters the polls of the back end that carried any.
	Submissions int64 `json:"submissions"`
	Enters      int64 `json:"enters"`

	// FlushTime and FlushBytes describe commits.
	FlushTime  meter.Histogram `json:"flush_time"`
	FlushBytes meter.Histogram `json:"flush_bytes"`
	// Extents counts the segment writes that commits waited for, besides their journal write.
	Extents     int64 `json:"extents"`
	Checkpoints int64 `json:"checkpoints"`
	// A read is served from a tail, from the cold cache, or waits for the disk.
	TailHits    int64 `json:"tail_hits"`
	ColdHits    int64 `json:"cold_hits"`
	CacheMisses int64 `json:"cache_misses"`

	// Lanes has the queue to each other shard.
	Lanes  []Lane    `json:"lanes"`
	Memory []Account `json:"memory"`
	// Resident is the pool's bytes that are in use or kept for reuse.
	Resident int64 `json:"resident"`

	Connections int `json:"connections"`
	// ProducedBytes and FetchedBytes count records of the partitions that the shard owns.
	ProducedBytes int64 `json:"produced_bytes"`
	FetchedBytes  int64 `json:"fetched_bytes"`
	// Moves counts the partitions that have moved away from the shard.
	Moves int64 `json:"moves"`
	// Elections counts those that the shard's replicas have won. FollowerLag has, for each broker that follows the shard's
	// leaders, the committed batches that it lacks.
	Elections   int64           `json:"elections"`
	FollowerLag map[int32]int64 `json:"follower_lag,omitempty"`

	Transactions Transactions `json:"transactions"`
	Access       Access       `json:"access"`

	// APIs has the requests of the shard's connections, for each API that has had one.
	APIs []API `json:"apis"`

	// HotPartitions and HotClients are the busiest of the last second, at most ten each, busiest first.
	HotPartitions []HotPartition `json:"hot_partitions"`
	HotClients    []HotClient    `json:"hot_clients"`
	// Slowest are the slowest requests of about the last minute, at most ten, slowest first.
	Slowest []Request `json:"slowest"`
}

// Transactions are those that a shard coordinates.
type Transactions struct {
	// CommitTime runs from an EndTxn until its records are visible. Aborts is by cause.
	CommitTime meter.Histogram  `json:"commit_time"`
	Aborts     map[string]int64 `json:"aborts"`
	// Oldest is the age of the oldest open one.
	Open   int           `json:"open"`
	Oldest time.Duration `json:"oldest"`
}

// Group is the time of one task group.
type Group struct {
	Name string        `json:"name"`
	Time time.Duration `json:"time"`
}

// Lane is the queue from one shard to another.
type Lane struct {
	To   int   `json:"to"`
	Sent int64 `json:"sent"`
	// Depth counts the messages that the receiver has not taken yet.
	Depth int `json:"depth"`
}

// Account is one part of a shard's memory budget, in bytes.
type Account struct {
	Name  string `json:"name"`
	Used  int64  `json:"used"`
	Limit int64  `json:"limit"`
}

// API is the latency of one Kafka API, from a request's first byte to the sending of its reply's last.
type API struct {
	Name  string          `json:"name"`
	Total meter.Histogram `json:"total"`
	// Stages has those that the API goes through, in order. All have "read" and "reply". Produce has "hop", "append"
	// and "flush" between them, Fetch has "hop", "lookup" and "wait", and the others have "handle".
	Stages []Stage `json:"stages"`
}

// Stage is one part of an API's latency.
type Stage struct {
	Name string          `json:"name"`
	Time meter.Histogram `json:"time"`
}

// Rate is traffic per second.
type Rate struct {
	Bytes    int64 `json:"bytes_per_second"`
	Requests int64 `json:"requests_per_second"`
}

// HotPartition is a busy partition.
type HotPartition struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	Rate
}

// HotClient is a busy connection. ClientID is whatever text the client sent.
type HotClient struct {
	ClientID string `json:"client_id"`
	Rate
}

// Request is one slow request. A fetch is ranked without its "wait", which the consumer asked for.
type Request struct {
	API      string        `json:"api"`
	ClientID string        `json:"client_id"`
	At       time.Time     `json:"at"`
	Total    time.Duration `json:"total"`
	Stages   []StageTime   `json:"stages"`
}

// StageTime is one part of a Request's time.
type StageTime struct {
	Name string        `json:"name"`
	Time time.Duration `json:"time"`
}
