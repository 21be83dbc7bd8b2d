// Package group coordinates consumer groups, in the classic protocol and in that of KIP-848, and keeps their offsets.
//
// Each partition of the offsets topic is the log of one coordinator, on the shard that owns the partition.
// A coordinator changes what is durable only by writing a record, which it applies at once with the function that
// replays the log (state.go). Replies wait until all earlier records are flushed, and if one is refused the
// coordinator is thrown away and loaded again (writer.go). So no reply shows a record that a crash could undo.
// Only a classic rebalance in progress has no record (classic.go).
package group

import (
	"strconv"
	"time"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/reactor"
	"pandad/shard"
)

// Service is one shard's coordinators, and its way to those of the other shards. It is used only on its shard.
type Service struct {
	shard *shard.Shard
	node  *cluster.Node
	all   []*Service

	running bool
	// topic is the offsets topic, or nil.
	topic *cluster.Topic
	// coordinators has a place for each partition, which is nil unless this shard leads it.
	coordinators []*coordinator
	// maxBatch is the size of the largest batch that the topic takes.
	maxBatch int
	// images counts the changes of metadata, so that a group can tell whether it has seen the latest.
	images int64
	shared sharedMatches

	// parkable has the calls on this shard that may wait for other members, and whether each has been hurried.
	parkable map[*Call]bool
	batches  reactor.Spares[batch]
	// background loads and sweeps one coordinator at a time.
	background *reactor.Crew
	expiry     reactor.Timer
	quietUntil time.Duration
}

// NewServices returns a service for each node. They serve from Start to Stop.
func NewServices(nodes []*cluster.Node) []*Service {
	all := make([]*Service, len(nodes))
	for id, node := range nodes {
		s := &Service{shard: node.Shard, node: node, all: all, parkable: map[*Call]bool{}, background: node.Shard.Control.NewCrew(1)}
		s.expiry.Task = reactor.TaskFunc(s.expire)
		node.Observe(s.onImage, s.onRole)
		all[id] = s
	}
	return all
}

// OffsetsTopic returns the request that creates the offsets topic.
func OffsetsTopic(config *settings.Group) cluster.NewTopic {
	return cluster.NewTopic{
		Name: cluster.OffsetsTopic, Partitions: config.OffsetsPartitions, Replicas: -1,
		Settings: settings.Overrides{
			{Name: "cleanup.policy", Value: "compact"},
			{Name: "compression.type", Value: "producer"},
			{Name: "segment.bytes", Value: strconv.FormatInt(config.OffsetsSegmentBytes, 10)},
		},
	}
}

// Start takes the lead of the shard's partitions, which must have been recovered.
func (s *Service) Start() {
	s.running = true
	s.onImage(nil)
}

// Stop gives up all partitions. What has been appended is still flushed and answered.
func (s *Service) Stop() {
	s.running = false
	s.follow(nil)
}

func (s *Service) onImage(deleted []*cluster.Topic) {
	if !s.running {
		return
	}
	s.images++
	s.shared.follow(s.node.Image(), len(deleted) > 0)
	s.follow(s.node.Image().ByName(cluster.OffsetsTopic))
	if len(deleted) > 0 {
		s.eachCoordinator((*coordinator).sweepSoon)
	}
}

func (s *Service) onRole(topic cluster.ID) {
	if s.topic != nil && s.topic.ID == topic {
		s.follow(s.topic)
	}
}

// follow coordinates exactly those partitions of topic, which may be nil, that this shard leads.
func (s *Service) follow(topic *cluster.Topic) {
	if s.topic != nil && (topic == nil || topic.ID != s.topic.ID) {
		s.eachCoordinator(func(c *coordinator) { s.lose(c.index) })
		s.coordinators = nil
		s.shard.Disarm(&s.expiry)
	}
	if s.topic = topic; topic == nil {
		return
	}
	if s.coordinators == nil {
		s.coordinators = make([]*coordinator, topic.Partitions)
		s.shard.Arm(&s.expiry, s.node.Settings.Group.OffsetRetentionCheck)
	}
	s.maxBatch = int(min(int64(topic.Config().Rules.MaxBytes), topic.Config().SegmentBytes))
	for index, c := range s.coordinators {
		switch owned := s.node.Leads(topic, int32(index)); {
		case owned && c == nil:
			s.gain(int32(index))
		case !owned && c != nil:
			s.lose(int32(index))
		}
	}
}

// gain starts to lead a partition. It is loaded when a call needs it, or else in the background.
func (s *Service) gain(index int32) *coordinator {
	c := newCoordinator(s, index)
	s.coordinators[index] = c
	s.background.Add(reactor.JobFunc(c.awaitLoad))
	return c
}

// lose stops leading a partition. Nothing more is appended to it, and waiting calls look for their coordinator again.
func (s *Service) lose(index int32) {
	c := s.coordinators[index]
	s.coordinators[index] = nil
	c.resign(s.reroute)
}

func (s *Service) eachCoordinator(visit func(*coordinator)) {
	for _, c := range s.coordinators {
		if c != nil {
			visit(c)
		}
	}
}

// Partitions returns the number of coordinators on all shards together.
func (s *Service) Partitions() int32 { return int32(len(s.coordinators)) }
