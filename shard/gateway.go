package shard

import (
	"io"
	"runtime"
	"sync"
)

// Gateway is the only way between ordinary goroutines and the shards. It has a queue to and from each shard,
// and runs their errands and writes their logs on goroutines of its own.
type Gateway struct {
	posts   []*post
	errands []*lane
	bell    *doorbell
	logs    *logSink
	workers sync.WaitGroup
	closed  chan struct{}
}

// post is the way into one shard. The lock makes many goroutines one producer.
type post struct {
	sync.Mutex
	lane *lane
}

// NewGateway attaches a gateway to shards, none of which may have turned yet, and sends their logs to out.
func NewGateway(shards []*Shard, out io.Writer) (*Gateway, error) {
	bell, err := newDoorbell()
	if err != nil {
		return nil, err
	}
	logBell, err := newDoorbell()
	if err != nil {
		_ = bell.file.Close()
		return nil, err
	}
	g := &Gateway{bell: bell, logs: &logSink{out: out, bell: logBell}, closed: make(chan struct{})}
	for _, s := range shards {
		in := newLane(QueueLength, bell, s.Reactor)
		s.port.inbound = append(s.port.inbound, in)
		s.errands = newLane(QueueLength, s.Reactor, bell)
		s.Log = g.logs.attach(s.ID)
		g.posts = append(g.posts, &post{lane: in})
		g.errands = append(g.errands, s.errands)
	}
	g.workers.Go(func() { bell.serve(g.runErrands) })
	g.workers.Go(func() { logBell.serve(g.logs.write) })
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

// runErrands takes them one at a time, which bounds the garbage that large requests can make.
func (g *Gateway) runErrands() {
	for id, l := range g.errands {
		l.drain(func(e envelope) {
			e.message.(Errand).RunOffShard()
			g.post(id, e)
		})
	}
}

// Close writes the remaining logs and ends the gateway's goroutines. Call it once the shards have stopped turning,
// and before their reactors close: an errand may be reading a shard's buffer.
func (g *Gateway) Close() {
	close(g.closed)
	g.bell.stop()
	g.logs.bell.stop()
	g.workers.Wait()
}
