package conn

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"pandad/reactor"
)

func TestFramesOfAnySizeAreAnsweredInOrderWithinTheBudget(t *testing.T) {
	for seed := range uint64(20) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			r := newRig(t, seed, 10)
			streams := make([][]byte, 6)
			for i := range streams {
				for tag := range byte(40) {
					limit := []int{1, 100, 2 * idleBuffer, burstBuffer, huge}[r.Random().IntN(5)]
					streams[i] = append(streams[i], request(echo, tag, r.Random().IntN(limit))...)
				}
				r.dial(streams[i])
			}
			requests := r.server.shard.Memory.Requests
			r.await("all is sent", func() bool {
				if requests.Used() > requests.Limit()+3*huge {
					t.Fatalf("requests hold %d bytes", requests.Used())
				}
				return !slices.ContainsFunc(r.clients, func(c *client) bool { return c.Unsent() > 0 })
			})
			for i, c := range r.clients {
				r.expect(c, streams[i])
			}
		})
	}
}

func TestBadFrameClosesAfterEarlierReplies(t *testing.T) {
	r, good := newRig(t, 1, 10), request(echo, 1, 10)
	for _, bad := range [][]byte{request('?', 0, 0), framed(nil), {0xff, 0xff, 0xff, 0xff}, {0x7f, 0, 0, 0}} {
		c := r.dial(good, bad, good)
		r.await("it closes", func() bool { return c.closed })
		r.expect(c, good)
	}
}

func TestNoClientKeepsTheOverdraftFromOthers(t *testing.T) {
	large := request(echo, 1, huge)
	for name, hoard := range map[string]func(*rig){
		"stops in mid-frame": func(r *rig) { r.dial(large[:huge/2]) },
		"trickles": func(r *rig) {
			c := r.dial(large[:huge/2])
			for i := range 1000 {
				r.After(time.Duration(i)*stallTime/2, func() { c.Write([]byte{1}) })
			}
		},
		"parks a large frame":            func(r *rig) { r.dial(request(park, 1, huge)) },
		"queues one behind a long poll":  func(r *rig) { r.dial(request(park, 1, 0), large) },
		"queues one behind unread bytes": func(r *rig) { r.SocketBuffer = 8 << 10; r.dial(request(inflate, 1, 0), large).Pause() },
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t, 1, 10)
			hoard(r)
			r.RunFor(10 * stallTime)
			r.expectOpen(1)
			if r.server.overdrawer == nil {
				t.Fatal("the client has no overdraft")
			}
			r.expect(r.dial(large), large)
		})
	}
}

func TestStalledReadersAreClosedOnlyUnderPressure(t *testing.T) {
	r := newRig(t, 1, 10)
	r.SocketBuffer = 4 << 10
	slow := r.dial(request(inflate, 2, 0))
	slow.Pause()
	r.RunFor(10 * stallTime)
	slow.Resume()
	r.expect(slow, framed(make([]byte, 2<<14)))

	for range 5 {
		r.dial(request(inflate, 2, 0)).Pause()
	}
	r.RunFor(10 * stallTime)
	r.expectOpen(2) // slow, and the one whose reply fits in half of the account
}

func TestUnreadRepliesHoldBackAPipeline(t *testing.T) {
	r := newRig(t, 1, 10)
	r.SocketBuffer = 4 << 10
	stream := slices.Repeat(request(echo, 1, 3000), 200)
	c := r.dial(stream)
	c.Pause()
	r.RunFor(10 * stallTime)
	r.expectOpen(1)
	c.Resume()
	r.expect(c, stream)
}

func TestIdleConnectionIsClosed(t *testing.T) {
	r, ping, poll := newRig(t, 1, 10), request(echo, 1, 0), request(park, 1, 0)
	silent, active, parked := r.dial(), r.dial(), r.dial(poll)
	r.RunFor(idle / 2)
	active.Write(ping)
	r.RunFor(idle/2 + time.Second)
	if !silent.closed || active.closed {
		t.Fatalf("closed: the silent one %v, the active one %v", silent.closed, active.closed)
	}
	r.expect(parked, poll)
	r.RunFor(idle + time.Second)
	r.expectOpen(0)
}

func TestClientThatLeavesBehindLongPollsIsForgotten(t *testing.T) {
	r := newRig(t, 1, 10)
	r.dial(request(park, 1, 0), request(park, 2, 0)).Close()
	r.RunFor(time.Second)
	r.expectOpen(0)
}

func TestConnectionsBeyondTheLimitAreClosed(t *testing.T) {
	r, ping := newRig(t, 1, 1), request(echo, 1, 0)
	first := r.dial(ping)
	r.expect(first, ping)
	second := r.dial(ping)
	r.await("the second is closed", func() bool { return second.closed })
	r.expect(second, nil)
	first.Close()
	r.RunFor(time.Second)
	r.expect(r.dial(ping), ping)
}

func TestDrainAnswersWhatHasBegunAndCutsOffTheRest(t *testing.T) {
	r, poll := newRig(t, 1, 10), request(park, 1, 0)
	r.SocketBuffer = 4 << 10
	parked := r.dial(poll, request(echo, 1, 0))
	r.dial(request(inflate, 1, 0)).Pause()
	r.RunFor(time.Second)
	if !r.process.RunFlow(0, func(f *reactor.Flow) { r.server.AwaitDrained(f, time.Second) }) {
		t.Fatal("the drain did not end")
	}
	late := r.dial(poll)
	r.await("all are closed", func() bool { return parked.closed && late.closed && r.server.all.Len() == 0 })
	r.expect(parked, poll)
}
