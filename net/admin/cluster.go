package admin

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"pandad/net/admin/status"
)

const (
	maxRecoveryBytes = 16 << 10
	// recoveryTimeout covers an election, and the waits that show that there will be none.
	recoveryTimeout = time.Minute
)

func (s Source) serveCluster(w http.ResponseWriter, r *http.Request) {
	if s.Cluster == nil {
		http.NotFound(w, r)
		return
	}
	w.Header().Set("Cache-Control", "no-store")
	cluster, err := s.Cluster()
	if err != nil {
		http.Error(w, err.Error(), http.StatusServiceUnavailable)
		return
	}
	w.Header().Set("Content-Type", "application/json")
	_ = json.NewEncoder(w).Encode(cluster) // it fails only when the client has gone
}

func (s Source) serveRecover(w http.ResponseWriter, r *http.Request) {
	if s.Recover == nil {
		http.NotFound(w, r)
		return
	}
	var order status.Recovery
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxRecoveryBytes)).Decode(&order); err != nil {
		http.Error(w, err.Error(), http.StatusBadRequest)
		return
	}
	_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(recoveryTimeout))
	if err := s.Recover(order); err != nil {
		s.caller.Changed(fmt.Sprintf("tried to recover the cluster without brokers %v: %v", order.Lost, err))
		http.Error(w, err.Error(), http.StatusConflict)
		return
	}
	s.caller.Changed(fmt.Sprintf("recovered the cluster without brokers %v", order.Lost))
	fmt.Fprintln(w, "recovered: partitions without a majority start again from what is left")
}

// health is a collector over one look at the cluster.
type health status.Cluster

func (health) Describe(chan<- *prometheus.Desc) {}

func (c health) Collect(out chan<- prometheus.Metric) {
	s := series{out: out}
	s.gauge("leaderless_partitions", "Partitions of the cluster without a leader that this broker can reach.", c.Leaderless)
	s.gauge("under_replicated_partitions", "Partitions of the cluster with a replica that is not in sync.", c.UnderReplicated)
	s.gauge("single_rack_partitions", "Replicated partitions that the loss of one rack would leave without a majority.", c.SingleRack)
	s.gauge("reassigning_partitions", "Partitions whose replicas are being moved or replaced.", c.Reassigning)
	s.gauge("disk_free_bytes", "Free space on the data directory's volume.", c.FreeDisk)
}

func (s series) replication(shard *status.Shard) {
	s.counter("elections_total", "Elections that the shard's replicas have won.", shard.Elections)
	for broker, batches := range shard.FollowerLag {
		s.with("broker", strconv.Itoa(int(broker))).gauge("follower_lag_batches", "Committed batches that a follower lacks, over the partitions that the shard leads.", batches)
	}
}
