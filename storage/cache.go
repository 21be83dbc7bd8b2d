package storage

import (
	"slices"
	"time"

	"pandad/reactor"
)

// cache holds what a store could read again from disk. Each of its three parts is bounded on its own and drops
// its oldest item when full, so a backlog scan never evicts a tail.
//
// It stays small while that costs readers nothing, because cycling through memory that is new, or not in the
// processor's cache, slows everything down.
type cache struct {
	store *Store
	tails reactor.List[chunk]
	// cold chunks become spent once they are read to their end.
	cold, spent reactor.List[chunk]
	// tailBoost doubles the share of their account that tails use, from a sixteenth. It was last raised at boostedAt.
	tailBoost int
	boostedAt time.Duration
	indexes   reactor.List[index]
	// marks counts the marks of the cached indexes.
	marks  int
	spares reactor.Spares[chunk]
}

func (c *cache) empty() bool { return c.tails.Len()+c.cold.Len()+c.spent.Len()+c.indexes.Len() == 0 }

func (c *cache) touch(list *reactor.List[chunk], used *chunk) {
	used.usedAt = c.store.shard.Now()
	list.PushBack(&used.cached, used)
	c.store.tidySoon()
}

func (c *cache) free(list *reactor.List[chunk], freed *chunk) {
	list.Remove(&freed.cached)
	freed.buffer.Release()
	*freed = chunk{}
	c.spares.Put(freed)
}

func (c *cache) addTail(added *chunk) {
	added.buffer.MoveTo(c.store.shard.Memory.Tails)
	c.touch(&c.tails, added)
}

// evictTails relies on a log's chunks entering the list in order: the oldest is always its log's first.
func (c *cache) evictTails() {
	account := c.store.shard.Memory.Tails
	share := max(account.Limit()>>(maxTailBoost-c.tailBoost), min(account.Limit(), minTailShare))
	for account.Used() > share && c.tails.Len() > 0 {
		c.tails.Front().log.dropFirstChunk()
	}
}

const (
	maxTailBoost = 4
	minTailShare = 8 << 20
)

// boostTails follows a read that has fallen off the end of a tail.
func (c *cache) boostTails() {
	c.tailBoost, c.boostedAt = min(c.tailBoost+1, maxTailBoost), c.store.shard.Now()
}

func (c *cache) listOf(cold *chunk) *reactor.List[chunk] {
	if cold.spent {
		return &c.spent
	}
	return &c.cold
}

// touchCold notes a read of a cold chunk, which may have reached its end.
func (c *cache) touchCold(used *chunk, spent bool) {
	c.listOf(used).Remove(&used.cached)
	used.spent = spent
	c.touch(c.listOf(used), used)
}

// coldBuffer makes room for a read from a segment. Spent chunks stay only for other readers close behind.
func (c *cache) coldBuffer(size int) *reactor.Buffer {
	account := c.store.shard.Memory.Cold
	for account.Used()+size > account.Limit()/8 && c.spent.Len() > 0 {
		c.dropCold(c.spent.Front())
	}
	for account.Room() < size && c.cold.Len() > 0 {
		c.dropCold(c.cold.Front())
	}
	return account.Get(size)
}

func (c *cache) dropCold(dropped *chunk) {
	reading := &dropped.log.reading
	at := slices.Index(reading.cold, dropped)
	reading.cold = slices.Delete(reading.cold, at, at+1)
	c.free(c.listOf(dropped), dropped)
}

func (c *cache) touchIndex(used *index) {
	used.usedAt = c.store.shard.Now()
	c.indexes.PushBack(&used.cached, used)
	c.store.tidySoon()
}

// addMarks extends the cached part of an index. Indexes live on the Go heap and get a quarter of Cold's size there.
func (c *cache) addMarks(to *index, marks []mark) {
	to.loaded = append(to.loaded, marks...)
	c.marks += len(marks)
	c.touchIndex(to)
	for c.marks*markSize > c.store.shard.Memory.Cold.Limit()/4 && c.indexes.Front() != to {
		c.dropIndex(c.indexes.Front())
	}
}

func (c *cache) dropIndex(dropped *index) {
	c.indexes.Remove(&dropped.cached)
	c.marks -= len(dropped.loaded)
	dropped.loaded = nil
}

func (c *cache) dropUnusedSince(when time.Duration) {
	for oldest := c.tails.Front(); oldest != nil && oldest.usedAt <= when; oldest = c.tails.Front() {
		oldest.log.dropFirstChunk()
	}
	for _, list := range [...]*reactor.List[chunk]{&c.cold, &c.spent} {
		for oldest := list.Front(); oldest != nil && oldest.usedAt <= when; oldest = list.Front() {
			c.dropCold(oldest)
		}
	}
	if c.boostedAt <= when {
		c.tailBoost = max(0, c.tailBoost-1)
	}
	for oldest := c.indexes.Front(); oldest != nil && oldest.usedAt <= when; oldest = c.indexes.Front() {
		c.dropIndex(oldest)
	}
}
