package txn

import (
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/partition"
	"pandad/reactor"
	"pandad/replica"
)

const (
	// maxMembers bounds a transaction's partitions. With those that earlier ones owe markers, which are as many at most,
	// they fit one record.
	maxMembers   = 15_000
	maxDecisions = 64
	// callPatience is how long a call waits for the end of a transaction whose partitions do not answer.
	callPatience = 5 * time.Second
)

// transaction is a transactional id, and its latest transaction.
type transaction struct {
	state
	id    string
	owner partition.Owner
	// indexed are the producer ids by which it is found, and weight what it counts against the budget.
	indexed []int64
	weight  int
	c       *coordinator

	changes, flushed uint64
	waiters          []waiter
	// implied says that the commit holds, though its record may not be flushed: the staging record and the members say so.
	implied bool
	// untidy says that the record lists markers which have been delivered since.
	untidy, erased bool

	// sealing is the commit whose deferred members have not all said where their batches end.
	sealing *decision
	// parked calls wait for an outcome or for markers, and a partition's question for its marker.
	parked    []*call
	questions map[replica.Address]*message

	deadline, reminder           reactor.Timer
	useLink, openLink, dirtyLink reactor.Link[transaction]
}

// account follows a change in the producer ids or the members.
func (t *transaction) account() {
	c := t.c
	t.unindex()
	t.indexed = append(t.indexed, t.producer.ID, t.formerID)
	weight := idBytes + len(t.id) + memberBytes*len(t.members)
	for _, d := range t.decisions {
		t.indexed, weight = append(t.indexed, d.producer.ID), weight+memberBytes*len(d.members)
	}
	for _, id := range t.indexed {
		if id >= 0 {
			c.byProducer[id] = t
		}
	}
	c.bytes, t.weight = c.bytes+weight-t.weight, weight
}

func (t *transaction) unindex() {
	for _, id := range t.indexed {
		delete(t.c.byProducer, id)
	}
	t.indexed = t.indexed[:0]
}

func (t *transaction) forget() {
	c := t.c
	delete(c.byID, t.id)
	t.unindex()
	c.byUse.Remove(&t.useLink)
	c.open.Remove(&t.openLink)
	c.shard.Disarm(&t.deadline)
	c.shard.Disarm(&t.reminder)
	c.bytes -= t.weight
}

func (t *transaction) erase() {
	t.forget()
	t.erased = true
	t.store()
}

// resume follows a load. A staged transaction is recovered by asking its members.
func (t *transaction) resume() {
	for _, d := range t.decisions {
		d.durable, d.since = true, t.c.shard.Now()
		d.reset()
	}
	t.watchClock()
	t.deliver()
}

// change follows every one that a client can see.
func (t *transaction) change() {
	t.updatedAt = t.c.shard.WallMillis()
	t.c.byUse.PushBack(&t.useLink, t)
	t.watchClock()
	t.account()
	t.store()
}

func (t *transaction) watchClock() {
	c := t.c
	since, limit := t.updatedAt, c.node.Settings.Transactions.IDExpiration
	if t.phase == ongoing {
		since, limit = t.startedAt, time.Duration(t.timeoutMillis)*time.Millisecond
	}
	if t.phase == ongoing && t.openLink.Linked() {
		return
	}
	if t.phase == ongoing || t.phase == staged {
		c.open.PushBack(&t.openLink, t)
	} else {
		c.open.Remove(&t.openLink)
	}
	passed := min(max(0, c.shard.WallMillis()-since), limit.Milliseconds())
	c.shard.Arm(&t.deadline, limit-time.Duration(passed)*time.Millisecond)
}

func (t *transaction) onDeadline() {
	switch {
	case t.phase == ongoing:
		t.forceAbort(TimedOut)
	case t.idle():
		t.erase()
	default:
		t.c.shard.Arm(&t.deadline, time.Second)
	}
}

func (t *transaction) idle() bool {
	return t.phase != ongoing && len(t.decisions) == 0 && t.durable()
}

// ending reports whether a commit has begun, and its outcome is not known.
func (t *transaction) ending() bool { return t.sealing != nil || t.phase == staged }

func (t *transaction) is(p Producer) bool  { return p == t.producer && p.Epoch != lastEpoch }
func (t *transaction) was(p Producer) bool { return p == t.previous && p != NoProducer }

// raiseEpoch leaves the current producer as the previous one. A client's next needs a spare id if it is exhausted.
func (t *transaction) raiseEpoch() {
	if t.producer.Epoch < lastEpoch {
		t.previous = t.producer
		t.producer.Epoch++
	}
}

// nearlyExhausted reports whether one request could reach the last epoch.
func (t *transaction) nearlyExhausted() bool { return t.producer.Epoch >= lastEpoch-2 }

func (t *transaction) renewIfExhausted(spareID int64) {
	if t.producer.Epoch == lastEpoch {
		t.formerID, t.producer = t.producer.ID, Producer{producerIDAt(t.c.address.Partition, spareID), 0}
	}
}

// join adds partitions to the transaction, which it begins if need be. It adds all or none.
func (t *transaction) join(addresses ...replica.Address) *kerr.Error {
	owed, added := 0, 0
	for _, d := range t.decisions {
		owed += len(d.members)
	}
	for _, at := range addresses {
		if t.members.find(at) == nil {
			added++
		}
	}
	switch {
	case added == 0 && t.phase == ongoing:
		return nil
	case len(t.members)+added > maxMembers, t.c.bytes+memberBytes*added > 2*t.c.budget():
		return kerr.PolicyViolation
	case owed > maxMembers || len(t.decisions) >= maxDecisions:
		return kerr.ConcurrentTransactions
	case t.phase != ongoing:
		t.phase, t.startedAt = ongoing, t.c.shard.WallMillis()
		t.number++
	}
	for _, at := range addresses {
		if place, found := t.members.search(at); !found {
			t.members = slices.Insert(t.members, place, member{Address: at, term: notDeferred, end: partition.Unsealed})
		}
	}
	t.change()
	return nil
}

// forceAbort ends an ongoing transaction without its producer, which the new epoch fences.
func (t *transaction) forceAbort(cause Cause) {
	if cause != Replaced {
		t.c.shard.Log.Info("aborting a transaction", zap.String("id", t.id[:min(len(t.id), 200)]), zap.Stringer("cause", cause))
	}
	d := t.newDecision()
	d.markerEpoch++
	t.raiseEpoch()
	t.cause = cause
	t.decide(d, aborted)
}

func (t *transaction) park(k *call) {
	t.parked = append(t.parked, k)
	t.remindSoon()
}

func (t *transaction) unpark() {
	parked := t.parked
	t.parked = nil
	for _, k := range parked {
		if t.ending() && t.c.shard.Now() >= k.deadline {
			k.finish(kerr.ConcurrentTransactions)
		} else {
			t.c.serve(k)
		}
	}
}

func (t *transaction) answer(k *call, code *kerr.Error) {
	if t.implied && code == nil {
		k.finish(nil)
	} else {
		t.whenCertain(k.finisher(code))
	}
}
