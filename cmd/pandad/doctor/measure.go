package doctor

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"time"

	"pandad/reactor"
	"pandad/reactor/epoll"
	"pandad/reactor/uring"
	"pandad/shard"
)

const (
	scratchBytes = 32 << 20
	bulkBytes    = 1 << 20
	bulkWriters  = 4
	// Each measurement ends after this time or this many writes, which spares a fast disk's cells.
	measureFor = 500 * time.Millisecond
	maxFlushes = 4000
	maxBulk    = 1024
)

type speed struct {
	flushes []time.Duration
	rate    float64 // bytes a second
}

// measure writes as a shard on cpu does: same thread settings, same back end, and over blocks already written.
func measure(dir string, cpu int, useUring, bulk bool) (speed, error) {
	threads, err := shard.StartThreads([]int{cpu}, func() (reactor.Backend, error) {
		if useUring {
			return uring.New(dir)
		}
		return epoll.New(dir)
	})
	if err != nil {
		return speed{}, err
	}
	defer threads.Close()
	r := threads.Reactors[0]
	t := trial{reactor: r, group: r.NewGroup("doctor", 1)}
	r.Defer(reactor.TaskFunc(func() {
		t.group.Go(func(f *reactor.Flow) {
			t.run(f, bulk)
			r.Stop()
		})
	}))
	threads.Run()
	if t.err != nil {
		return speed{}, fmt.Errorf("write a file in %s: %w", dir, t.err)
	}
	return t.speed, nil
}

// trial is one measurement. After the first error its loops end.
type trial struct {
	speed
	reactor *reactor.Reactor
	group   *reactor.Group
	file    reactor.FD
	data    []byte
	err     error
}

func (t *trial) await(f *reactor.Flow, op reactor.Op) *reactor.Op {
	done := f.Await(op)
	t.err = cmp.Or(t.err, done.Err)
	return done
}

func (t *trial) awaitWrite(f *reactor.Flow, nth, size, fileSize int) {
	t.await(f, reactor.Op{Kind: reactor.WriteSync, FD: t.file, Vec: [][]byte{t.data[:size]}, Offset: int64(nth * size % fileSize)})
}

func (t *trial) run(f *reactor.Flow, bulk bool) {
	name := ".pandad-doctor-" + rand.Text()
	if t.file = reactor.FD(t.await(f, reactor.Op{Kind: reactor.Create, Path: name}).N); t.err != nil {
		return
	}
	// Without a name, the file goes with the process however that ends.
	t.await(f, reactor.Op{Kind: reactor.Remove, Path: name})
	t.data = t.reactor.Backend().Map(bulkBytes)
	rand.Read(t.data) // some disks skip zeros

	now := t.reactor.Backend().Now
	t.awaitWrite(f, 0, bulkBytes, bulkBytes)
	for end := now() + measureFor; t.err == nil && len(t.flushes) < maxFlushes; {
		began := now()
		t.awaitWrite(f, len(t.flushes), reactor.BlockSize, bulkBytes)
		t.flushes = append(t.flushes, now()-began)
		if now() > end {
			break
		}
	}
	if bulk {
		t.awaitBulk(f)
	}
}

func (t *trial) awaitBulk(f *reactor.Flow) {
	for i := 1; t.err == nil && i < scratchBytes/bulkBytes; i++ {
		t.awaitWrite(f, i, bulkBytes, scratchBytes)
	}
	now := t.reactor.Backend().Now
	began, writes, writing := now(), 0, bulkWriters
	for range bulkWriters {
		t.group.Go(func(writer *reactor.Flow) {
			for t.err == nil && now()-began < measureFor && writes < maxBulk {
				writes++
				t.awaitWrite(writer, writes, bulkBytes, scratchBytes)
			}
			writing--
			f.Wake()
		})
	}
	for writing > 0 {
		f.AwaitWake()
	}
	t.rate = float64(writes*bulkBytes) / (now() - began).Seconds()
}
