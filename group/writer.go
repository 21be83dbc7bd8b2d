package group

import (
	"encoding/binary"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/partition"
	"pandad/reactor"
	"pandad/storage/record"
)

const (
	// maxUnflushed is how far a coordinator gets ahead of the disk before further calls wait.
	maxUnflushed = 1 << 20
	// keptBytes bounds the buffers that are kept for reuse.
	keptBytes = 64 << 10
)

// writer turns the records of a turn into a batch. A step (a call, a timer, a slice of a sweep) is split between
// batches only if it is too large for one.
type writer struct {
	// records, whose bytes are in arena, are not in a batch yet. endsStep has an element for each.
	records  []record.Record
	endsStep []bool
	arena    []byte
	calls    []*Call

	unsent reactor.Queue[*batch]
	// newest is the last batch to have been appended, until it has its result.
	newest     *batch
	batchBytes int
	scheduled  bool
}

// batch answers its calls when it is durable.
type batch struct {
	partition.Append
	coordinator *coordinator
	bytes       []byte
	calls       []*Call
}

func (w *writer) backlogged() bool { return len(w.arena)+w.batchBytes > maxUnflushed }

// write applies a record and has it appended. A nil value is a tombstone.
func (c *coordinator) write(k key, v value) {
	w := &c.writer
	var r record.Record
	r, w.arena = encode(w.arena, k, v)
	w.records, w.endsStep = append(w.records, r), append(w.endsStep, false)
	if c.apply(k, v); v == nil && len(c.pendingCounts) > 0 {
		c.erasePending(k, c.log.Log().NextOffset())
	}
}

// settle ends a step.
func (c *coordinator) settle() {
	switch w := &c.writer; {
	case len(w.records) > 0:
		w.endsStep[len(w.records)-1] = true
		w.calls = append(w.calls, c.answered...)
		c.flushSoon()
	case w.unsent.Len() > 0:
		last := w.unsent.At(w.unsent.Len() - 1)
		last.calls = append(last.calls, c.answered...)
	case w.newest != nil:
		w.newest.calls = append(w.newest.calls, c.answered...)
	default:
		for _, call := range c.answered {
			c.reply(call)
		}
	}
	c.answered = emptied(c.answered)
}

// flushSoon flushes after the messages of this turn, and before the commit that ends it.
func (c *coordinator) flushSoon() {
	if !c.writer.scheduled {
		c.writer.scheduled = true
		c.shard.Defer((*flusher)(c))
	}
}

type flusher coordinator

func (f *flusher) Run() {
	c, w := (*coordinator)(f), &f.writer
	w.scheduled = false
	c.seal()
	// A batch that the log has not admitted has no offset yet. It could still be refused, and the next one taken.
	for w.unsent.Len() > 0 && (w.newest == nil || w.newest.BaseOffset >= 0) {
		b := w.unsent.Pop()
		b.Append, w.newest = partition.Append{Records: b.bytes, Waiter: b, BaseOffset: -1}, b
		if c.log.Append(&b.Append) {
			b.OnAppended()
		}
	}
	c.serveWaiting()
}

// seal puts the records into batches.
func (c *coordinator) seal() {
	w := &c.writer
	for from := 0; from < len(w.records); {
		to := w.batchEnd(from, c.maxBatch)
		b := c.batches.Get()
		b.coordinator, b.bytes = c, record.AppendBatch(b.bytes, c.shard.WallMillis(), w.records[from:to]...)
		if from = to; to == len(w.records) {
			b.calls, w.calls = w.calls, b.calls
		}
		w.batchBytes += len(b.bytes)
		w.unsent.Push(b)
	}
	w.records, w.endsStep, w.arena = emptied(w.records), emptied(w.endsStep), emptied(w.arena)
}

func (w *writer) batchEnd(from, limit int) int {
	size, wholeSteps := record.HeaderSize, from
	for next := from; next < len(w.records); next++ {
		if size += recordSize(w.records[next]); size > limit && next > from {
			if wholeSteps > from {
				return wholeSteps
			}
			return next
		}
		if w.endsStep[next] {
			wholeSteps = next + 1
		}
	}
	return len(w.records)
}

// recordSize is at least what r adds to a batch.
func recordSize(r record.Record) int {
	const framing = 4*binary.MaxVarintLen32 + 3
	return len(r.Key) + len(r.Value) + framing
}

func (b *batch) OnAppended() {
	c, w := b.coordinator, &b.coordinator.writer
	if w.batchBytes -= len(b.bytes); w.newest == b {
		w.newest = nil
	}
	dismiss := c.reply
	if b.Rejection.Code != nil {
		why := cluster.Refuse(kerr.CoordinatorNotAvailable, "The coordinator cannot write: %s", b.Rejection.Message)
		if b.Rejection.Code == kerr.NotLeaderForPartition || b.Rejection.Code == kerr.RequestTimedOut {
			why = plainly(kerr.NotCoordinator)
		}
		dismiss = func(call *Call) { c.fail(call, why) }
	}
	for _, call := range b.calls {
		dismiss(call)
	}
	switch {
	case c.phase == resigned:
	case b.Rejection.Code != nil:
		c.shard.Log.Warn("a group coordinator could not write, and is loading its groups again",
			zap.Int32("partition", c.index), zap.String("reason", b.Rejection.Message))
		c.resign(dismiss)
		c.gain(c.index).wary = true
	case w.unsent.Len() > 0 || c.waiting.Len() > 0:
		c.flushSoon()
	}
	*b = batch{bytes: emptied(b.bytes), calls: emptied(b.calls)}
	c.batches.Put(b)
}

// abandon drops what has not been appended.
func (w *writer) abandon(dismiss func(*Call)) {
	for w.unsent.Len() > 0 {
		w.calls = append(w.calls, w.unsent.Pop().calls...)
	}
	for _, call := range w.calls {
		dismiss(call)
	}
	w.records, w.endsStep, w.arena, w.calls = nil, nil, nil, nil
}

// emptied returns items for reuse, unless they take much memory.
func emptied[T any](items []T) []T {
	limit := keptBytes
	if _, areBytes := any((*T)(nil)).(*byte); !areBytes {
		limit /= 64
		clear(items)
	}
	if cap(items) > limit {
		return nil
	}
	return items[:0]
}
