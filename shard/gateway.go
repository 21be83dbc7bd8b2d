package shard

import (
	"io"
	"runtime"
	"sync"

	"go.uber.org/zap"
)

// computingAtOnce leaves the shards their places in Go's scheduler.
const computingAtOnce = 2

// Gateway is the only way between ordinary goroutines and the shards. It has a queue to and from each shard,
// and runs their errands and writes their logs on goroutines of its own.
type Gateway struct {
	posts   []*post
	bells   []*doorbell
	workers sync.WaitGroup
	closed  chan struct{}
}

// post is the way into one shard. The lock makes many goroutines one producer.
type post struct {
	sync.Mutex
	lane *lane
}

// NewGateway attaches a gateway to shards, none of which may have turned yet. It sends their logs to log, and their
// audit lines to audit, which may be nil.
func NewGateway(shards []*Shard, log, audit io.Writer) (*Gateway, error) {
	g := &Gateway{closed: make(chan struct{})}
	for range 4 {
		bell, err := newDoorbell()
		if err != nil {
			for _, made := range g.bells {
				_ = made.file.Close()
			}
			return nil, err
		}
		g.bells = append(g.bells, bell)
	}
	errandBell, loginBell, detachedBell, logs := g.bells[0], g.bells[1], g.bells[2], &logSink{out: log, bell: g.bells[3]}
	var errands, logins, detached []*lane
	for _, s := range shards {
		in := newLane(QueueLength, errandBell, s.Reactor)
		s.port.inbound = append(s.port.inbound, in)
		s.errands, s.logins = newLane(QueueLength, s.Reactor, errandBell), newLane(QueueLength, s.Reactor, loginBell)
		s.detached = newLane(QueueLength, s.Reactor, detachedBell)
		detached = append(detached, s.detached)
		if s.Log = NewLogger(logs.attach(s.ID, "log", log)).With(zap.Int("shard", s.ID)); audit != nil {
			s.Audit, s.AuditChanges = logs.attach(s.ID, "audit", audit), logs.attach(s.ID, "audit", audit)
		}
		g.posts, errands, logins = append(g.posts, &post{lane: in}), append(errands, s.errands), append(logins, s.logins)
	}
	g.workers.Go(func() { errandBell.serve(func() { g.run(errands) }) })
	g.workers.Go(func() { loginBell.serve(func() { g.run(logins) }) })
	places := map[Load]chan struct{}{Computes: make(chan struct{}, computingAtOnce), Bulky: make(chan struct{}, 1)}
	g.workers.Go(func() { detachedBell.serve(func() { g.detach(detached, places) }) })
	g.workers.Go(func() { logs.bell.serve(logs.write) })
	return g, nil
}

// Post runs task on a shard. It waits while that shard's queue is full, unless the gateway closes.
func (g *Gateway) Post(shard int, task func()) { g.post(shard, envelope{message: MessageFunc(task)}) }

func (g *Gateway) post(shard int, e envelope) {
	p := g.posts[shard]
	p.Lock()
	defer p.Unlock()
	for !p.lane.queue.push(e) {
		select {
		case <-g.closed:
			return
		default:
			runtime.Gosched()
		}
	}
	p.lane.flush()
}

// run takes errands one at a time, which bounds the garbage that large requests can make, and the CPU that logins can take.
func (g *Gateway) run(lanes []*lane) {
	for id, l := range lanes {
		l.drain(func(e envelope) {
			e.message.(Errand).RunOffShard()
			g.post(id, e)
		})
	}
}

func (g *Gateway) detach(lanes []*lane, places map[Load]chan struct{}) {
	for id, l := range lanes {
		l.drain(func(e envelope) {
			g.workers.Go(func() {
				errand := e.message.(*flowErrand)
				if place := places[errand.load]; place != nil {
					place <- struct{}{}
					defer func() { <-place }()
				}
				errand.RunOffShard()
				g.post(id, e)
			})
		})
	}
}

// Close writes the remaining logs and ends the gateway's goroutines. Call it once the shards have stopped turning,
// and before their reactors close: an errand may be reading a shard's buffer.
func (g *Gateway) Close() {
	close(g.closed)
	for _, bell := range g.bells {
		bell.stop()
	}
	g.workers.Wait()
}
