package replica

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"
	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/reactor"
	"pandad/shard"
	"pandad/storage"
)

// Network is one shard's way to the other brokers.
type Network interface {
	// Send queues a message of head and payload, or drops it if there is no connection. head is borrowed for the call,
	// and the payload's references are handed over. Messages to one broker arrive in order, or the connection ends.
	Send(broker int32, head []byte, payload []storage.Piece)
	// Congested reports that much is queued. The Host's Drained follows.
	Congested(broker int32) bool
	// Broadcast is Send to every broker.
	Broadcast(head []byte)
}

// Cluster is told what a shard's groups have to say.
type Cluster interface {
	// Announce takes what the other brokers are being told.
	Announce(Lead)
	// RoleChanged follows a change in a replica's Leading.
	RoleChanged(storage.Key)
	// Settled says that a group has the members of its Plan.
	Settled(key storage.Key, version uint32)
	// Lost says that a replica has stopped, and needs to be replaced.
	Lost(key storage.Key, id ID, cause error)
}

// Host is what the replicas of one shard share.
type Host struct {
	// Network is set before the first Follow.
	Network Network
	// Rebalance makes leaders give way to the preferred ones by themselves.
	Rebalance bool

	shard   *shard.Shard
	store   *storage.Store
	cluster Cluster

	groups map[Address]*group
	// active groups tick, and due ones have work at the end of the turn.
	all, active, due reactor.List[group]
	clock            reactor.Timer
	scheduled        bool
	links            []*link

	background        *reactor.Group
	starters, copiers *reactor.Crew
	pulls             []*pull
	heldBytes         int

	// leaving hands over all that the shard leads. While it is stalled it says nothing, as if it were dead.
	leaving, stalled bool
	// muted drops the answer to the heartbeat that is being taken.
	muted     bool
	handOvers int
	elections int64
	// produced is the cost of all that was appended as a leader.
	produced int64

	scratch  []byte
	pieces   []storage.Piece
	proposal pb.Message
	marks    []*pb.Entry
}

const (
	startFlows = 256
	copyFlows  = 4
)

// NewHost returns a host without replicas.
func NewHost(s *shard.Shard, store *storage.Store, cluster Cluster) *Host {
	h := &Host{shard: s, store: store, cluster: cluster, groups: map[Address]*group{}, background: s.NewGroup("replication", 50)}
	h.starters, h.copiers = h.background.NewCrew(startFlows), h.background.NewCrew(copyFlows)
	h.clock.Task, h.proposal.Type = reactor.TaskFunc(h.tick), pb.MsgProp.Enum()
	return h
}

func (h *Host) schedule() {
	if !h.scheduled {
		h.scheduled = true
		h.shard.Defer(h)
	}
}

// Run works for the groups that are due, after this turn's messages and before its commit.
func (h *Host) Run() {
	for g := h.due.Front(); g != nil; g = h.due.Front() {
		h.due.Remove(&g.due)
		g.work()
	}
	h.scheduled = false
}

func (h *Host) tick() {
	h.handOvers = 0
	for left := h.active.Len(); left > 0 && h.active.Len() > 0; left-- {
		g := h.active.Front()
		h.active.PushBack(&g.active, g)
		g.tick()
	}
	if h.active.Len() > 0 {
		h.shard.Arm(&h.clock, tickInterval)
	}
}

// each visits the running groups that have a member on broker, or all for -1.
func (h *Host) each(broker int32, visit func(*group)) {
	there := func(id ID) bool { return id.Broker() == broker }
	for g := h.all.Front(); g != nil; g = g.hosted.Next() {
		if g.raft != nil && (broker < 0 || g.leader.Broker() == broker || slices.ContainsFunc(g.members.Voters, there) || slices.ContainsFunc(g.members.Learners, there)) {
			visit(g)
		}
	}
}

func (h *Host) send(g *group, to ID, kind byte, body []byte) {
	h.scratch = append(g.header(to, kind), body...)
	h.transmit(to.Broker(), nil)
}

