package sim

import (
	"encoding/binary"
	"time"

	"pandad/reactor"
)

// flowLimit is how much virtual time RunFlow allows.
const flowLimit = time.Hour

// Process is a set of reactors that share a disk, a listener and a table of descriptors.
type Process struct {
	Reactors []*reactor.Reactor
	// Listener accepts what Dial connects.
	Listener reactor.FD
	// ClockError is how far its calendar clock is ahead. It may change at any time.
	ClockError time.Duration

	world    *World
	disk     *Disk
	backends []*backend
	// descriptors is indexed by FD. A closed one is nil and never reused, so every late use is caught.
	descriptors []descriptor
	listener    *listener
	host        string // as given to Listen
	paused      bool
}

// descriptor is an *openFile, a *listener or a *socket.
type descriptor any

// Start begins a process of shards reactors, which first turn when the world next runs.
// A disk has one process at a time.
func (d *Disk) Start(shards int) *Process {
	if d.process != nil {
		violation("Start on a disk whose process is alive")
	}
	p := &Process{world: d.world, disk: d, descriptors: make([]descriptor, 3), listener: &listener{}}
	p.Listener = p.open(p.listener)
	for range shards {
		var seed [32]byte
		binary.LittleEndian.PutUint64(seed[:], p.world.random.Uint64())
		b := &backend{world: p.world, process: p}
		b.turn.run = b.runTurn
		b.reactor = reactor.New(b, seed)
		p.backends, p.Reactors = append(p.backends, b), append(p.Reactors, b.reactor)
	}
	d.process = p
	p.wake()
	return p
}

// Alive reports whether the process has not been killed.
func (p *Process) Alive() bool { return p.disk.process == p }

// Pause gives the reactors no turn until Resume. Their clocks run on, and so do the operations that they submitted.
func (p *Process) Pause() { p.paused = true }

// Resume ends a Pause.
func (p *Process) Resume() {
	p.paused = false
	p.wake()
}

func (p *Process) wake() {
	for _, b := range p.backends {
		b.Wake()
	}
}

// RunFlow runs the world until body, a flow on shard, returns, and reports whether it did.
// It does not if the process dies first, or if a virtual hour passes.
func (p *Process) RunFlow(shard int, body func(*reactor.Flow)) bool {
	b, returned := p.backends[shard], false
	if b.flows == nil {
		b.flows = b.reactor.NewGroup("simulation", 100)
	}
	b.flows.Go(func(f *reactor.Flow) {
		body(f)
		returned = true
	})
	p.world.RunUntil(flowLimit, func() bool { return returned || !p.Alive() })
	return returned
}

// Kill ends the process between turns, closing its reactors and connections. Writes in flight may partly land.
// What it wrote without flushing stays visible and unflushed. Killing a dead process does nothing.
func (p *Process) Kill() {
	if !p.Alive() {
		return
	}
	if p.world.turning {
		violation("Kill during a turn: use World.After")
	}
	p.disk.process = nil
	// The back ends go first: a killed process runs no clean-up, so what an unwinding flow submits must not count.
	for _, b := range p.backends {
		b.Close()
	}
	for _, r := range p.Reactors {
		r.Close()
	}
	for _, d := range p.descriptors {
		if s, ok := d.(*socket); ok && p.world.oneIn(2) {
			s.abort()
		} else if e, ok := d.(endpoint); ok {
			e.shutdown()
		}
	}
}

func (p *Process) open(d descriptor) reactor.FD {
	p.descriptors = append(p.descriptors, d)
	return reactor.FD(len(p.descriptors) - 1)
}

// lookUp returns what fd names, which must be an open T.
func lookUp[T any](p *Process, fd reactor.FD) T {
	if fd < 0 || int(fd) >= len(p.descriptors) || p.descriptors[fd] == nil {
		violation("fd %d is not open", fd)
	}
	found, ok := p.descriptors[fd].(T)
	if !ok {
		violation("fd %d is a %T, which does not take this operation", fd, p.descriptors[fd])
	}
	return found
}
