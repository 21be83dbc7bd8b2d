package rpc

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/cluster"
	"pandad/net/conn"
	"pandad/replica"
	"pandad/shard"
)

// inbound is the link of another broker's shard.
type inbound struct {
	server   *Server
	from     cluster.Sender
	conn     *conn.Conn
	presence replica.Presence
	silent   int
	// superseded says that the shard has made another.
	superseded bool
}

func (s *Server) adopt(k conn.Socket, address netip.Addr, from cluster.Sender) {
	for _, old := range s.inbound {
		if old.from.Broker == from.Broker && (old.from.Shard == from.Shard || old.from.Life != from.Life) {
			old.show(replica.Presence{})
			old.superseded = true
			old.conn.Abort()
		}
	}
	in := &inbound{server: s, from: from}
	s.conns.Adopt(conn.Arrival{Socket: k, Address: address, Open: func(c *conn.Conn) conn.Protocol {
		in.conn, s.inbound = c, append(s.inbound, in)
		c.Trust()
		return in
	}})
	if l := s.link(from.Broker); l != nil {
		l.dial()
	}
}

func (in *inbound) show(now replica.Presence) {
	if now != in.presence && !in.superseded {
		in.presence = now
		in.server.node.SetPresence(in.from, now)
	}
}

func (in *inbound) tick() {
	if in.silent++; in.conn.Receiving() {
		in.silent = 0
	}
	if in.silent > lapseBeats {
		in.show(replica.Presence{})
	}
}

// OnClosed makes the death of a process known at once.
func (in *inbound) OnClosed() {
	in.show(replica.Presence{})
	in.server.inbound = slices.DeleteFunc(in.server.inbound, func(other *inbound) bool { return other == in })
}

// FrameLimit leaves it to the server's own.
func (*inbound) FrameLimit(_, _ byte) int { return math.MaxInt32 }

// Pipelines is true of every frame: none is answered.
func (*inbound) Pipelines([]byte) bool { return true }

// Delay is for clients: peers have no quota.
func (*inbound) Delay([]byte, int) time.Duration { return 0 }

// frame lends its messages to the shards that own their groups.
type frame struct {
	conn.Exchange
	in *inbound
	// parcels is by shard.
	parcels []parcel
	away    int
}

type parcel struct {
	frame    *frame
	to       *Server
	messages [][]byte
	err      error
}

// Serve takes a frame's messages. A malformed one closes the connection.
func (in *inbound) Serve(data []byte) error {
	s := in.server
	fr := s.frames.Get()
	if fr.in = in; fr.parcels == nil {
		fr.parcels = make([]parcel, len(s.all))
	}
	in.conn.Begin(&fr.Exchange, fr)
	err := eachMessage(data, fr.take)
	for id := range fr.parcels {
		if p := &fr.parcels[id]; len(p.messages) > 0 {
			p.frame, p.to = fr, s.all[id]
			fr.away++
			s.shard.Send(id, p, stepTake)
		}
	}
	if fr.away == 0 {
		fr.Reply(nil)
	}
	return err
}

func eachMessage(frame []byte, take func([]byte) error) error {
	for r := (kbin.Reader{Src: frame}); len(r.Src) > 0; {
		message := r.Bytes()
		if len(message) == 0 {
			return errors.New("a message of a peer does not fit its frame")
		}
		if err := take(message); err != nil {
			return err
		}
	}
	return nil
}

func (fr *frame) take(message []byte) error {
	in, s := fr.in, fr.in.server
	if message[0] == kindBeat && len(message) == beatSize {
		in.show(replica.Presence{Heard: true, Alive: message[1]&beatAlive != 0, Reluctant: message[1]&beatReluctant != 0})
		s.node.SetPublished(&in.from, binary.BigEndian.Uint64(message[2:]))
		return nil
	}
	owner, err := s.node.Route(message)
	switch {
	case err != nil || owner < 0:
	case owner == s.shard.ID:
		err = s.node.Receive(&in.from, message)
	default:
		fr.parcels[owner].messages = append(fr.parcels[owner].messages, message)
	}
	return in.blame(err)
}

func (in *inbound) blame(err error) error {
	if err != nil {
		return fmt.Errorf("from broker %d: %w", in.from.Broker, err)
	}
	return nil
}

const (
	stepTake shard.Step = iota
	stepTaken
)

func (p *parcel) Deliver(step shard.Step) {
	fr := p.frame
	if step == stepTake {
		for i := 0; i < len(p.messages) && p.err == nil; i++ {
			p.err = p.to.node.Receive(&fr.in.from, p.messages[i])
		}
		p.to.shard.Send(fr.in.server.shard.ID, p, stepTaken)
		return
	}
	if p.err != nil {
		fr.Conn().Refuse(fr.in.blame(p.err))
	}
	clear(p.messages)
	p.messages, p.err = p.messages[:0], nil
	if fr.away--; fr.away == 0 {
		fr.Reply(nil)
	}
}

func (*frame) Hurry() {}

func (fr *frame) Finish() { fr.in.server.frames.Put(fr) }
