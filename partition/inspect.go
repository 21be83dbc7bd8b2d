package partition

import (
	"slices"

	"pandad/reactor"
	"pandad/reactor/linux"
	"pandad/storage"
	"pandad/storage/record"
)

// A shard decompresses only in proportion to what a client has sent. A batch that is denser is checked off the shard, one
// at a time, while its partition waits. A small one may be denser too, as long as those take a small share of the time.
const (
	maxRatioOnShard    = 32
	maxInflatedOnShard = 4 << 20
	smallInflated      = 64 << 10
	smallShare         = 10
)

// inspection is the check of a compressed batch, which comes before its turn in the log.
type inspection struct {
	away, done bool
	batch      record.Batch
	rejection  *record.Rejection
}

// inspect reports whether a may go on. If not, the partition's held appends are tried again later.
func (p *Partition) inspect(a *Append) bool {
	found := &a.inspection
	if batch := record.Batch(a.Records); found.done || len(batch) < record.HeaderSize || batch.Codec() == record.Uncompressed {
		return true
	}
	if found.done = p.checkOnShard(a); found.done {
		return true
	}
	found.away = true
	p.host.inspector.Add(reactor.JobFunc(func(f *reactor.Flow) {
		if rules := *p.rulesFor(a); !p.abandoned {
			p.host.shard.AwaitOffShard(f, func() { found.checkOffShard(&p.host.offShardDecoder, a.Records, &rules) })
		}
		if found.away, found.done = false, true; p.abandoned {
			a.refuse(storage.ErrDeleted)
			a.Waiter.OnAppended()
		} else {
			(*admitter)(p).Run()
		}
	}))
	return false
}

// checkOnShard reports whether it has a result.
func (p *Partition) checkOnShard(a *Append) bool {
	h, found, rules := p.host, &a.inspection, p.rulesFor(a)
	if int(record.Batch(a.Records).RecordCount()) > len(a.Records) { // each costs time, however few bytes it has
		return false
	}
	rules.MaxInflated = min(maxRatioOnShard*len(a.Records), maxInflatedOnShard)
	if rules.MaxInflated >= smallInflated || h.shard.Now() < h.smallAgainAt {
		found.check(&h.decoder, a.Records, rules)
	} else {
		start := h.shard.Backend().Now()
		rules.MaxInflated = smallInflated
		found.check(&h.decoder, a.Records, rules)
		h.smallAgainAt = start + smallShare*(h.shard.Backend().Now()-start) + 1
	}
	return found.rejection == nil || !found.rejection.Inflates
}

func (found *inspection) check(d *record.Decoder, records []byte, rules *record.Rules) {
	if found.batch, found.rejection = d.Validate(records, rules); found.batch != nil && &found.batch[0] != &records[0] {
		found.batch = slices.Clone(found.batch) // it is the decoder's
	}
}

// checkOffShard keeps what a bomb expands to off the heap, where it would stay until the next collection.
func (found *inspection) checkOffShard(d *record.Decoder, records []byte, rules *record.Rules) {
	linux.WithPages(record.MaxDecompressedBytes, func(pages []byte) {
		d.Lend(pages)
		found.check(d, records, rules)
		d.Lend(nil)
	})
}

// rulesFor returns what a's batch must meet, until the next call.
func (p *Partition) rulesFor(a *Append) *record.Rules {
	rules := &p.host.rules
	*rules = p.config.Rules
	rules.Now, rules.AllowZstd = p.host.shard.WallMillis(), a.AllowZstd
	return rules
}
