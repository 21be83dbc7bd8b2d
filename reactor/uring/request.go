package uring

import (
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

// request is an operation's stay in the ring.
type request struct {
	op       *reactor.Op
	entries  int   // not yet completed
	transfer int32 // the result of the entry that is not a flush
	flush    int32
}

// start pushes the entries for what is left of op. The ring must have room.
func (b *Backend) start(op *reactor.Op) {
	entry := sqe{fd: int32(op.FD)}
	switch op.Kind {
	case reactor.Accept:
		entry.opcode, entry.opFlags = opAccept, linux.AcceptFlags
	case reactor.Recv:
		entry.point(opRecv, unsafe.SliceData(op.Buf), len(op.Buf))
	case reactor.Send:
		b.describeSend(&entry, op)
	case reactor.Read:
		entry.point(opRead, unsafe.SliceData(op.Buf[op.N:]), len(op.Buf)-op.N)
		entry.offset = uint64(op.Offset) + uint64(op.N)
	case reactor.Write, reactor.WriteSync:
		b.describeWrite(&entry, op)
	case reactor.Sync:
		b.pushFlush(op, b.track(op, 1))
		return
	default:
		b.Offload(op)
		return
	}
	if op.Kind != reactor.WriteSync {
		entry.userData = b.track(op, 1)
		b.ring.push(entry)
		return
	}
	// An O_DSYNC write would finish in a kernel worker on the CPU that takes the disk's interrupt,
	// and wait a whole time slice there behind any busy thread. A linked flush does not.
	entry.flags, entry.userData = sqeLink, b.track(op, 2)
	b.ring.push(entry)
	b.pushFlush(op, entry.userData)
}

func (e *sqe) point[T any](opcode uint8, first *T, count int) {
	e.opcode, e.address, e.length = opcode, addressOf(first), uint32(count)
}

func (b *Backend) describeSend(entry *sqe, op *reactor.Op) {
	entry.opFlags = unix.MSG_NOSIGNAL
	if len(op.Vec) == 1 {
		entry.point(opSend, unsafe.SliceData(op.Vec[0]), len(op.Vec[0]))
	} else {
		entry.point(opSendmsg, b.ring.message(b.ring.gather(op)), 1)
	}
}

func (b *Backend) describeWrite(entry *sqe, op *reactor.Op) {
	entry.offset = uint64(op.Offset) + uint64(op.N)
	if iovecs := b.ring.gather(op); len(iovecs) == 1 {
		entry.point(opWrite, iovecs[0].Base, int(iovecs[0].Len))
	} else {
		entry.point(opWritev, unsafe.SliceData(iovecs), len(iovecs))
	}
}

func (b *Backend) pushFlush(op *reactor.Op, index uint64) {
	b.ring.push(sqe{opcode: opFsync, fd: int32(op.FD), opFlags: fsyncData, userData: index | flushTag})
}

// track returns the index of a request for op.
func (b *Backend) track(op *reactor.Op, entries int) uint64 {
	if len(b.free) == 0 {
		b.free = append(b.free, uint32(len(b.requests)))
		b.requests = append(b.requests, request{})
	}
	index := b.free[len(b.free)-1]
	b.free = b.free[:len(b.free)-1]
	b.requests[index] = request{op: op, entries: entries}
	return uint64(index)
}

// complete records one entry's result. After a request's last entry, its operation is done or is submitted again.
func (b *Backend) complete(entry cqe, done []*reactor.Op) []*reactor.Op {
	index := uint32(entry.userData)
	req := &b.requests[index]
	if entry.userData&flushTag != 0 {
		req.flush = entry.result
	} else {
		req.transfer = entry.result
	}
	if req.entries--; req.entries > 0 {
		return done
	}
	op := req.op
	more, err := req.settle()
	req.op, b.free = nil, append(b.free, index)
	if more {
		b.submitted.Push(op)
		return done
	}
	op.Err = err
	return append(done, op)
}

// settle applies the results to the operation and reports whether it must go on.
func (r *request) settle() (more bool, err error) {
	more, err = advance(r.op, int(r.transfer))
	flushErr := unix.Errno(-r.flush)
	// A write that fails or falls short cancels its flush, which then says nothing about the file.
	if flushErr == 0 || flushErr == unix.ECANCELED && (more || err != nil) {
		return more, err
	}
	return false, reactor.FlushError(flushErr)
}

func advance(op *reactor.Op, result int) (more bool, err error) {
	if result < 0 {
		if errno := unix.Errno(-result); errno != unix.EINTR && errno != unix.EAGAIN {
			return false, errno
		}
		return true, nil
	}
	switch op.Kind {
	case reactor.Read:
		return linux.AdvanceRead(op, result), nil
	case reactor.Write, reactor.WriteSync:
		return linux.AdvanceWrite(op, result)
	case reactor.Accept:
		linux.PrepareAccepted(result)
	}
	op.N = result
	return false, nil
}
