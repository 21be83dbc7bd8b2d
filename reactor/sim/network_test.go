package sim_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"syscall"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

// peer is both ends of a connection.
type peer struct {
	*sim.Conn
	fd        reactor.FD
	received  []byte
	fragments int
	closes    int
}

func (r *rig) dial() *peer {
	p := &peer{}
	p.Conn = r.process.Dial(func(data []byte) {
		p.received = append(p.received, data...)
		p.fragments++
	}, func() { p.closes++ })
	return p
}

func (r *rig) connect() *peer {
	p := r.dial()
	p.fd = reactor.FD(r.do(reactor.Op{Kind: reactor.Accept, FD: r.process.Listener}).N)
	return p
}

// echo sends size bytes through a flow on the shard that did not accept them.
func (r *rig) echo(size int) (p *peer, shortSends int) {
	p, buffer, message := r.connect(), r.filled(block, 0), make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(message)
	p.Write(message)
	r.process.RunFlow(1, func(f *reactor.Flow) {
		for left := size; left > 0; {
			unsent := buffer[:f.Await(reactor.Op{Kind: reactor.Recv, FD: p.fd, Buf: buffer}).N]
			for left -= len(unsent); len(unsent) > 0; {
				half := len(unsent) / 2
				unsent = unsent[f.Await(reactor.Op{Kind: reactor.Send, FD: p.fd, Vec: [][]byte{unsent[:half], unsent[half:]}}).N:]
				shortSends += min(1, len(unsent))
			}
		}
		r.process.Reactors[1].Backend().CloseSocket(p.fd)
	})
	r.world.RunFor(time.Second)
	if !bytes.Equal(p.received, message) || p.closes != 1 {
		r.Fatalf("%d of %d bytes came back, and %d closes", len(p.received), size, p.closes)
	}
	return p, shortSends
}

func TestStreamsArriveWholeInFragments(t *testing.T) {
	if p, shortSends := newRig(t, 1).echo(1 << 20); p.fragments < 50 || shortSends == 0 {
		t.Errorf("%d fragments and %d short sends", p.fragments, shortSends)
	}
}

func TestFullSocketsHoldBothSidesBack(t *testing.T) {
	r := newRig(t, 1)
	r.world.SocketBuffer = 1000
	p := r.connect()
	p.Pause()
	p.Write(make([]byte, 1500))
	for taken := 0; taken < 1000; {
		taken += r.do(r.write(reactor.Send, p.fd, 0, 1, 'a')).N
	}
	blocked := r.submit(r.write(reactor.Send, p.fd, 0, 1, 'b'))
	r.world.RunFor(time.Minute)
	if blocked.done || p.Unsent() != 500 || len(p.received) != 0 {
		t.Fatalf("send done: %v, unsent: %d, received: %d", blocked.done, p.Unsent(), len(p.received))
	}
	p.Resume()
	r.await(blocked)
	r.world.RunFor(time.Second)
	if len(p.received) != 1000+blocked.N {
		t.Errorf("received %d bytes of %d", len(p.received), 1000+blocked.N)
	}
}

func TestEndsOfAStream(t *testing.T) {
	for name, test := range map[string]struct {
		end  func(*rig, *peer)
		want error
	}{
		"close":    {func(_ *rig, p *peer) { p.Close() }, nil},
		"reset":    {func(_ *rig, p *peer) { p.Reset() }, syscall.ECONNRESET},
		"shutdown": {func(r *rig, p *peer) { r.process.Reactors[0].Backend().ShutdownSocket(p.fd) }, nil},
	} {
		r := newRig(t, 1)
		p := r.connect()
		receive := r.submit(reactor.Op{Kind: reactor.Recv, FD: p.fd, Buf: r.filled(block, 0)})
		r.world.RunFor(time.Second)
		test.end(r, p)
		if r.await(receive); receive.N != 0 || !errors.Is(receive.Err, test.want) {
			t.Errorf("%s: Recv gave %d, %v", name, receive.N, receive.Err)
		}
		_ = r.try(r.write(reactor.Send, p.fd, 0, 1, 'a')) // it takes a send to learn of a close
		r.world.RunFor(time.Second)
		if err := r.try(r.write(reactor.Send, p.fd, 0, 1, 'a')); !errors.Is(err, syscall.EPIPE) || len(p.received) > 0 {
			t.Errorf("%s: Send gave %v, and %d bytes arrived", name, err, len(p.received))
		}
	}
}

func TestDeadProcessClosesAndRefusesConnections(t *testing.T) {
	r := newRig(t, 1)
	accepted, waiting := r.connect(), r.dial()
	r.world.RunFor(time.Second)
	r.process.Kill()
	late := r.dial()
	r.world.RunFor(time.Second)
	if accepted.closes != 1 || waiting.closes != 1 || late.closes != 1 {
		t.Errorf("closes: accepted %d, waiting %d, late %d", accepted.closes, waiting.closes, late.closes)
	}
}
