package linux

import (
	"io"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

// Gather describes what follows the first op.N bytes of op.Vec in iovecs, and returns the entries that it used.
func Gather(iovecs *[reactor.MaxVec]unix.Iovec, op *reactor.Op) []unix.Iovec {
	used, skip := 0, op.N
	for _, piece := range op.Vec {
		if skip >= len(piece) {
			skip -= len(piece)
			continue
		}
		iovecs[used].Base = &piece[skip]
		iovecs[used].SetLen(len(piece) - skip)
		used, skip = used+1, 0
	}
	return iovecs[:used]
}

// AdvanceRead counts n more bytes for a Read and reports whether it must go on.
// Only the end of the file stops a read inside a block.
func AdvanceRead(op *reactor.Op, n int) (more bool) {
	op.N += n
	return n > 0 && op.N < len(op.Buf) && op.N%reactor.BlockSize == 0
}

// AdvanceWrite counts n more bytes for a Write or WriteSync and reports whether it must go on.
// A short write does not say why it stopped; writing the rest does.
func AdvanceWrite(op *reactor.Op, n int) (more bool, err error) {
	op.N += n
	if op.N == op.VecLen() {
		return false, nil
	}
	if n == 0 {
		return false, io.ErrShortWrite
	}
	return true, nil
}
