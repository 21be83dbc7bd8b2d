// Package kafka answers the Kafka protocol, with a file for each API. A Server runs on one shard and serves the
// connections of that shard, whichever shards own the partitions that they ask for.
//
// Produce and Fetch are pooled operations that allocate nothing. Those of a group's members are one message
// to its coordinator and one back (group_members.go). The other APIs are flows (control.go).
package kafka

import (
	"cmp"
	"slices"

	"pandad/cluster/access"
	"pandad/net/admin/status"
	"pandad/net/audit"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/group"
	"pandad/net/wire"
	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/shard"
	"pandad/txn"
)

// Server is what the clients of one shard share.
type Server struct {
	shard        *shard.Shard
	node         *cluster.Node
	groups       *group.Service
	transactions *txn.Service
	apis         []servedAPI
	// header is that of the request being started.
	header wire.Header

	produces    reactor.Spares[produceOp]
	produceLegs legs[produceLeg]
	fetches     reactor.Spares[fetchOp]
	fetchLegs   legs[fetchLeg]
	sessions    sessions
	large       largeTurns
	slowest     meter.Recent[slowRequest]
	buckets     buckets
	// stored has the clients that logged in as one of users.
	stored  reactor.List[client]
	users   *access.Users
	audited audit.Ration
	counts  status.Access
}

// NewServers returns a server for each node, before the start.
func NewServers(nodes []*cluster.Node, groups []*group.Service, transactions []*txn.Service) []*Server {
	servers, all := make([]*Server, len(nodes)), make([]*buckets, len(nodes))
	for id, node := range nodes {
		s := newServer(node, groups[id], transactions[id])
		servers[id], all[id] = s, &s.buckets
		s.buckets.init(s.shard, all)
		node.Observe(func([]*cluster.Topic) {
			s.buckets.follow(node.Image().Access.Quotas)
			s.closeDeletedUsers()
		}, func(cluster.ID) {})
	}
	return servers
}

func newServer(node *cluster.Node, groups *group.Service, transactions *txn.Service) *Server {
	s := node.Shard
	var apis []servedAPI
	for _, row := range apiTable() {
		apis = append(apis, servedAPI{row, new(timings)})
	}
	return &Server{
		shard: s, node: node, groups: groups, transactions: transactions, apis: apis, slowest: meter.Recent[slowRequest]{Period: slowPeriod},
		produceLegs: newLegs[produceLeg](s.Count), fetchLegs: newLegs[fetchLeg](s.Count),
		large:    largeTurns{limit: s.Memory.Replies.Limit() / 2},
		sessions: newSessions(s, node.Settings.FetchSessionSlots),
	}
}

// api is a row of the handler table, from which ApiVersions answers too.
type api struct {
	key                    kmsg.Key
	minVersion, maxVersion int16
	// frameLimit bounds a request. Decoding a control request takes up to about 100 times its size.
	frameLimit int
	serve      func(s *Server, c *client, header *wire.Header, body []byte) error
}

type servedAPI struct {
	api
	timings *timings
}

const (
	smallFrame     = 64 << 10
	keysFrame      = 256 << 10
	topicsFrame    = 1 << 20
	partitionFrame = 4 << 20
	fetchFrame     = 16 << 20
	anyFrame       = 1 << 31
)

