package partition

import (
	"pandad/replica"
	"pandad/storage/record"
)

// Order is a coordinator's to a participant: to write Marker, or to prepare. It may be repeated at any time.
//
// To prepare is to take no more of the transaction's batches, and to make those of Term durable. That needs no entry of
// its own. The first entry of a later leader is the fence: either the batches are in the log before it, or they never will be.
type Order struct {
	Marker record.Marker
	// DataEpoch is that of the transaction's batches. The marker's may be higher.
	DataEpoch int16

	Prepare bool
	Term    int32
	// End follows the last batch that was acknowledged, or is Unsealed while the coordinator has not been told.
	End int64
}

// Unsealed is the End that is not known yet.
const Unsealed = -1

// Verdict is what came of an Order.
type Verdict int8

// The verdicts. Sealed is followed by another. MarkedLater is Marked by a leader after that of Term.
const (
	Refused Verdict = iota
	Marked
	Sealed
	Prepared
	Lost
	MarkedLater
)

// Report answers an Order.
type Report struct {
	Verdict Verdict
	End     int64
}

// errand is an Order on its way through the partition's appends.
type errand struct {
	Append
	order   Order
	verdict Verdict
	report  func(Report)
}

// Obey carries out o after the appends that have arrived, and reports on it.
func (p *Partition) Obey(o Order, report func(Report)) {
	e := &errand{order: o, report: report}
	e.Append = Append{Waiter: e, Essential: true, AllInSync: o.Prepare, errand: e}
	if p.Append(&e.Append) {
		e.OnAppended()
	}
}

func (e *errand) OnAppended() {
	if e.Rejection.Code != nil {
		e.verdict = Refused
	}
	e.report(Report{e.verdict, e.order.End})
}

func (p *Partition) mark(e *errand) (done bool) {
	m, from := e.order.Marker, p.producers.byID[e.order.Marker.ProducerID]
	var w window
	if from != nil {
		w = *from.latest()
	}
	if e.verdict = Marked; e.order.Term != NoEpoch && p.replica.Epoch() > e.order.Term {
		e.verdict = MarkedLater
	}
	switch {
	case m.Number == 0 && (!w.open || w.epoch != m.Epoch), m.Number != 0 && m.Number <= w.marked, w.open && w.epoch > e.order.DataEpoch:
		return p.holdUntilApplied(&e.Append)
	}
	if p.abortOrphan(from, e.order.DataEpoch); m.Number != 0 {
		if t := p.tickets[m.ProducerID]; t != nil && t.number != 0 && t.number <= m.Number {
			t.void(errNoAnswer, 0)
		}
	}
	p.appendMarker(from, m)
	return p.holdUntilApplied(&e.Append)
}

// abortOrphan ends what a producer, which may be nil, left open before epoch.
func (p *Partition) abortOrphan(from *producer, epoch int16) {
	if from != nil && from.latest().open && from.latest().epoch < epoch {
		p.appendMarker(from, record.Marker{ProducerID: from.id, Epoch: from.latest().epoch, CoordinatorEpoch: NoEpoch})
	}
}

func (p *Partition) appendMarker(from *producer, m record.Marker) {
	if m.First = -1; from != nil && from.latest().open {
		m.First = from.latest().first
	}
	batch := record.Batch(record.AppendMarker(p.host.marker[:0], p.host.shard.WallMillis(), &m))
	if p.config.Rules.LogAppendTime {
		batch.MarkLogAppendTime()
	}
	p.lastIndex = p.replica.Append(batch)
	p.producers.reserve(from, p.lastIndex, batch)
}

func (p *Partition) prepare(e *errand) (done bool) {
	o := &e.order
	switch e.verdict = Prepared; {
	case p.replica.Epoch() < o.Term:
		e.refuse(replica.ErrNotLeader)
		return true
	case p.replica.Epoch() > o.Term:
		if o.End == Unsealed || p.writtenBy(o.Term) < o.End {
			e.verdict = Lost
		}
		return true
	case o.End != Unsealed:
		return p.holdUntilApplied(&e.Append)
	}
	if t := p.tickets[o.Marker.ProducerID]; t != nil && t.Epoch == o.DataEpoch && t.number <= o.Marker.Number {
		t.void(errNoAnswer, 0)
	}
	o.End = p.log.NextOffset()
	if done = p.holdUntilApplied(&e.Append); !done {
		e.report(Report{Sealed, o.End})
	}
	return done
}
