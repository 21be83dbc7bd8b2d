package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const (
	maxRecords    = 12
	maxBatchBytes = 40 << 10
	// maxInFlight is how many batches of a producer the broker must remember for each partition.
	maxInFlight          = 5
	firstProduceWithIDs  = 13
	noProducerID         = -1
	earliestRecordMillis = -500
	latestRecordMillis   = 50
)

// producer takes requests from the scenario's quota. An idempotent one retries each batch until it is
// acknowledged or its topic is gone. A plain one sends each batch once.
type producer struct {
	*client
	idempotent bool
	acks       int16
	version    int16
	window     int
	batchBytes int
	pace       time.Duration

	id        int64
	sequences map[*partition]int32
	// accepted says where the broker knows this id. Elsewhere it takes any sequence, so one batch goes at a time.
	accepted map[*partition]bool
	// unsettled holds the batches of each request, oldest first. Settled batches leave their request.
	unsettled [][]*batch
	// retrying holds new batches back in a cluster, where they could push one that is retried out of the broker's memory.
	retrying bool
}

func (s *scenario) spawnProducer(name string, idempotent bool) {
	p := &producer{
		idempotent: idempotent, acks: -1, version: firstProduceWithIDs, id: noProducerID,
		window: s.pick(1, 2, maxInFlight, maxInFlight), batchBytes: s.pick(300, 5<<10, maxBatchBytes, maxBatchBytes),
		pace: s.spread(10*time.Microsecond, 10*time.Millisecond),
	}
	if s.clustered && !s.oneIn(4) {
		p.batchBytes = min(p.batchBytes, 5<<10)
	}
	if !idempotent {
		p.acks = s.pick[int16](0, 1, -1)
	}
	if s.oneIn(3) {
		p.version = s.between[int16](3, firstProduceWithIDs)
	}
	p.client = s.spawn(name, func(*client) { p.run() })
	s.producers = append(s.producers, p)
}

func (p *producer) run() {
	for {
		if p.idempotent && len(p.unsettled) == 0 && (p.id == noProducerID || p.quota > 0 && p.oneIn(30)) {
			p.takeID()
		}
		if p.clustered && len(p.unsettled) == 0 {
			p.seekWork()
		}
		if p.connect() {
			p.resend()
		}
		for room := p.window - len(p.unsettled); room > 0 && p.conn != nil && p.sendNew(); room-- {
			p.sleep(p.between(0, p.pace))
		}
		switch {
		case len(p.unsettled) > 0:
			p.settleOldest()
		case p.conn == nil || p.quota == 0 || len(p.topics) == 0 || p.acks == 0:
			p.backOff()
		}
		if p.quota > 0 && p.oneIn(60) {
			p.logf("%s: hangs up", p.name)
			p.hangUp()
		} else if len(p.unsettled) == 0 && p.oneIn(30) {
			p.sleep(p.spread(time.Millisecond, 3*time.Second)) // long enough for logs to go idle
		}
	}
}

// seekWork spreads a cluster's load over the time that its faults take, and connects to the leader of some partition.
func (p *producer) seekWork() {
	p.retrying = false
	p.rest(100*time.Microsecond, 200*time.Millisecond)
	if targets := p.usable(); len(targets) > 0 && p.quota > 0 {
		p.seekLeader(p.pick(targets...).wireName())
	}
}

func (p *producer) usable() []*partition { return p.livePartitions(p.version >= firstProduceWithIDs) }

func (p *producer) takeID() {
	for {
		reply := call[*kmsg.InitProducerIDResponse](p.client, raw.InitProducerID(p.between[int16](0, raw.InitProducerIDVersion)))
		switch {
		case reply == nil:
		case reply.ErrorCode != 0:
			p.retryChange("InitProducerId", "a new producer", reply.ErrorCode)
		default:
			p.logf("%s: has producer id %d", p.name, reply.ProducerID)
			p.producerIDIssued(reply.ProducerID)
			p.id, p.sequences, p.accepted = reply.ProducerID, map[*partition]int32{}, map[*partition]bool{}
			return
		}
	}
}

// sendNew sends a request of the quota, if it can.
func (p *producer) sendNew() bool {
	if p.quota == 0 || p.clustered && len(p.unsettled) > 0 && (p.retrying || p.oneIn(2)) {
		return false
	}
	targets := slices.DeleteFunc(p.usable(), func(target *partition) bool {
		return p.idempotent && !p.accepted[target] && p.oldestFor(target) != nil ||
			p.clustered && !p.peerServes(target.wireName(), false)
	})
	if len(targets) == 0 {
		return false
	}
	p.quota--
	var batches []*batch
	chosen := p.random.Perm(len(targets))[:p.spread(1, min(len(targets), 6))]
	slices.Sort(chosen) // keeps each topic's partitions together
	for _, at := range chosen {
		batches = append(batches, p.makeBatch(targets[at]))
	}
	p.transmit(batches)
	if p.acks != 0 {
		p.unsettled = append(p.unsettled, batches)
	}
	return true
}

