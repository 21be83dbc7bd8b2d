package txn

import (
	"slices"
	"time"

	"pandad/partition"
	"pandad/reactor"
	"pandad/replica"
	"pandad/storage/record"
)

// A commit without deferred members is one flush: its decision. With them it is sealed first: each says from memory
// where its batches end. The staging record, which lists those ends, is then flushed while they finish flushing, and the
// client has its answer when both are done. Markers follow only a flushed decision.

const (
	// An order is repeated after remindAfter, and a little later for each member.
	remindAfter     = 100 * time.Millisecond
	remindPerMember = 50 * time.Microsecond
)

// decision is a transaction from its EndTxn to its last marker. Its phase is ongoing while it is being sealed.
type decision struct {
	number      uint64
	producer    Producer
	markerEpoch int16
	phase       phase
	members     members

	// durable says that its phase is flushed. left counts the members that are not done.
	durable        bool
	left, unsealed int
	since          time.Duration
	spareID        int64
}

func (t *transaction) newDecision() *decision {
	return &decision{number: t.number, producer: t.producer, markerEpoch: t.producer.Epoch, phase: ongoing, members: t.members, since: t.c.shard.Now()}
}

func (d *decision) preparing() bool { return d.phase < committed }

// reset gives every member that has a part in the current phase its order anew.
func (d *decision) reset() {
	d.left, d.unsealed = 0, 0
	for i := range d.members {
		m := &d.members[i]
		if m.sent, m.done = false, d.preparing() && m.term == notDeferred; !m.done {
			d.left++
		}
		if !m.done && d.phase == ongoing {
			m.end = partition.Unsealed
			d.unsealed++
		}
	}
}

// end is the client's. In version 2 of the protocol it raises the epoch.
func (t *transaction) end(commit, raise bool, spareID int64) {
	if t.phase != ongoing {
		t.startedAt = t.c.shard.WallMillis()
	}
	d := t.newDecision()
	if d.spareID = spareID; raise {
		d.markerEpoch++
	}
	if d.reset(); commit && d.left > 0 {
		t.sealing = d
		t.deliver()
	} else if commit {
		t.conclude(d, committed)
	} else {
		t.cause = ByClient
		t.conclude(d, aborted)
	}
}

// conclude moves the producer on to its next transaction.
func (t *transaction) conclude(d *decision, next phase) {
	if d.markerEpoch > d.producer.Epoch {
		t.raiseEpoch()
		t.renewIfExhausted(d.spareID)
	}
	t.decide(d, next)
}

// decide records the next phase of the latest transaction.
func (t *transaction) decide(d *decision, next phase) {
	implied := d.phase == staged && next == committed
	if d.phase == ongoing && len(d.members) > 0 {
		t.decisions = append(t.decisions, d)
	}
	if next == aborted && (t.phase == ongoing || t.phase == staged) {
		t.c.stats.Aborts[t.cause]++
	}
	t.phase, t.members, t.sealing, d.phase, d.durable = next, nil, nil, next, false
	if next != staged {
		d.reset()
	}
	t.change()
	t.implied = implied
	t.whenDurable(func(durable bool) {
		if durable && d.phase == next {
			d.durable = true
			t.deliver()
			t.advance(d)
		}
	})
	t.unpark()
}

// deliver sends the orders that are due and have not been sent.
func (t *transaction) deliver() {
	send := func(d *decision) {
		for i := range d.members {
			t.order(d, &d.members[i])
		}
		t.remindSoon()
	}
	for _, d := range t.decisions {
		send(d)
	}
	if t.sealing != nil {
		send(t.sealing)
	}
}

func (t *transaction) order(d *decision, m *member) {
	if m.sent || m.done || !d.preparing() && (!d.durable || t.owing(m.Address) != d) {
		return
	}
	m.sent = true
	marker := record.Marker{
		ProducerID: d.producer.ID, Epoch: d.markerEpoch, Commit: d.phase == committed, CoordinatorEpoch: t.c.log.Replica().Epoch(), Number: d.number,
	}
	t.c.send(&message{kind: kindOrder, to: m.Address, from: t.c.address, order: partition.Order{
		Marker: marker, DataEpoch: d.producer.Epoch, Prepare: d.preparing(), Term: m.term, End: m.end,
	}})
}

// owing returns the oldest decision that has not had its marker written at a partition, or nil.
func (t *transaction) owing(at replica.Address) *decision {
	for _, d := range t.decisions {
		if m := d.members.find(at); m != nil && (!m.done || d.preparing()) {
			return d
		}
	}
	return nil
}

func (t *transaction) remindSoon() {
	if !t.reminder.Armed() {
		members := len(t.members)
		for _, d := range t.decisions {
			members += d.left
		}
		t.c.shard.Arm(&t.reminder, remindAfter+time.Duration(members)*remindPerMember)
	}
}

