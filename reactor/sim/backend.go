package sim

import (
	"hash/crc32"
	"net/netip"
	"slices"
	"time"
	"unsafe"

	"pandad/reactor"
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// backend is the reactor.Backend of one shard. It never sleeps: the world gives its reactor a turn when one is due.
type backend struct {
	world   *World
	process *Process
	reactor *reactor.Reactor
	flows   *reactor.Group

	turn      event
	runnable  bool // turn is set for work that is waiting, not for a timer
	pending   []*request
	completed []*request
	closed    bool
}

// request is an Op from its Submit until the Poll that returns it.
type request struct {
	event     // its next step
	op        *reactor.Op
	owner     *backend
	checksum  uint32 // of Vec at Submit
	submitted uint64
	// release runs when the Op goes back to its caller, or is abandoned.
	release func()
}

func (r *request) complete(err error) {
	r.op.Err = err
	r.owner.completed = append(r.owner.completed, r)
	r.owner.Wake()
}

func (b *backend) runTurn() {
	b.runnable = false
	if b.reactor.Stopped() || b.process.paused {
		return
	}
	b.world.turning = true
	defer func() { b.world.turning = false }()
	b.reactor.Turn(0)
	switch wait := b.reactor.PrepareToSleep(); {
	case wait == 0:
		b.Wake()
	case wait < never && !b.runnable && !b.closed:
		b.world.schedule(&b.turn, b.world.now+wait)
	}
}

func (b *backend) Wake() {
	if !b.runnable && !b.closed {
		b.runnable = true
		b.world.schedule(&b.turn, b.world.now+b.world.draw(b.world.Scheduling))
	}
}

func (b *backend) Submit(op *reactor.Op) {
	if b.closed {
		return
	}
	if slices.ContainsFunc(b.pending, func(r *request) bool { return r.op == op }) {
		violation("an Op of kind %d was submitted while it was pending", op.Kind)
	}
	r := &request{op: op, owner: b, submitted: b.world.stamp()}
	if hasVec(op) {
		if len(op.Vec) > reactor.MaxVec {
			violation("%d pieces are more than MaxVec", len(op.Vec))
		}
		r.checksum = checksum(op.Vec)
	}
	switch op.Kind {
	case reactor.Accept:
		lookUp[*listener](b.process, op.FD).submit(r)
	case reactor.Recv, reactor.Send:
		lookUp[*socket](b.process, op.FD).submit(r)
	case reactor.Connect:
		b.process.connect(r)
	default:
		b.process.disk.submit(r)
	}
	b.pending = append(b.pending, r)
}

func hasVec(op *reactor.Op) bool {
	return op.Kind == reactor.Send || op.Kind == reactor.Write || op.Kind == reactor.WriteSync
}

func checksum(pieces [][]byte) (sum uint32) {
	for _, piece := range pieces {
		sum = crc32.Update(sum, castagnoli, piece)
	}
	return sum
}

func (b *backend) Poll(_ time.Duration, done []*reactor.Op) []*reactor.Op {
	for _, r := range b.completed {
		op := r.op
		if hasVec(op) && checksum(op.Vec) != r.checksum {
			violation("the bytes of an Op of kind %d on fd %d changed while it was pending", op.Kind, op.FD)
		}
		b.world.record(uint64(op.Kind), uint64(op.FD), uint64(op.Offset), uint64(op.N), uint64(r.checksum))
		r.release()
		at := slices.Index(b.pending, r)
		b.pending = slices.Delete(b.pending, at, at+1)
		done = append(done, op)
	}
	b.completed = b.completed[:0]
	return done
}

func (b *backend) Yield() {}

func (*backend) PeerAddress(reactor.FD) netip.Addr { return netip.AddrFrom4([4]byte{127, 0, 0, 1}) }

func (b *backend) ShutdownSocket(fd reactor.FD) {
	if !b.closed {
		lookUp[endpoint](b.process, fd).shutdown()
	}
}

func (b *backend) CloseSocket(fd reactor.FD) {
	if b.closed {
		return
	}
	closing := lookUp[endpoint](b.process, fd)
	if closing.busy() {
		violation("CloseSocket of fd %d with operations pending", fd)
	}
	closing.shutdown()
	b.process.descriptors[fd] = nil
}

func (b *backend) Now() time.Duration {
	b.world.now += b.world.draw(clockStep)
	return b.world.now
}

func (b *backend) WallTime() time.Time { return b.world.WallTime().Add(b.process.ClockError) }

func (b *backend) Map(size int) []byte {
	// The allocator's size classes align whole blocks in practice, but do not promise to.
	if mapped := make([]byte, size); misalignment(mapped) == 0 {
		return mapped
	}
	padded := make([]byte, size+reactor.BlockSize)
	return padded[reactor.BlockSize-misalignment(padded):][:size:size]
}

func misalignment(bytes []byte) int {
	return int(uintptr(unsafe.Pointer(unsafe.SliceData(bytes))) % reactor.BlockSize)
}

func (b *backend) Discard(mapped []byte) { clear(mapped) }

func (b *backend) Close() {
	if b.closed {
		return
	}
	b.closed = true
	b.world.cancel(&b.turn)
	for _, r := range b.pending {
		b.world.cancel(&r.event)
		r.release()
	}
	b.pending, b.completed = nil, nil
	for fd, d := range b.process.descriptors {
		if file, ok := d.(*openFile); ok && file.opener == b {
			b.process.disk.closeFile(b.process, reactor.FD(fd))
		}
	}
}

// Prefault has nothing to do: simulated memory takes no time to touch.
func (*backend) Prefault(int) {}