func (p *producer) makeBatch(target *partition) *batch {
	times := make([]int64, p.spread(1, maxRecords))
	for i := range times {
		times[i] = p.world.WallTime().UnixMilli() + p.between[int64](earliestRecordMillis, latestRecordMillis)
	}
	stream, from := fmt.Sprintf("%s on connection %d", p.name, p.connections), raw.Producer{ID: noProducerID, Epoch: -1, Sequence: -1}
	if p.idempotent {
		stream, from = fmt.Sprint("producer id ", p.id), raw.Producer{ID: p.id, Sequence: p.sequences[target]}
		p.sequences[target] += int32(len(times))
	}
	return p.newBatch(target, stream, from, times, p.filler(p.spread(8, p.batchBytes)))
}

func (p *producer) transmit(batches []*batch) {
	var appends []raw.Append
	for _, b := range batches {
		appends = append(appends, raw.Append{Partition: b.partition.wireName(), Records: b.bytes})
		p.logf("%s: sends %s to %s on %s, acks %d", p.name, b, b.partition, p.peer, p.acks)
		p.sent(b)
	}
	request := raw.Produce(p.version, p.acks, appends...)
	if p.clustered {
		request.TimeoutMillis = p.spread(100, request.TimeoutMillis)
	}
	p.send(request)
}

// resend deals with the requests that will get no further reply.
func (p *producer) resend() {
	p.unsettled = slices.DeleteFunc(p.unsettled, func(batches []*batch) bool { return len(batches) == 0 || !p.idempotent })
	if p.clustered && len(p.unsettled) > 0 {
		p.retrying = true
		p.seekLeader(p.unsettled[0][0].partition.wireName())
	}
	for _, batches := range p.unsettled {
		p.transmit(batches)
	}
}

// settleOldest reads one reply. If that leaves a batch to retry, it reads the others and sends again what is left.
func (p *producer) settleOldest() {
	for i := range p.unsettled {
		reply, ok := p.receive().(*kmsg.ProduceResponse)
		if !ok {
			p.backOff()
			return
		}
		var retries []*batch
		for _, b := range p.unsettled[i] {
			if !p.settle(b, reply) && p.idempotent {
				retries = append(retries, b)
			}
		}
		if p.unsettled[i] = retries; len(p.unsettled[0]) == 0 {
			p.unsettled = p.unsettled[1:]
			return
		}
	}
	p.backOff()
	p.resend()
}

func (p *producer) oldestFor(target *partition) *batch {
	for _, batches := range p.unsettled {
		if at := slices.IndexFunc(batches, func(b *batch) bool { return b.partition == target }); at >= 0 {
			return batches[at]
		}
	}
	return nil
}

// settle takes what reply says of b, and reports whether that ends the matter.
func (p *producer) settle(b *batch, reply *kmsg.ProduceResponse) bool {
	for _, t := range reply.Topics {
		for _, answer := range t.Partitions {
			if b.partition.topic.is(t.TopicID, t.Topic) && answer.Partition == b.partition.index {
				return p.judge(b, answer.ErrorCode, answer.BaseOffset)
			}
		}
	}
	p.failf("%s: the reply to a produce leaves out %s", p.name, b.partition)
	return true
}

func (p *producer) judge(b *batch, code int16, offset int64) (settled bool) {
	p.logf("%s: batch %d: %s, offset %d", p.name, b.id, codeName(code), offset)
	switch {
	case code == 0:
		if b.offset != nowhere && b.open > 1 {
			p.seen[retryDeduplicated]++
		}
		p.stored(b, offset)
		if p.idempotent {
			p.accepted[b.partition] = true
		}
		return true
	case gone(b.partition.topic, code):
		return true
	case p.clustered && (code == kerr.NotLeaderForPartition.Code || code == kerr.NotEnoughReplicas.Code || p.lags(code)):
		p.seen[produceMisdirected]++
		p.refused(b)
	case p.transient(code), code == kerr.KafkaStorageError.Code && (p.peer.faultStruck() || p.repairing()):
	case code == kerr.KafkaStorageError.Code && p.peer.wasFull:
		p.seen[produceRefused]++
		p.refused(b)
	case code == kerr.OutOfOrderSequenceNumber.Code && p.idempotent && p.oldestFor(b.partition) != b:
		p.refused(b)
	default:
		p.unexpected("Produce", fmt.Sprint(b, " to ", b.partition), code)
	}
	p.forgetRoutes()
	return false
}
