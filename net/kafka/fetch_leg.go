package kafka

import (
	"time"

	"pandad/cluster"
	"pandad/partition"
	"pandad/shard"
	"pandad/storage"
)

// fetchLeg is the part of a fetch that one shard owns. It goes there, reads, waits if it has too little, and returns.
type fetchLeg struct {
	owner *cluster.Node

	// The connection's shard writes these, between journeys.
	op     *fetchOp
	items  []*fetchItem
	wanted int
	// The connection's shard alone uses these.
	isAway   bool
	reported int

	// The owner writes these. pieces keep their buffers until stepRelease or the next stepRead.
	pieces []storage.Piece
	bytes  int
	// urgent is an answer that should not wait for more bytes.
	urgent bool
	times  ownerTimes
	// The owner alone uses these, so that a recall may arrive after the leg has left.
	next             int
	parked, recalled bool
	// since is when the leg began to read or to wait.
	since time.Duration
}

const (
	stepRead shard.Step = iota
	stepRecall
	stepReturn
	stepRelease
)

func (leg *fetchLeg) Deliver(step shard.Step) {
	switch step {
	case stepRead:
		leg.recalled, leg.since = false, leg.owner.Shard.Backend().Now()
		for _, item := range leg.items {
			if item.partition = leg.owner.Partition(item.topic, item.index); item.partition != nil {
				item.partition.Prepare()
			}
		}
		leg.readAll()
	case stepRecall:
		leg.recalled = true
		leg.OnAdvance()
	case stepReturn:
		leg.op.onReturn(leg)
	case stepRelease:
		leg.release()
	}
}

func (leg *fetchLeg) lap(total *time.Duration) {
	now := leg.owner.Shard.Backend().Now()
	*total, leg.since = *total+now-leg.since, now
}

func (leg *fetchLeg) release() {
	for _, piece := range leg.pieces {
		piece.Buffer.Release()
	}
	leg.pieces = recycled(leg.pieces)
}

func (leg *fetchLeg) readAll() {
	leg.release()
	leg.next, leg.bytes, leg.urgent = 0, 0, false
	leg.Run()
}

// Run reads the remaining items. A partition that has to wait for the disk calls it again.
func (leg *fetchLeg) Run() {
	for ; leg.next < len(leg.items); leg.next++ {
		if !leg.read(leg.items[leg.next]) {
			return
		}
	}
	leg.lap(&leg.times.work)
	if leg.bytes >= leg.wanted || leg.urgent || leg.recalled {
		for _, item := range leg.items {
			if item.result.Bytes > item.counted {
				item.partition.CountFetched(item.result.Bytes - item.counted)
				item.counted = item.result.Bytes
			}
		}
		leg.owner.Shard.Send(leg.op.server.shard.ID, leg, stepReturn)
		return
	}
	leg.release()
	leg.parked = true
	for _, item := range leg.items {
		item.partition.Watch(&item.watch, item.result.HighWatermark, leg)
	}
}

func (leg *fetchLeg) read(item *fetchItem) (done bool) {
	item.firstPiece = len(leg.pieces)
	if item.partition == nil {
		item.result = partition.FetchError(leg.owner.Absence(item.topic, item.index))
	} else {
		limit := storage.ReadLimit{Bytes: min(int(item.maxBytes), leg.op.budget-leg.bytes), AtLeastOne: leg.bytes == 0}
		if leg.bytes > 0 && leg.owner.Shard.Memory.Cold.Room() < 0 {
			limit.Bytes = 0 // unsent replies hold the whole cache
		}
		if item.nearer = 0; item.query.AnyReplica {
			if item.nearer = nearerReplica(leg.owner.Image(), item.partition, leg.op.request.Rack) + 1; item.nearer > 0 {
				limit = storage.ReadLimit{}
			}
		}
		if leg.pieces, done = item.partition.Fetch(leg.pieces, &item.query, limit, &item.result, leg); !done {
			return false
		}
	}
	item.endPiece = len(leg.pieces)
	leg.bytes += item.result.Bytes
	leg.urgent = leg.urgent || item.result.Err != nil || item.result.Diverged || item.result.More || item.nearer > 0
	return true
}

// OnAdvance reads again, once all of this turn's commits are applied.
func (leg *fetchLeg) OnAdvance() {
	if leg.parked {
		leg.parked = false
		leg.owner.Shard.Defer((*wokenLeg)(leg))
	}
}

type wokenLeg fetchLeg

func (w *wokenLeg) Run() {
	for _, item := range w.items {
		item.partition.Unwatch(&item.watch)
	}
	(*fetchLeg)(w).lap(&w.times.wait)
	(*fetchLeg)(w).readAll()
}
