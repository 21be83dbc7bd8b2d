package partition

import (
	"crypto/sha256"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

// A leader asks the coordinator before it appends a transaction's first batch. The coordinator admits the batch from
// memory, and confirms once its own record is flushed. So the two flushes overlap, and the reply waits for both.
// A batch that was admitted and never confirmed is an orphan, which the sweep finds by asking again.

const (
	askInterval = 100 * time.Millisecond
	askPatience = 5 * time.Second
	// maxWaiting bounds a producer's batches that wait for one answer. A client has five in flight.
	maxWaiting = 64
	// sweepInterval is how soon a leader asks about a transaction that it has inherited, and recheckAfter how often
	// about one that it knows, in case an operator's recovery has lost the coordinator's record.
	sweepInterval = time.Second
	recheckAfter  = time.Minute
)

// Intent is what a Question wants.
type Intent int8

// The intents.
const (
	// Verify asks whether the partition is part of the transaction.
	Verify Intent = iota
	// Join makes it one, as version 2 of the protocol does.
	Join
	// Abort ends the transaction on an operator's word.
	Abort
)

// Owner stands for a transactional id, which may be 32 KiB long.
type Owner [16]byte

// OwnerOf returns that of an id.
func OwnerOf(id []byte) Owner {
	sum := sha256.Sum256(id)
	return Owner(sum[:])
}

var emptyOwner = OwnerOf(nil)

// Question is a partition's to the coordinator of a producer.
type Question struct {
	// Owner is zero if no client is waiting.
	Owner      Owner
	ProducerID int64
	Epoch      int16
	Intent     Intent
	// Deferred says that batches will be acknowledged from memory, and so are safe only for as long as Term lasts.
	Deferred bool
	Term     int32
	Serial   uint64
}

// Answer refuses a Question, or admits its batches to the transaction Number.
type Answer struct {
	ProducerID int64
	Serial     uint64
	Refusal    *kerr.Error
	Number     uint64
	Confirmed  bool
}

// Coordinators takes questions. One may be lost, or answered more than once, but never from within Ask.
type Coordinators interface {
	Ask(*Partition, Question)
}

// ticket is what a leader has asked, and been told, of a producer's current transaction.
type ticket struct {
	Question
	partition *Partition
	askedAt   time.Duration
	link      reactor.Link[ticket]

	// number is 0 until the batches are admitted.
	number    uint64
	confirmed bool
	failure   *kerr.Error
	// waiting have not been appended, and unconfirmed have their result but for the confirmation.
	waiting, unconfirmed []*Append
}

// admitted returns the ticket that lets a's transactional batch in, or nil. As in Kafka, the transactional id counts
// until the transaction has a batch here.
func (p *Partition) admitted(a *Append, batch record.Batch) *ticket {
	t := p.tickets[batch.ProducerID()]
	if t == nil || t.number == 0 || t.Epoch != batch.ProducerEpoch() {
		return nil
	}
	if from := p.producers.byID[t.ProducerID]; t.Owner != a.Owner && (from == nil || !from.latest().open) {
		return nil
	}
	return t
}

// passes reports whether a's transactional batch may be appended now. If not, a is kept until it is worth trying again.
func (p *Partition) passes(a *Append, batch record.Batch) bool {
	id, epoch := batch.ProducerID(), batch.ProducerEpoch()
	if a.ticket = p.admitted(a, batch); a.ticket != nil {
		return true
	}
	if from := p.producers.find(id); from != nil && from.latest().known && epoch < from.latest().epoch && !a.Unsequenced {
		return true // to be refused for its epoch
	}
	t := p.tickets[id]
	if t == nil || t.confirmed {
		t = p.ask(Question{Owner: a.Owner, ProducerID: id, Epoch: epoch, Intent: a.Intent})
	}
	t.waiting = append(t.waiting, a)
	return false
}

// concluded reports whether a, which the log is done with, may be answered. If not, its Waiter is told later.
func (p *Partition) concluded(a *Append) bool {
	switch t := a.ticket; {
	case t == nil || t.confirmed || a.Rejection.Code != nil:
	case t.failure != nil:
		a.refuse(t.failure)
	default:
		t.unconfirmed = append(t.unconfirmed, a)
		return false
	}
	return true
}

func (p *Partition) ask(q Question) *ticket {
	h := p.host
	h.serial++
	q.Deferred, q.Term, q.Serial = p.config.DeferredFlush, p.replica.Epoch(), h.serial
	t := &ticket{Question: q, partition: p, askedAt: h.shard.Now()}
	if p.tickets == nil {
		p.tickets = map[int64]*ticket{}
	}
	p.tickets[q.ProducerID] = t
	if h.asking.PushBack(&t.link, t); !h.asker.Armed() {
		h.shard.Arm(&h.asker, askInterval)
	}
	h.Coordinators.Ask(p, q)
	return t
}

func (h *Host) askAgain() {
	for left := h.asking.Len(); left > 0 && h.asking.Len() > 0; left-- {
		t := h.asking.Front()
		switch h.asking.PushBack(&t.link, t); {
		case h.shard.Now()-t.askedAt >= askPatience:
			t.void(errNoAnswer, len(t.waiting))
		case h.shard.Now()-t.askedAt >= askInterval/2:
			h.Coordinators.Ask(t.partition, t.Question)
		}
	}
	if h.asking.Len() > 0 {
		h.shard.Arm(&h.asker, askInterval)
	}
}

// errNoAnswer has Kafka's code for it, which every client retries.
var errNoAnswer = &kerr.Error{
	Code: kerr.NotEnoughReplicas.Code, Message: kerr.NotEnoughReplicas.Message, Retriable: true,
	Description: "The transaction's coordinator has not confirmed that the partition is part of it.",
}

// Answer takes a coordinator's.
func (p *Partition) Answer(answer Answer) {
	t := p.tickets[answer.ProducerID]
	if t == nil || t.Serial != answer.Serial || t.confirmed {
		return
	}
	from := p.producers.byID[t.ProducerID]
	switch {
	case answer.Refusal != nil:
		p.onRefusal(t, from, answer.Refusal)
	case from != nil && from.latest().marked >= answer.Number: // the marker was faster
		if t.number != 0 {
			t.void(errNoAnswer, 0)
		}
	default:
		if t.number, t.confirmed = answer.Number, answer.Confirmed; t.confirmed {
			p.host.asking.Remove(&t.link)
			t.release()
		}
		p.retry(t)
	}
}

func (p *Partition) onRefusal(t *ticket, from *producer, why *kerr.Error) {
	asked := 0
	if t.Owner != (Owner{}) && t.number == 0 {
		asked = min(1, len(t.waiting))
	}
	t.void(why, asked)
	if from == nil || !from.latest().open || from.latest().epoch != t.Epoch || p.leaving {
		return
	}
	// The coordinator refuses only when it owes the partition no marker.
	if why == kerr.InvalidProducerEpoch || why == kerr.InvalidProducerIDMapping && t.Owner == (Owner{}) {
		p.Obey(Order{Marker: record.Marker{ProducerID: t.ProducerID, Epoch: t.Epoch, CoordinatorEpoch: NoEpoch}, DataEpoch: t.Epoch}, func(Report) {})
	} else if why == kerr.TransactionAbortable {
		from.stray = from.latest().first + 1
	}
}

func (t *ticket) release() {
	for _, a := range t.unconfirmed {
		if t.partition.concluded(a) {
			a.Waiter.OnAppended()
		}
	}
	t.unconfirmed = nil
	t.partition.wakeMover()
}

// void ends the ticket, and refuses so many of the waiting appends. The others start over.
func (t *ticket) void(why *kerr.Error, refused int) {
	p := t.partition
	delete(p.tickets, t.ProducerID)
	p.host.asking.Remove(&t.link)
	t.failure = why
	for _, a := range t.waiting[:refused] {
		if why.Retriable {
			p.turnAway(a, why)
		} else {
			a.refuse(why)
		}
		a.Waiter.OnAppended()
	}
	t.waiting = t.waiting[refused:]
	t.release()
	p.retry(t)
}

// retry puts t's waiting appends before those that came after them.
func (p *Partition) retry(t *ticket) {
	if len(t.waiting) == 0 {
		return
	}
	for _, a := range slices.Backward(t.waiting) {
		p.held.PushFront(a)
	}
	t.waiting = nil
	p.host.shard.Defer((*admitter)(p))
}

// eachAsking visits the tickets that are not confirmed. visit may void them.
func (p *Partition) eachAsking(visit func(*ticket)) {
	for t := p.host.asking.Front(); t != nil && len(p.tickets) > 0; {
		next := t.link.Next()
		if t.partition == p {
			visit(t)
		}
		t = next
	}
}

func (p *Partition) voidTickets(why *kerr.Error) {
	p.eachAsking(func(t *ticket) { t.void(why, len(t.waiting)) })
	p.tickets = nil
}

// sweep asks about the open transactions that no coordinator has vouched for lately.
func (h *Host) sweep() {
	for p := h.unstable.Front(); p != nil; p = p.unstable.Next() {
		for from := p.producers.open.Front(); from != nil && p.replica.Leading() && !p.leaving; from = from.openLink.Next() {
			w, t := from.latest(), p.tickets[from.id]
			if !w.open || t != nil && (!t.confirmed || h.shard.Now()-t.askedAt < recheckAfter) {
				continue
			}
			// An orphan of the current epoch cannot be aborted here, since its producer may yet retry it. It joins, and
			// ends with its transaction.
			q := Question{ProducerID: from.id, Epoch: w.epoch}
			if from.stray == w.first+1 {
				q.Intent = Join
			}
			p.ask(q)
		}
	}
	if h.unstable.Len() > 0 {
		h.shard.Arm(&h.sweeper, sweepInterval)
	}
}

// AwaitAbort ends a producer's open transaction, in all of its partitions, on an operator's word.
func (p *Partition) AwaitAbort(f *reactor.Flow, producerID int64, epoch int16) *kerr.Error {
	const lookAgain = 2 * time.Millisecond
	first := int64(-1)
	for deadline := p.host.shard.Now() + askPatience; p.host.shard.Now() < deadline; f.AwaitDelay(lookAgain) {
		if code := p.awaitLeading(f, NoEpoch); code != nil {
			return code
		}
		from := p.producers.byID[producerID]
		switch {
		case first < 0 && from != nil && (epoch < from.applied.epoch || epoch > from.applied.epoch && from.applied.open):
			return kerr.InvalidProducerEpoch
		case from == nil || !from.applied.open || first >= 0 && from.applied.first != first:
			if first >= p.log.StartOffset() && !slices.ContainsFunc(p.log.Aborts(nil, first, first+1), func(a storage.Abort) bool { return a.First == first }) {
				return kerr.InvalidTxnState // its commit was faster
			}
			return nil
		}
		first = from.applied.first
		if t := p.tickets[producerID]; (t == nil || t.confirmed) && from.latest().open && from.latest().first == first && !p.leaving {
			q := Question{ProducerID: producerID, Epoch: epoch, Intent: Abort}
			if t == nil && from.stray == first+1 {
				q.Intent = Join
			}
			p.ask(q)
		}
	}
	return kerr.RequestTimedOut
}
