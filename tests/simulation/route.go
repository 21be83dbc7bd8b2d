package simulation

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// routes is what a client of a cluster has been told about where to send its requests. It may be out of date.
type routes struct {
	view         *kmsg.MetadataResponse
	coordinators map[string]*machine
	// gaveUp says that the last wait for a reply ended in silence, so the broker may yet read the request.
	gaveUp bool
}

func (r *routes) forgetRoutes() { r.view, r.coordinators = nil, nil }

// steer connects to the broker of a cluster that should have request. Where that is unknown, any broker will do.
func (c *client) steer(request kmsg.Request) {
	if !c.clustered {
		return
	}
	switch r := request.(type) {
	case *kmsg.ProduceRequest:
		c.seekLeader(named(r.Topics[0].Topic, r.Topics[0].Partitions[0].Partition))
	case *kmsg.ListOffsetsRequest:
		c.seekLeader(named(r.Topics[0].Topic, r.Topics[0].Partitions[0].Partition))
	case *kmsg.DeleteRecordsRequest:
		c.seekLeader(named(r.Topics[0].Topic, r.Topics[0].Partitions[0].Partition))
	case *kmsg.OffsetCommitRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.OffsetFetchRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.JoinGroupRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.SyncGroupRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.HeartbeatRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.LeaveGroupRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.ConsumerGroupHeartbeatRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.TxnOffsetCommitRequest:
		c.seekCoordinator(r.Group, groupKey)
	case *kmsg.AddPartitionsToTxnRequest:
		c.seekCoordinator(r.TransactionalID, transactionKey)
	case *kmsg.AddOffsetsToTxnRequest:
		c.seekCoordinator(r.TransactionalID, transactionKey)
	case *kmsg.EndTxnRequest:
		c.seekCoordinator(r.TransactionalID, transactionKey)
	default:
		if init, ok := r.(*kmsg.InitProducerIDRequest); ok && init.TransactionalID != nil {
			c.seekCoordinator(*init.TransactionalID, transactionKey)
		} else if c.oneIn(3) { // or a broker that is cut off would keep the client
			c.aim(nil)
		}
	}
}

func named(topic string, index int32) raw.Partition {
	return raw.Partition{Topic: raw.Topic{Name: topic}, Index: index}
}

// aim connects to m, or to any broker if that is nil. No reply may be outstanding.
func (c *client) aim(m *machine) {
	if m == nil {
		m = c.pick(c.brokers()...)
	}
	if c.conn == nil || c.peer != m.node {
		c.hangUp()
		c.dial(m)
	}
}

func (s *scenario) machineAt(host string) *machine {
	if at := slices.IndexFunc(s.machines, func(m *machine) bool { return m.host == host }); at >= 0 {
		return s.machines[at]
	}
	return nil
}

// brokerOf returns the live broker that the view has under id, or nil.
func (c *client) brokerOf(id int32) *machine {
	if at := slices.IndexFunc(c.view.Brokers, func(b kmsg.MetadataResponseBroker) bool { return b.NodeID == id }); at >= 0 {
		return c.machineAt(c.view.Brokers[at].Host)
	}
	return nil
}

// placement returns what the view says of p, or nil.
func (c *client) placement(p raw.Partition) *kmsg.MetadataResponseTopicPartition {
	if c.view == nil {
		return nil
	}
	for _, t := range c.view.Topics {
		for i := range t.Partitions {
			if *t.Topic == p.Topic.Name && t.Partitions[i].Partition == p.Index {
				return &t.Partitions[i]
			}
		}
	}
	return nil
}

// locate asks for a new view once, unless the one that there is has a leader for p.
func (c *client) locate(p raw.Partition) *kmsg.MetadataResponseTopicPartition {
	if at := c.placement(p); at == nil || at.Leader < 0 {
		c.view = call[*kmsg.MetadataResponse](c, raw.Metadata(raw.MetadataVersion))
	}
	return c.placement(p)
}

func (c *client) seekLeader(p raw.Partition) {
	if !c.clustered {
		return
	}
	if at := c.locate(p); at != nil {
		c.aim(c.brokerOf(at.Leader))
	} else {
		c.aim(nil)
	}
}

// seekReplica stays with a broker that has p.
func (c *client) seekReplica(p raw.Partition) {
	switch at := c.locate(p); {
	case at == nil:
		c.aim(nil)
	case c.conn == nil || !c.peerServes(p, true) || c.oneIn(8):
		c.aim(c.brokerOf(c.pick(at.Replicas...)))
	}
}

// peerServes reports whether the view has the client's broker as p's leader, or as any replica if that will do.
func (c *client) peerServes(p raw.Partition, anyReplica bool) bool {
	at := c.placement(p)
	return at != nil && (at.Leader == c.peer.id || anyReplica && slices.Contains(at.Replicas, c.peer.id))
}

// replicasOf returns the brokers of a healthy cluster that have p, and none if there is no cluster.
func (c *client) replicasOf(p *partition) (replicas []*machine) {
	if !c.clustered {
		return nil
	}
	for c.locate(p.wireName()) == nil {
		c.backOff()
	}
	ids := c.placement(p.wireName()).Replicas
	return slices.DeleteFunc(c.brokers(), func(m *machine) bool { return !slices.Contains(ids, m.id) })
}

// keyKind is what a coordinator is sought for. No group has the name of a transactional id.
type keyKind int8

const (
	groupKey keyKind = iota
	transactionKey
)

func (kind keyKind) find(key string) *kmsg.FindCoordinatorRequest {
	request := raw.FindCoordinator(3, key)
	request.CoordinatorType = int8(kind)
	return request
}

func (c *client) seekCoordinator(key string, kind keyKind) {
	if !c.clustered {
		return
	}
	if c.coordinators[key] == nil {
		reply := call[*kmsg.FindCoordinatorResponse](c, kind.find(key))
		if reply != nil && reply.ErrorCode == 0 {
			if c.coordinators == nil {
				c.coordinators = map[string]*machine{}
			}
			c.coordinators[key] = c.machineAt(reply.Host)
		}
	}
	c.aim(c.coordinators[key])
}

// watchForSilence hangs up on a broker of a cluster that takes too long over the oldest request, unless stop is called.
func (c *client) watchForSilence() (stop func()) {
	c.gaveUp = false
	if !c.clustered || c.conn == nil || c.hasReply() {
		return func() {}
	}
	limit := c.spread(time.Second, 4*time.Second)
	switch r := c.awaited[0].request.(type) {
	case *kmsg.FetchRequest:
		limit += time.Duration(r.MaxWaitMillis) * time.Millisecond
	case *kmsg.JoinGroupRequest, *kmsg.SyncGroupRequest:
		limit += classicTimeoutMillis * time.Millisecond
	}
	watching := true
	c.world.After(limit, func() {
		if watching {
			c.logf("%s: gives up on %s", c.name, c.peer)
			c.seen[brokerSilent]++
			c.gaveUp = true
			c.hangUp()
			c.wake()
		}
	})
	return func() { watching = false }
}

// troubled reports whether code can come of the disk of another broker, to which a change was passed on.
func (c *client) troubled(code int16) bool {
	return c.clustered && c.diskFaults && code == kerr.KafkaStorageError.Code
}
