package uring

// The part of the kernel's interface, linux/io_uring.h, that this package uses.

const (
	setupCQSize       = 1 << 3
	setupSubmitAll    = 1 << 7
	setupTaskRunFlag  = 1 << 9
	setupSingleIssuer = 1 << 12
	setupDeferTaskRun = 1 << 13

	offsetRings = 0
	offsetSQEs  = 0x10000000

	enterGetEvents = 1 << 0
	enterExtArg    = 1 << 3

	sqCQOverflow = 1 << 1
	sqTaskRun    = 1 << 2

	registerFiles          = 2
	registerWorkerAffinity = 17

	sqeLink      = 1 << 2
	cqeMore      = 1 << 1
	fsyncData    = 1 << 0
	pollMultiple = 1 << 0
	cancelAny    = 1 << 2
)

const (
	opWritev  = 2
	opFsync   = 3
	opPollAdd = 6
	opSendmsg = 9
	opAccept  = 13
	opCancel  = 14
	opRead    = 22
	opWrite   = 23
	opSend    = 26
	opRecv    = 27
)

// sqe is a submission queue entry.
type sqe struct {
	opcode   uint8
	flags    uint8
	_        uint16
	fd       int32
	offset   uint64
	address  uint64
	length   uint32
	opFlags  uint32
	userData uint64
	_        [3]uint64
}

// cqe is a completion queue entry.
type cqe struct {
	userData uint64
	result   int32 // a count, a descriptor or a negated errno
	flags    uint32
}

// params is io_uring_params. The kernel fills sq and cq with offsets into the rings' mapping.
type params struct {
	sqEntries uint32
	cqEntries uint32
	flags     uint32
	_         [7]uint32
	sq        struct {
		head, tail, _, _, flags, _, array uint32
		_                                 [3]uint32
	}
	cq struct {
		head, tail, _, _, _, cqes uint32
		_                         [4]uint32
	}
}

// waitArg is io_uring_getevents_arg.
type waitArg struct {
	_       [2]uint64
	timeout uint64 // the address of a timespec
}

// timespec is __kernel_timespec, which has 64-bit fields on every architecture.
type timespec struct {
	seconds, nanoseconds int64
}
