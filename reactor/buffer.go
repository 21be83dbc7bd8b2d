package reactor

import (
	"math/bits"
	"time"
)

// trimInterval is how long a free buffer keeps its pages.
const trimInterval = 10 * time.Second

// Buffer is block-aligned memory outside the Go heap. Its bytes start undefined. Other shards may read and
// write them while the owner keeps a reference, but only the owning shard calls Retain, Release or MoveTo.
type Buffer struct {
	bytes   []byte
	account *Account
	refs    int
	freedAt time.Duration
	link    Link[Buffer]
}

// Bytes returns the whole buffer, which may be longer than was asked for.
func (b *Buffer) Bytes() []byte { return b.bytes }

// Shared reports whether anybody else holds a reference.
func (b *Buffer) Shared() bool { return b.refs > 1 }

// Retain adds a reference.
func (b *Buffer) Retain() { b.refs++ }

// Release drops a reference, and frees the buffer with the last one.
func (b *Buffer) Release() {
	b.refs--
	if b.refs < 0 {
		panic("reactor: buffer released twice")
	}
	if b.refs == 0 {
		b.account.used -= len(b.bytes)
		b.account.pool.put(b)
	}
}

// MoveTo charges the buffer to another account of its pool.
func (b *Buffer) MoveTo(account *Account) {
	b.account.used -= len(b.bytes)
	account.used += len(b.bytes)
	b.account = account
}

// Account is one user's share of a Pool. Get never fails: the user looks at Room before it takes on new work,
// so that work already admitted can always finish.
type Account struct {
	pool  *Pool
	used  int
	limit int
}

// Used returns the bytes charged to the account.
func (a *Account) Used() int { return a.used }

// Limit returns the account's share in bytes.
func (a *Account) Limit() int { return a.limit }

// Room returns the bytes left, which is negative when the account is overdrawn.
func (a *Account) Room() int { return a.limit - a.used }

// Charge counts bytes that the account's user holds in other accounts' buffers. A negative number gives them back.
func (a *Account) Charge(bytes int) { a.used += bytes }

// Get returns a buffer of at least size bytes with one reference.
func (a *Account) Get(size int) *Buffer {
	b := a.pool.take(size)
	b.account, b.refs = a, 1
	a.used += len(b.bytes)
	return b
}

// Pool is a shard's slab allocator. Free buffers keep their pages for a while, as long as the pool stays
// within its budget, so a steady load takes no page faults and an idle shard holds nothing.
type Pool struct {
	reactor  *Reactor
	budget   int
	resident int
	classes  [2 * bits.UintSize]sizeClass
	trim     Timer
	// keeps says that free buffers keep their pages for good.
	keeps bool
}

type sizeClass struct {
	warm      List[Buffer] // free with their pages, oldest first
	discarded []*Buffer
}

// NewPool returns a pool that keeps at most budget bytes resident, unless more than that is in use.
func (r *Reactor) NewPool(budget int) *Pool {
	p := &Pool{reactor: r, budget: budget}
	p.trim.Task = TaskFunc(p.trimIdle)
	return p
}

// Prefault touches the whole budget now and keeps it, so that no request ever waits for a page fault.
func (p *Pool) Prefault() {
	p.keeps = true
	p.reactor.backend.Prefault(AlignDown(p.budget))
}

// NewAccount returns an account with the given limit in bytes.
func (p *Pool) NewAccount(limit int) *Account { return &Account{pool: p, limit: limit} }

// Resident returns the bytes of all buffers that are in use or still have their pages.
func (p *Pool) Resident() int { return p.resident }

// classOf rounds size up to 1, 2, 3, 4, 6, 8, 12, 16... blocks.
func classOf(size int) (class, rounded int) {
	blocks := max(1, AlignUp(size)/BlockSize)
	if blocks <= 2 {
		return blocks, blocks * BlockSize
	}
	log := bits.Len(uint(blocks - 1))
	if between := 3 << (log - 2); blocks <= between {
		return 2*log - 1, between * BlockSize
	}
	return 2 * log, BlockSize << log
}

func (p *Pool) take(size int) *Buffer {
	index, rounded := classOf(size)
	class := &p.classes[index]
	if newest := class.warm.back; newest != nil {
		b := newest.owner
		class.warm.Remove(newest)
		return b
	}
	p.resident += rounded
	for i := len(p.classes) - 1; i >= 0 && p.resident > p.budget; i-- {
		for p.resident > p.budget && p.classes[i].warm.Len() > 0 {
			p.discardOldest(&p.classes[i])
		}
	}
	if last := len(class.discarded) - 1; last >= 0 {
		b := class.discarded[last]
		class.discarded = class.discarded[:last]
		return b
	}
	return &Buffer{bytes: p.reactor.backend.Map(rounded)}
}

func (p *Pool) put(b *Buffer) {
	index, _ := classOf(len(b.bytes))
	b.freedAt = p.reactor.now
	p.classes[index].warm.PushBack(&b.link, b)
	if !p.trim.Armed() && !p.keeps {
		p.reactor.Arm(&p.trim, trimInterval)
	}
}

func (p *Pool) discardOldest(class *sizeClass) {
	b := class.warm.Front()
	class.warm.Remove(&b.link)
	p.reactor.backend.Discard(b.bytes)
	p.resident -= len(b.bytes)
	class.discarded = append(class.discarded, b)
}

// trimIdle discards buffers that nobody has wanted lately, a Slice at a time.
func (p *Pool) trimIdle() {
	r := p.reactor
	for i := range p.classes {
		class := &p.classes[i]
		for class.warm.Len() > 0 && r.now-class.warm.Front().freedAt >= trimInterval {
			if r.backend.Now()-r.now > Slice {
				r.Arm(&p.trim, time.Millisecond)
				return
			}
			p.discardOldest(class)
		}
		if class.warm.Len() > 0 {
			r.Arm(&p.trim, trimInterval)
		}
	}
}
