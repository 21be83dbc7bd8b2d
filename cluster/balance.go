package cluster

import (
	"cmp"
	"math"
	"slices"
	"time"

	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
	"pandad/storage"
)

// A shard is hot when it works more than hotShare of the time, and imbalance more than the coolest. One that is hot
// in lastingLooks looks in a row gives a partition away.
const (
	lookInterval = time.Second
	// idleInterval spares an idle broker the wake-ups.
	idleInterval = 5 * time.Second
	lastingLooks = 3
	hotShare     = 0.5
	imbalance    = 0.25
)

// shardLoad is one look at a shard.
type shardLoad struct {
	id      int
	busy    float64
	traffic partition.Traffic
}

// balance runs for as long as the broker does.
func (c *Controller) balance(f *reactor.Flow) {
	nodes := c.node.all
	loads, before := make([]shardLoad, len(nodes)), make([]reactor.Stats, len(nodes))
	for streak, last, pause := 0, 0, idleInterval; ; {
		f.AwaitDelay(pause)
		_ = c.node.Shard.AwaitAll(f, func(on *shard.Shard, _ *reactor.Flow) error {
			now, then := on.Stats(), &before[on.ID]
			work := now.Work - then.Work
			busy := float64(work) / float64(max(1, work+now.Poll-then.Poll+now.Sleep-then.Sleep))
			loads[on.ID], *then = shardLoad{on.ID, busy, nodes[on.ID].Traffic()}, *now
			return nil
		})
		byBusy := func(a, b shardLoad) int { return cmp.Compare(a.busy, b.busy) }
		hot, cool := slices.MaxFunc(loads, byBusy), slices.MinFunc(loads, byBusy)
		if pause = lookInterval; hot.traffic.Total.Requests == 0 {
			pause = idleInterval
		}
		key, found := bestMove(&hot, &cool)
		if !found || hot.id != last {
			streak, last = 0, hot.id
		}
		if found {
			streak++
		}
		if streak >= lastingLooks {
			c.node.Move(key.Topic, key.Partition, cool.id)
			streak = 1 // the next look still shows traffic from before the move
		}
	}
}

// bestMove returns the partition of hot that would even out the two shards' traffic best. A partition that is all of
// the difference stays, since it would only take the heat with it.
func bestMove(hot, cool *shardLoad) (key storage.Key, found bool) {
	if hot.busy < hotShare || hot.busy-cool.busy < imbalance {
		return key, false
	}
	gap := float64(hot.traffic.Total.Load() - cool.traffic.Total.Load())
	best := 0.95 * gap // a smaller gain is not worth the pause
	for _, busy := range hot.traffic.Busiest {
		if left := math.Abs(gap - 2*float64(busy.Load())); left < best {
			key, found, best = busy.Owner, true, left
		}
	}
	return key, found
}
