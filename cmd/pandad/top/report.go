package top

import (
	"cmp"
	"slices"
	"time"

	"pandad/net/admin/status"
	"pandad/reactor/meter"
)

// Report is what a broker did during one interval, and the JSON of "pandad top --json".
// Times are in nanoseconds, and shares are between 0 and 1.
type Report struct {
	At       time.Time     `json:"at"`
	Interval time.Duration `json:"interval"`
	// GC is the share of one core that Go's collector used.
	GC        float64       `json:"gc"`
	GCPauses  time.Duration `json:"gc_pauses"`
	HeapBytes int64         `json:"heap_bytes"`
	Shards    []Core        `json:"shards"`
	// APIs has those with a request in the interval, over all shards. Like the lists below, it has the largest first.
	APIs          []API          `json:"apis"`
	HotPartitions []HotPartition `json:"hot_partitions"`
	HotClients    []HotClient    `json:"hot_clients"`
	Slowest       []SlowRequest  `json:"slowest"`
}

// Core is one shard's interval.
type Core struct {
	Shard int `json:"shard"`
	CPU   int `json:"cpu"`
	// Unanswered marks a shard that was too busy to report. Its rates are unknown, and its Work is taken to be 1.
	Unanswered bool    `json:"unanswered"`
	Work       float64 `json:"work"`
	Poll       float64 `json:"poll"`
	Sleep      float64 `json:"sleep"`
	// Groups divides Work, largest first.
	Groups              []Group `json:"groups"`
	Turns               Latency `json:"turns"`
	Stalls              int64   `json:"stalls"`
	StallsSinceStart    int64   `json:"stalls_since_start"`
	SubmissionsPerEnter float64 `json:"submissions_per_enter"`
	Flushes             Latency `json:"flushes"`
	MeanFlushBytes      float64 `json:"mean_flush_bytes"`
	BytesIn             float64 `json:"bytes_in_per_second"`
	BytesOut            float64 `json:"bytes_out_per_second"`
	MeshMessages        float64 `json:"mesh_messages_per_second"`
	// MeshDepth is the depth of the shard's deepest outgoing queue.
	MeshDepth   int     `json:"mesh_depth"`
	Reads       float64 `json:"reads_per_second"`
	CacheHits   float64 `json:"cache_hits"`
	MemoryBytes int64   `json:"memory_bytes"`
	Connections int     `json:"connections"`
	Moves       int64   `json:"moves"`
	// Produces are those of the shard's connections, whichever shards own their partitions.
	Produces Latency `json:"produces"`
}

// Group is a task group's share of a shard's time.
type Group struct {
	Name  string  `json:"name"`
	Share float64 `json:"share"`
}

// Latency sums up timed events. Its percentiles are estimates from buckets a factor of two wide; its mean is exact.
type Latency struct {
	PerSecond float64       `json:"per_second"`
	Mean      time.Duration `json:"mean"`
	P50       time.Duration `json:"p50"`
	P99       time.Duration `json:"p99"`
}

// API is the latency of one Kafka API.
type API struct {
	Name string `json:"name"`
	Latency
	Stages []Stage `json:"stages"`
}

// Stage is one part of an API's latency.
type Stage struct {
	Name string `json:"name"`
	Latency
}

// HotPartition is a busy partition and the shard that owns it.
type HotPartition struct {
	Shard int `json:"shard"`
	status.HotPartition
}

// HotClient is a busy connection and the shard that serves it.
type HotClient struct {
	Shard int `json:"shard"`
	status.HotClient
}

// SlowRequest is a slow request and the shard that served its connection.
type SlowRequest struct {
	Shard int `json:"shard"`
	status.Request
}

const maxListed = 10

// compare reports on the time between two looks, or since the start if before is empty or from an earlier run.
func compare(before, after status.Broker) Report {
	interval := after.At.Sub(before.At)
	if !continues(before, after) {
		before, interval = status.Broker{Shards: make([]status.Shard, len(after.Shards))}, 0
		for i := range after.Shards {
			interval = max(interval, lifetime(&after.Shards[i]))
		}
	}
	r := Report{
		At: after.At, Interval: interval, HeapBytes: after.HeapBytes,
		GC: ratio(after.GCTime-before.GCTime, interval), GCPauses: after.GCPauses - before.GCPauses,
		APIs: []API{}, HotPartitions: []HotPartition{}, HotClients: []HotClient{}, Slowest: []SlowRequest{},
	}
	var apis []status.API
	for i := range after.Shards {
		was, is := &before.Shards[i], &after.Shards[i]
		r.Shards = append(r.Shards, compareShard(was, is))
		apis = addAPIs(addAPIs(apis, is.APIs, 1), was.APIs, -1)
		for _, hot := range is.HotPartitions {
			r.HotPartitions = append(r.HotPartitions, HotPartition{is.ID, hot})
		}
		for _, hot := range is.HotClients {
			r.HotClients = append(r.HotClients, HotClient{is.ID, hot})
		}
		for _, request := range is.Slowest {
			r.Slowest = append(r.Slowest, SlowRequest{is.ID, request})
		}
	}
	for _, api := range apis {
		if api.Total.Count() == 0 {
			continue
		}
		summary := API{Name: api.Name, Latency: latency(api.Total, interval)}
		for _, stage := range api.Stages {
			summary.Stages = append(summary.Stages, Stage{stage.Name, latency(stage.Time, interval)})
		}
		r.APIs = append(r.APIs, summary)
	}
	r.APIs = largest(r.APIs, len(r.APIs), func(a API) float64 { return a.PerSecond })
	r.HotPartitions = largest(r.HotPartitions, maxListed, func(h HotPartition) int64 { return h.Bytes })
	r.HotClients = largest(r.HotClients, maxListed, func(h HotClient) int64 { return h.Bytes })
	r.Slowest = largest(r.Slowest, maxListed, SlowRequest.unasked)
	return r
}

