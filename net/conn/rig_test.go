package conn

import (
	"bytes"
	"encoding/binary"
	"math"
	"net/netip"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/shard"
)

// The toy protocol's frames are | verb | tag | padding |. Replies repeat the frame, except to inflate.
const (
	echo    = 'e' // pipelines, and takes a random time
	park    = 'p' // waits for Hurry
	login   = 'l' // ends the time as a stranger
	inflate = 'i' // is answered with tag times 16 KiB
)

const (
	memory = 1 << 20
	// huge is more than the whole account for requests.
	huge      = 300 << 10
	idle      = time.Hour
	loginTime = 3 * time.Second
)

type rig struct {
	*sim.World
	t             *testing.T
	process       *sim.Process
	server        *Server
	clients       []*client
	calls, served int
	doors         []Door
	doorman       *Doorman
	// needsLogin keeps a connection a stranger until it sends login. No frame is read before openAt.
	needsLogin bool
	openAt     time.Duration
}

func newRig(t *testing.T, seed uint64, connections int) *rig {
	r := &rig{World: sim.NewWorld(seed), t: t}
	r.process = r.NewDisk().Start(1)
	s := shard.Connect(r.process.Reactors, memory, 2)[0]
	r.server = NewServer(s, Limits{Connections: connections, FrameBytes: 2 * huge, Idle: idle, Login: loginTime})
	r.doors = []Door{{FD: r.process.Listener, Open: r.open}}
	r.doorman = Listen(r.doors, []*Server{r.server}, Admission{
		Most: func(netip.Addr) int { return math.MaxInt }, Rate: func(netip.Addr) (float64, bool) { return 0, false },
	})
	t.Cleanup(func() {
		defer r.process.Kill()
		for _, c := range r.clients {
			c.Reset()
		}
		r.await("every connection is closed", func() bool { return r.server.all.Len() == 0 })
		m := s.Memory
		if m.Requests.Used() != 0 || m.Replies.Used() != 0 || m.Scratch.Used() != 0 || r.calls != 0 || r.server.overdrawer != nil {
			t.Errorf("left over: %d bytes of requests, %d of replies, %d of scratch, %d calls, overdrawer %p",
				m.Requests.Used(), m.Replies.Used(), m.Scratch.Used(), r.calls, r.server.overdrawer)
		}
	})
	return r
}

func (r *rig) await(what string, done func() bool) {
	r.t.Helper()
	if !r.RunUntil(10*stallTime, done) {
		r.t.Fatalf("gave up waiting until %s", what)
	}
}

type toy struct {
	*rig
	conn *Conn
}

func (r *rig) open(c *Conn) Protocol {
	if !r.needsLogin {
		c.Trust()
	}
	return toy{r, c}
}

func (toy) OnClosed() {}

func (p toy) Delay([]byte, int) time.Duration { return p.openAt - p.server.shard.Now() }

func (p toy) FrameLimit(verb, _ byte) int {
	if verb == login || !p.conn.stranger.Linked() && verb == echo || verb == park || verb == inflate {
		return 2 * huge
	}
	return 0
}

func (toy) Pipelines(frame []byte) bool { return frame[0] == echo }

type call struct {
	Exchange
	rig   *rig
	reply []byte
	timer reactor.Timer
}

func (p toy) Serve(frame []byte) error {
	r, c := p.rig, p.conn
	op := &call{rig: r, reply: framed(frame)}
	op.timer.Task = reactor.TaskFunc(func() {
		if frame[0] == login {
			c.Trust()
		}
		op.Reply([]Part{{Bytes: op.reply[:3]}, {Bytes: op.reply[3:]}})
	})
	r.calls++
	r.served++
	c.Begin(&op.Exchange, op)
	if frame[0] == inflate {
		op.reply = framed(make([]byte, int(frame[1])<<14))
	}
	if frame[0] != park {
		r.server.shard.Arm(&op.timer, time.Duration(r.Random().IntN(1000))*time.Microsecond)
	}
	return nil
}

func (c *call) Hurry() {
	if !c.timer.Armed() {
		c.rig.server.shard.Arm(&c.timer, 0)
	}
}

func (c *call) Finish() { c.rig.calls-- }

func framed(frame []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, uint32(len(frame))), frame...)
}

func request(verb, tag byte, padding int) []byte {
	return framed(append([]byte{verb}, bytes.Repeat([]byte{tag}, 1+padding)...))
}

type client struct {
	*sim.Conn
	received []byte
	closed   bool
}

func (r *rig) dial(requests ...[]byte) *client {
	c := &client{}
	c.Conn = r.process.Dial(func(data []byte) { c.received = append(c.received, data...) }, func() { c.closed = true })
	r.clients = append(r.clients, c)
	c.Write(bytes.Join(requests, nil))
	return c
}

func (r *rig) expect(c *client, replies []byte) {
	r.t.Helper()
	r.await("the replies arrive", func() bool { return len(c.received) >= len(replies) })
	if !bytes.Equal(c.received, replies) {
		r.t.Fatal("the replies are changed or out of order")
	}
}

func (r *rig) expectOpen(want int) {
	r.t.Helper()
	if got := r.server.all.Len(); got != want {
		r.t.Fatalf("%d connections are open, want %d", got, want)
	}
}
