package broker

import (
	"io"
	"net/http"
	"os"
	"runtime"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/reactor/uring"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// live starts a broker, stores a record, and stops it while a fetch waits. It returns the record's offset.
func live(t *testing.T, config Config) int64 {
	b, err := Start(config)
	check.NoError(t, err)
	defer func() { check.NoError(t, b.Stop()) }()
	web := http.Client{Transport: &http.Transport{DisableKeepAlives: true}}
	ready, err := web.Get("http://" + b.Info().AdminAddr + "/ready")
	check.NoError(t, err)
	check.NoError(t, ready.Body.Close())
	check.Equal(t, "/ready", ready.StatusCode, http.StatusOK)

	c, err := raw.Dial(b.Info().KafkaAddr)
	check.NoError(t, err)
	defer func() { check.NoError(t, c.Close()) }()
	receive := func() kmsg.Response {
		response, err := c.Receive()
		check.NoError(t, err)
		return response
	}
	p := raw.Topic{Name: "t"}.Partition(1)
	poll := raw.Fetch(12, p.At(0))
	poll.MinBytes, poll.MaxWaitMillis = 1<<20, 1<<30
	// The fetch begins as soon as the earlier replies have left the account.
	check.NoError(t, c.Send(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic("t", 2)), raw.Produce(12, -1, p.With(raw.NewBatch(1, "v"))), poll))
	receive()
	offset := receive().(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset
	harness.Eventually(t, "the fetch is parked", func() bool {
		held := make(chan int)
		b.gateway.Post(0, func() { held <- b.assembly.Shards[0].Memory.Replies.Used() })
		return <-held == 0
	})
	check.NoError(t, b.Stop())
	check.Equal(t, "high watermark", receive().(*kmsg.FetchResponse).Topics[0].Partitions[0].HighWatermark, offset+1)
	return offset
}

func TestStopAnswersAParkedFetchAndLeavesNothingBehind(t *testing.T) {
	descriptors := func() int {
		open, err := os.ReadDir("/proc/self/fd")
		check.NoError(t, err)
		return len(open)
	}
	for _, backend := range []string{harness.Uring, harness.Epoll} {
		t.Run(backend, func(t *testing.T) {
			if backend == harness.Uring {
				harness.Require(t, "io_uring", uring.Probe())
			}
			config := Config{DataDir: t.TempDir(), Shards: 2, IO: backend, Log: io.Discard}
			check.Equal(t, "offset", live(t, config), 0) // also has the runtime open what it keeps
			goroutines, files := runtime.NumGoroutine(), descriptors()
			for round := range int64(5) {
				check.Equal(t, "offset", live(t, config), round+1)
			}
			harness.Eventually(t, "the goroutines have ended", func() bool { return runtime.NumGoroutine() <= goroutines })
			harness.Eventually(t, "the descriptors are closed", func() bool { return descriptors() <= files })
		})
	}
}
