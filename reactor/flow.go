package reactor

import (
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"
)

// Flow is a coroutine for long, rare work that reads best from top to bottom. It runs in its group on the
// reactor's thread and waits only in its Await methods. Closing the reactor unwinds it, running its defers.
type Flow struct {
	group     *Group
	resume    func() (struct{}, bool)
	stop      func()
	yield     func(struct{}) bool
	link      Link[Flow]
	op        Op
	timer     Timer
	scheduled bool
	completed bool
}

// unwinding is the panic that ends a flow whose reactor closes.
type unwinding struct{}

// Go starts body as a flow of g. It first runs after the caller has returned.
func (g *Group) Go(body func(*Flow)) *Flow {
	f := &Flow{group: g}
	f.timer.Task = TaskFunc(f.Wake)
	f.resume, f.stop = iter.Pull(func(yield func(struct{}) bool) {
		defer f.finish()
		f.yield = yield
		g.labelGoroutine()
		body(f)
	})
	g.reactor.flows.PushBack(&f.link, f)
	f.Wake()
	return f
}

func (f *Flow) finish() {
	f.group.reactor.flows.Remove(&f.link)
	switch cause := recover().(type) {
	case nil, unwinding:
	default:
		// The panic resurfaces in the loop, which has lost this stack.
		panic(fmt.Sprintf("%v\n\nin a flow of group %s:\n%s", cause, f.group.Name, debug.Stack()))
	}
}

func (f *Flow) unwind() {
	f.group.reactor.flows.Remove(&f.link)
	f.stop()
}

// Wake makes the flow run again. Waits check their condition in a loop, so a needless Wake is harmless.
func (f *Flow) Wake() {
	if !f.scheduled && f.link.Linked() {
		f.scheduled = true
		f.group.Schedule((*flowStep)(f))
	}
}

// flowStep keeps the loop's callbacks out of Flow's own methods.
type flowStep Flow

func (s *flowStep) Run() {
	s.scheduled = false
	s.resume()
}

func (s *flowStep) OnComplete(*Op) {
	s.completed = true
	(*Flow)(s).Wake()
}

// Waker returns a task that calls Wake.
func (f *Flow) Waker() Task { return f.timer.Task }

// AwaitWake suspends the flow until Wake.
func (f *Flow) AwaitWake() {
	if !f.yield(struct{}{}) {
		panic(unwinding{})
	}
}

// Await runs op and returns it completed. The result is valid until the flow's next Await.
func (f *Flow) Await(op Op) *Op { return f.AwaitVia(f.group.reactor.Submit, op) }

// AwaitVia is Await for an op that submit starts in the reactor's place.
func (f *Flow) AwaitVia(submit func(*Op), op Op) *Op {
	if !f.link.Linked() {
		panic(unwinding{}) // a deferred call must not touch an op that the back end may still hold
	}
	f.op, f.completed = op, false
	f.op.Handler = (*flowStep)(f)
	submit(&f.op)
	for !f.completed {
		f.AwaitWake()
	}
	return &f.op
}

// AwaitDelay suspends the flow for delay.
func (f *Flow) AwaitDelay(delay time.Duration) {
	f.group.reactor.Arm(&f.timer, delay)
	for f.timer.Armed() {
		f.AwaitWake()
	}
}

// AwaitWakeWithin suspends the flow until Wake, or for limit.
func (f *Flow) AwaitWakeWithin(limit time.Duration) {
	f.group.reactor.Arm(&f.timer, limit)
	f.AwaitWake()
	f.group.reactor.Disarm(&f.timer)
}

// AwaitTurn lets other work run if the flow has used up its Slice. Long computations call it as they go.
func (f *Flow) AwaitTurn() {
	r := f.group.reactor
	if r.backend.Now()-r.groups.started >= Slice {
		f.Wake()
		f.AwaitWake()
	}
}

// Job is work for a Crew.
type Job interface {
	Work(f *Flow)
}

// JobFunc makes a function a Job.
type JobFunc func(*Flow)

// Work calls j.
func (j JobFunc) Work(f *Flow) { j(f) }

// Crew runs jobs in order of arrival on a bounded number of flows. It keeps its flows, so a job allocates nothing.
// Jobs beyond the bound wait in a queue, which callers limit by queueing each of their objects at most once.
type Crew struct {
	group     *Group
	unstarted int
	idle      []*Flow
	jobs      Queue[Job]
}

// NewCrew returns a crew that runs up to size jobs at a time.
func (g *Group) NewCrew(size int) *Crew { return &Crew{group: g, unstarted: size} }

// Add queues job.
func (c *Crew) Add(job Job) {
	c.jobs.Push(job)
	if last := len(c.idle) - 1; last >= 0 {
		c.idle[last].Wake()
		c.idle = c.idle[:last]
	} else if c.unstarted > 0 {
		c.unstarted--
		c.group.Go(c.serve)
	}
}

func (c *Crew) serve(f *Flow) {
	for {
		for c.jobs.Len() > 0 {
			c.jobs.Pop().Work(f)
			f.AwaitTurn()
		}
		c.idle = append(c.idle, f)
		for slices.Contains(c.idle, f) {
			f.AwaitWake()
		}
	}
}

// Gate lets a bounded number of flows through at a time, in order of arrival.
type Gate struct {
	// Free is how many more may enter.
	Free              int
	waiting           Queue[*Flow]
	arrived, admitted uint64
}

// AwaitEnter returns when it is the flow's turn, which lasts until Leave.
func (g *Gate) AwaitEnter(f *Flow) {
	if g.Free > 0 {
		g.Free--
		return
	}
	g.arrived++
	g.waiting.Push(f)
	for ticket := g.arrived; g.admitted < ticket; {
		f.AwaitWake()
	}
}

// Leave passes the turn on.
func (g *Gate) Leave() {
	if g.waiting.Len() == 0 {
		g.Free++
		return
	}
	g.admitted++
	g.waiting.Pop().Wake()
}
