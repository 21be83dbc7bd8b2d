package sim

import (
	"math"
	"slices"
	"syscall"
	"time"

	"pandad/reactor"
)

// Disk is a file system that outlives its processes. Its fields may change at any time.
type Disk struct {
	// Latency is how long an operation takes. It takes effect at a random moment in between.
	Latency Delay
	// Capacity bounds the bytes in files, together with what Fill took. Only filling a hole needs space.
	Capacity int64
	// FlushesLie makes flushing a file succeed without making anything durable.
	FlushesLie bool
	// Observe, if set, sees each operation when it is submitted, with the path that it concerns.
	Observe func(op *reactor.Op, path string)

	// Operations counts what was submitted, Flushes each Sync, WriteSync and SyncDir among that.
	Operations, Flushes int
	// BytesWritten and BytesRead count what writes and reads asked for.
	BytesWritten, BytesRead int64

	world        *World
	process      *Process
	root         *node
	moves        []*move // unflushed, in order of effect
	used         int64
	filler       int64
	faults       [faultKinds]int // how many operations until one fails; 0 for none
	hook         func()
	hookAt       int
	stalledUntil time.Duration
}

// NewDisk returns an empty disk of a terabyte.
func (w *World) NewDisk() *Disk {
	d := &Disk{
		Latency:  Delay{Min: 20 * time.Microsecond, Max: 500 * time.Microsecond, Stall: 50 * time.Millisecond, StallOneIn: 200},
		Capacity: 1 << 40,
		world:    w,
		root:     newDirectory(),
	}
	w.disks = append(w.disks, d)
	return d
}

// Free returns the bytes that the disk can still take.
func (d *Disk) Free() int64 { return max(0, d.Capacity-d.used-d.filler) }

// openFile is what a file's FD names.
type openFile struct {
	node    *node
	path    string
	opener  *backend
	pending int
	closing bool
}

// diskRequest is a file operation in progress.
type diskRequest struct {
	*request
	disk       *Disk
	file       *openFile // nil for operations that take a path
	start, end int64     // the bytes that it reads or changes
	due        time.Duration
	started    bool
	receipt    *receipt // of the change that it made
}

func (d *Disk) submit(submitted *request) {
	r, op := &diskRequest{request: submitted, disk: d}, submitted.op
	path := op.Path
	switch op.Kind {
	case reactor.Close, reactor.Read, reactor.Write, reactor.WriteSync, reactor.Sync, reactor.Allocate, reactor.Truncate:
		r.claimFile()
		path = r.file.path
	}
	d.count(op)
	if d.Observe != nil {
		d.Observe(op, path)
	}
	r.release = r.finish
	r.due = max(d.world.now, d.stalledUntil) + d.world.draw(d.Latency)
	r.next(r.takeEffect)
}

func (d *Disk) count(op *reactor.Op) {
	d.Operations++
	if hasVec(op) {
		d.BytesWritten += int64(op.VecLen())
	}
	switch op.Kind {
	case reactor.Read:
		d.BytesRead += int64(len(op.Buf))
	case reactor.Sync, reactor.WriteSync, reactor.SyncDir:
		d.Flushes++
	}
	if d.hook != nil && d.Operations == d.hookAt {
		d.world.After(d.world.upTo(d.Latency.Max), d.hook)
		d.hook = nil
	}
}

// mayOverlap allows a read beside a truncation: the kernel runs one before the other, and the read is at worst short.
func mayOverlap(a, b reactor.Kind) bool {
	return a == reactor.Read && (b == reactor.Read || b == reactor.Truncate)
}

// claimFile checks the operation against the contract and against what else is pending on its file.
func (r *diskRequest) claimFile() {
	op := r.op
	r.file = lookUp[*openFile](r.owner.process, op.FD)
	path := r.file.path
	if r.file.closing {
		violation("fd %d of %s is not open: its Close is pending", op.FD, path)
	}
	switch op.Kind {
	case reactor.Close:
		if r.file.pending > 0 {
			violation("Close of %s with operations pending", path)
		}
		r.file.closing = true
	case reactor.Read:
		r.claimBlocks(op.Buf)
	case reactor.Write, reactor.WriteSync:
		r.claimBlocks(op.Vec...)
	case reactor.Truncate:
		r.start, r.end = op.Size, math.MaxInt64
	}
	for _, other := range r.file.node.inFlight {
		if !mayOverlap(op.Kind, other.op.Kind) && !mayOverlap(other.op.Kind, op.Kind) && max(r.start, other.start) < min(r.end, other.end) {
			violation("overlapping operations on %s: kind %d at [%d, %d) while kind %d at [%d, %d) is pending",
				path, op.Kind, r.start, r.end, other.op.Kind, other.start, other.end)
		}
	}
	r.file.pending++
	r.file.node.inFlight = append(r.file.node.inFlight, r)
}

func (r *diskRequest) claimBlocks(pieces ...[]byte) {
	r.start, r.end = r.op.Offset, r.op.Offset
	if r.start < 0 || r.start%reactor.BlockSize != 0 {
		violation("misaligned offset %d in %s", r.start, r.file.path)
	}
	for _, piece := range pieces {
		if len(piece)%reactor.BlockSize != 0 || len(piece) > 0 && misalignment(piece) != 0 {
			violation("misaligned buffer of %d bytes for %s", len(piece), r.file.path)
		}
		r.end += int64(len(piece))
	}
}

// next runs step at a random moment before the operation is due.
func (r *diskRequest) next(step func()) {
	w := r.disk.world
	r.run = step
	w.schedule(&r.event, w.now+w.upTo(max(0, r.due-w.now)))
}

func (r *diskRequest) takeEffect() {
	r.started = true
	err := r.perform()
	if err == nil && r.op.Kind == reactor.WriteSync {
		r.next(func() { r.completeWhenDue(r.flushFile()) })
		return
	}
	r.completeWhenDue(err)
}

func (r *diskRequest) completeWhenDue(err error) {
	r.run = func() { r.complete(err) }
	r.disk.world.schedule(&r.event, r.due)
}

func (r *diskRequest) finish() {
	w := r.disk.world
	if !r.started && hasVec(r.op) && w.oneIn(2) {
		r.writeTorn()
	}
	if r.receipt != nil {
		r.receipt.known = w.stamp()
	}
	if r.file != nil {
		r.file.pending--
		r.file.node.inFlight = slices.DeleteFunc(r.file.node.inFlight, func(other *diskRequest) bool { return other == r })
	}
}

func (r *diskRequest) perform() error {
	d, op := r.disk, r.op
	switch op.Kind {
	case reactor.Open, reactor.Create:
		return r.open()
	case reactor.Close:
		d.closeFile(r.owner.process, op.FD)
	case reactor.Read:
		if d.strikes(ReadFault) {
			return syscall.EIO
		}
		op.N = r.file.node.visible.read(op.Buf, op.Offset)
	case reactor.Write, reactor.WriteSync:
		return r.write()
	case reactor.Sync:
		return r.flushFile()
	case reactor.Allocate:
		return r.change(newAllocate(op.Offset, op.Size))
	case reactor.Truncate:
		return r.change(&change{kind: reactor.Truncate, size: op.Size})
	case reactor.MakeDir:
		return r.makeDirectory()
	case reactor.SyncDir:
		return r.flushDirectory()
	case reactor.ListDir:
		return r.listDirectory()
	case reactor.Rename:
		return r.rename()
	case reactor.Remove:
		return r.remove()
	case reactor.FreeSpace:
		op.Size = d.Free()
	default:
		violation("unknown kind %d", op.Kind)
	}
	return nil
}
