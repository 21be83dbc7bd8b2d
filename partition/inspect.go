package partition

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/reactor/linux"
	"pandad/shard"
	"pandad/storage"
	"pandad/storage/record"
)

// A shard checks a batch only if that takes time in proportion to what the client has sent. A denser batch, payloads and
// unknown schema ids are checked off the shard, while the partition waits. A small batch may be denser too, as long as
// those take a small share of the time.
const (
	maxRatioOnShard    = 32
	maxInflatedOnShard = 4 << 20
	smallInflated      = 64 << 10
	smallShare         = 10

	// inspectors bounds the payload checks that a shard has away. Each keeps a buffer of maxInflatedOnHeap.
	inspectors        = 4
	maxInflatedOnHeap = 1 << 20
)

// inspection is the check of a compressed batch, or of one under a contract. It comes before the batch's turn in the log.
type inspection struct {
	away, done bool
	batch      record.Batch
	rejection  *record.Rejection
}

// inspect reports whether a may go on. If not, the partition's held appends are tried again later.
func (p *Partition) inspect(a *Append) bool {
	found, batch, depth := &a.inspection, record.Batch(a.Records), p.config.Contract.depth()
	if found.done || a.errand != nil || len(batch) < record.HeaderSize || batch.Codec() == record.Uncompressed && depth == Unchecked {
		return true
	}
	if found.done = depth < ToPayload && p.checkOnShard(a); found.done {
		return true
	}
	found.away = true
	p.checkAway(a, false)
	return false
}

// checkAway queues a's check. Only then, and in no crew, may it wait for the registry, so that no other partition does.
func (p *Partition) checkAway(a *Append, synced bool) {
	h, crew := p.host, p.host.inflaters
	if p.config.Contract.depth() == ToPayload {
		crew = h.inspectors
	}
	crew.Add(reactor.JobFunc(func(f *reactor.Flow) {
		if p.abandoned || !p.awaitCheck(f, a) || synced || h.Registry == nil {
			p.takeBack(a)
			return
		}
		h.shard.Control.Go(func(f *reactor.Flow) {
			var err error
			if h.shard.AwaitDetached(f, shard.Waits, func() { err = h.Registry.Sync() }); err == nil {
				p.checkAway(a, true)
				return
			}
			a.inspection.rejection = &record.Rejection{Code: kerr.NotEnoughReplicas, Message: "The schema id cannot be looked up for now: " + err.Error()}
			p.takeBack(a)
		})
	}))
}

func (p *Partition) takeBack(a *Append) {
	if a.inspection.away, a.inspection.done = false, true; p.abandoned {
		a.refuse(storage.ErrDeleted)
		a.Waiter.OnAppended()
	} else {
		(*admitter)(p).Run()
	}
}

// checkOnShard reports whether it has a result.
func (p *Partition) checkOnShard(a *Append) bool {
	h, found, rules := p.host, &a.inspection, p.rulesFor(a)
	if int(record.Batch(a.Records).RecordCount()) > len(a.Records) { // each costs time, however few bytes it has
		return false
	}
	rules.MaxInflated = min(maxRatioOnShard*len(a.Records), maxInflatedOnShard)
	if rules.MaxInflated >= smallInflated || record.Batch(a.Records).Codec() == record.Uncompressed || h.shard.Now() < h.smallAgainAt {
		found.check(&h.decoder, a.Records, rules)
	} else {
		start := h.shard.Backend().Now()
		rules.MaxInflated = smallInflated
		found.check(&h.decoder, a.Records, rules)
		h.smallAgainAt = start + smallShare*(h.shard.Backend().Now()-start) + 1
	}
	return !found.inflates() && !h.checker.missed
}

// awaitCheck reports whether it has missed a schema id.
func (p *Partition) awaitCheck(f *reactor.Flow, a *Append) (missed bool) {
	h, found, rules := p.host, &a.inspection, *p.rulesFor(a)
	own, d, load := h.checker, h.decoders.Get(), shard.Bulky
	defer h.decoders.Put(d)
	if rules.Contract != nil {
		rules.Contract = &own
	}
	if p.config.Contract.depth() == ToPayload {
		load = shard.Computes
	}
	rules.MaxInflated = maxInflatedOnHeap
	if h.shard.AwaitDetached(f, load, func() { found.check(d, a.Records, &rules) }); found.inflates() {
		rules.MaxInflated = 0
		h.shard.AwaitDetached(f, shard.Bulky, func() { found.checkOffHeap(d, a.Records, &rules) })
	}
	return own.missed
}

func (found *inspection) inflates() bool { return found.rejection != nil && found.rejection.Inflates }

func (found *inspection) check(d *record.Decoder, records []byte, rules *record.Rules) {
	if found.batch, found.rejection = d.Validate(records, rules); found.batch != nil && &found.batch[0] != &records[0] {
		found.batch = slices.Clone(found.batch) // it is the decoder's
	}
}

// checkOffHeap gives back at once what a bomb expands to. On the heap it would stay until the next collection.
func (found *inspection) checkOffHeap(d *record.Decoder, records []byte, rules *record.Rules) {
	linux.WithPages(record.MaxDecompressedBytes, func(pages []byte) {
		d.Lend(pages)
		found.check(d, records, rules)
		d.Lend(nil)
	})
}

// rulesFor returns what a's batch must meet, until the next call.
func (p *Partition) rulesFor(a *Append) *record.Rules {
	h := p.host
	h.rules = p.config.Rules
	h.rules.Now, h.rules.AllowZstd, h.checker.missed = h.shard.WallMillis(), a.AllowZstd, false
	if contract := &p.config.Contract; contract.depth() != Unchecked {
		h.checker, h.rules.Contract = checker{Contract: contract, registry: h.Registry}, &h.checker
	}
	return &h.rules
}