// transmit sends scratch and pieces.
func (h *Host) transmit(broker int32, pieces []storage.Piece) {
	if h.stalled {
		broker = -1
	}
	h.Network.Send(broker, h.scratch, pieces)
	if cap(h.scratch) > maxAppendBytes {
		h.scratch = nil
	}
}

// SetStalled says whether the shard's disk has stopped answering.
func (h *Host) SetStalled(stalled bool) {
	was := h.stalled
	if h.stalled = stalled; was && !stalled {
		h.Connected(-1)
	}
}

// Connected says that messages to broker, or to all for -1, may have been lost, and can be sent again.
func (h *Host) Connected(broker int32) {
	h.each(-1, func(g *group) {
		if g.serving {
			g.announce(broker)
		}
	})
	h.each(broker, func(g *group) {
		if g.lead != nil && g.running() {
			for _, p := range g.lead.peers {
				if broker < 0 || p.id.Broker() == broker {
					p.giveUp()
				}
			}
		}
		g.wake()
	})
}

// Leave starts handing over every leadership, and takes no more.
func (h *Host) Leave() {
	h.leaving = true
	h.each(-1, func(g *group) {
		if g.lead != nil {
			g.lead.handPause = 0
			g.wake()
			g.beginHandOver()
		}
	})
}

// Stop ends the part of every replica in its group, so that nothing more is written.
func (h *Host) Stop() {
	for g := h.all.Front(); g != nil; g = h.all.Front() {
		g.stop()
	}
}

// Reluctant reports whether other brokers should not hand this shard a leadership.
func (h *Host) Reluctant() bool { return h.leaving || h.store.Full() }

// Stats are about a shard's groups.
type Stats struct {
	// Elections counts those won since the start.
	Elections int64
	// Yielding counts the leaders that have an in-sync follower to hand over to.
	Yielding int
	// Lag has, for each broker that follows, the committed batches that it lacks.
	Lag map[int32]int64
}

// Stats looks at every group.
func (h *Host) Stats() Stats {
	stats := Stats{Elections: h.elections, Lag: map[int32]int64{}}
	h.each(-1, func(g *group) {
		if g.lead == nil {
			return
		}
		if g.lead.handTo != 0 || !g.serving || g.successor() != 0 {
			stats.Yielding++
		}
		for _, p := range g.lead.peers {
			stats.Lag[p.id.Broker()] += int64(g.appliedBatches - g.table.batchesThrough(min(max(p.match, g.table[0].index), g.applied)))
		}
	})
	return stats
}

// KindLead is the kind of the message that carries a Lead.
const KindLead = FirstOtherKind

// Lead says who leads a group, in an epoch. It is immutable.
//
//	| kind: 1 | topic id: 16 | partition: 4 | epoch: 4 | leader: 4 | count: 4 | count times: broker 4 |
type Lead struct {
	Address
	// Leader is -1 once the sender has ceased to lead.
	Epoch, Leader int32
	InSync        []int32
}

func (l *Lead) appendTo(dst []byte) []byte {
	dst = append(append(dst, KindLead), l.Topic[:]...)
	for _, field := range append([]int32{l.Partition, l.Epoch, l.Leader, int32(len(l.InSync))}, l.InSync...) {
		dst = kbin.AppendInt32(dst, field)
	}
	return dst
}

// ReadLead decodes a message of KindLead.
func ReadLead(message []byte) (Lead, error) {
	r := kbin.Reader{Src: message[1:]}
	l := Lead{Topic: r.Uuid(), Partition: r.Int32(), Epoch: r.Int32(), Leader: r.Int32()}
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		l.InSync = append(l.InSync, r.Int32())
	}
	if !r.Ok() || len(r.Src) > 0 {
		return l, errMalformed
	}
	return l, nil
}

func (h *Host) announce(lead Lead) {
	h.cluster.Announce(lead)
	h.tell(-1, &lead)
}

func (h *Host) tell(broker int32, lead *Lead) {
	if h.scratch = lead.appendTo(h.scratch[:0]); broker >= 0 {
		h.transmit(broker, nil)
	} else if !h.stalled {
		h.Network.Broadcast(h.scratch)
	}
}
