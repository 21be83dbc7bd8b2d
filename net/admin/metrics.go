package admin

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"pandad/net/admin/status"
)

const (
	// Only the gauges of the hottest partitions and clients have users' text in their labels. These bound it.
	maxHot           = 10
	maxClientIDBytes = 64
)

// serveMetrics builds its registry for the one scrape, so a broker that nobody scrapes pays for none.
func (s Source) serveMetrics(w http.ResponseWriter, r *http.Request) {
	broker, ok := s.statusOr503(w)
	if !ok {
		return
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(snapshot(broker), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	if s.Cluster != nil {
		if cluster, err := s.Cluster(); err == nil {
			registry.MustRegister(health(cluster))
		}
	}
	if s.CertificateExpiry != nil {
		registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{
			Name: "pandad_certificate_expiry_timestamp_seconds", Help: "When the broker's TLS certificate expires, in Unix time.",
		}, func() float64 { return float64(s.CertificateExpiry().Unix()) }))
	}
	promhttp.HandlerFor(registry, promhttp.HandlerOpts{}).ServeHTTP(w, r)
}

// snapshot is a collector over one status. It stands in for the library's Go collector too, which stops the world.
type snapshot status.Broker

// Describe names nothing, which makes the collector unchecked: its series depend on the status.
func (snapshot) Describe(chan<- *prometheus.Desc) {}

func (b snapshot) Collect(out chan<- prometheus.Metric) {
	process := series{out: out}
	process.counter("gc_cpu_seconds_total", "CPU time of Go's garbage collector.", b.GCTime.Seconds())
	process.counter("gc_pause_seconds_total", "Time for which the garbage collector stopped all shards.", b.GCPauses.Seconds())
	process.gauge("heap_bytes", "Go heap in use.", b.HeapBytes)
	for i := range b.Shards {
		shard := &b.Shards[i]
		s := process.with("shard", strconv.Itoa(shard.ID))
		s.loop(shard)
		s.storage(shard)
		s.meshAndMemory(shard)
		s.requests(shard)
		s.hottest(shard)
		s.replication(shard)
		s.transactions(&shard.Transactions)
		s.access(&shard.Access)
	}
}

func (s series) access(counts *status.Access) {
	s.counter("logins_total", "Logins of Kafka clients.", counts.Logins)
	s.counter("failed_logins_total", "SASL logins that were refused.", counts.FailedLogins)
	s.counter("denied_requests_total", "Kafka requests of which an ACL denied some part.", counts.Denials)
	s.counter("throttled_requests_total", "Produces and fetches that were over a quota.", counts.Throttled)
}

func (s series) loop(shard *status.Shard) {
	s.gauge("shard_cpu", "The CPU that the shard is pinned to.", shard.CPU)
	unanswered := 0
	if shard.Unanswered {
		unanswered = 1
	}
	s.gauge("shard_unanswered", "1 if the shard was too busy to answer this scrape, which repeats its last answer.", unanswered)
	for state, spent := range map[string]time.Duration{"work": shard.Work, "poll": shard.Poll, "sleep": shard.Sleep} {
		s.with("state", state).counter("shard_seconds_total", "Time spent working, polling and asleep.", spent.Seconds())
	}
	for _, group := range shard.Groups {
		s.with("group", group.Name).counter("group_seconds_total", "Working time by task group.", group.Time.Seconds())
	}
	s.histogram("turn_seconds", "Length of loop turns that did something.", &shard.Turns, fineTimes)
	s.counter("stalls_total", "Loop turns that passed the stall threshold.", shard.Stalls)
	s.counter("io_submissions_total", "IO operations submitted.", shard.Submissions)
	s.counter("io_enters_total", "Polls of the IO back end that submitted something.", shard.Enters)
}

func (s series) transactions(t *status.Transactions) {
	s.histogram("transaction_commit_seconds", "Time from a commit's EndTxn until its records are visible.", &t.CommitTime, fineTimes)
	for cause, count := range t.Aborts {
		s.with("cause", cause).counter("transaction_aborts_total", "Aborted transactions by cause.", count)
	}
	s.gauge("open_transactions", "Transactions that have begun and not ended.", t.Open)
	s.gauge("oldest_open_transaction_seconds", "Age of the oldest of those.", t.Oldest.Seconds())
}

