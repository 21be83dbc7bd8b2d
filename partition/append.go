package partition

import (
	"errors"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/storage"
	"pandad/storage/record"
)

// AppendWaiter is told when an Append that had to wait has its result.
type AppendWaiter interface {
	OnAppended()
}

// Append is one produced batch on its way into a partition. Its caller owns it, and Records, until it has its result.
type Append struct {
	// Records is changed in place.
	Records   []byte
	AllowZstd bool
	// AllInSync asks for min.insync.replicas, on top of the majority that every append waits for.
	AllInSync bool
	Waiter    AppendWaiter
	// Owner and Intent are for the coordinator of a transactional batch.
	Owner  Owner
	Intent Intent
	// Unsequenced is for a batch that the broker makes in a producer's name. Essential ones end transactions, and are
	// taken on a full disk.
	Unsequenced, Essential bool
	// AskOnly stops once the coordinator has admitted the transactional batch, and stores nothing.
	AskOnly bool
	// Conditional stores the batch only if the log ends at Expected.
	Conditional bool
	Expected    int64

	// Rejection has a nil Code on success. The numbers are -1 where they do not apply.
	Rejection      record.Rejection
	BaseOffset     int64
	LogAppendTime  int64
	LogStartOffset int64
	// Hint goes with NOT_LEADER_OR_FOLLOWER.
	Hint Hint

	// End follows the batch once it is in the log, whatever the result.
	End int64

	index, confirmation uint64
	ticket              *ticket
	errand              *errand
	inspection          inspection
}

// Reject gives the append an error as its result.
func (a *Append) Reject(code *kerr.Error, message string) {
	a.Rejection = record.Rejection{Code: code, Message: message}
	a.BaseOffset, a.LogAppendTime, a.LogStartOffset, a.Hint = -1, -1, -1, Hint{-1, -1}
}

func (a *Append) refuse(err error) { a.Reject(errorCode(err), err.Error()) }

// Append takes a's batch, after all earlier ones. It reports whether a has its result already.
// If not, a's Waiter is told once the batch is durable or refused.
func (p *Partition) Append(a *Append) (done bool) {
	if p.held.Len() == 0 {
		if err := p.admit(a); !errors.Is(err, storage.ErrPending) {
			return p.append(a, err)
		}
	}
	p.held.Push(a)
	return false
}

// DiskFull reports whether only Essential appends are taken. Asking has the space looked at again.
func (p *Partition) DiskFull() bool {
	return errors.Is(p.log.Admit((*admitter)(p)), storage.ErrDiskFull)
}

// admitter retries a partition's held appends.
type admitter Partition

func (r *admitter) Run() {
	p := (*Partition)(r)
	p.wakeMover()
	for p.held.Len() > 0 {
		err := p.admit(p.held.At(0))
		if errors.Is(err, storage.ErrPending) {
			return
		}
		if a := p.held.Pop(); p.append(a, err) {
			a.Waiter.OnAppended()
		}
	}
}

// append is Append once the log has answered. A full disk does not keep a retry from learning its offset.
func (p *Partition) append(a *Append, refusal error) (done bool) {
	switch full := errors.Is(refusal, storage.ErrDiskFull); {
	case refusal != nil && !full:
		p.turnAway(a, refusal)
		return true
	case a.errand != nil && a.errand.order.Prepare:
		return p.prepare(a.errand)
	case a.errand != nil:
		return p.mark(a.errand)
	case a.Essential:
		refusal = nil
	}
	if batch, ok := record.Next(a.Records); ok && batch.Transactional() {
		if t := p.tickets[batch.ProducerID()]; t != nil && len(t.waiting) >= maxWaiting {
			refusal = errNoAnswer
		}
		if refusal != nil {
			p.turnAway(a, refusal)
			return true
		}
		switch {
		case a.Owner == emptyOwner && p.admitted(a, batch) == nil:
			a.Reject(kerr.InvalidRequest, "the transactional id is empty")
			return true
		case !p.passes(a, batch):
			return false
		case a.AskOnly:
			p.succeed(a, -1, -1)
			return true
		}
	}
	return p.store(a, refusal) && p.concluded(a)
}

