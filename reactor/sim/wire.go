package sim

import (
	"strings"
	"syscall"

	"pandad/reactor"
)

// Listen returns a further listener, which a Connect to address, such as "n1:33145", reaches.
// It also puts the process on that host, for the links that its own connections take.
func (p *Process) Listen(address string) reactor.FD {
	if taken := p.world.listeners[address]; taken != nil && !taken.ended {
		violation("%s is in use", address)
	}
	l := &listener{}
	p.world.listeners[address], p.host = l, hostOf(address)
	return p.open(l)
}

func hostOf(address string) string {
	host, _, _ := strings.Cut(address, ":")
	return host
}

func (p *Process) connect(r *request) {
	w, host := p.world, hostOf(r.op.Path)
	out, back := w.Link(p.host, host), w.Link(host, p.host)
	deadline := w.now + reactor.ConnectTimeout
	r.release = func() {}
	r.run = func() {
		switch l := w.listeners[r.op.Path]; {
		case w.now >= deadline:
			r.complete(syscall.ETIMEDOUT)
		case out.cut || back.cut:
			w.schedule(&r.event, deadline)
		case l == nil || l.ended:
			r.complete(syscall.ECONNREFUSED)
		default:
			near, far := &socket{world: w}, &socket{world: w}
			there, home := newWire(near, far, out), newWire(far, near, back)
			there.back, home.back = home, there
			r.op.N = int(p.open(near))
			r.complete(nil)
			l.admit(far)
		}
	}
	w.schedule(&r.event, min(deadline, w.now+out.travelTime()+back.travelTime()))
}

// silence makes some of the process's connections to others end without a word.
func (p *Process) silence() {
	for _, d := range p.descriptors {
		if s, ok := d.(*socket); ok {
			if w, ok := s.carrier.(*wire); ok {
				w.silent = !p.world.oneIn(4)
			}
		}
	}
}

// wire is one direction of a connection between two processes.
type wire struct {
	arrival  event
	from, to *socket
	link     *Link
	back     *wire
	held     bool // by a cut of the link
	silent   bool // from has lost power, and nothing has been sent to it since
}

func newWire(from, to *socket, link *Link) *wire {
	w := &wire{from: from, to: to, link: link}
	w.arrival.run, from.carrier = w.arrive, w
	return w
}

func (w *wire) transmitSoon() { w.back.depart() }

func (w *wire) deliverSoon() {
	if w.from.ended { // bytes that wait for room at from will never get it
		w.back.depart()
	}
	w.depart()
}

func (w *wire) depart() {
	if w.hasNews() && !w.held && !w.arrival.scheduled() {
		w.link.world.schedule(&w.arrival, w.link.world.now+w.link.travelTime())
	}
}

func (w *wire) hasNews() bool {
	return !w.silent && (w.from.sent.Len() > 0 || w.from.reset && !w.to.reset || w.from.ended && !w.to.eof && !w.to.ended)
}

func (w *wire) arrive() {
	world, from, to := w.link.world, w.from, w.to
	room := world.SocketBuffer - to.received.Len()
	switch {
	case !w.hasNews():
	case w.link.cut:
		w.held, w.link.held = true, append(w.link.held, w)
	case from.reset:
		to.abort()
	case from.sent.Len() == 0:
		to.eof = true
		to.unblock(&to.recv)
	case to.ended:
		from.sent.Reset()
		w.back.silent = false
		to.abort()
	case room > 0:
		to.received.Write(from.sent.Next(world.fragment(min(room, from.sent.Len()))))
		to.unblock(&to.recv)
		from.unblock(&from.send)
		if w.hasNews() { // the rest is right behind, so the link's delay does not count again
			world.schedule(&w.arrival, world.now+world.draw(world.Network))
		}
	}
}
