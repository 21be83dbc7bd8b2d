package group

import (
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

const (
	// probeInterval is how long a coordinator whose append was refused waits before it asks the log again.
	probeInterval = time.Second
)

// awaitLoad replays the log and starts serving, unless another flow does.
func (c *coordinator) awaitLoad(f *reactor.Flow) {
	if c.phase != unloaded {
		return
	}
	c.phase, c.log = loading, c.node.Partition(c.topic, c.index)
	code := c.log.AwaitReplay(f, func() bool { return c.phase == loading }, c.replayAny)
	if code == nil && c.phase == loading {
		c.completeLoad()
	}
	switch {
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

func (c *coordinator) replayAny(batch record.Batch, r record.Record) {
	if m, ok := batch.Marker(); ok {
		c.onMarker(m, r.Offset)
		return
	}
	k, v, err := decode(r)
	committed, _ := v.(*offset)
	switch {
	case err != nil:
		c.shard.Log.Error("skipping a malformed record of a group", zap.Int32("partition", c.index), zap.Int64("offset", r.Offset), zap.Error(err))
	case kinds[k.kind].newValue == nil: // like Kafka, it skips kinds that it does not know
	case committed != nil && batch.Transactional():
		b := &pendingBatch{producerID: batch.ProducerID(), offsets: []pendingOffset{{k, *committed}}}
		b.End = r.Offset + 1
		c.hold(b)
	default:
		if committed != nil {
			committed.position = r.Offset
		} else if v == nil {
			c.erasePending(k, r.Offset)
		}
		c.apply(k, v)
	}
}

// completeLoad keeps only the pending offsets of open transactions, whose markers come live from now on.
func (c *coordinator) completeLoad() {
	for id := range c.pending.backward() {
		first := c.log.OpenSince(id)
		c.dropPending(id, func(b *pendingBatch) bool { return first < 0 || b.End <= first })
	}
	c.log.OnMarker = func(m record.Marker, at int64) {
		if c.phase != resigned {
			c.onMarker(m, at)
		}
	}
	c.completeGroups()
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
