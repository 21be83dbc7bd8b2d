package txn

import (
	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/partition"
	"pandad/reactor"
	"pandad/storage/record"
)

// batchBytes ends a batch, unless it has only one record.
const batchBytes = 64 << 10

// writer gives each id that a turn has changed one record.
type writer struct {
	dirty   reactor.List[transaction]
	records []record.Record
	arena   []byte
}

// waiter is told whether the change with its number became durable.
type waiter struct {
	change uint64
	then   func(durable bool)
}

// store has the state written at the end of the turn.
func (t *transaction) store() {
	c := t.c
	t.changes++
	if t.implied, t.untidy = false, false; c.dirty.Len() == 0 {
		c.shard.Defer((*flusher)(c))
	}
	if !t.dirtyLink.Linked() {
		c.dirty.PushBack(&t.dirtyLink, t)
	}
}

func (t *transaction) durable() bool { return t.flushed == t.changes }

// whenDurable is for a state that is not.
func (t *transaction) whenDurable(then func(durable bool)) {
	t.waiters = append(t.waiters, waiter{t.changes, then})
}

// whenCertain runs then once the state is durable and no other coordinator can have changed it, or with false.
func (t *transaction) whenCertain(then func(certain bool)) {
	if t.durable() {
		t.c.confirm(then)
	} else {
		t.whenDurable(then)
	}
}

func (t *transaction) release() {
	for len(t.waiters) > 0 && (t.c.resigned || t.waiters[0].change <= t.flushed) {
		w := t.waiters[0]
		t.waiters = t.waiters[1:]
		w.then(!t.c.resigned)
	}
}

// batch is one on its way to the log.
type batch struct {
	partition.Append
	c       *coordinator
	written []written
}

type written struct {
	t      *transaction
	change uint64
}

type flusher coordinator

func (f *flusher) Run() {
	for c := (*coordinator)(f); c.dirty.Len() > 0 && !c.resigned; {
		if b := c.nextBatch(); c.log.Append(&b.Append) {
			b.OnAppended()
		}
	}
}

func (c *coordinator) nextBatch() *batch {
	b := &batch{c: c, Essential: true}
	for t := c.dirty.Front(); t != nil; t = c.dirty.Front() {
		start := len(c.arena)
		c.arena = kbin.AppendString(kbin.AppendInt16(c.arena, keyKind), t.id)
		r := record.Record{Key: c.arena[start:]}
		if middle := len(c.arena); !t.erased {
			c.arena = t.appendTo(c.arena)
			r.Value = c.arena[middle:]
		}
		if len(c.arena) > batchBytes && start > 0 {
			break
		}
		c.dirty.Remove(&t.dirtyLink)
		c.records, b.written = append(c.records, r), append(b.written, written{t, t.changes})
	}
	const framing = 16
	b.Records, b.Waiter = record.AppendBatch(make([]byte, 0, record.HeaderSize+len(c.arena)+framing*len(c.records)), c.shard.WallMillis(), c.records...), b
	clear(c.records)
	if c.records, c.arena = c.records[:0], c.arena[:0]; cap(c.arena) > 2*batchBytes {
		c.arena = nil
	}
	return b
}

func (b *batch) OnAppended() {
	switch c, code := b.c, b.Rejection.Code; {
	case c.resigned:
	case code != nil:
		if code != kerr.NotLeaderForPartition && code != kerr.RequestTimedOut {
			c.shard.Log.Warn("a transaction coordinator could not write, and is loading its state again",
				zap.Int32("partition", c.address.Partition), zap.String("reason", b.Rejection.Message))
		}
		c.startOver(reloadPause)
	default:
		for _, w := range b.written {
			w.t.flushed = w.change
			w.t.release()
		}
	}
}