// remind repeats every order that has no answer. Without any, it drops the delivered markers from the record.
func (t *transaction) remind() {
	if t.untidy {
		t.store()
	}
	var strays []replica.Address
	for _, d := range append(slices.Clip(t.decisions), t.sealing) {
		for i := 0; d != nil && i < len(d.members); i++ {
			m := &d.members[i]
			if m.sent = false; !m.done && !t.c.exists(m.Address) {
				strays = append(strays, m.Address)
			}
		}
	}
	t.deliver()
	if t.unpark(); len(strays) > 0 {
		t.c.shard.Disarm(&t.reminder)
		t.c.shard.Control.Go(func(f *reactor.Flow) { t.awaitExcuse(f, strays) })
	}
}

// awaitExcuse lets off the members whose topics were deleted, as opposed to being news to this broker.
func (t *transaction) awaitExcuse(f *reactor.Flow, strays []replica.Address) {
	current := t.c.node.AwaitCurrent(f)
	if t.c.resigned || t.erased {
		return
	}
	for _, at := range strays {
		for _, d := range append(slices.Clone(t.decisions), t.sealing) {
			if d == nil || !current || t.c.exists(at) {
				continue
			}
			if m := d.members.find(at); m != nil && d.preparing() {
				t.onPrepared(d, m, partition.Report{Verdict: partition.Prepared, End: max(0, m.end)})
			} else if m != nil && d.durable {
				t.onMarked(d, m)
			}
		}
	}
	t.remindSoon()
}

func (c *coordinator) onReport(from replica.Address, o *partition.Order, r partition.Report) {
	t := c.byProducer[o.Marker.ProducerID]
	if t == nil {
		return
	}
	d := t.sealing
	if at := slices.IndexFunc(t.decisions, func(d *decision) bool { return d.number == o.Marker.Number }); at >= 0 {
		d = t.decisions[at]
	}
	if d == nil || d.number != o.Marker.Number || d.preparing() != o.Prepare {
		return
	}
	switch m := d.members.find(from); {
	case m == nil:
	case o.Prepare:
		t.onPrepared(d, m, r)
	case r.Verdict == partition.Marked:
		t.onMarked(d, m)
	case r.Verdict == partition.MarkedLater:
		t.onMarkedLater(d, m)
	}
}

// onMarkedLater is for a deferred member whose leader has changed. The old one has not heard of an abort, and would
// acknowledge the next transaction's batches from memory if they had the same epoch, as they do in version 1.
func (t *transaction) onMarkedLater(d *decision, m *member) {
	switch {
	case d.phase == committed || !t.is(d.producer):
	case t.ending(): // the order is repeated
		return
	case t.phase == ongoing:
		t.forceAbort(WritesLost)
	default:
		t.raiseEpoch()
		t.change()
	}
	t.onMarked(d, m)
}

func (t *transaction) onPrepared(d *decision, m *member, r partition.Report) {
	switch {
	case m.done || r.Verdict == partition.Refused || r.Verdict == partition.Lost && r.End != m.end:
		return
	case r.Verdict == partition.Lost && d.phase == ongoing:
		t.forceAbort(WritesLost)
		return
	case r.Verdict == partition.Lost:
		if t.cause = WritesLost; d.markerEpoch == d.producer.Epoch {
			d.markerEpoch++
			t.raiseEpoch()
		}
		t.decide(d, aborted)
		return
	case m.end == partition.Unsealed:
		m.end = r.End
		d.unsealed--
	}
	if r.Verdict == partition.Prepared && r.End >= m.end {
		m.done = true
		d.left--
	}
	t.advance(d)
}

func (t *transaction) advance(d *decision) {
	switch {
	case d.phase == ongoing && d.left == 0:
		t.conclude(d, committed)
	case d.phase == ongoing && d.unsealed == 0:
		t.conclude(d, staged)
	case d.phase == staged && d.left == 0 && d.durable:
		t.decide(d, committed)
	}
}

func (t *transaction) onMarked(d *decision, m *member) {
	if m.done {
		return
	}
	m.done = true
	if d.left--; d.left == 0 {
		t.decisions = slices.DeleteFunc(t.decisions, func(other *decision) bool { return other == d })
		t.untidy = true
		t.account()
		if t.remindSoon(); d.phase == committed {
			t.c.stats.CommitTime.Observe(t.c.shard.Now() - d.since)
		}
	}
	if next := t.owing(m.Address); next != nil {
		t.order(next, next.members.find(m.Address))
	} else if q := t.questions[m.Address]; q != nil {
		delete(t.questions, m.Address)
		t.c.onQuestion(q)
	}
	t.unpark()
}
