// Package speed has the benchmarks of a whole broker: one shard on one core, and a client on another.
// Both are in this process and the client allocates nothing, so allocs/op is the broker's.
// Those named BenchmarkCluster start three processes, which share the cores with a franz-go client.
package speed

import (
	"encoding/binary"
	"errors"
	"io"
	"net"
	"os"
	"runtime"
	"slices"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
	"golang.org/x/sys/unix"

	"pandad/broker"
	"pandad/reactor/linux"
	"pandad/shard/host"
	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) {
	if os.Getenv(spinVariable) != "" {
		spin()
	}
	if orders := os.Getenv(neighbourVariable); orders != "" {
		os.Exit(beNeighbour(orders))
	}
	harness.Main(m)
}

// cpus is read before any thread is pinned.
var cpus, cpusErr = host.Affinity()

// cores returns the broker's CPU and the client's.
func cores(b *testing.B) (brokerCPU, clientCPU int) {
	b.Helper()
	if cpusErr != nil || len(cpus) < 2 {
		b.Skip("needs two CPUs")
	}
	return cpus[1], cpus[0]
}

// restoreProcs undoes what starting shards does to GOMAXPROCS, of which the testing package complains.
func restoreProcs(b *testing.B) {
	b.Helper()
	procs := runtime.GOMAXPROCS(0)
	b.Cleanup(func() { runtime.GOMAXPROCS(procs) })
}

func startBroker(b *testing.B, backend string) *broker.Broker {
	b.Helper()
	cpu, _ := cores(b)
	restoreProcs(b)
	started, err := broker.Start(broker.Config{DataDir: b.TempDir(), CPUs: []int{cpu}, IO: backend, Log: io.Discard})
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(func() {
		if err := started.Stop(); err != nil {
			b.Error(err)
		}
	})
	return started
}

// client uses a blocking socket from a pinned thread.
type client struct {
	b     *testing.B
	fd    int
	reply []byte
}

// dial pins the benchmark's goroutine for good. Its thread ends with it.
func dial(b *testing.B, address string) *client {
	b.Helper()
	_, cpu := cores(b)
	runtime.LockOSThread()
	must(b, linux.PinThread(cpu, "client"))
	to, err := net.ResolveTCPAddr("tcp4", address)
	must(b, err)
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	must(b, err)
	b.Cleanup(func() { _ = unix.Close(fd) })
	must(b, unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1))
	for err = unix.EINTR; errors.Is(err, unix.EINTR) || errors.Is(err, unix.EALREADY); {
		err = unix.Connect(fd, &unix.SockaddrInet4{Port: to.Port, Addr: [4]byte(to.IP.To4())})
	}
	if !errors.Is(err, unix.EISCONN) {
		must(b, err)
	}
	return &client{b: b, fd: fd, reply: make([]byte, 64<<20)}
}

func must(b *testing.B, err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func (c *client) transfer(call func(int, []byte) (int, error), data []byte) int {
	for {
		n, err := call(c.fd, data)
		if n > 0 {
			return n
		}
		if !errors.Is(err, unix.EINTR) {
			c.b.Fatal("the connection ended:", err)
		}
	}
}

func (c *client) send(frame []byte) {
	for len(frame) > 0 {
		frame = frame[c.transfer(unix.Write, frame):]
	}
}

// receive returns a reply without its size. size is the length of the whole frame, or 0 if that is not known.
func (c *client) receive(size int) []byte {
	have := 0
	for size = max(size, 4); have < size; {
		if have += c.transfer(unix.Read, c.reply[have:size]); have >= 4 {
			size = 4 + int(binary.BigEndian.Uint32(c.reply))
		}
	}
	return c.reply[4:size]
}

func (c *client) call[R kmsg.Response](request kmsg.Request) R {
	c.send(raw.AppendRequest(nil, request, 0))
	response, err := raw.ParseResponse(c.receive(0), request, 0)
	must(c.b, err)
	return response.(R)
}

func (c *client) createTopic(partitions int) raw.Topic {
	created := c.call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic("speed", partitions))).Topics[0]
	if created.ErrorCode != 0 {
		c.b.Fatal("CreateTopics:", created.ErrorCode)
	}
	return raw.Topic{Name: created.Topic, ID: created.TopicID}
}

// expectRecords fails unless a partition holds count records, so that no benchmark times refusals.
func (c *client) expectRecords(p raw.Partition, count int) {
	got := c.call[*kmsg.ListOffsetsResponse](raw.ListOffsets(raw.ListOffsetsVersion, p, raw.Latest)).Topics[0].Partitions[0]
	if got.Offset != int64(count) {
		c.b.Fatalf("partition %d has %d records (error %d), want %d", p.Index, got.Offset, got.ErrorCode, count)
	}
}

// latencies reports percentiles of the times that it is given.
type latencies []time.Duration

func newLatencies() latencies { return make(latencies, 0, 1<<22) }

func (l latencies) report(b *testing.B) {
	b.Helper()
	slices.Sort(l)
	for _, p := range []struct {
		unit     string
		quantile float64
	}{{"p50-µs", 0.5}, {"p99-µs", 0.99}, {"p99.9-µs", 0.999}} {
		b.ReportMetric(float64(l[int(p.quantile*float64(len(l)))].Microseconds()), p.unit)
	}
	fast, _ := slices.BinarySearch(l, 3*time.Millisecond)
	b.ReportMetric(100*float64(len(l)-fast)/float64(len(l)), "%over-3ms")
}
