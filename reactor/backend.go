package reactor

import (
	"math"
	"net/netip"
	"time"
)

// Forever is a wait that only a completion or Wake ends.
const Forever = time.Duration(math.MaxInt64)

// Backend is the world as one reactor sees it: IO, clocks and memory.
// Every method but Wake and Now is called on the reactor's thread, and only Poll may block.
type Backend interface {
	Memory

	// Submit queues op. It takes any number: callers bound what they have pending.
	// Operations may run and complete in any order.
	Submit(op *Op)
	// Poll starts what was submitted and appends completed operations to done.
	// If none has completed, it sleeps until one does, Wake is called or wait has passed.
	Poll(wait time.Duration, done []*Op) []*Op
	// Wake ends the current sleep in Poll, or else the next one. Any thread may call it, even after Close.
	Wake()
	// Yield offers the CPU to other threads.
	Yield()

	// PeerAddress returns that of a socket's other end, or the zero address if it has gone.
	PeerAddress(fd FD) netip.Addr
	// ShutdownSocket ends both directions of a socket or listener, so that its pending operations complete.
	// Bytes that a completed Send took are still delivered.
	ShutdownSocket(fd FD)
	// CloseSocket frees a socket on which nothing is pending.
	CloseSocket(fd FD)

	// Now reads a monotonic clock that all reactors of the process share. Any thread may call it.
	Now() time.Duration
	// WallTime reads the calendar clock.
	WallTime() time.Time

	// Close abandons pending operations, waits until the kernel has let go of their buffers,
	// closes the files that are still open and frees all memory.
	Close()
}

// Memory supplies block-aligned bytes that never move.
type Memory interface {
	// Map returns size zero bytes, a whole number of blocks. They cost nothing until they are written.
	Map(size int) []byte
	// Prefault gives pages to the next size bytes that Map returns.
	Prefault(size int)
	// Discard gives the pages of a result of Map back to the system. The bytes stay usable.
	Discard(mapped []byte)
}
