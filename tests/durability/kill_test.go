package durability

import (
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// maxInFlight is how many of a producer's batches a broker must recognise.
const maxInFlight = 5

var errRefused = errors.New("produce refused")

type pendingBatch struct {
	ledger *ledger
	batch  raw.Batch
	req    kmsg.Request
}

// producer is an idempotent producer that outlives its connections.
type producer struct {
	id        int64
	ledgers   []*ledger
	noise     noise
	sequences map[*ledger]int32
	inFlight  []pendingBatch
}

func (p *producer) nextBatch() pendingBatch {
	l := p.ledgers[p.noise.IntN(len(p.ledgers))]
	values := make([][]byte, 1+p.noise.IntN(4))
	size := 1 + p.noise.IntN(3000)
	if p.noise.IntN(6) == 0 {
		size = 200_000 + p.noise.IntN(700_000)
	}
	for i := range values {
		values[i] = p.noise.bytes(size / len(values))
	}
	batch := l.newBatch(p.id, values...).From(raw.Producer{ID: p.id, Sequence: p.sequences[l]})
	p.sequences[l] += int32(len(values))
	return pendingBatch{l, batch, raw.Produce(raw.ProduceVersion, -1, l.With(batch))}
}

// run resends what is in flight, then keeps the pipeline full while more says
// so, and returns once all is acknowledged or the connection fails.
func (p *producer) run(conn *raw.Conn, more func() bool) error {
	for sent := 0; ; sent-- {
		for len(p.inFlight) < maxInFlight && more() {
			p.inFlight = append(p.inFlight, p.nextBatch())
		}
		if len(p.inFlight) == 0 {
			return nil
		}
		for ; sent < len(p.inFlight); sent++ {
			if err := conn.Send(p.inFlight[sent].req); err != nil {
				return err
			}
		}
		resp, err := conn.Receive()
		if err != nil {
			return err
		}
		oldest, answer := p.inFlight[0], resp.(*kmsg.ProduceResponse).Topics[0].Partitions[0]
		if err := kerr.ErrorForCode(answer.ErrorCode); err != nil {
			return fmt.Errorf("%w: partition %d, %+v: %w", errRefused, oldest.ledger.Index, oldest.batch.Producer, err)
		}
		oldest.ledger.note(oldest.batch, answer)
		p.inFlight = p.inFlight[1:]
	}
}

// killUnderLoad kills the broker once the producers have made so many batches.
func killUnderLoad(t *testing.T, b *harness.Broker, producers []*producer, batches int64) {
	t.Helper()
	var made atomic.Int64
	var killing atomic.Bool
	due := make(chan struct{})
	killNow := sync.OnceFunc(func() { close(due) })
	more := func() bool {
		n := made.Add(1)
		if n >= batches {
			killNow()
		}
		return n < batches+100 // bounds the data if the kill is slow to land
	}
	faults := make([]error, len(producers))
	var running sync.WaitGroup
	for i, p := range producers {
		conn := b.Dial(t).Conn
		running.Go(func() {
			if err := p.run(conn, more); errors.Is(err, errRefused) || !killing.Load() {
				faults[i] = err
			}
			killNow()
		})
	}
	<-due
	killing.Store(true)
	b.Kill()
	running.Wait()
	check.NoError(t, errors.Join(faults...))
}

func TestNoAcknowledgedRecordIsHarmedByKill(t *testing.T) {
	harness.PandadOnly(t)
	rounds := 50
	if testing.Short() {
		rounds = 5
	}
	// The default back end is io_uring wherever that is allowed.
	b := harness.Start(t, harness.Options{Shards: 2, Memory: "512MiB"})
	c := b.Dial(t)
	ledgers := append(newLedgers(c, 4), newLedgers(c, 2, "segment.bytes=4194304")...)
	producers := make([]*producer, 4)
	for i := range producers {
		producers[i] = &producer{id: c.NewProducer().ID, ledgers: ledgers, noise: newNoise(byte(i)), sequences: map[*ledger]int32{}}
	}

	schedule, retried := newNoise(99), 0
	for round := range rounds {
		// Mostly short rounds, and some long enough to reach a checkpoint.
		batches := 20 + schedule.Int64N(100)
		if round%10 == 3 {
			batches = 1000
		}
		killUnderLoad(t, b, producers, batches)
		for _, p := range producers {
			retried += len(p.inFlight)
		}
		b.Shards = []int{1, 2, 2, 3, 4, 8}[schedule.IntN(6)]
		b.Start()
		c = b.Dial(t)
		for _, l := range ledgers {
			l.verifyNew(t, c)
		}
	}

	for _, p := range producers {
		check.NoError(t, p.run(c.Conn, func() bool { return false }))
	}
	verify(t, c, ledgers...)
	records := 0
	for _, l := range ledgers {
		records += len(check.Len(t, l.read, len(l.history.sent)))
	}
	t.Logf("%d rounds, %d records, %d batches retried", rounds, records, retried)
	if retried == 0 {
		t.Error("no kill caught a batch in flight")
	}
}
