package group

import (
	"encoding/binary"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
)

// phase only ever advances: after any setback a new coordinator takes over.
type phase uint8

const (
	unloaded phase = iota
	loading
	// readOnly follows the load while the log takes no appends. No timer runs in it.
	readOnly
	leading
	resigned
)

// coordinator is one term as the leader of one partition.
type coordinator struct {
	*Service
	index int32
	log   *partition.Partition
	phase phase
	// wary says that the last term ended with a refused append.
	wary bool

	groups table[string, *group]
	// pending has the offsets of open transactions, by producer id. pendingCounts has them by key, and by group alone.
	pending       table[int64, []*pendingBatch]
	pendingCounts map[key]pendingCount
	// bytes estimates the memory that the groups take.
	bytes  int
	writer writer

	// waiting calls have not run yet, parked ones wait for other members, and answered ones for the end of the
	// current step. All are bounded by the requests that connections have in progress.
	waiting  reactor.Queue[*Call]
	parked   reactor.List[Call]
	answered []*Call
	timers   reactor.List[timer]

	sweepQueued, expiryDue bool
}

func newCoordinator(s *Service, index int32) *coordinator {
	return &coordinator{Service: s, index: index}
}

func (c *coordinator) image() *cluster.Image { return c.node.Image() }

func (c *coordinator) settingsOf(g *group) *settings.Group { return c.node.GroupSettings(g.id) }

func (c *coordinator) receive(call *Call) {
	c.waiting.Push(call)
	if c.phase == unloaded && c.waiting.Len() == 1 {
		c.shard.Control.Go(c.awaitLoad)
	}
	c.serveWaiting()
}

func (c *coordinator) serveWaiting() {
	for c.waiting.Len() > 0 && (c.phase == leading || c.phase == readOnly) && !c.writer.backlogged() {
		c.serve(c.waiting.Pop())
		c.settle()
	}
}

func (c *coordinator) serve(call *Call) {
	call.answered, call.AnswerBytes = false, 0
	if c.phase == readOnly && mayWrite(call.Operation) {
		c.answer(call, cluster.Refuse(kerr.CoordinatorNotAvailable, "%s takes no writes: the disk may be full.", cluster.OffsetsTopic))
		return
	}
	switch why := call.Operation.run(c, call); {
	case call.slot == nil && !call.answered:
		c.answer(call, why)
	case call.slot != nil && c.parkable[call]:
		c.turnAway(call.slot, kerr.NotCoordinator)
	}
}

func mayWrite(op Operation) bool {
	switch op.(type) {
	case *Heartbeat, *FetchOffsets, *Describe, *DescribeConsumers, *List:
		return false
	}
	return true
}

// answer sends call back, refused if there is a reason, once this step's records and all before them are durable.
func (c *coordinator) answer(call *Call, why *Refusal) {
	if why != nil {
		call.Operation.Refuse(why)
	}
	call.answered = true
	c.answered = append(c.answered, call)
}

// park leaves call in slot. One that is there already is from a client that has given up on it.
func (c *coordinator) park(call *Call, slot **Call) {
	c.turnAway(slot, kerr.RebalanceInProgress)
	*slot, call.slot = call, slot
	c.parked.PushBack(&call.link, call)
}

// unpark empties slot, and returns the call that was in it, if any.
func (c *coordinator) unpark(slot **Call) *Call {
	call := *slot
	if call != nil {
		*slot, call.slot = nil, nil
		c.parked.Remove(&call.link)
	}
	return call
}

func (c *coordinator) turnAway(slot **Call, code *kerr.Error) {
	if call := c.unpark(slot); call != nil {
		c.answer(call, plainly(code))
	}
}

// resign ends the term between two steps. Batches that were appended still answer their calls; dismiss gets all others.
func (c *coordinator) resign(dismiss func(*Call)) {
	c.phase = resigned
	for t := c.timers.Front(); t != nil; t = c.timers.Front() {
		c.disarm(t)
	}
	c.writer.abandon(dismiss)
	for call := c.parked.Front(); call != nil; call = c.parked.Front() {
		dismiss(c.unpark(call.slot))
	}
	for c.waiting.Len() > 0 {
		dismiss(c.waiting.Pop())
	}
}

// timer runs fire as a step of its coordinator.
type timer struct {
	reactor.Timer
	fire        func()
	coordinator *coordinator
	link        reactor.Link[timer]
}

func (c *coordinator) arm(t *timer, delay time.Duration) {
	if c.phase == leading {
		t.Task, t.coordinator = t, c
		c.timers.PushBack(&t.link, t)
		c.shard.Arm(&t.Timer, delay)
	}
}

func (c *coordinator) disarm(timers ...*timer) {
	for _, t := range timers {
		c.timers.Remove(&t.link)
		c.shard.Disarm(&t.Timer)
	}
}

func (t *timer) Run() {
	t.coordinator.timers.Remove(&t.link)
	t.fire()
	t.coordinator.settle()
}

func millis(count int32) time.Duration { return time.Duration(count) * time.Millisecond }

// offload runs work, which may use only immutable data and its own, off the shard, and then finish as a step.
func (c *coordinator) offload(work, finish func()) { c.shard.Offload(&errand{c, work, finish}, 0) }

type errand struct {
	coordinator  *coordinator
	work, finish func()
}

func (e *errand) RunOffShard() { e.work() }

func (e *errand) Deliver(shard.Step) {
	if e.coordinator.phase == leading {
		e.finish()
		e.coordinator.settle()
	}
}

func (c *coordinator) randomID() (id [16]byte) {
	binary.BigEndian.PutUint64(id[:], c.shard.Random().Uint64())
	binary.BigEndian.PutUint64(id[8:], c.shard.Random().Uint64())
	return id
}
