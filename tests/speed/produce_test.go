package speed

import (
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/reactor/linux"
	"pandad/tests/harness/raw"
)

const recordBytes = 1024

var backends = []string{"uring", "epoll"}

func batchOf(records int) raw.Batch {
	random := rand.NewChaCha8([32]byte{})
	values := make([][]byte, records)
	for i := range values {
		values[i] = make([]byte, recordBytes)
		_, _ = random.Read(values[i])
	}
	return raw.NewBatch(time.Now().UnixMilli(), values...)
}

// produceFrame sends batch to count partitions from first on.
func produceFrame(topic raw.Topic, first, count int, batch raw.Batch) []byte {
	var appends []raw.Append
	for i := range count {
		appends = append(appends, topic.Partition(first+i).With(batch))
	}
	return raw.AppendRequest(nil, raw.Produce(raw.ProduceVersion, -1, appends...), 0)
}

// BenchmarkProduceBulk has 16 requests in flight, each of one large batch, to four partitions in turn.
func BenchmarkProduceBulk(b *testing.B) {
	const records, partitions, inFlight = 1000, 4, 16
	for _, backend := range backends {
		b.Run(backend, func(b *testing.B) {
			c := dial(b, startBroker(b, backend).Info().KafkaAddr)
			topic := c.createTopic(partitions)
			var frames [partitions][]byte
			for i := range frames {
				frames[i] = produceFrame(topic, i, 1, batchOf(records))
			}
			sent, replySize := 0, 0
			step := func() {
				c.send(frames[sent%partitions])
				if sent++; sent >= inFlight {
					replySize = 4 + len(c.receive(replySize))
				}
			}
			for range 500 {
				step()
			}
			b.SetBytes(records * recordBytes)
			b.ReportAllocs()
			for b.Loop() {
				step()
			}
			for range inFlight - 1 {
				c.receive(replySize)
			}
			c.expectRecords(topic.Partition(0), (sent+partitions-1)/partitions*records)
		})
	}
}

// roundTrips times one request at a time, and returns how many it sent.
func (c *client) roundTrips(frame []byte) int {
	const warmUp = 10_000 // a lap of the journal
	replySize := 0
	for range warmUp {
		c.send(frame)
		replySize = 4 + len(c.receive(replySize))
	}
	times := newLatencies()
	c.b.ReportAllocs()
	for c.b.Loop() {
		start := time.Now()
		c.send(frame)
		c.receive(replySize)
		times = append(times, time.Since(start))
	}
	times.report(c.b)
	return warmUp + len(times)
}

// BenchmarkProduceOne is a durable produce of one record, beside the least that any server must do for one,
// alone and with another process spinning on either core.
func BenchmarkProduceOne(b *testing.B) {
	brokerCPU, clientCPU := cores(b)
	for _, neighbour := range []struct {
		name string
		cpu  int
	}{{"alone", -1}, {"busy-broker-core", brokerCPU}, {"busy-client-core", clientCPU}} {
		b.Run(neighbour.name+"/bare", func(b *testing.B) {
			startSpinner(b, neighbour.cpu)
			frame := produceFrame(raw.Topic{}, 0, 1, batchOf(1))
			dial(b, startBareServer(b)).roundTrips(frame)
		})
		for _, backend := range backends {
			b.Run(neighbour.name+"/"+backend, func(b *testing.B) {
				startSpinner(b, neighbour.cpu)
				c := dial(b, startBroker(b, backend).Info().KafkaAddr)
				topic := c.createTopic(1)
				c.expectRecords(topic.Partition(0), c.roundTrips(produceFrame(topic, 0, 1, batchOf(1))))
			})
		}
	}
}

// BenchmarkProduceWide is one record to each of 100 partitions. It counts the flushes that a reply waits for.
func BenchmarkProduceWide(b *testing.B) {
	const partitions = 100
	started := startBroker(b, "auto")
	c := dial(b, started.Info().KafkaAddr)
	topic := c.createTopic(partitions)
	flushes := func() int64 {
		all, err := started.Status()
		must(b, err)
		return all.Shards[0].FlushTime.Count() + all.Shards[0].Extents
	}
	before := flushes()
	sent := c.roundTrips(produceFrame(topic, 0, partitions, batchOf(1)))
	b.ReportMetric(float64(flushes()-before)/float64(sent), "flushes/op")
	c.expectRecords(topic.Partition(partitions-1), sent)
}

// BenchmarkFetch reads the newest records of a partition, and then a backlog that only the disk has.
func BenchmarkFetch(b *testing.B) {
	for _, records := range []int{1, 1000} {
		b.Run(fmt.Sprintf("tail-%dKiB", records), func(b *testing.B) { benchmarkFetch(b, records, 1) })
	}
	b.Run("cold", func(b *testing.B) { benchmarkFetch(b, 1000, 1000) })
}

func benchmarkFetch(b *testing.B, records, batches int) {
	c := dial(b, startBroker(b, "auto").Info().KafkaAddr)
	p := c.createTopic(1).Partition(0)
	produce := produceFrame(p.Topic, 0, 1, batchOf(records))
	var fetches [][]byte
	for i := range batches {
		c.send(produce)
		c.receive(0)
		fetches = append(fetches, raw.AppendRequest(nil, raw.Fetch(raw.FetchVersion, p.At(int64(i*records))), 0))
	}
	if got := c.call[*kmsg.FetchResponse](raw.Fetch(raw.FetchVersion, p.At(0))).Topics[0].Partitions[0]; got.ErrorCode != 0 {
		b.Fatal("Fetch:", got.ErrorCode)
	}
	next := 0
	step := func() {
		c.send(fetches[next%batches])
		next++
		if size := len(c.receive(0)); size < records*recordBytes {
			b.Fatalf("a fetch returned %d bytes", size)
		}
	}
	for range 1000 {
		step()
	}
	b.SetBytes(int64(records * recordBytes))
	b.ReportAllocs()
	for b.Loop() {
		step()
	}
}

// spinVariable turns this binary into a process that keeps the named CPU busy, until its input closes.
const spinVariable = "PANDADTEST_SPIN"

func spin() {
	go func() {
		_, _ = os.Stdin.Read(make([]byte, 1))
		os.Exit(0)
	}()
	cpu, _ := strconv.Atoi(os.Getenv(spinVariable))
	runtime.LockOSThread()
	if err := linux.PinThread(cpu, "spinner"); err != nil {
		panic(err)
	}
	for {
		_ = time.Now()
	}
}

func startSpinner(b *testing.B, cpu int) {
	b.Helper()
	if cpu < 0 {
		return
	}
	self, err := os.Executable()
	must(b, err)
	spinner := exec.CommandContext(b.Context(), self)
	spinner.Env = append(os.Environ(), spinVariable+"="+strconv.Itoa(cpu))
	_, err = spinner.StdinPipe()
	must(b, err)
	must(b, spinner.Start())
	b.Cleanup(func() { _ = spinner.Wait() })
}
