// Package partition makes a log a Kafka partition: validation, offsets, leader epochs, idempotent producers,
// transactions and waiting fetches. A Host and its Partitions are used only on their shard.
//
// An append reserves its offsets and sequence at once, but takes effect only when the log applies its entry.
// That is once it is committed. Everything that a reader or a reply depends on is built by that one step.
package partition

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage"
	"pandad/storage/record"
)

// Host is what the partitions of one shard share.
type Host struct {
	// These are set before the start. Without a Registry, no schema id is known.
	Coordinators Coordinators
	Registry     Registry

	shard          *shard.Shard
	replicas       *replica.Host
	producerExpiry time.Duration
	decoder        record.Decoder
	rules          record.Rules
	checker        checker
	// These have batches checked off the shard, with decoders: inspectors the payloads, and inflaters all others.
	inspectors, inflaters *reactor.Crew
	decoders              reactor.Spares[record.Decoder]
	smallAgainAt          time.Duration
	windows               reactor.Spares[window]
	// producers has those of all partitions, in order of use. Beyond producerLimit the first is forgotten.
	producers     reactor.List[producer]
	producerLimit int

	// asking has the tickets that are not confirmed, and unstable the partitions with an open transaction.
	asking         reactor.List[ticket]
	unstable       reactor.List[Partition]
	asker, sweeper reactor.Timer
	serial         uint64
	marker         [record.MarkerSize]byte

	produced, fetched int64
	traffic           meter.Traffic[*Partition]
}

// NewHost returns a host that forgets a producer which has been silent for producerExpiry.
func NewHost(s *shard.Shard, replicas *replica.Host, producerExpiry time.Duration) *Host {
	limit := max(maxProducers, s.Memory.Requests.Limit()/producerBytes)
	h := &Host{shard: s, replicas: replicas, producerExpiry: producerExpiry, producerLimit: limit, serial: s.Random().Uint64()}
	h.inspectors, h.inflaters = s.Control.NewCrew(inspectors), s.Control.NewCrew(1)
	h.asker.Task, h.sweeper.Task = reactor.TaskFunc(h.askAgain), reactor.TaskFunc(h.sweep)
	return h
}

// Config is what a partition needs to know of its topic. It is immutable.
type Config struct {
	// Rules are completed for each append with the time and the request's codecs.
	Rules        record.Rules
	SegmentBytes int64
	Policy       storage.Policy
	// OnlyCompacted forbids deleting records by offset.
	OnlyCompacted bool
	MinInSync     int
	// DeferredFlush acknowledges the batches of transactions from memory.
	DeferredFlush bool
	Contract      Contract
}

func (c *Config) options() storage.Options {
	return storage.Options{SegmentBytes: c.SegmentBytes, Policy: &c.Policy}
}

// Partition is one replica of a topic's partition.
type Partition struct {
	// OnMarker, if set, is told of each marker as it is applied.
	OnMarker func(m record.Marker, offset int64)

	host    *Host
	config  *Config
	log     *storage.Log
	replica replica.Replica

	epochs    epochs
	producers producers
	tickets   map[int64]*ticket
	unstable  reactor.Link[Partition]

	// held appends wait for the log to admit them, and flying ones for their entries to be applied.
	// Both are bounded by the requests that connections have in progress.
	held, flying reactor.Queue[*Append]
	lastIndex    uint64
	watches      reactor.List[Watch]

	usage              meter.Usage
	mover              *reactor.Flow
	leaving, abandoned bool
}

// New returns a partition that is loaded from disk when it is first used.
func (h *Host) New(key storage.Key, config *Config, leaderEpoch int32) *Partition {
	p := &Partition{host: h, config: config, producers: producers{host: h}}
	p.replica.Init(h.replicas, key, config.options(), (*machine)(p), leaderEpoch)
	p.log = p.replica.Log()
	return p
}

// Configure applies a topic's new settings.
func (p *Partition) Configure(config *Config) {
	if p.config != config {
		p.config = config
		p.log.Configure(config.options())
	}
}

// Log returns the partition's log, for recovery and deletion.
func (p *Partition) Log() *storage.Log { return p.log }

// Abandon fails everything that waits on a partition that is being deleted, or has moved.
func (p *Partition) Abandon() {
	p.abandoned = true
	p.replica.Abandon()
	p.voidTickets(kerr.UnknownTopicOrPartition)
	p.host.unstable.Remove(&p.unstable)
	p.wakeMover()
	for _, waiting := range []*reactor.Queue[*Append]{&p.flying, &p.held} {
		for waiting.Len() > 0 {
			if a := waiting.Pop(); !a.inspection.away { // else its bytes are in use, and its inspector answers
				a.refuse(storage.ErrDeleted)
				a.Waiter.OnAppended()
			}
		}
	}
	p.wakeWatches()
	p.producers.forgetAll()
}

// errorCode is Kafka's word for an error of the log.
func errorCode(err error) *kerr.Error {
	if code, ok := errors.AsType[*kerr.Error](err); ok {
		return code
	}
	switch _, tooFew := errors.AsType[tooFewInSync](err); {
	case errors.Is(err, storage.ErrDeleted):
		return kerr.UnknownTopicOrPartition
	case errors.Is(err, replica.ErrNotLeader):
		return kerr.NotLeaderForPartition
	case tooFew:
		return kerr.NotEnoughReplicas
	}
	return kerr.KafkaStorageError
}

// machine is the partition as its log sees it.
type machine Partition

func (m *machine) Apply(index uint64, batch record.Batch) {
	m.epochs.apply(batch)
	if batch.ProducerID() < 0 {
		return
	}
	if from := m.producers.apply(index, batch); batch.Transactional() {
		(*Partition)(m).applyTransactional(from, batch)
	}
}

func (m *machine) Advanced() {
	for m.flying.Len() > 0 && m.flying.At(0).index <= m.replica.Applied() && (*Partition)(m).settled(m.flying.At(0)) {
		if a := m.flying.Pop(); (*Partition)(m).concluded(a) {
			a.Waiter.OnAppended()
		}
	}
	(*Partition)(m).wakeWatches()
	(*Partition)(m).wakeMover()
}

// Snapshot appends the epochs and then the producers.
func (m *machine) Snapshot(dst []byte) []byte { return m.producers.appendTo(m.epochs.appendTo(dst)) }

func (m *machine) Restore(snapshot []byte) error {
	r := kbin.Reader{Src: snapshot}
	m.epochs = nil
	m.producers.forgetAll()
	m.epochs.readFrom(&r)
	if !m.producers.readFrom(&r) || !r.Ok() || len(r.Src) > 0 {
		return errors.New("the partition's state is malformed")
	}
	if m.unstable.Linked() || m.producers.open.Len() > 0 {
		(*Partition)(m).openChanged()
	}
	return nil
}
