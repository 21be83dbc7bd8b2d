package reactor

import (
	"errors"
	"fmt"
	"time"
)

// BlockSize is the alignment of every file offset, length and buffer in a Read or Write.
const BlockSize = 4096

// MaxVec is the most pieces that one Write or Send may have.
const MaxVec = 256

// FD names an open file or socket of one process.
type FD int32

// Kind says what an Op does and which of its fields count.
type Kind uint8

// Socket operations. At most one Recv and one Send may be pending on a socket.
const (
	// Accept waits for a connection on the listener FD. N is the new socket, with TCP_NODELAY set.
	Accept Kind = iota + 1
	// Recv waits for at least one byte and fills Buf. N is 0 at the end of the stream.
	Recv
	// Send waits until some of Vec is sent. N may be short.
	Send
	// Connect dials Path, which is "host:port", and fails after ConnectTimeout at the latest.
	// N is the new socket, which is like an accepted one. Any reactor of the process may use it.
	Connect
)

// ConnectTimeout bounds a Connect, with the look-up of its host's name.
const ConnectTimeout = time.Second

// File operations. Paths are relative to the back end's root directory, which is ".".
// A file's bytes and size are durable after Sync or WriteSync, a directory's entries after SyncDir.
const (
	// Open opens the existing file Path for reading and writing. N is the FD and Size the file's length.
	Open Kind = iota + 16
	// Create is Open that makes the file if it is missing. It keeps what an existing file holds.
	Create
	// Close closes the file FD, on which nothing may be pending.
	Close
	// Read fills Buf from Offset. N is short only at the end of the file.
	Read
	// Write writes all of Vec at Offset, or fails.
	Write
	// WriteSync is Write and then Sync.
	WriteSync
	// Sync flushes every write to FD that completed before it was submitted.
	Sync
	// Allocate reserves Size bytes at Offset, growing the file with zeros.
	// It succeeds and does nothing on a file system that cannot reserve space.
	Allocate
	// Truncate sets the length of FD to Size.
	Truncate
	// MakeDir makes the directory Path.
	MakeDir
	// SyncDir flushes the entries of the directory Path.
	SyncDir
	// ListDir puts the sorted entries of the directory Path in Names.
	ListDir
	// Rename moves Path to NewPath, replacing a file that is there.
	Rename
	// Remove deletes the file or empty directory Path.
	Remove
	// FreeSpace puts the bytes that the root's volume can still take in Size.
	FreeSpace
)

// ErrFlush marks the failure of a flush. The kernel may have dropped the writes that the flush covered,
// so trying again proves nothing.
var ErrFlush = errors.New("flush failed")

// FlushError is the Err of an Op whose flush failed. It hides the cause from errors.Is on purpose:
// a full disk met while flushing must not look like one that is safe to retry.
func FlushError(cause error) error {
	return fmt.Errorf("%w: %s", ErrFlush, cause.Error())
}

// Handler receives an Op that has completed.
type Handler interface {
	OnComplete(op *Op)
}

// Op is one asynchronous operation and its result. Its caller owns it, usually as a field, and may reuse
// it from the completion on. Until then the Op, Vec and the bytes of Buf and Vec are frozen.
// Those bytes must come from a Pool.
type Op struct {
	Kind    Kind
	FD      FD
	Buf     []byte
	Vec     [][]byte
	Offset  int64
	Size    int64
	Path    string
	NewPath string
	Handler Handler

	N     int
	Names []string
	// Err is a syscall.Errno, io.ErrShortWrite or a FlushError. That of a Connect may also be about its Path.
	Err error
}

// VecLen returns the number of bytes in Vec.
func (op *Op) VecLen() int {
	total := 0
	for _, piece := range op.Vec {
		total += len(piece)
	}
	return total
}

// AlignDown rounds n down to a whole number of blocks.
func AlignDown[N int | int64](n N) N { return n &^ (BlockSize - 1) }

// AlignUp rounds n up to a whole number of blocks.
func AlignUp[N int | int64](n N) N { return AlignDown(n + BlockSize - 1) }
