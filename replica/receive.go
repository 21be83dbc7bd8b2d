package replica

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"go.etcd.io/raft/v3"
	pb "go.etcd.io/raft/v3/raftpb"

	"pandad/reactor"
	"pandad/storage"
)

var (
	errDiverged  = errors.New("its offsets are not the leader's")
	errForgotten = errors.New("it lacks entries that it had acknowledged")
)

// source is a shard of another broker.
type source struct {
	broker int32
	shard  int
}

// heldMessage waits for its group.
type heldMessage struct {
	*arrival
	from   source
	buffer *reactor.Buffer
}

// maxHeld bounds a group's inbox, and half the memory for requests all of them. Raft sends again what is dropped.
const maxHeld = 1024

// Receive takes a message that a shard of another broker sent. The bytes are borrowed for the call.
// An error means that the message is malformed.
func (h *Host) Receive(broker int32, shard int, message []byte) error {
	at, err := AddressOf(message)
	if err != nil {
		return err
	}
	r := kbin.Reader{Src: message[21:]}
	kind, to, from, g := message[0], ID(number(&r)), ID(number(&r)), h.groups[at]
	switch {
	case from.Broker() != broker:
		return fmt.Errorf("broker %d speaks for broker %d", broker, from.Broker())
	case kind < kindRaft || kind > kindPulled:
		return fmt.Errorf("a message has the unknown kind %d", kind)
	case g == nil || g.self != to && kind != kindPrefer:
		return nil
	case kind == kindRaft:
		a, err := readArrival(to, from, r.Src)
		if err == nil {
			g.arrive(a, source{broker, shard})
		}
		return err
	case kind == kindPulled:
		return h.onPulled(&r)
	case g.raft == nil:
	case kind == kindPull:
		return g.onPull(from, &r)
	case kind == kindPrefer:
		g.Prefer()
	default:
		g.onStarted(from)
	}
	return nil
}

// arrive keeps the order of messages. Only appends and what follows them ever wait for long.
func (g *group) arrive(a *arrival, from source) {
	if g.inbox.Len() == 0 && g.admits(a) {
		g.take(a, from)
		return
	}
	h, requests := g.host, g.host.shard.Memory.Requests
	if g.inbox.Len() >= maxHeld || len(a.batches) > 0 && h.heldBytes > requests.Limit()/2 {
		return
	}
	held := heldMessage{arrival: a, from: from}
	if len(a.batches) > 0 {
		held.buffer = requests.Get(len(a.batches))
		h.heldBytes += len(held.buffer.Bytes())
		a.batches = append(held.buffer.Bytes()[:0], a.batches...)
	}
	if a.kind == pb.MsgApp || a.kind == pb.MsgHeartbeat {
		g.silentTicks = 0
	}
	g.inbox.Push(held)
}

// admits reports whether a can be taken now. On a full disk it is taken as an append of nothing.
func (g *group) admits(a *arrival) bool {
	if !g.running() || len(a.batches) == 0 {
		return g.running()
	}
	if g.admitting {
		return false
	}
	err := g.log.Admit((*admitter)(g))
	if g.admitting = errors.Is(err, storage.ErrPending); err != nil && !g.admitting {
		a.message.Entries, a.batches = nil, nil
	}
	return !g.admitting
}

type admitter group

// Run takes the messages at once, before anything can evict what the log has loaded for them.
func (a *admitter) Run() {
	a.admitting = false
	(*group)(a).takeHeld()
}

// takeHeld reports whether it took any.
func (g *group) takeHeld() (took bool) {
	for g.inbox.Len() > 0 && g.admits(g.inbox.At(0).arrival) {
		held := g.inbox.Pop()
		g.take(held.arrival, held.from)
		g.host.release(held)
		took = true
	}
	return took
}

func (h *Host) release(m heldMessage) {
	if m.buffer != nil {
		h.heldBytes -= len(m.buffer.Bytes())
		m.buffer.Release()
	}
}

func (g *group) dropInbox() {
	for g.inbox.Len() > 0 {
		g.host.release(g.inbox.Pop())
	}
}

func (g *group) take(a *arrival, from source) {
	sender, current := ID(a.from), a.term >= g.hard.term
	switch a.kind {
	case pb.MsgApp, pb.MsgHeartbeat, pb.MsgSnap:
		if current {
			g.source, g.silentTicks = from, 0
		}
		if a.kind == pb.MsgSnap && current {
			g.offer(&a.message)
			return
		}
		if a.kind == pb.MsgHeartbeat && current && a.commit > g.last {
			g.lose(errForgotten)
			return
		}
	case pb.MsgAppResp, pb.MsgHeartbeatResp:
		if a.term == g.hard.term && a.index > g.last {
			return
		}
	case pb.MsgPreVote:
		if sender == g.leader && a.term > g.hard.term { // it has stepped down
			g.forgetLeader()
		}
		if g.leader == 0 && !g.members.votes(g.self) && g.commit < a.commit && a.commit <= g.last && g.table.at(a.commit).term == a.hint {
			// It may be a voter without knowing, and the only one whose log can win.
			g.restart(func() { g.noteVote(a.commit) })
			return
		}
	case pb.MsgVote:
		if current && g.lead == nil { // the candidate needs time for its flush and ours
			g.silentTicks, g.campaignAt = 0, electionTicks/2+g.host.shard.Random().IntN(electionTicks)
		}
	case pb.MsgTimeoutNow:
		if g.host.leaving {
			return
		}
	}
	if g.lead != nil && a.term == g.hard.term {
		g.onAnswer(a, from)
	}
	if a.kind == pb.MsgAppResp && a.term == g.hard.term {
		g.step(&a.message)
		g.soon()
		return
	}
	g.propose()
	g.ready(nil) // so that the next output is this message's alone
	g.host.muted = a.flags&flagSilent != 0
	g.step(&a.message)
	g.ready(a.withBatches())
	g.host.muted = false
	g.soon()
	if a.flags&flagQuiet != 0 && g.leader == sender && a.commit == g.last && g.host.alive(from) && !g.needsClock() {
		g.host.active.Remove(&g.active)
	} else if a.flags&flagSilent == 0 && a.kind != pb.MsgHeartbeatResp || a.flags&flagQuiet != 0 {
		g.wake()
	}
}

func (a *arrival) withBatches() *arrival {
	if a.kind != pb.MsgApp {
		return nil
	}
	return a
}

// onStarted spares a new or restarted member the wait for a tick.
func (g *group) onStarted(from ID) {
	switch {
	case !g.running():
	case g.lead != nil:
		g.wake()
		if p := g.lead.peer(from); p != nil {
			g.sendRaft(from, envelope{kind: pb.MsgHeartbeat, term: g.hard.term, commit: min(p.match, g.commit)}, nil)
		}
	case from == g.leader:
		g.forgetLeader()
	case g.role == raft.StatePreCandidate || g.leader == 0 && g.role == raft.StateFollower && g.rank() == 0 && g.mayCampaign():
		g.campaign()
	}
}