func apiTable() []api {
	table := slices.Concat(adminAPIs(), transactionAPIs(), []api{
		{kmsg.Produce, wire.MinProduceVersion, wire.MaxProduceVersion, anyFrame, (*Server).produce},
		{kmsg.Fetch, wire.MinFetchVersion, wire.MaxFetchVersion, fetchFrame, (*Server).fetch},
		{kmsg.ListOffsets, 1, 11, partitionFrame, control((*Server).listOffsets)},
		{kmsg.Metadata, 0, 13, topicsFrame, control((*Server).metadata)},
		{kmsg.FindCoordinator, 0, 6, keysFrame, control((*Server).findCoordinator)},
		{kmsg.JoinGroup, 0, 9, partitionFrame, coordinated[group.Join]},
		{kmsg.SyncGroup, 0, 5, partitionFrame, coordinated[group.Sync]},
		{kmsg.Heartbeat, 0, 4, keysFrame, coordinated[group.Heartbeat]},
		{kmsg.LeaveGroup, 0, 5, topicsFrame, coordinated[group.Leave]},
		{kmsg.ConsumerGroupHeartbeat, 0, 1, topicsFrame, coordinated[group.ConsumerHeartbeat]},
		{kmsg.OffsetCommit, 2, 10, partitionFrame, coordinated[group.Commit]},
		{kmsg.OffsetDelete, 0, 0, topicsFrame, coordinated[group.DeleteOffsets]},
		{kmsg.OffsetFetch, 1, 10, topicsFrame, control((*Server).offsetFetch)},
		{kmsg.DescribeGroups, 0, 6, keysFrame, control((*Server).describeGroups)},
		{kmsg.ConsumerGroupDescribe, 0, 1, keysFrame, control((*Server).consumerGroupDescribe)},
		{kmsg.ListGroups, 0, 5, smallFrame, control((*Server).listGroups)},
		{kmsg.DeleteGroups, 0, 3, keysFrame, control((*Server).deleteGroups)},
		{kmsg.ApiVersions, 0, 5, smallFrame, control((*Server).apiVersions)},
		{kmsg.SASLHandshake, 0, 1, greetingFrame, control((*Server).saslHandshake)},
		{kmsg.SASLAuthenticate, 0, 2, tokenFrame, control((*Server).saslAuthenticate)},
		{kmsg.CreateTopics, 2, 7, topicsFrame, control((*Server).createTopics)},
		{kmsg.DeleteTopics, 1, 6, topicsFrame, control((*Server).deleteTopics)},
		{kmsg.InitProducerID, 0, 5, smallFrame, control((*Server).initProducerID)},
		{kmsg.OffsetForLeaderEpoch, 2, 4, partitionFrame, control((*Server).offsetForLeaderEpoch)},
	})
	slices.SortFunc(table, func(a, b api) int { return cmp.Compare(a.key, b.key) })
	return table
}

func (s *Server) api(key int16) *servedAPI {
	for i := range s.apis {
		if s.apis[i].key.Int16() == key {
			return &s.apis[i]
		}
	}
	return nil
}

// topic returns the topic that a Produce or Fetch names, if the caller may use it, and the error for a partition that it lacks.
func (s *Server) topic(permit *access.Permit, operation kmsg.ACLOperation, version int16, name []byte, id wire.TopicID) (*cluster.Topic, *kerr.Error) {
	var t *cluster.Topic
	var allowed bool
	if !wire.UsesTopicIDs(version) {
		t, allowed = s.node.Image().ByNameBytes(name), permit.Demand(operation, aTopic, name)
	} else if t = s.node.Image().ByID(id); t != nil {
		allowed = permit.Demand(operation, aTopic, t.Name)
	} else {
		return nil, kerr.UnknownTopicID
	}
	if !allowed {
		return nil, kerr.TopicAuthorizationFailed
	}
	return t, kerr.UnknownTopicOrPartition
}

// movedSince returns the current form of topic, if code may only mean that a partition has moved to another shard.
func (s *Server) movedSince(topic *cluster.Topic, code int16) *cluster.Topic {
	if topic == nil || code != kerr.UnknownTopicOrPartition.Code {
		return nil
	}
	if current := s.node.Image().ByID(topic.ID); current != topic {
		return current
	}
	return nil
}

func errorCode(err *kerr.Error) int16 {
	if err == nil {
		return 0
	}
	return err.Code
}

// legs pools the parts of requests that go to one shard each. A leg always goes to the same shard,
// so a late message about its last journey cannot race with its next.
type legs[T any] struct {
	spares []reactor.Spares[T]
	// filling has the legs of the request that is being split, by shard.
	filling []*T
}

func newLegs[T any](shards int) legs[T] {
	return legs[T]{spares: make([]reactor.Spares[T], shards), filling: make([]*T, shards)}
}

// to returns the current request's leg to a shard, and whether that is new. The caller clears filling when it is done.
func (l *legs[T]) to(id int) (leg *T, isNew bool) {
	if l.filling[id] != nil {
		return l.filling[id], false
	}
	l.filling[id] = l.spares[id].Get()
	return l.filling[id], true
}

// heapPerPartition is roughly what a Produce or Fetch takes on the heap for each partition that it names.
const heapPerPartition = 256

// keepBelow bounds the slices that a pooled operation keeps, so that one huge request is not paid for for ever.
const keepBelow = 4096

// recycled returns items emptied for reuse.
func recycled[T any](items []T) []T {
	if cap(items) > keepBelow {
		return nil
	}
	clear(items)
	return items[:0]
}

func recycledBytes(reply []byte) []byte {
	if cap(reply) > 64*keepBelow {
		return nil
	}
	return reply[:0]
}