// unasked is the request's time without the wait that a fetch asked for.
func (r SlowRequest) unasked() time.Duration {
	total := r.Total
	for _, stage := range r.Stages {
		if stage.Name == "wait" {
			total -= stage.Time
		}
	}
	return total
}

func continues(before, after status.Broker) bool {
	return slices.EqualFunc(before.Shards, after.Shards, func(was, is status.Shard) bool {
		return is.Work >= was.Work && is.Sleep >= was.Sleep && is.Submissions >= was.Submissions
	})
}

func lifetime(s *status.Shard) time.Duration { return s.Work + s.Poll + s.Sleep }

// compareShard takes rates over the shard's own clock, since each shard answers at its own moment.
func compareShard(was, is *status.Shard) Core {
	span := lifetime(is) - lifetime(was)
	flushBytes := add(is.FlushBytes, was.FlushBytes, -1)
	hits := is.TailHits + is.ColdHits - was.TailHits - was.ColdHits
	reads := hits + is.CacheMisses - was.CacheMisses
	c := Core{
		Shard: is.ID, CPU: is.CPU, Unanswered: is.Unanswered, Groups: []Group{},
		Work: ratio(is.Work-was.Work, span), Poll: ratio(is.Poll-was.Poll, span), Sleep: ratio(is.Sleep-was.Sleep, span),
		Turns:  latency(add(is.Turns, was.Turns, -1), span),
		Stalls: is.Stalls - was.Stalls, StallsSinceStart: is.Stalls,
		SubmissionsPerEnter: ratio(is.Submissions-was.Submissions, is.Enters-was.Enters),
		Flushes:             latency(add(is.FlushTime, was.FlushTime, -1), span),
		MeanFlushBytes:      ratio(flushBytes.Sum, flushBytes.Count()),
		BytesIn:             perSecond(is.ProducedBytes-was.ProducedBytes, span),
		BytesOut:            perSecond(is.FetchedBytes-was.FetchedBytes, span),
		Reads:               perSecond(reads, span), CacheHits: ratio(hits, reads),
		MemoryBytes: is.Resident, Connections: is.Connections, Moves: is.Moves - was.Moves,
	}
	if is.Unanswered && span == 0 {
		c.Work = 1
	}
	for _, group := range is.Groups {
		if i := slices.IndexFunc(was.Groups, func(g status.Group) bool { return g.Name == group.Name }); i >= 0 {
			group.Time -= was.Groups[i].Time
		}
		c.Groups = append(c.Groups, Group{group.Name, ratio(group.Time, span)})
	}
	c.Groups = largest(c.Groups, len(c.Groups), func(g Group) float64 { return g.Share })
	var sent int64
	for _, lane := range is.Lanes {
		sent, c.MeshDepth = sent+lane.Sent, max(c.MeshDepth, lane.Depth)
	}
	for _, lane := range was.Lanes {
		sent -= lane.Sent
	}
	c.MeshMessages = perSecond(sent, span)
	for _, api := range addAPIs(addAPIs(nil, is.APIs, 1), was.APIs, -1) {
		if api.Name == "Produce" {
			c.Produces = latency(api.Total, span)
		}
	}
	return c
}

// addAPIs adds sign times more to sum, matching APIs and stages by name.
func addAPIs(sum, more []status.API, sign int64) []status.API {
	for _, api := range more {
		i := slices.IndexFunc(sum, func(a status.API) bool { return a.Name == api.Name })
		if i < 0 {
			i, sum = len(sum), append(sum, status.API{Name: api.Name})
		}
		into := &sum[i]
		into.Total = add(into.Total, api.Total, sign)
		for _, stage := range api.Stages {
			j := slices.IndexFunc(into.Stages, func(s status.Stage) bool { return s.Name == stage.Name })
			if j < 0 {
				j, into.Stages = len(into.Stages), append(into.Stages, status.Stage{Name: stage.Name})
			}
			into.Stages[j].Time = add(into.Stages[j].Time, stage.Time, sign)
		}
	}
	return sum
}

func add(sum, more meter.Histogram, sign int64) meter.Histogram {
	for i, count := range more.Counts {
		sum.Counts[i] += sign * count
	}
	sum.Sum += sign * more.Sum
	return sum
}

func latency(h meter.Histogram, span time.Duration) Latency {
	return Latency{
		PerSecond: perSecond(h.Count(), span), Mean: time.Duration(ratio(h.Sum, h.Count())),
		P50: quantile(h, 0.5), P99: quantile(h, 0.99),
	}
}

// quantile takes a bucket's values to be evenly spread, as Prometheus does. No value exceeds the sum of all.
func quantile(h meter.Histogram, q float64) time.Duration {
	rank := q * float64(h.Count())
	for i, count := range h.Counts {
		if count > 0 && rank <= float64(count) {
			low, high := meter.UpperBound(i)/2, meter.UpperBound(i)
			return time.Duration(min(h.Sum, low+int64(float64(high-low)*rank/float64(count))))
		}
		rank -= float64(count)
	}
	return 0
}

func ratio[N ~int64](part, whole N) float64 {
	if whole <= 0 {
		return 0
	}
	return float64(part) / float64(whole)
}

func perSecond(count int64, span time.Duration) float64 {
	return ratio(count, int64(span)) * float64(time.Second)
}

// largest sorts items by falling size and returns the first n.
func largest[T any, S cmp.Ordered](items []T, n int, size func(T) S) []T {
	slices.SortStableFunc(items, func(a, b T) int { return cmp.Compare(size(b), size(a)) })
	return items[:min(n, len(items))]
}
