package txn

import (
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/partition"
	"pandad/reactor"
	"pandad/replica"
	"pandad/storage/record"
)

const (
	// reloadPause follows a refused append or read, so that a lasting fault does not keep a core loading.
	reloadPause = 250 * time.Millisecond
	// maxWaiting bounds the questions that wait for a load. Their partitions ask again.
	maxWaiting = 4096

	// An id counts idBytes, besides its name, against a shard's budget. Beyond that, those unused for evictAfter go.
	// The members of transactions may take as much again.
	idBytes     = 768
	memberBytes = 64
	minBudget   = 16 << 20
	evictAfter  = time.Hour
)

// coordinator is one term as the leader of one partition. After any setback a new one takes over.
type coordinator struct {
	*Service
	address replica.Address
	log     *partition.Partition

	loading, leading, resigned bool
	loadAt                     time.Duration
	// waiting run once the load has ended, either way.
	waiting []func()

	byID       map[string]*transaction
	byProducer map[int64]*transaction
	// byUse has all ids, the longest unused first, and open those whose transaction has not ended.
	byUse, open reactor.List[transaction]
	writer
}

func (s *Service) gain(index int32, pause time.Duration) {
	c := &coordinator{
		Service: s, address: replica.Address{Topic: s.topic.ID, Partition: index}, loadAt: s.shard.Now() + pause,
		byID: map[string]*transaction{}, byProducer: map[int64]*transaction{},
	}
	s.coordinators[index] = c
	s.loader.Add(reactor.JobFunc(c.awaitLoad))
}

// afterLoad has the load begin now, rather than in its turn.
func (c *coordinator) afterLoad(then func()) {
	if c.waiting = append(c.waiting, then); len(c.waiting) == 1 && !c.loading {
		c.shard.Control.Go(c.awaitLoad)
	}
}

func (c *coordinator) serve(k *call) {
	switch {
	case c.resigned:
		k.finish(kerr.NotCoordinator)
	case c.leading:
		k.run(c, k)
	default:
		c.afterLoad(func() { c.serve(k) })
	}
}

func (c *coordinator) awaitLoad(f *reactor.Flow) {
	if c.loading {
		return
	}
	if c.loading = true; c.loadAt > c.shard.Now() {
		f.AwaitDelay(c.loadAt - c.shard.Now())
	}
	if c.resigned {
		return
	}
	c.log = c.node.Partition(c.topic, c.address.Partition)
	switch code := c.log.AwaitReplay(f, func() bool { return !c.resigned }, c.replay); {
	case c.resigned:
	case code != nil:
		c.startOver(time.Second)
	default:
		c.leading = true
		for t := c.byUse.Front(); t != nil; t = t.useLink.Next() {
			t.resume()
		}
		c.endWaiting()
	}
}

func (c *coordinator) endWaiting() {
	for _, then := range c.waiting {
		then()
	}
	c.waiting = nil
}

func (c *coordinator) replay(_ record.Batch, r record.Record) {
	key := kbin.Reader{Src: r.Key}
	kind, id := key.Int16(), key.String()
	if kind != keyKind || c.resigned {
		return
	}
	if old := c.byID[id]; old != nil {
		old.forget()
	}
	if r.Value == nil {
		return
	}
	if s, err := readState(r.Value); err == nil {
		c.add(id, s)
	} else {
		c.shard.Log.Error("skipping a malformed record of a transaction", zap.Int32("partition", c.address.Partition), zap.Int64("offset", r.Offset))
	}
}

func (c *coordinator) add(id string, s state) *transaction {
	t := &transaction{state: s, id: id, owner: partition.OwnerOf([]byte(id)), c: c}
	t.deadline.Task, t.reminder.Task = reactor.TaskFunc(t.onDeadline), reactor.TaskFunc(t.remind)
	c.byID[id] = t
	c.byUse.PushBack(&t.useLink, t)
	t.account()
	return t
}

func (s *Service) budget() int { return max(minBudget, s.shard.Memory.Scratch.Limit()) }

// makeRoom reports whether a new id fits the shard's budget.
func (c *coordinator) makeRoom(id string) bool {
	for c.bytes+idBytes+len(id) > c.budget() {
		t := c.byUse.Front()
		if t == nil || !t.idle() || c.shard.WallMillis()-t.updatedAt < evictAfter.Milliseconds() {
			return false
		}
		t.erase()
	}
	return true
}

// resign ends the term. Whoever waits is told to look for the coordinator again.
func (c *coordinator) resign() {
	c.resigned, c.leading, c.coordinators[c.address.Partition] = true, false, nil
	for t := c.byUse.Front(); t != nil; t = c.byUse.Front() {
		t.forget()
		t.release()
		t.unpark()
	}
	c.endWaiting()
}

func (c *coordinator) startOver(pause time.Duration) {
	c.resign()
	c.gain(c.address.Partition, pause)
}

// confirm runs then once it is known whether this is still the coordinator.
func (c *coordinator) confirm(then func(current bool)) {
	var ticket uint64
	var try reactor.TaskFunc
	try = func() {
		if r := c.log.Replica(); c.resigned || !r.Leading() {
			then(false)
		} else if r.Confirm(&ticket, try) {
			then(true)
		}
	}
	try()
}

// answer is for a call that no record bears on. A deposed coordinator's refusal would be fatal to the client.
func (c *coordinator) answer(k *call, code *kerr.Error) { c.confirm(k.finisher(code)) }

func (k *call) finisher(code *kerr.Error) func(bool) {
	return func(current bool) {
		if !current {
			code = kerr.NotCoordinator
		}
		k.finish(code)
	}
}
