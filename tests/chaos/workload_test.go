package chaos

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
	"pandad/tests/history"
)

const (
	topicName  = "chaos"
	partitions = 6
	// attemptTime is how long an operation that is not retried waits for its answer.
	attemptTime = 3 * time.Second
)

// workload is the clients of one round.
type workload struct {
	*cluster
	seed    uint64
	topic   raw.Topic
	history *history.History

	writers, readers *crew
	producers        []*producer
	consumers        []*history.Reader
	admin            *admin
	bank             *bank
	markers          int
	close            func()

	mu       sync.Mutex
	clients  []*kgo.Client
	firstErr error // that a client should never have been given
}

// crew is goroutines that stop together.
type crew struct {
	ctx     context.Context
	cancel  context.CancelFunc
	running sync.WaitGroup
}

func newCrew(t *testing.T) *crew {
	c := new(crew)
	c.ctx, c.cancel = context.WithCancel(t.Context())
	return c
}

// every repeats a step, with a pause before each.
func (c *crew) every(pause time.Duration, step func(context.Context)) {
	c.running.Go(func() {
		for {
			select {
			case <-c.ctx.Done():
				return
			case <-time.After(pause):
				step(c.ctx)
			}
		}
	})
}

func (c *crew) stop() {
	c.cancel()
	c.running.Wait()
}

func startWorkload(t *testing.T, c *cluster, seed uint64) *workload {
	w := &workload{cluster: c, seed: seed, history: history.New(), writers: newCrew(t), readers: newCrew(t)}
	w.close = sync.OnceFunc(w.closeClients)
	t.Cleanup(w.close)
	w.admin = &admin{workload: w, client: kadm.NewClient(w.newClient())}
	settings := map[string]*string{"segment.bytes": new("1048576")}
	created, err := w.admin.client.CreateTopic(t.Context(), partitions, nodeCount, settings, topicName)
	check.NoError(t, err)
	w.topic = raw.Topic{Name: topicName, ID: created.ID}

	w.bank = w.startBank()
	w.startProducer("producer-1", kgo.NoCompression())
	w.startProducer("producer-2", kgo.Lz4Compression())
	for _, n := range c.nodes {
		w.startProber(n)
	}
	w.admin.start()
	w.consumers = []*history.Reader{
		w.startConsumer("the leaders' consumer", ""),
		w.startConsumer("the rack's consumer", c.nodes[0].name),
		w.startGroup("classic"),
		w.startGroup("consumer", kgo.ServerSideBalancer()),
	}
	return w
}

// clientOptions have a client retry sooner than by default.
func (w *workload) clientOptions() []kgo.Opt {
	var seeds []string
	for _, n := range w.nodes {
		seeds = append(seeds, n.kafkaAddr())
	}
	return []kgo.Opt{
		kgo.SeedBrokers(seeds...),
		kgo.DialTimeout(time.Second),
		kgo.RequestTimeoutOverhead(2 * time.Second),
		kgo.ProduceRequestTimeout(2 * time.Second),
		kgo.MetadataMinAge(200 * time.Millisecond),
		kgo.RetryBackoffFn(func(int) time.Duration { return 100 * time.Millisecond }),
		// By default a broker that dies during the handshake is taken for one that wants TLS.
		kgo.AlwaysRetryEOF(),
	}
}

// newClient returns a client that lasts until the round ends.
func (w *workload) newClient(opts ...kgo.Opt) *kgo.Client {
	client, err := kgo.NewClient(append(w.clientOptions(), opts...)...)
	check.NoError(w.t, err)
	w.clients = append(w.clients, client)
	return client
}

func (w *workload) closeClients() {
	w.writers.stop()
	w.readers.stop()
	var closing sync.WaitGroup
	for _, client := range w.clients {
		closing.Go(client.Close)
	}
	closing.Wait()
}

// newDice gives each client its own.
func (w *workload) newDice() *rand.Rand {
	return rand.New(rand.NewPCG(w.seed, 1+uint64(len(w.clients))))
}

// failf notes an error for the audit, so that the round goes on to show what came of it.
func (w *workload) failf(format string, args ...any) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.firstErr == nil {
		w.firstErr = fmt.Errorf("%s: %w", time.Now().Format(clock), fmt.Errorf(format, args...))
	}
}

// faults returns all that has gone wrong so far.
func (w *workload) faults() error {
	w.mu.Lock()
	defer w.mu.Unlock()
	return errors.Join(w.history.Check(), w.bank.books.Check(), w.firstErr)
}
