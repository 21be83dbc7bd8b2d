package conn

import (
	"crypto/tls"
	"maps"
	"net/netip"
	"slices"
	"time"

	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/shard"
)

const (
	// maxHold is how long a connection over its address's rate waits: to be let in, or else to be closed, as in Kafka.
	maxHold = time.Second
	// maxHeld bounds those that wait, and maxHeldEach those of one address. Further ones are closed at once.
	maxHeld     = 128
	maxHeldEach = 64
)

// Door is a listening socket for clients.
type Door struct {
	FD reactor.FD
	// TLS may be nil.
	TLS *tls.Config
	// Open is called on the connection's shard.
	Open func(*Conn) Protocol
}

// Admission says how many connections the broker takes, over all of its doors.
type Admission struct {
	// PerSecond is 0 for no limit. Beyond it, connections wait in the kernel's backlog.
	PerSecond float64
	// Most returns how many an address may have open.
	Most func(netip.Addr) int
	// Rate returns how many it may open in a second.
	Rate func(netip.Addr) (perSecond float64, limited bool)
}

// Doorman accepts connections on the first shard, and deals them round all.
type Doorman struct {
	servers   []*Server
	next      int
	admission Admission
	listeners []*Listener
	opened    meter.Bucket
	// callers has the addresses with a connection, or with a rate that they have lately used.
	callers map[netip.Addr]*caller
	sweep   reactor.Timer
	held    map[reactor.FD]struct{}
}

type caller struct {
	open, held int
	opened     meter.Bucket
}

// Listen starts a doorman. servers are in order of shard.
func Listen(doors []Door, servers []*Server, admission Admission) *Doorman {
	d := &Doorman{servers: servers, admission: admission, callers: map[netip.Addr]*caller{}, held: map[reactor.FD]struct{}{}}
	d.sweep.Task = reactor.TaskFunc(d.forgetAbsent)
	for i := range doors {
		d.listeners = append(d.listeners, Accept(servers[0].shard, doors[i].FD, func(fd reactor.FD) time.Duration { return d.take(&doors[i], fd) }))
	}
	return d
}

func (d *Doorman) take(door *Door, fd reactor.FD) (pause time.Duration) {
	first, s := d.servers[0], d.servers[0].shard
	from := s.Backend().PeerAddress(fd)
	c := d.callers[from]
	if c == nil {
		c = new(caller)
		d.callers[from] = c
	}
	if !d.sweep.Armed() {
		s.Arm(&d.sweep, maxHold)
	}
	if c.open >= d.admission.Most(from) {
		first.Complain("refused a connection: its address has max.connections.per.ip", from, nil)
		s.Backend().CloseSocket(fd)
		return 0
	}

	wait, admitted := d.ration(c, from)
	decide := func() { s.Backend().CloseSocket(fd) }
	if admitted {
		c.open++
		decide = func() { d.deal(door, fd, from, c) }
	} else {
		first.Complain("refused a connection: its address is over its connection_creation_rate", from, nil)
	}
	if wait == 0 {
		decide()
	} else {
		d.held[fd], c.held = struct{}{}, c.held+1
		s.Arm(&reactor.Timer{Task: reactor.TaskFunc(func() {
			c.held--
			delete(d.held, fd)
			decide()
		})}, wait)
	}
	if !admitted || d.admission.PerSecond == 0 {
		return 0
	}
	d.opened.Add(s.Now(), meter.Cost(1, d.admission.PerSecond))
	return d.opened.Debt(s.Now())
}

// ration returns when a connection is let in, or closed.
func (d *Doorman) ration(c *caller, from netip.Addr) (wait time.Duration, admitted bool) {
	now := d.servers[0].shard.Now()
	perSecond, limited := d.admission.Rate(from)
	if !limited {
		return 0, true
	}
	after := c.opened
	after.Add(now, meter.Cost(1, perSecond))
	switch wait = after.Debt(now); {
	case wait > 0 && (len(d.held) == maxHeld || c.held == maxHeldEach):
		return 0, false
	case wait > maxHold:
		return maxHold, false
	}
	c.opened = after
	return wait, true
}

func (d *Doorman) deal(door *Door, fd reactor.FD, from netip.Addr, c *caller) {
	server := d.servers[d.next]
	d.next = (d.next + 1) % len(d.servers)
	left := func() { server.shard.Send(0, shard.MessageFunc(func() { c.open-- }), 0) }
	d.servers[0].shard.Send(server.shard.ID, shard.MessageFunc(func() {
		server.Adopt(Arrival{Socket: Socket{FD: fd}, Address: from, TLS: door.TLS, Open: door.Open, Left: left})
	}), 0)
}

func (d *Doorman) forgetAbsent() {
	now := d.servers[0].shard.Now()
	maps.DeleteFunc(d.callers, func(_ netip.Addr, c *caller) bool { return c.open+c.held == 0 && c.opened.Empty(now) })
}

// Stop refuses further connections. The caller closes the doors.
func (d *Doorman) Stop() {
	for _, l := range d.listeners {
		l.Stop()
	}
}

// CloseSockets closes what is still held when the reactor has stopped for good.
func (d *Doorman) CloseSockets(closeSocket func(reactor.FD)) {
	for _, fd := range slices.Sorted(maps.Keys(d.held)) {
		closeSocket(fd)
	}
}