func (s series) storage(shard *status.Shard) {
	s.histogram("flush_seconds", "Time from the start of a commit until it is durable.", &shard.FlushTime, fineTimes)
	s.histogram("flush_bytes", "Size of commits.", &shard.FlushBytes, sizes)
	s.counter("flush_extents_total", "Segment writes that commits waited for, besides the journal's.", shard.Extents)
	s.counter("checkpoints_total", "Checkpoints taken.", shard.Checkpoints)
	for source, reads := range map[string]int64{"tail": shard.TailHits, "cache": shard.ColdHits, "disk": shard.CacheMisses} {
		s.with("source", source).counter("reads_total", "Reads by where their data was.", reads)
	}
	s.counter("produced_bytes_total", "Record bytes appended to the shard's partitions.", shard.ProducedBytes)
	s.counter("fetched_bytes_total", "Record bytes read from the shard's partitions.", shard.FetchedBytes)
	s.counter("partition_moves_total", "Partitions that moved away from the shard.", shard.Moves)
}

func (s series) meshAndMemory(shard *status.Shard) {
	for _, lane := range shard.Lanes {
		to := s.with("to", strconv.Itoa(lane.To))
		to.counter("mesh_messages_total", "Messages sent to another shard.", lane.Sent)
		to.gauge("mesh_depth", "Messages that the other shard has not taken yet.", lane.Depth)
	}
	for _, account := range shard.Memory {
		of := s.with("account", account.Name)
		of.gauge("memory_used_bytes", "Use of one part of the shard's memory budget.", account.Used)
		of.gauge("memory_limit_bytes", "Size of one part of the shard's memory budget.", account.Limit)
	}
	s.gauge("memory_resident_bytes", "Buffers in use or kept for reuse.", shard.Resident)
}

func (s series) requests(shard *status.Shard) {
	s.gauge("connections", "Open client connections.", shard.Connections)
	for _, api := range shard.APIs {
		of := s.with("api", api.Name)
		of.histogram("request_seconds", "Time from a request's first byte to its reply's last.", &api.Total, fineTimes)
		for _, stage := range api.Stages {
			of.with("stage", stage.Name).histogram("request_stage_seconds", "Time of requests in one stage.", &stage.Time, coarseTimes)
		}
	}
}

// hottest adds up entries that share their labels, as two connections of one client do: a repeat would fail the scrape.
func (s series) hottest(shard *status.Shard) {
	partitions := map[[2]string]status.Rate{}
	for _, hot := range shard.HotPartitions[:min(len(shard.HotPartitions), maxHot)] {
		key := [2]string{strings.ToValidUTF8(hot.Topic, "?"), strconv.Itoa(int(hot.Partition))}
		partitions[key] = plus(partitions[key], hot.Rate)
	}
	for key, rate := range partitions {
		s.with("topic", key[0]).with("partition", key[1]).rate("partition", rate)
	}
	clients := map[string]status.Rate{}
	for _, hot := range shard.HotClients[:min(len(shard.HotClients), maxHot)] {
		id := strings.ToValidUTF8(hot.ClientID[:min(len(hot.ClientID), maxClientIDBytes)], "?")
		clients[id] = plus(clients[id], hot.Rate)
	}
	for id, rate := range clients {
		s.with("client_id", id).rate("client", rate)
	}
}

func plus(a, b status.Rate) status.Rate {
	return status.Rate{Bytes: a.Bytes + b.Bytes, Requests: a.Requests + b.Requests}
}

func (s series) rate(of string, rate status.Rate) {
	s.gauge("hot_"+of+"_bytes_per_second", "Traffic of the shard's busiest "+of+"s.", rate.Bytes)
	s.gauge("hot_"+of+"_requests_per_second", "Requests of the shard's busiest "+of+"s.", rate.Requests)
}
