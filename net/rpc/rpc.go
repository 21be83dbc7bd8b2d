// Package rpc connects brokers. A Server is used only on its shard.
//
// Each shard keeps one link to each other broker, on which it only sends, and which that broker's shard of the same
// number receives, modulo their count. A turn's messages for all groups travel in one frame (link.go), and beats say that
// the shard is alive (inbound.go). Rare questions get a connection each (handshake.go).
//
//	frame: | length: 4 | to the end: length 4, message |
package rpc

import (
	"crypto/tls"
	"maps"
	"net/netip"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/cluster"
	"pandad/net/conn"
	"pandad/reactor"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage"
)

const (
	beatInterval = 200 * time.Millisecond
	// A shard is taken for dead after lapseBeats without a frame, and says so itself after a commit has taken stallTime.
	lapseBeats = 5
	stallTime  = time.Second
	// maxFrame holds the state of the largest partition or cluster. One batch may raise it.
	maxFrame = 256 << 20
)

// A beat is: | kind: 1 | flags: 1 | metadata published: 8 |
const (
	kindBeat = replica.KindLead + 1
	beatSize = 10

	beatAlive     = 1
	beatReluctant = 2
)

// Server is one shard's links, and its cluster.Network.
type Server struct {
	shard *shard.Shard
	node  *cluster.Node
	all   []*Server
	tls   *TLS

	links    []*link
	inbound  []*inbound
	conns    *conn.Server
	clock    reactor.Timer
	flushing bool
	frames   reactor.Spares[frame]
	// loose has the sockets that are not the conn.Server's.
	loose []reactor.FD
	// askers counts the accepted ones of those by address.
	askers   map[netip.Addr]int
	onClient func(conn.Socket, netip.Addr)
}

// TLS is how brokers prove themselves to each other.
type TLS struct {
	Accept *tls.Config
	Dial   func(address string) *tls.Config
}

// NewServers returns a server for each node, and gives it to that node. With a nil security, links are plain.
func NewServers(nodes []*cluster.Node, security *TLS) []*Server {
	all := make([]*Server, len(nodes))
	for id, node := range nodes {
		s := &Server{shard: node.Shard, node: node, all: all, tls: security, askers: map[netip.Addr]int{}}
		s.conns = conn.NewServer(s.shard, conn.Limits{Connections: 1 << 20, FrameBytes: maxFrame + node.Settings.MaxRequestBytes, Idle: time.Minute, Login: time.Minute})
		s.clock.Task, all[id] = reactor.TaskFunc(s.tick), s
		node.SetNetwork(s)
	}
	return all
}

// Keep follows the cluster's list of brokers.
func (s *Server) Keep(peers map[int32]string) {
	s.links = slices.DeleteFunc(s.links, func(l *link) bool {
		if l.dropped = peers[l.broker] != l.address; l.dropped {
			l.disconnect()
		}
		return l.dropped
	})
	for _, broker := range slices.Sorted(maps.Keys(peers)) {
		if s.link(broker) == nil {
			l := &link{server: s, broker: broker, address: peers[broker]}
			s.links = append(s.links, l)
			l.dial()
		}
	}
	for _, in := range s.inbound {
		if _, kept := peers[in.from.Broker]; !kept {
			in.conn.Abort()
		}
	}
	if !s.clock.Armed() {
		s.shard.Arm(&s.clock, beatInterval)
	}
}

func (s *Server) link(broker int32) *link {
	for _, l := range s.links {
		if l.broker == broker {
			return l
		}
	}
	return nil
}

// Send queues a message for the end of the turn.
func (s *Server) Send(broker int32, head []byte, payload []storage.Piece) {
	if l := s.link(broker); l != nil && l.stream != nil {
		l.stream.add(head, payload)
		s.flushSoon()
		return
	}
	for _, piece := range payload {
		piece.Buffer.Release()
	}
}

// Broadcast is Send to every broker.
func (s *Server) Broadcast(head []byte) {
	for _, l := range s.links {
		s.Send(l.broker, head, nil)
	}
}

// Congested reports whether a link has much to send.
func (s *Server) Congested(broker int32) bool {
	l := s.link(broker)
	return l != nil && l.stream != nil && l.stream.queued >= congestedBytes
}

func (s *Server) flushSoon() {
	if !s.flushing {
		s.flushing = true
		s.shard.AtTurnEnd((*flusher)(s))
	}
}

type flusher Server

func (s *flusher) Run() {
	s.flushing = false
	for _, l := range s.links {
		if l.stream != nil {
			l.stream.send()
		}
	}
}

// Beat tells every broker how the shard is.
func (s *Server) Beat() {
	var flags byte
	var published uint64
	stalled := s.node.Store.CommitAge() >= stallTime
	if s.node.Replicas.SetStalled(stalled); s.node.Replicas.Reluctant() {
		flags = beatReluctant
	}
	if s.shard.ID == 0 {
		published = s.node.Published()
	}
	for _, l := range s.links {
		beat := [beatSize]byte{kindBeat, flags}
		if !stalled && s.node.Replicas.Hears(l.broker) {
			beat[1] |= beatAlive
		}
		s.Send(l.broker, kbin.AppendInt64(beat[:2], int64(published)), nil)
	}
}

// tick counts beats rather than time, so that a pause of this process does not make the others look dead.
func (s *Server) tick() {
	s.shard.Arm(&s.clock, beatInterval)
	for _, in := range s.inbound {
		in.tick()
	}
	for _, l := range s.links {
		l.tick()
	}
	s.Beat()
}

// CloseSockets closes what is still open when the reactor has stopped for good.
func (s *Server) CloseSockets(closeSocket func(reactor.FD)) {
	s.conns.CloseSockets(closeSocket)
	for _, fd := range s.loose {
		closeSocket(fd)
	}
}

func (s *Server) forget(fd reactor.FD) {
	s.loose = slices.DeleteFunc(s.loose, func(other reactor.FD) bool { return other == fd })
}

func (s *Server) close(k conn.Socket) {
	s.forget(k.FD)
	k.Release()
	s.shard.Backend().CloseSocket(k.FD)
}
