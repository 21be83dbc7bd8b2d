package sim_test

import (
	"errors"
	"fmt"
	"syscall"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

// hosts is two processes in one world, on the hosts a and b.
type hosts struct {
	a, b     *rig
	listener reactor.FD // b's
}

func newHosts(a *rig) hosts {
	b := &rig{T: a.T, world: a.world, disk: a.world.NewDisk()}
	b.process = b.disk.Start(2)
	a.Cleanup(b.process.Kill)
	a.process.Listen("a:1")
	return hosts{a, b, b.process.Listen("b:1")}
}

var connectToB = reactor.Op{Kind: reactor.Connect, Path: "b:1"}

func (h hosts) connect() (atA, atB reactor.FD) {
	return reactor.FD(h.a.do(connectToB).N), reactor.FD(h.b.do(reactor.Op{Kind: reactor.Accept, FD: h.listener}).N)
}

func (r *rig) receive(fd reactor.FD) *call {
	return r.submitOn(1, reactor.Op{Kind: reactor.Recv, FD: fd, Buf: r.filled(block, 0)})
}

func (r *rig) sendByte(fd reactor.FD) {
	r.do(reactor.Op{Kind: reactor.Send, FD: fd, Vec: [][]byte{r.filled(block, 'a')[:1]}})
}

// after lets a minute pass and describes what has become of c.
func (r *rig) after(c *call) string {
	if r.world.RunFor(time.Minute); !c.done {
		return "waits"
	}
	return fmt.Sprint(c.N, " ", c.Err)
}

const wasReset = "0 connection reset by peer"

func TestProcessesExchangeAStream(t *testing.T) {
	h := newHosts(newRig(t, 1))
	h.a.world.SocketBuffer = 1000
	atA, atB := h.connect()
	sent, received := 0, 0
	for range 100 {
		sent += h.a.do(h.a.write(reactor.Send, atA, 0, 1, 'a')).N
		received += h.b.await(h.b.receive(atB)).N
	}
	h.a.process.Reactors[0].Backend().CloseSocket(atA)
	for n := -1; n != 0; received += n {
		n = h.b.await(h.b.receive(atB)).N
	}
	if received != sent {
		t.Errorf("received %d bytes of %d", received, sent)
	}
}

func TestConnectFails(t *testing.T) {
	for name, test := range map[string]struct {
		spoil func(hosts)
		want  error
	}{
		"dead":     {func(h hosts) { h.b.process.Kill() }, syscall.ECONNREFUSED},
		"cut":      {func(h hosts) { h.a.world.Link("a", "b").Cut() }, syscall.ETIMEDOUT},
		"cut back": {func(h hosts) { h.a.world.Link("b", "a").Cut() }, syscall.ETIMEDOUT},
		"slow":     {func(h hosts) { h.a.world.Link("a", "b").Delay = sim.Delay{Min: time.Hour, Max: time.Hour} }, syscall.ETIMEDOUT},
	} {
		h := newHosts(newRig(t, 1))
		test.spoil(h)
		if err := h.a.try(connectToB); !errors.Is(err, test.want) || h.a.world.Now() > 2*reactor.ConnectTimeout {
			t.Errorf("%s: %v after %v", name, err, h.a.world.Now())
		}
	}
}

func TestCutHoldsOneDirectionBack(t *testing.T) {
	wantOutcomes(t, []string{"waits, 1 <nil>, " + wasReset, "waits, 1 <nil>, 1 <nil>"}, func(r *rig) string {
		h := newHosts(r)
		atA, atB := h.connect()
		r.world.Link("a", "b").Cut()
		h.a.sendByte(atA)
		h.b.sendByte(atB)
		held := h.b.receive(atB)
		during := r.after(held) + ", " + r.after(h.a.receive(atA))
		r.world.Link("a", "b").Heal()
		return during + ", " + r.after(held)
	})
}

func TestPowerLossMayGoUnnoticedUntilASend(t *testing.T) {
	wantOutcomes(t, []string{"0 <nil>", wasReset, "later " + wasReset}, func(r *rig) string {
		h := newHosts(r)
		atA, _ := h.connect()
		receive := r.receive(atA)
		h.b.disk.PowerLoss(sim.KeepNone)
		if result := r.after(receive); receive.done {
			return result
		}
		r.sendByte(atA)
		return "later " + r.after(receive)
	})
}

func TestPauseStallAndClockError(t *testing.T) {
	r := newRig(t, 1)
	r.process.Pause()
	c := r.submit(reactor.Op{Kind: reactor.FreeSpace})
	if r.after(c); c.done {
		t.Error("a paused process ran")
	}
	r.process.Resume()
	r.await(c)

	r.disk.Stall(90 * time.Second)
	c = r.submit(reactor.Op{Kind: reactor.FreeSpace})
	if r.after(c); c.done {
		t.Error("a stalled disk answered")
	}
	r.await(c)

	r.process.ClockError = -time.Hour
	if behind := r.world.WallTime().Sub(r.process.Reactors[0].Backend().WallTime()); behind != time.Hour {
		t.Errorf("the clock is %v behind", behind)
	}
}
