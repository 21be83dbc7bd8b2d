// Package txn coordinates transactions. A Service is used only on its shard.
//
// Each partition of the transactions topic is the log of one coordinator, on the shard that leads it. A transactional
// id's whole state is one record (state.go), and no reply shows a state that a crash could undo (writer.go). Clients call
// the coordinator (calls.go), partitions ask it before they append (questions.go), and it orders them to prepare and to
// write markers (decision.go). Any message may be lost or repeated (message.go).
package txn

import (
	"strconv"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/shard"
)

// Service is one shard's coordinators, and its partitions' way to all others.
type Service struct {
	shard   *shard.Shard
	node    *cluster.Node
	all     []*Service
	running bool

	topic *cluster.Topic
	// coordinators has a place for each partition of topic, which is nil unless this shard leads it.
	coordinators []*coordinator
	loader       *reactor.Crew
	// bytes estimates the memory of all their ids.
	bytes   int
	stats   Stats
	scratch []byte
}

// NewServices returns a service for each node. They serve from Start to Stop.
func NewServices(nodes []*cluster.Node) []*Service {
	all := make([]*Service, len(nodes))
	for id, node := range nodes {
		s := &Service{shard: node.Shard, node: node, all: all, loader: node.Shard.Control.NewCrew(1)}
		node.Observe(func([]*cluster.Topic) { s.follow() }, s.onRole)
		node.SetCoordinators(s)
		all[id] = s
	}
	return all
}

// Topic returns the request that creates the transactions topic.
func Topic(config *settings.Transactions) cluster.NewTopic {
	return cluster.NewTopic{
		Name: cluster.TransactionsTopic, Partitions: config.Partitions, Replicas: -1,
		Settings: settings.Overrides{
			{Name: "cleanup.policy", Value: "compact"},
			{Name: "compression.type", Value: "uncompressed"},
			{Name: "max.message.bytes", Value: "1048588"}, // whatever the broker's is, the largest state must fit
			{Name: "segment.bytes", Value: strconv.FormatInt(config.SegmentBytes, 10)},
		},
	}
}

// Start takes the lead of the shard's partitions, which must have been recovered.
func (s *Service) Start() {
	s.running = true
	s.follow()
}

// Stop gives up all partitions.
func (s *Service) Stop() {
	s.running = false
	s.follow()
}

func (s *Service) onRole(topic cluster.ID) {
	if s.topic != nil && s.topic.ID == topic {
		s.follow()
	}
}

// follow coordinates exactly those partitions that this shard leads.
func (s *Service) follow() {
	var topic *cluster.Topic
	if s.running {
		topic = s.node.Image().ByName(cluster.TransactionsTopic)
	}
	same := topic != nil && s.topic != nil && topic.ID == s.topic.ID
	for index, c := range s.coordinators {
		if c != nil && (!same || !s.node.Leads(topic, int32(index))) {
			c.resign()
		}
	}
	if s.topic = topic; !same {
		s.coordinators = nil
	}
	if topic != nil && s.coordinators == nil {
		s.coordinators = make([]*coordinator, topic.Partitions)
	}
	for index, c := range s.coordinators {
		if c == nil && s.node.Leads(topic, int32(index)) {
			s.gain(int32(index), 0)
		}
	}
}

// A transactional producer's id names its coordinator, so that a partition can ask about any batch that it holds.
//
//	| partition of the transactions topic, plus one: 23 bits | an id that is unique in the cluster: 40 bits |
const coordinatorShift = 40

func producerIDAt(index int32, unique int64) int64 { return int64(index+1)<<coordinatorShift | unique }
func coordinatorOf(producerID int64) int32         { return int32(producerID>>coordinatorShift) - 1 }

// call is a request's visit to a coordinator. Until it is done, run may use what the caller owns.
type call struct {
	run func(*coordinator, *call)
	// spareID is a producer id that nobody has had, or -1.
	spareID  int64
	code     *kerr.Error
	deadline time.Duration
	reply    func()
}

// errNeedsID has the caller come back with a spare id, and errMoved at another shard.
var errNeedsID, errMoved = new(kerr.Error), new(kerr.Error)

func (s *Service) await(f *reactor.Flow, id string, run func(*coordinator, *call)) *kerr.Error {
	if s.topic == nil {
		return kerr.NotCoordinator
	}
	return s.awaitAt(f, cluster.PartitionOf(id, s.topic.Partitions), run)
}

func (s *Service) awaitAt(f *reactor.Flow, index int32, run func(*coordinator, *call)) *kerr.Error {
	k := &call{run: run, spareID: -1}
	for s.topic.Has(index) {
		to, done := s.all[s.topic.ShardOf(index, s.shard.Count)], false
		k.reply = func() {
			to.shard.Send(s.shard.ID, shard.MessageFunc(func() {
				done = true
				f.Wake()
			}), 0)
		}
		s.shard.Send(to.shard.ID, shard.MessageFunc(func() { to.receive(index, k) }), 0)
		for !done {
			f.AwaitWake()
		}
		switch k.code {
		case errMoved:
			f.AwaitDelay(time.Millisecond)
		case errNeedsID:
			if k.spareID = s.node.AwaitProducerID(f); k.spareID < 0 {
				return kerr.CoordinatorLoadInProgress
			}
		default:
			return k.code
		}
	}
	return kerr.NotCoordinator
}

func (s *Service) receive(index int32, k *call) {
	switch c := s.coordinator(index); {
	case c != nil:
		k.deadline = s.shard.Now() + callPatience
		c.serve(k)
	case s.topic.Has(index) && s.topic.ShardOf(index, s.shard.Count) != s.shard.ID:
		k.finish(errMoved)
	default:
		k.finish(kerr.NotCoordinator)
	}
}

func (k *call) finish(code *kerr.Error) {
	k.code = code
	k.reply()
}

func (s *Service) coordinator(index int32) *coordinator {
	if index < 0 || int(index) >= len(s.coordinators) {
		return nil
	}
	return s.coordinators[index]
}

// Stats are about the transactions that a shard has coordinated since the start.
type Stats struct {
	// CommitTime runs from an EndTxn until every marker is committed.
	CommitTime meter.Histogram
	// Aborts counts them by Cause.
	Aborts [causeCount]int64
	// Open counts those that have not ended now, and Oldest is the age of the first.
	Open   int
	Oldest time.Duration
}

// Stats looks at every open transaction.
func (s *Service) Stats() Stats {
	stats := s.stats
	for _, c := range s.coordinators {
		if c == nil {
			continue
		}
		for t := c.open.Front(); t != nil; t = t.openLink.Next() {
			stats.Open++
			stats.Oldest = max(stats.Oldest, time.Duration(s.shard.WallMillis()-t.startedAt)*time.Millisecond)
		}
	}
	return stats
}
