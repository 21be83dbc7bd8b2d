package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/partition"
	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

const (
	loadBytes = 256 << 10
	// recordsPerLook is how many records a load applies between two looks at the clock.
	recordsPerLook = 32
	// probeInterval is how long a coordinator whose append was refused waits before it asks the log again.
	probeInterval = time.Second
)

// awaitLoad replays the log and starts serving, unless another flow does.
func (c *coordinator) awaitLoad(f *reactor.Flow) {
	if c.phase != unloaded {
		return
	}
	c.phase, c.log = loading, c.node.Partition(c.topic, c.index)
	l := loader{coordinator: c, flow: f}
	switch code := l.awaitReplay(); {
	case c.phase == resigned:
	case code != nil:
		why := cluster.Refuse(kerr.CoordinatorNotAvailable, "The coordinator cannot read its log: %s.", code.Message)
		c.resign(func(call *Call) { c.fail(call, why) })
		c.coordinators[c.index] = newCoordinator(c.Service, c.index) // the next call tries again
	case c.wary:
		c.phase = readOnly
		c.serveWaiting()
		c.shard.Control.Go(c.awaitRoom)
	default:
		c.lead()
	}
}

type loader struct {
	*coordinator
	flow    *reactor.Flow
	decoder record.Decoder
	// batches is a copy, so that no cached buffer is held between slices.
	batches []byte
	next    int64
	applied int
}

func (l *loader) awaitReplay() *kerr.Error {
	for l.phase == loading {
		if code := l.awaitBatches(); code != nil || l.phase != loading {
			return code
		}
		if log := l.log.Log(); len(l.batches) == 0 && log.NextOffset() <= max(l.next, log.StartOffset()) {
			l.completeGroups()
			break
		}
		if len(l.batches) == 0 {
			l.flow.AwaitDelay(time.Millisecond) // the last term's batches are still being flushed
		}
		for rest := l.batches; len(rest) > 0; {
			batch, ok := record.Next(rest)
			if !ok {
				return kerr.CorruptMessage
			}
			l.awaitApply(batch)
			rest = rest[len(batch):]
		}
	}
	return nil
}

func (l *loader) awaitBatches() *kerr.Error {
	l.batches = l.batches[:0]
	var fetched partition.Fetched
	_ = storage.AwaitReady(l.flow, func(retry reactor.Task) error {
		if l.phase != loading {
			return nil
		}
		if l.log.Log().Open(nil) == nil {
			l.next = max(l.next, l.log.Log().StartOffset())
		}
		from := partition.Fetch{Offset: l.next, LeaderEpoch: partition.NoEpoch, LastEpoch: partition.NoEpoch}
		pieces, done := l.log.Fetch(nil, &from, storage.ReadLimit{Bytes: loadBytes, AtLeastOne: true}, &fetched, retry)
		for _, piece := range pieces {
			l.batches = append(l.batches, piece.Bytes...)
			piece.Buffer.Release()
		}
		if !done {
			return storage.ErrPending
		}
		if len(pieces) == 0 {
			l.next = max(l.next, fetched.HighWatermark)
		}
		return nil
	})
	return fetched.Err
}

func (l *loader) awaitApply(batch record.Batch) {
	for r := range l.decoder.Records(batch) {
		if r.Offset < l.next { // compaction has made new batches since the last read
			continue
		}
		if err := l.replay(r); err != nil {
			l.shard.Log.Error("skipping a malformed record of a group", zap.Int32("partition", l.index), zap.Int64("offset", r.Offset), zap.Error(err))
		}
		if l.applied++; l.applied%recordsPerLook == 0 {
			l.flow.AwaitTurn()
		}
	}
	l.next = max(l.next, batch.NextOffset())
}

// awaitRoom starts leading once the log admits appends. So a full disk costs one load, however long it lasts.
func (c *coordinator) awaitRoom(f *reactor.Flow) {
	for c.phase == readOnly {
		f.AwaitDelay(probeInterval)
		err := storage.AwaitReady(f, func(retry reactor.Task) error {
			if c.phase != readOnly {
				return nil
			}
			return c.log.Log().Admit(retry)
		})
		if err == nil && c.phase == readOnly {
			c.lead()
		}
	}
}

// lead gives every member a whole session to show that it is alive.
func (c *coordinator) lead() {
	c.phase = leading
	for _, g := range c.groups.backward() {
		if g.classic != nil {
			c.resumeClassic(g)
		} else {
			c.resumeConsumers(g)
		}
	}
	c.settle()
	c.sweepSoon()
	c.serveWaiting()
}
