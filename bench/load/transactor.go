package load

import (
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/storage/record"
)

// transactor is a producer that runs one transaction after another, each on the same partitions.
// It repeats a request that is refused with CONCURRENT_TRANSACTIONS at once, as the Java client
// does at best, with retry.backoff.ms=0.
type transactor struct {
	identity
	engine      *engine
	number      int
	partitions  []int32
	lanes       []*lane
	coordinator *caller
	ending      []byte // an EndTxn up to its producer id
	ended       answer

	// unread are the transactions that the consumer has not seen all of. The last may be open.
	unread  []transaction
	read    int64 // how many came before those
	open    bool
	writing int // lanes with unanswered produces
}

type transaction struct {
	identity
	began   time.Duration
	commit  bool
	decided bool // its EndTxn has been sent
	hidden  int  // partitions in which the consumer has not seen all of it
}

func (t *transactor) current() *transaction { return &t.unread[len(t.unread)-1] }

// forget drops the transactions that are over for both producer and consumer.
func (t *transactor) forget() {
	for len(t.unread) > 0 && t.unread[0].hidden == 0 && (len(t.unread) > 1 || !t.open) {
		t.unread, t.read = t.unread[1:], t.read+1
	}
}

func (t *transactor) begin(commit bool) error {
	t.unread = append(t.unread, transaction{identity: t.identity, began: t.engine.now(), commit: commit, hidden: len(t.partitions)})
	t.open, t.writing = true, len(t.lanes)
	for _, l := range t.lanes {
		l.sent, l.answered = 1, 0
		l.produce(0, l.partitions)
		if err := l.flush(); err != nil {
			return err
		}
	}
	return nil
}

func (t *transactor) end() error {
	open, c := t.current(), t.coordinator
	open.decided = true
	c.frame = appendEndTxn(append(c.frame[:0], t.ending...), t.identity, open.commit)
	return c.send(t.ended, c.frame)
}

func (t *transactor) onEnded(body []byte, now time.Duration) error {
	e := t.engine
	next, err := parseEndTxnReply(body)
	if errors.Is(err, kerr.ConcurrentTransactions) {
		if err = t.countRetry(now); err == nil {
			return t.end()
		}
	}
	if err != nil {
		return err
	}
	if next.id != t.id { // its epochs have run out
		e.auditor.producers[next.id] = t
	}
	e.meter.operated(t.current().began, now)
	t.identity, t.open = next, false
	t.forget()
	if e.closedLoop && e.spend(e.transactionCost()) {
		return t.begin(true)
	}
	return nil
}

func (t *transactor) countRetry(now time.Duration) error {
	e, began := t.engine, t.current().began
	if now-began > e.options.Timeout {
		return fmt.Errorf("a transaction was held up for %s: %w", e.options.Timeout, kerr.ConcurrentTransactions)
	}
	if e.meter.covers(began) {
		e.meter.result.Retries++
	}
	return nil
}

// lane is a transactor's connection to one leader. A transaction's first produce is alone on it,
// since that one joins the partitions to the transaction, and may have to be repeated for some.
type lane struct {
	*caller
	transactor *transactor
	partitions []int32
	prefix     []byte
	slots      []laneSlot // one for each unanswered request
	refused    []int32
	// sent and answered count the produces of the open transaction.
	sent, answered int
}

type laneSlot struct {
	slot
	batches int
	sent    time.Duration
}

