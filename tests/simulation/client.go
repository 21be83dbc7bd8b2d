package simulation

import (
	"encoding/binary"
	"iter"
	"runtime/debug"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/reactor/sim"
	"pandad/tests/harness/raw"
)

// client is a coroutine with one connection at a time. It waits in sleep and receive, and runs between turns.
type client struct {
	*scenario
	name     string
	finished bool

	resume func() (struct{}, bool)
	stop   func()
	yield  func(struct{}) bool

	conn        *sim.Conn // nil when not connected
	peer        *node     // at the other end of the last connection; its replies may outlive it
	connections int
	inbox       []byte
	awaited     []question
	correlation int32
	routes
}

// question is a request that has no reply yet.
type question struct {
	request     kmsg.Request
	correlation int32
}

// dismissed is the panic that unwinds a client.
type dismissed struct{}

func (s *scenario) spawn(name string, body func(*client)) *client {
	c := &client{scenario: s, name: name}
	c.resume, c.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer func() {
			c.finished = true
			c.hangUp()
			if cause := recover(); cause != nil && cause != (dismissed{}) {
				s.failf("%s panicked: %v\n%s", name, cause, debug.Stack())
			}
		}()
		c.yield = yield
		body(c)
	})
	s.clients = append(s.clients, c)
	s.world.After(0, c.wake)
	return c
}

func (c *client) wake() { c.resume() }

func (c *client) waitUntil(done func() bool) {
	for !done() {
		if !c.yield(struct{}{}) {
			panic(dismissed{})
		}
	}
}

func (c *client) sleep(duration time.Duration) {
	over := false
	c.world.After(duration, func() {
		over = true
		c.wake()
	})
	c.waitUntil(func() bool { return over })
}

// rest sleeps between two pieces of work.
func (c *client) rest(low, high time.Duration) { c.sleep(c.stretch(c.spread(low, high))) }

func (c *client) backOff() {
	c.forgetRoutes()
	c.rest(time.Millisecond, 100*time.Millisecond)
}

// connect dials any broker if there is no connection, and reports whether it did.
func (c *client) connect() bool {
	if c.conn != nil {
		return false
	}
	c.dial(c.pick(c.brokers()...))
	return true
}

func (c *client) dial(m *machine) {
	c.connections++
	c.peer, c.inbox, c.awaited = m.node, nil, nil
	c.conn = c.peer.process.Dial(func(data []byte) {
		c.inbox = append(c.inbox, data...)
		if c.hasReply() {
			c.wake()
		}
	}, func() {
		c.conn = nil
		c.wake()
	})
}

// hangUp ends the connection, gracefully or not.
func (c *client) hangUp() {
	switch {
	case c.conn == nil:
	case c.oneIn(2):
		c.conn.Close()
	default:
		c.conn.Reset()
	}
	c.conn, c.inbox = nil, nil
}

// send writes request to the connection. If that has ended, the request goes nowhere and receive will say so.
func (c *client) send(request kmsg.Request) {
	c.correlation++
	if raw.HasReply(request) {
		c.awaited = append(c.awaited, question{request, c.correlation})
	}
	if c.conn != nil {
		c.conn.Write(raw.AppendRequest(nil, request, c.correlation))
	}
}

func (c *client) hasReply() bool {
	return len(c.inbox) >= 4 && len(c.inbox)-4 >= int(binary.BigEndian.Uint32(c.inbox))
}

// receive returns the reply to the oldest request, or nil if the connection ended first.
func (c *client) receive() kmsg.Response {
	defer c.watchForSilence()()
	c.waitUntil(func() bool { return c.conn == nil || c.hasReply() })
	if !c.hasReply() {
		c.logf("%s: disconnected", c.name)
		return nil
	}
	size := 4 + binary.BigEndian.Uint32(c.inbox)
	frame, asked := c.inbox[4:size], c.awaited[0]
	c.inbox, c.awaited = c.inbox[size:], c.awaited[1:]
	reply, err := raw.ParseResponse(frame, asked.request, asked.correlation)
	if err != nil {
		c.failf("%s: the reply to %s v%d: %v", c.name, kmsg.NameForKey(asked.request.Key()), asked.request.GetVersion(), err)
		c.hangUp()
		return nil
	}
	return reply
}

// call sends request to the broker that should have it. It returns the reply, or backs off and returns nil.
func call[Reply kmsg.Response](c *client, request kmsg.Request) Reply {
	c.steer(request)
	return exchange[Reply](c, request)
}

// exchange is call on the connection that there is, or else to any broker.
func exchange[Reply kmsg.Response](c *client, request kmsg.Request) Reply {
	c.connect()
	c.send(request)
	reply, ok := c.receive().(Reply)
	if !ok {
		c.backOff()
	}
	return reply
}

// transient reports whether code leaves the outcome unknown and asks for another try.
func (c *client) transient(code int16) bool {
	switch code {
	case kerr.NotLeaderForPartition.Code, kerr.LeaderNotAvailable.Code, kerr.RequestTimedOut.Code,
		kerr.CoordinatorLoadInProgress.Code, kerr.CoordinatorNotAvailable.Code, kerr.NotController.Code:
		return true
	case kerr.NotEnoughReplicas.Code, kerr.NotEnoughReplicasAfterAppend.Code, kerr.OffsetNotAvailable.Code:
		return c.clustered
	}
	return c.lags(code)
}

// lags reports whether code can come of a broker's older metadata.
func (c *client) lags(code int16) bool { return c.stale && unknownTopic(code) }

func unknownTopic(code int16) bool {
	return code == kerr.UnknownTopicID.Code || code == kerr.UnknownTopicOrPartition.Code
}

// gone reports whether code is a right answer about t because t is being deleted.
func gone(t *topic, code int16) bool { return t.stage != live && unknownTopic(code) }

func codeName(code int16) string {
	if code == 0 {
		return "no error"
	}
	return kerr.TypedErrorForCode(code).Message
}

func (c *client) unexpected(api string, subject any, code int16) {
	c.failf("%s: %s of %v was answered by %s with %s", c.name, api, subject, c.peer, codeName(code))
}