func (p *Partition) store(a *Append, refusal error) (done bool) {
	deferred := a.ticket != nil && a.ticket.Deferred
	batch := p.validate(a)
	if batch == nil {
		return true
	}
	if a.Conditional && a.Expected != p.log.NextOffset() {
		a.Reject(kerr.OffsetOutOfRange, "the log does not end where the batch expects")
		return true
	}
	var from *producer
	if batch.ProducerID() >= 0 {
		from = p.producers.find(batch.ProducerID())
		if earlier := from.duplicateOf(batch); earlier != nil && !a.Unsequenced {
			p.succeed(a, earlier.baseOffset, earlier.timestamp)
			return deferred || from.reserved == nil && (p.flying.Len() == 0 || !p.beyondMajority(a)) || p.holdUntilApplied(a)
		}
		code, message := p.producers.check(from, batch, !a.Unsequenced)
		if from == nil && a.Intent == Join && batch.Transactional() && batch.BaseSequence() != 0 {
			code, message = kerr.OutOfOrderSequenceNumber, "in version 2 of the protocol, a transaction starts at sequence 0"
		}
		if code != nil {
			a.Reject(code, message)
			if a.confirmation = 0; code != kerr.InvalidProducerEpoch || !batch.Transactional() {
				a.LogStartOffset = p.log.StartOffset()
			}
			return !p.doubts(a) || p.holdUntilApplied(a)
		}
	}
	if refusal != nil {
		if batch.ProducerID() >= 0 {
			p.producers.expect(from, batch)
		}
		a.refuse(refusal)
		return true
	}

	p.abortOrphan(from, batch.ProducerEpoch())
	p.lastIndex = p.replica.Append(batch)
	a.End = batch.NextOffset()
	p.count(&p.host.produced, len(batch))
	if batch.ProducerID() >= 0 {
		p.producers.reserve(from, p.lastIndex, batch)
	}
	appendTime := int64(-1)
	if batch.LogAppendTime() {
		appendTime = batch.MaxTimestamp()
	}
	p.succeed(a, batch.BaseOffset(), appendTime)
	return deferred || p.holdUntilApplied(a)
}

// validate returns a's batch, or nil having rejected a.
func (p *Partition) validate(a *Append) record.Batch {
	batch, rejection := a.inspection.batch, a.inspection.rejection
	if !a.inspection.done {
		batch, rejection = p.host.decoder.Validate(a.Records, p.rulesFor(a))
	}
	switch {
	case rejection != nil:
		a.Reject(rejection.Code, rejection.Message)
		if sent := record.Batch(a.Records); rejection.Code == kerr.NotEnoughReplicas && sent.ProducerID() >= 0 { // it will come again, before the next
			p.producers.expect(p.producers.find(sent.ProducerID()), sent)
		}
		a.Rejection.Records = rejection.Records
		if len(rejection.Records) > 0 || rejection.Code == kerr.InvalidRecord && !rejection.Unframed {
			a.LogStartOffset = p.log.StartOffset()
		}
	case int64(len(batch)) > p.config.SegmentBytes:
		a.Reject(kerr.RecordListTooLarge, "the batch is larger than the topic's segment.bytes")
	default:
		return batch
	}
	return nil
}

func (p *Partition) succeed(a *Append, baseOffset, appendTime int64) {
	a.Rejection = record.Rejection{}
	a.BaseOffset, a.LogAppendTime, a.LogStartOffset = baseOffset, appendTime, p.log.StartOffset()
}

// holdUntilApplied makes a wait for the last appended entry, unless there is nothing to wait for.
func (p *Partition) holdUntilApplied(a *Append) (done bool) {
	if a.index = p.lastIndex; p.flying.Len() == 0 && a.index <= p.replica.Applied() && p.settled(a) {
		return true
	}
	p.flying.Push(a)
	return false
}
