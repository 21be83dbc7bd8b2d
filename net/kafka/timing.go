package kafka

import (
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/admin/status"
	"pandad/net/conn"
	"pandad/reactor/meter"
)

const (
	maxStages = 5
	// slowPeriod is half of the time for which the slowest requests are remembered.
	slowPeriod = 30 * time.Second
)

// stagesOf names the parts of a request's time. The first and the last are the connection's.
func stagesOf(key kmsg.Key) []string {
	switch key {
	case kmsg.Produce:
		return []string{"read", "hop", "append", "flush", "reply"}
	case kmsg.Fetch:
		return []string{"read", "hop", "lookup", "wait", "reply"}
	default:
		return []string{"read", "handle", "reply"}
	}
}

// timings is the latency of one API on one shard.
type timings struct {
	total  meter.Histogram
	stages [maxStages]meter.Histogram
}

type slowRequest struct {
	key    kmsg.Key
	client conn.Client
	at     int64
	total  time.Duration
	stages [maxStages]time.Duration
}

// ownerTimes is what a Produce or Fetch spent on the shard that answered last: working, and waiting.
type ownerTimes struct {
	work, wait time.Duration
}

// observe counts a request whose reply has been sent. Most times are those of the loop's turns, which cost nothing to read.
func (s *Server) observe(key int16, e *conn.Exchange, owner ownerTimes) {
	now, found := s.shard.Now(), s.api(key)
	read, handle, reply := e.BegunAt-e.ArrivedAt, e.RepliedAt-e.BegunAt, now-e.RepliedAt
	stages, count := [maxStages]time.Duration{read, handle, reply}, 3
	if found.key == kmsg.Produce || found.key == kmsg.Fetch {
		stages, count = [maxStages]time.Duration{read, max(0, handle-owner.work-owner.wait), owner.work, owner.wait, reply}, maxStages
	}
	var total time.Duration
	for i, stage := range stages[:count] {
		found.timings.stages[i].Observe(stage)
		total += stage
	}
	found.timings.total.Observe(total)

	score := total
	if found.key == kmsg.Fetch {
		score -= owner.wait
	}
	if slowest := s.slowest.At(now); slowest.Admits(int64(score)) {
		slowest.Offer(slowRequest{found.key, e.Conn().Client, s.shard.WallMillis(), total, stages}, int64(score))
	}
}

// Describe adds copies of the server's counters to into.
func (s *Server) Describe(into *status.Shard) {
	into.Access = s.counts
	for _, a := range s.apis {
		if a.timings.total.Count() == 0 {
			continue
		}
		described := status.API{Name: a.key.Name(), Total: a.timings.total}
		for i, name := range stagesOf(a.key) {
			described.Stages = append(described.Stages, status.Stage{Name: name, Time: a.timings.stages[i]})
		}
		into.APIs = append(into.APIs, described)
	}
	for _, ranked := range s.slowest.Items(s.shard.Now()) {
		slow := &ranked.Item
		described := status.Request{API: slow.key.Name(), ClientID: slow.client.String(), At: time.UnixMilli(slow.at), Total: slow.total}
		for i, name := range stagesOf(slow.key) {
			described.Stages = append(described.Stages, status.StageTime{Name: name, Time: slow.stages[i]})
		}
		into.Slowest = append(into.Slowest, described)
	}
}
