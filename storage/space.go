package storage

import (
	"time"

	"go.uber.org/zap"

	"pandad/reactor"
)

const (
	// reservePath is a file that only takes up space. When something else has filled the disk, deleting it leaves
	// room to start, and to record the deletion of a topic.
	reservePath = "reserve"
	// spaceCheckInterval is how long word of free space is believed while appends arrive.
	spaceCheckInterval = time.Second
)

// space refuses appends while the volume still has room for all that the journals hold. Between two looks at the
// volume, a shard may append its credit: a part of what is left.
type space struct {
	store     *Store
	credit    int64
	granted   int64
	full      bool
	checking  bool
	checkedAt time.Duration
	op        reactor.Op
	// hasReserve is kept by the first shard only.
	hasReserve bool
}

// Full reports whether appends are being refused for lack of disk space.
func (s *Store) Full() bool { return s.space.full }

// usable returns the bytes that were left for all shards at the last look.
func (p *space) usable() int64 { return 2 * int64(p.store.shard.Count) * p.granted }

func (p *space) admit() error {
	age := p.store.shard.Now() - p.checkedAt
	if p.full && age < retryDelay {
		return ErrDiskFull
	}
	if p.full || p.credit < p.granted/2 || age > spaceCheckInterval {
		p.check()
	}
	if p.full || p.credit <= 0 {
		return ErrPending
	}
	return nil
}

func (p *space) check() {
	if !p.checking {
		p.checking = true
		p.op = reactor.Op{Kind: reactor.FreeSpace, Handler: p}
		p.store.shard.Submit(&p.op)
	}
}

func (p *space) OnComplete(op *reactor.Op) {
	p.checking = false
	p.update(op)
}

func (p *space) update(op *reactor.Op) {
	s := p.store
	if op.Err != nil {
		s.fail(op.Err)
		return
	}
	shards := int64(s.shard.Count)
	p.granted = (op.Size - shards*int64(s.tuning.JournalBytes)) / (2 * shards)
	p.credit = p.granted
	p.setFull(p.granted <= 0)
	if !p.full && !p.hasReserve && s.shard.ID == 0 {
		p.hasReserve = true
		s.background.Go(p.makeReserve)
	}
}

// ranOut notes a write that failed for lack of space.
func (p *space) ranOut() {
	p.credit = 0
	p.setFull(true)
}

func (p *space) setFull(full bool) {
	s := p.store
	if full != p.full {
		if p.full = full; full {
			s.shard.Log.Warn("the disk is full: produces are refused until a topic is deleted or space is freed")
		} else {
			s.shard.Log.Info("the disk has space again")
		}
		s.checkpoints.schedule()
		s.tidySoon()
	}
	p.checkedAt = s.shard.Now()
	s.releaseHeld()
}

func (p *space) makeReserve(f *reactor.Flow) {
	size := int64(p.store.tuning.JournalFileBytes) * 3 / 2
	err := awaitWithFile(f, reactor.Create, reservePath, func(fd reactor.FD, _ int64) error {
		_, err := awaitOp(f, "allocate", reservePath, reactor.Op{Kind: reactor.Allocate, FD: fd, Size: reactor.AlignUp(size)})
		return err
	})
	if err != nil {
		p.hasReserve = false
		p.store.shard.Log.Warn("cannot set space aside for a full disk", zap.Error(err))
	}
}

func (p *space) awaitSpendReserve(f *reactor.Flow) error {
	p.hasReserve = false
	return awaitRemove(f, reservePath)
}