// produce queues the transaction's produce of that number.
func (l *lane) produce(number int, partitions []int32) {
	t, e := l.transactor, l.transactor.engine
	s := &l.slots[l.requests%int64(len(l.slots))]
	s.batches, s.sent = len(partitions), e.now()
	l.heard = s.sent
	sequence, timestamp := sequenceAfter(int64(number)*int64(e.scenario.RecordsPerBatch)), e.wallMillis(s.sent)
	headers, queued, bodyBytes := appendCompactLength(append(s.headers[:0], l.prefix...), len(partitions)), 0, 0
	for _, partition := range partitions {
		batch := e.templates[(l.requests+int64(partition))%templateCount]
		headers = batch.appendHeader(appendCompactPartition(headers, partition, batch.size()), t.identity, sequence, timestamp)
		l.queue(headers[queued:])
		l.queue(batch.body)
		queued, bodyBytes = len(headers), bodyBytes+len(batch.body)
		headers = append(headers, noTags)
	}
	headers = append(headers, noTags, noTags) // of the topic and the request
	l.queue(headers[queued:])
	s.frameBytes = len(headers) + bodyBytes
	sealRequest(headers, s.frameBytes, int32(l.requests))
	l.requests++
}

func (l *lane) onProduced(body []byte, now time.Duration) (err error) {
	t, e := l.transactor, l.transactor.engine
	s := &l.slots[(l.replies-1)%int64(len(l.slots))]
	if l.refused, err = parseTransactionalReply(l.refused[:0], body, s.batches); err != nil {
		return err
	}
	if t.current().commit {
		e.meter.acknowledged(s.sent, now, int64((s.batches-len(l.refused))*e.scenario.RecordsPerBatch))
		e.meter.produced.addFrame(s.frameBytes)
	}
	if len(l.refused) > 0 {
		return l.retry(now)
	}
	produces := e.scenario.ProducesPerTransaction
	if l.answered++; l.answered == produces {
		if t.writing--; t.writing == 0 {
			return t.end()
		}
	}
	for ; l.sent < min(produces, l.answered+len(l.slots)); l.sent++ {
		l.produce(l.sent, l.partitions)
	}
	return l.flush()
}

func (l *lane) retry(now time.Duration) error {
	if l.answered > 0 {
		return fmt.Errorf("partition %d was part of the transaction already: %w", l.refused[0], kerr.ConcurrentTransactions)
	}
	if err := l.transactor.countRetry(now); err != nil {
		return err
	}
	l.produce(0, l.refused)
	return l.flush()
}

func (e *engine) connectTransactor(number int) (*transactor, error) {
	s, id := e.scenario, fmt.Sprint(e.cluster.prefix, "-", number)
	t := &transactor{engine: e, number: number, ending: endTxnPrefix(id)}
	t.ended = t.onEnded
	var err error
	if t.identity, err = e.cluster.initProducer(e.ctx, &id); err != nil {
		return nil, err
	}
	coordinator, err := e.cluster.findTransactionCoordinator(e.ctx, id)
	if err != nil {
		return nil, err
	}
	if t.coordinator, err = e.connectCaller(coordinator); err != nil {
		return nil, err
	}
	for i := range s.BatchesPerRequest {
		t.partitions = append(t.partitions, int32((number*s.Partitions/s.Producers+i)%s.Partitions))
	}
	slices.Sort(t.partitions)
	for _, leader := range e.topic.leaders {
		l := &lane{transactor: t, prefix: transactionalPrefix(id, e.topic.name, e.timeoutMillis()), slots: make([]laneSlot, s.InFlight)}
		l.partitions = slices.DeleteFunc(slices.Clone(leader.partitions), func(p int32) bool { return t.place(p) < 0 })
		if len(l.partitions) == 0 {
			continue
		}
		for i := range l.slots {
			// They never move, since the socket's output points into them.
			l.slots[i].headers = make([]byte, len(l.prefix)+(len(l.partitions)+1)*(compactPartitionBytes+record.HeaderSize))
		}
		if l.caller, err = e.connectCaller(leader.addr); err != nil {
			return nil, err
		}
		l.answer, t.lanes = l.onProduced, append(t.lanes, l)
	}
	return t, nil
}

// place is a partition's index among the transactor's, or -1.
func (t *transactor) place(partition int32) int {
	if i, found := slices.BinarySearch(t.partitions, partition); found {
		return i
	}
	return -1
}
