package durability

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"path/filepath"
	"strconv"
	"syscall"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// A marked value is a row of cells, each the value's tag and the cell's number,
// so that any piece of it can be recognised wherever the broker writes it.
const (
	tagSize  = 10
	cellSize = 16
)

// chanceToReply is how long a held fsync stays held. A broker that replies
// early gets caught in this time; a correct one passes however slow it is.
const chanceToReply = 100 * time.Millisecond

var appendSizes = map[string]int{"small": 1 << 10, "large": 800 << 10}

func markedValue(size int) []byte {
	tag := rand.Text()[:tagSize]
	var value []byte
	for cell := range size / cellSize {
		value = fmt.Appendf(value, "%s%06d", tag, cell)
	}
	return value
}

// isFlushed reports whether each part of a marked value is in a flushed page.
func isFlushed(d *gatedDisk, value []byte) bool {
	seen := make([]bool, len(value)/cellSize)
	for _, page := range d.FlushedPages() {
		for _, rest := range bytes.Split(page, value[:tagSize])[1:] {
			if len(rest) < cellSize-tagSize {
				continue
			}
			if cell, err := strconv.Atoi(string(rest[:cellSize-tagSize])); err == nil && cell < len(seen) {
				seen[cell] = true
			}
		}
	}
	// A lone cell may straddle two pages.
	for cell := 1; cell < len(seen); cell++ {
		if !seen[cell-1] && !seen[cell] {
			return false
		}
	}
	return true
}

// eachGatedBroker runs test for each back end and size of append, on a broker
// whose partition already has a record of each size.
func eachGatedBroker(t *testing.T, test func(t *testing.T, d *gatedDisk, b *harness.Broker, l *ledger, size int)) {
	t.Helper()
	harness.PandadOnly(t)
	for _, io := range []string{harness.Uring, harness.Epoll} {
		for name, size := range appendSizes {
			t.Run(io+"/"+name, func(t *testing.T) {
				d := mountGatedDisk(t)
				defer d.open() // before the clean-up stops the broker
				b := harness.Start(t, harness.Options{DataDir: filepath.Join(d.Dir, "data"), Shards: 2, IO: io})
				c := b.Dial(t)
				l := newLedgers(c, 1)[0]
				for _, size := range appendSizes {
					l.produce(t, c, markedValue(size))
				}
				test(t, d, b, l, size)
			})
		}
	}
}

// produceThroughGate lets the broker's fsyncs complete one at a time, those
// under the directory first before others, until the reply comes. The gate is
// shut from then on, so no flush can slip in behind the reply.
func produceThroughGate(t *testing.T, d *gatedDisk, c *harness.Client, req kmsg.Request, first string) kmsg.ProduceResponseTopicPartition {
	t.Helper()
	d.hold()
	c.Send(req)
	var resp kmsg.Response
	replied := make(chan error, 1)
	go func() {
		var err error
		resp, err = c.Conn.Receive()
		replied <- err
	}()
	for released := false; ; {
		select {
		case err := <-replied:
			check.NoError(t, err)
			if !released {
				t.Fatal("the reply came while every fsync was held")
			}
			return check.One(t, check.One(t, resp.(*kmsg.ProduceResponse).Topics).Partitions)
		case <-time.After(chanceToReply):
			released = d.releaseOne(first) || released
		}
	}
}

func TestFlushCompletesBeforeTheReply(t *testing.T) {
	eachGatedBroker(t, func(t *testing.T, d *gatedDisk, b *harness.Broker, l *ledger, size int) {
		c := b.Dial(t)
		// A large append takes two flushes, and the reply must await whichever is last.
		for _, first := range []string{"journal", "topics"} {
			for _, acks := range []int16{-1, 1} {
				value := markedValue(size)
				batch := l.newBatch(plainProducer, value)
				answer := produceThroughGate(t, d, c, raw.Produce(raw.ProduceVersion, acks, l.With(batch)), first)
				check.Code(t, "produce", answer.ErrorCode, nil)
				if !isFlushed(d, value) {
					t.Fatalf("acks=%d, %s flushed first: the reply came before all of the record was flushed", acks, first)
				}
				l.note(batch, answer)
				d.open()
			}
		}
		verify(t, c, l)
	})
}

func TestFailedFlushIsNeverAcknowledged(t *testing.T) {
	eachGatedBroker(t, func(t *testing.T, d *gatedDisk, b *harness.Broker, l *ledger, size int) {
		c := b.Dial(t)
		d.FailFlushes(syscall.EIO)
		// The broker may go down at any point from here on.
		if c.Conn.Send(raw.Produce(raw.ProduceVersion, -1, l.With(l.newBatch(plainProducer, markedValue(size))))) == nil {
			if resp, err := c.Conn.Receive(); err == nil {
				answer := check.One(t, check.One(t, resp.(*kmsg.ProduceResponse).Topics).Partitions)
				check.Code(t, "produce", answer.ErrorCode, kerr.KafkaStorageError)
			}
		}
		if code := b.AwaitExit(); code <= 0 {
			t.Fatalf("exit code %d after a failed flush, want a failure code", code)
		}

		d.FailFlushes(0)
		b.Start()
		c = b.Dial(t)
		l.produce(t, c, markedValue(size))
		verify(t, c, l)
	})
}
