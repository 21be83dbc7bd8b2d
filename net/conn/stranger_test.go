package conn

import (
	"bytes"
	"crypto/tls"
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"pandad/net/tunnel"
	"pandad/reactor"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestAStrangerHasOnlySoLongHoweverItTalks(t *testing.T) {
	r := newRig(t, 1, 10)
	r.needsLogin = true
	silent, trickling := r.dial(), r.dial()
	for i, b := range request(login, 1, 100) {
		r.After(time.Duration(i)*loginTime/10, func() { trickling.Write([]byte{b}) })
	}
	stream := slices.Concat(request(login, 1, 0), request(echo, 2, huge))
	eager, early := r.dial(stream), r.dial(request(echo, 1, 0))
	r.expect(eager, stream)
	r.RunUntil(loginTime/2, func() bool { return false })
	check.Equal(t, "closed at half time", []bool{silent.closed, trickling.closed, early.closed}, []bool{false, false, true})
	r.RunUntil(loginTime*6/10, func() bool { return false })
	check.Equal(t, "closed", []bool{silent.closed, trickling.closed, eager.closed}, []bool{true, true, false})
}

func TestStrangersCannotKeepOthersOut(t *testing.T) {
	r, hello := newRig(t, 1, 5), request(login, 1, 0)
	r.needsLogin = true
	known := r.dial(hello)
	r.expect(known, hello)
	for range 20 {
		r.dial()
	}
	r.RunUntil(loginTime/10, func() bool { return false })
	r.expect(r.dial(hello), hello)
	r.RunUntil(loginTime/10, func() bool { return false })
	r.expectOpen(5)
	check.Equal(t, "the one that had logged in is closed", known.closed, false)
}

func TestADelayedFrameTakesNoMemoryAndOutlivesItsSender(t *testing.T) {
	r := newRig(t, 1, 10)
	r.openAt = r.server.shard.Now() + time.Second
	large, small := request(echo, 1, huge), request(echo, 2, 10)
	first, second := r.dial(large), r.dial(small)
	second.Close()
	r.RunUntil(time.Second/2, func() bool { return false })
	check.Equal(t, "memory of requests", r.server.shard.Memory.Requests.Used(), 0)
	check.Equal(t, "frames served", r.served, 0)
	r.expect(first, large)
	check.Equal(t, "frames served", r.served, 2)
}

func (r *rig) useTLS() *tls.Config {
	files := harness.NewCertificates(r.t)
	own, err := tls.LoadX509KeyPair(files.Cert, files.Key)
	check.NoError(r.t, err)
	r.doors[0].TLS = &tls.Config{Certificates: []tls.Certificate{own}, SessionTicketsDisabled: true, DynamicRecordSizingDisabled: true}
	config := files.Config(r.t, harness.User{})
	config.ServerName = "localhost"
	return config
}

// dialTLS sends stream together with the handshake's last flight.
func (r *rig) dialTLS(config *tls.Config, stream []byte) *client {
	c, session, shaken := &client{}, tunnel.Client(config), false
	plain := make([]byte, tunnel.MaxRecord)
	take := func(data []byte) {
		if !shaken {
			output, done, err := session.Step(data)
			if check.NoError(r.t, err); done {
				sealed, _ := session.Seal(make([]byte, tunnel.Room(len(stream))), [][]byte{stream}, len(stream))
				output, shaken = append(output, sealed...), true
			}
			c.Write(output)
			return
		}
		session.Feed(data)
		for n := 1; n > 0; c.received = append(c.received, plain[:n]...) {
			n, _ = session.Open(plain)
		}
	}
	c.Conn = r.process.Dial(take, func() { c.closed = true })
	r.clients = append(r.clients, c)
	take(nil)
	return c
}

func TestFramesOfAnySizePassThroughTLS(t *testing.T) {
	for seed := range uint64(6) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRig(t, seed, 10)
			config, streams := r.useTLS(), make([][]byte, 4)
			for i := range streams {
				for tag := range byte(30) {
					limit := []int{1, 100, 2 * idleBuffer, burstBuffer, huge}[r.Random().IntN(5)]
					streams[i] = append(streams[i], request(echo, tag, r.Random().IntN(limit))...)
				}
				r.dialTLS(config, streams[i])
			}
			for i, c := range r.clients {
				r.expect(c, streams[i])
			}
			r.dialTLS(config, streams[0]) // it is reset in mid-stream, and must leave nothing behind
			r.await("it has begun", func() bool { return len(r.clients[4].received) > 0 })
		})
	}
}

func TestADelayedTLSConnectionKeepsLittle(t *testing.T) {
	r := newRig(t, 1, 10)
	stream := slices.Repeat(request(echo, 1, 100<<10), 3)
	c := r.dialTLS(r.useTLS(), stream)
	r.await("a frame is served", func() bool { return r.served > 0 })
	r.openAt = r.server.shard.Now() + time.Second
	r.RunUntil(time.Second/2, func() bool { return false })
	if used := r.server.shard.Memory.Requests.Used(); used > burstBuffer {
		t.Errorf("it holds %d bytes", used)
	}
	r.expect(c, stream)
}

func TestStalledHandshakesMakeWayAndPlainTextIsRefused(t *testing.T) {
	r := newRig(t, 1, 1000)
	config, hello := r.useTLS(), request(echo, 1, 0)
	plain := r.dial(bytes.Repeat(hello, 3))
	for range maxHandshakes / 4 {
		r.dial([]byte{22, 3, 1})
	}
	r.RunUntil(stallTime/10, func() bool { return false })
	check.Equal(t, "plain text is refused", plain.closed, true)
	waiting := r.dialTLS(config, hello)
	r.RunUntil(stallTime, func() bool { return false })
	check.Equal(t, "handshakes that wait", r.server.handshakes.waiting, 1)
	if !r.RunUntil(loginTime-stallTime*3/2, func() bool { return len(waiting.received) > 0 }) {
		t.Error("it had to wait for the others' time-out")
	}
}

func TestAddressesTakeTurns(t *testing.T) {
	r, gate := newRig(t, 1, 1), newFairGate(2, 2)
	flood, other := netip.MustParseAddr("10.0.0.1"), netip.MustParseAddr("10.0.0.2")
	var order []netip.Addr
	for _, from := range append(slices.Repeat([]netip.Addr{flood}, 50), other) {
		r.server.shard.Control.Go(func(f *reactor.Flow) {
			gate.awaitEnter(f, from, func() bool { return true })
			order = append(order, from)
			f.AwaitDelay(10 * time.Millisecond)
			gate.leave(from)
		})
	}
	r.await("all have passed", func() bool { return len(order) == 51 && len(gate.byAddress) == 0 })
	check.Equal(t, "the other's place", slices.Index(order, other), 2)
}
