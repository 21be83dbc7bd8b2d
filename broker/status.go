package broker

import (
	"runtime/metrics"
	"slices"
	"sync"
	"time"

	"pandad/net/admin/status"
	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/txn"
)

// answerPatience is how long a look waits for a shard. A stalled shard must not hide the others.
const answerPatience = time.Second

// looks remembers each shard's last answer. A shard is asked at most once at a time.
type looks struct {
	sync.Mutex
	latest []status.Shard
	asked  []chan status.Shard
}

// Status asks each shard for a copy of its counters.
func (b *Broker) Status() (status.Broker, error) {
	if !b.ready.Load() {
		return status.Broker{}, errNotServing
	}
	l := &b.looks
	l.Lock()
	defer l.Unlock()
	if l.latest == nil {
		l.latest, l.asked = make([]status.Shard, len(b.info.CPUs)), make([]chan status.Shard, len(b.info.CPUs))
	}
	for id := range l.asked {
		if len(l.asked[id]) > 0 {
			l.latest[id], l.asked[id] = <-l.asked[id], nil // came too late for an earlier look
		}
		if l.asked[id] == nil {
			answer := make(chan status.Shard, 1)
			l.asked[id] = answer
			b.gateway.Post(id, func() { answer <- b.assembly.describe(id) })
		}
	}
	late := make(chan struct{})
	defer time.AfterFunc(answerPatience, func() { close(late) }).Stop()
	for id, answer := range l.asked {
		select {
		case l.latest[id] = <-answer:
			l.asked[id] = nil
		case <-late:
			if l.latest[id].Unanswered = true; len(answer) > 0 {
				l.latest[id], l.asked[id] = <-answer, nil
			}
		}
		l.latest[id].ID, l.latest[id].CPU = id, b.info.CPUs[id]
	}
	all := status.Broker{At: time.Now(), Shards: slices.Clone(l.latest)}
	describeRuntime(&all)
	return all, nil
}

func describeRuntime(into *status.Broker) {
	samples := []metrics.Sample{
		{Name: "/cpu/classes/gc/total:cpu-seconds"},
		{Name: "/cpu/classes/gc/pause:cpu-seconds"},
		{Name: "/sched/gomaxprocs:threads"},
		{Name: "/memory/classes/heap/objects:bytes"},
	}
	metrics.Read(samples)
	into.GCTime = time.Duration(samples[0].Value.Float64() * float64(time.Second))
	// The runtime counts a pause once for each of its scheduler slots.
	into.GCPauses = time.Duration(samples[1].Value.Float64() * float64(time.Second) / float64(samples[2].Value.Uint64()))
	into.HeapBytes = int64(samples[3].Value.Uint64())
}

// describe runs on the shard id.
func (a *Assembly) describe(id int) status.Shard {
	s, node := a.Shards[id], a.nodes[id]
	loop, disk, traffic := s.Stats(), node.Store.Stats(), node.Traffic()
	into := status.Shard{
		Work: loop.Work, Poll: loop.Poll, Sleep: loop.Sleep, Turns: loop.Turns, Stalls: loop.Stalls,
		Submissions: loop.Submissions, Enters: loop.Enters,
		FlushTime: disk.CommitTime, FlushBytes: disk.CommitBytes, Extents: disk.Extents, Checkpoints: disk.Checkpoints,
		TailHits: disk.TailHits, ColdHits: disk.ColdHits, CacheMisses: disk.Misses,
		Resident: int64(s.Memory.Pool.Resident()), Connections: a.servers[id].Connections(),
		ProducedBytes: traffic.Produced, FetchedBytes: traffic.Fetched, Moves: node.Moves(),
	}
	replicas := node.Replicas.Stats()
	into.Elections, into.FollowerLag = replicas.Elections, replicas.Lag
	transactions := a.transactions[id].Stats()
	into.Transactions = status.Transactions{CommitTime: transactions.CommitTime, Aborts: map[string]int64{}, Open: transactions.Open, Oldest: transactions.Oldest}
	for cause, count := range transactions.Aborts {
		into.Transactions.Aborts[txn.Cause(cause).String()] = count
	}
	for name, spent := range s.GroupTimes {
		into.Groups = append(into.Groups, status.Group{Name: name, Time: spent})
	}
	for to := range s.Count {
		if to != id {
			sent, depth := s.Lane(to)
			into.Lanes = append(into.Lanes, status.Lane{To: to, Sent: sent, Depth: depth})
		}
	}
	s.Memory.Each(func(name string, account *reactor.Account) {
		into.Memory = append(into.Memory, status.Account{Name: name, Used: int64(account.Used()), Limit: int64(account.Limit())})
	})
	for _, busy := range traffic.Busiest {
		if topic := node.Image().ByID(busy.Owner.Topic); topic != nil {
			into.HotPartitions = append(into.HotPartitions, status.HotPartition{Topic: topic.Name, Partition: busy.Owner.Partition, Rate: rateOf(busy.Rate)})
		}
	}
	for _, busy := range a.servers[id].Busiest() {
		into.HotClients = append(into.HotClients, status.HotClient{ClientID: busy.Item.Owner.Client.String(), Rate: rateOf(busy.Item.Rate)})
	}
	a.protocols[id].Describe(&into)
	return into
}

func rateOf(r meter.Rate) status.Rate { return status.Rate{Bytes: r.Bytes, Requests: r.Requests} }
