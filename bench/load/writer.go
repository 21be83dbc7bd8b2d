package load

import (
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/storage/record"
)

// writer is one producer's connection to one broker. It writes to that broker's
// partitions in turn, so a batch's place in its partition tells which request
// carried it.
type writer struct {
	*socket
	engine *engine
	source *source

	partitions []int32
	first      int // the index in partitions of its first batch
	batches    int // in each request
	prefix     []byte
	// slots hold all but the batch bodies of each unanswered request.
	slots []slot
	// due is a ring of the times at which the latest requests were due.
	due []time.Duration

	granted int64 // requests that it has been told to send, those sent included
	// In an open loop, its request number base is the schedule's number turn.
	base, turn int64
}

type slot struct {
	headers    []byte
	frameBytes int
}

// partitionBytes precede a batch in a request: its partition and its size.
const partitionBytes = 8

func (w *writer) records() int64 { return int64(w.batches * w.engine.scenario.RecordsPerBatch) }

// cost is what a request counts against the run's limit.
func (w *writer) cost() int64 {
	return max(w.records()*int64(w.engine.scenario.RecordBytes), int64(w.batches*w.engine.largestBatch))
}

// partition is where the writer's batch of that number goes.
func (w *writer) partition(batch int64) int32 {
	return w.partitions[(int64(w.first)+batch)%int64(len(w.partitions))]
}

// grant adds a request to those to send, if the run's limit allows it.
func (w *writer) grant() bool {
	if !w.engine.spend(w.cost()) {
		return false
	}
	w.granted++
	w.engine.owed++
	return true
}

// send writes what is owed, as far as the limit of requests in flight allows.
func (w *writer) send() error {
	e, before := w.engine, w.requests
	var now time.Duration
	for w.unanswered() < len(w.slots) && (w.requests < w.granted || e.closedLoop && w.grant()) {
		if now == 0 {
			now = e.now()
		}
		due := now
		if e.schedule.interval > 0 {
			due = e.schedule.at(w.turn + (w.requests-w.base)*int64(len(e.writers)))
			if now-due > e.options.Timeout {
				return fmt.Errorf("the load is more than %s behind its schedule; lower the rate", e.options.Timeout)
			}
		}
		if w.unanswered() == 0 {
			w.heard = now
		}
		w.encode(due)
	}
	if w.requests == before || w.blocked {
		return nil
	}
	return w.flush()
}

func (w *writer) encode(due time.Duration) {
	e := w.engine
	w.due[w.requests%int64(len(w.due))] = due
	timestamp := e.wallMillis(due)
	slot := &w.slots[w.requests%int64(len(w.slots))]
	headers, queued, bodyBytes := slot.headers[:len(w.prefix)], 0, 0
	for i := range int64(w.batches) {
		batch := w.requests*int64(w.batches) + i
		t := e.templates[(batch+int64(w.source.number))%templateCount]
		earlier := batch / int64(len(w.partitions)) * int64(e.scenario.RecordsPerBatch)
		headers = kbin.AppendInt32(headers, w.partition(batch))
		headers = kbin.AppendInt32(headers, int32(t.size()))
		headers = t.appendHeader(headers, w.source.identity, sequenceAfter(earlier), timestamp)
		w.queue(headers[queued:])
		w.queue(t.body)
		queued, bodyBytes = len(headers), bodyBytes+len(t.body)
	}
	slot.frameBytes = len(headers) + bodyBytes
	sealRequest(headers, slot.frameBytes, int32(w.requests))
	w.requests++
}

func (w *writer) onReply(body []byte, now time.Duration) error {
	if err := parseProduceReply(body, w.batches); err != nil {
		return err
	}
	e, request := w.engine, w.replies-1
	for i := range int64(w.batches) {
		e.ledger.acknowledge(w.source, w.partition(request*int64(w.batches)+i), int64(e.scenario.RecordsPerBatch))
	}
	e.owed--
	e.meter.acknowledged(w.due[request%int64(len(w.due))], now, w.records())
	e.meter.produced.addFrame(w.slots[request%int64(len(w.slots))].frameBytes)
	w.heard = now
	return nil
}

func (w *writer) onDrained() error { return w.send() }

// dueTime is when a batch was due, given the records that preceded it from this
// writer in its partition. Once the ring has forgotten that, the batch's own
// timestamp tells it to the millisecond.
func (w *writer) dueTime(partition int32, earlier int64, batch record.Batch) time.Duration {
	e, count := w.engine, len(w.partitions)
	place := (e.topic.places[partition] - w.first + count) % count
	request := (earlier/int64(e.scenario.RecordsPerBatch)*int64(count) + int64(place)) / int64(w.batches)
	if w.requests-request > int64(len(w.due)) {
		return time.UnixMilli(batch.MaxTimestamp()).Sub(e.origin)
	}
	return w.due[request%int64(len(w.due))]
}

// rememberedRequests is the size of all writers' rings together, where
// consumers need them.
const rememberedRequests = 1 << 20

// connectWriters gives each producer a writer to every leader.
func (e *engine) connectWriters() error {
	s, producers := e.scenario, e.scenario.Producers
	acks, remembered := int16(-1), s.InFlight
	if s.Acks == "1" {
		acks = 1
	}
	if s.Consumers > 0 {
		remembered += rememberedRequests / (producers * len(e.topic.leaders))
	}
	for producer := range producers {
		for _, leader := range e.topic.leaders {
			who, err := e.newIdentity()
			if err != nil {
				return err
			}
			w := &writer{
				engine: e, source: e.ledger.add(who),
				partitions: leader.partitions,
				first:      producer * len(leader.partitions) / producers,
				batches:    min(s.BatchesPerRequest, len(leader.partitions)),
				slots:      make([]slot, s.InFlight),
				due:        touched[time.Duration](remembered),
			}
			w.source.writer = w
			w.prefix = producePrefix(e.topic.name, w.batches, acks, e.timeoutMillis())
			for i := range w.slots {
				w.slots[i].headers = make([]byte, len(w.prefix)+w.batches*(partitionBytes+record.HeaderSize))
				copy(w.slots[i].headers, w.prefix)
			}
			// A reply is shorter than its request's headers.
			if w.socket, err = e.connect(leader.addr, w, s.InFlight*len(w.slots[0].headers)); err != nil {
				return err
			}
			w.output = slices.Grow(w.output, 2*s.InFlight*w.batches)
			e.writers = append(e.writers, w)
		}
	}
	return nil
}

func (e *engine) newIdentity() (identity, error) {
	if e.scenario.Acks == "all" {
		return e.topic.initProducer(e.ctx, nil)
	}
	if len(e.ledger.sources) > math.MaxInt16 {
		return identity{}, fmt.Errorf("acks=1 allows at most %d connections", math.MaxInt16)
	}
	return identity{id: null, epoch: int16(len(e.ledger.sources))}, nil
}
