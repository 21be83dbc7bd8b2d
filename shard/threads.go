package shard

import (
	"cmp"
	"crypto/rand"
	"fmt"
	"runtime"
	"sync"

	"pandad/reactor"
	"pandad/reactor/linux"
)

// spareProcs are Go scheduler slots beyond the shards', so that no helper goroutine takes a shard's.
const spareProcs = 2 + computingAtOnce

// Threads are the pinned threads of real shards. Each makes, turns and closes its own reactor.
type Threads struct {
	Reactors []*reactor.Reactor

	run     chan struct{}
	close   chan struct{}
	turning sync.WaitGroup
	alive   sync.WaitGroup
}

// StartThreads pins a thread to each of cpus and has it make a reactor. None turns before Run.
func StartThreads(cpus []int, newBackend func() (reactor.Backend, error)) (*Threads, error) {
	if procs := len(cpus) + spareProcs; runtime.GOMAXPROCS(0) < procs {
		runtime.GOMAXPROCS(procs)
	}
	sharing := map[int]int{}
	for _, cpu := range cpus {
		sharing[cpu]++
	}
	t := &Threads{Reactors: make([]*reactor.Reactor, len(cpus)), run: make(chan struct{}), close: make(chan struct{})}
	failures := make([]error, len(cpus))
	var made sync.WaitGroup
	made.Add(len(cpus))
	t.turning.Add(len(cpus))
	for id, cpu := range cpus {
		t.alive.Go(func() {
			// The thread is never unlocked, so it ends with the goroutine and its pin goes to nobody else.
			runtime.LockOSThread()
			t.Reactors[id], failures[id] = newReactor(id, cpu, newBackend)
			made.Done()
			t.serve(t.Reactors[id], sharing[cpu] == 1)
		})
	}
	made.Wait()
	if err := cmp.Or(failures...); err != nil {
		t.Close()
		return nil, err
	}
	return t, nil
}

func newReactor(id, cpu int, newBackend func() (reactor.Backend, error)) (*reactor.Reactor, error) {
	if err := linux.PinThread(cpu, fmt.Sprintf("shard-%d", id)); err != nil {
		return nil, err
	}
	linux.FavourThread()
	backend, err := newBackend()
	if err != nil {
		return nil, err
	}
	var seed [32]byte
	rand.Read(seed[:])
	return reactor.New(backend, seed), nil
}

func (t *Threads) serve(r *reactor.Reactor, poll bool) {
	select {
	case <-t.run:
		r.Run(poll)
	case <-t.close:
	}
	t.turning.Done()
	<-t.close
	if r != nil {
		r.Close()
	}
}

// Run turns the reactors, and returns when all of them have stopped.
func (t *Threads) Run() {
	close(t.run)
	t.turning.Wait()
}

// Close closes the reactors and ends the threads. Run must have returned, if it was called.
func (t *Threads) Close() {
	close(t.close)
	t.alive.Wait()
}
