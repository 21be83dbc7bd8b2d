package wire

import (
	"encoding/binary"
	"math"

	"github.com/twmb/franz-go/pkg/kerr"
)

// null is the length of an absent string or array.
const null = -1

type writer struct {
	out      []byte
	flexible bool
}

func (w *writer) int16(v int16) { w.out = binary.BigEndian.AppendUint16(w.out, uint16(v)) }
func (w *writer) int32(v int32) { w.out = binary.BigEndian.AppendUint32(w.out, uint32(v)) }
func (w *writer) int64(v int64) { w.out = binary.BigEndian.AppendUint64(w.out, uint64(v)) }
func (w *writer) uvarint(v int) { w.out = binary.AppendUvarint(w.out, uint64(v)) }

func (w *writer) errorCode(err *kerr.Error) {
	var code int16
	if err != nil {
		code = err.Code
	}
	w.int16(code)
}

// length writes the size of an array or of bytes.
func (w *writer) length(n int) {
	if w.flexible {
		w.uvarint(n + 1)
	} else {
		w.int32(int32(n))
	}
}

func (w *writer) stringLength(n int) {
	if w.flexible {
		w.uvarint(n + 1)
	} else {
		w.int16(int16(n))
	}
}

// appendString cuts s to the longest string that the protocol can carry.
func appendString[S Text](w *writer, s S) {
	s = s[:min(len(s), math.MaxInt16)]
	w.stringLength(len(s))
	w.out = append(w.out, s...)
}

// message writes a nullable string that is null when empty.
func (w *writer) message(s string) {
	if s == "" {
		w.stringLength(null)
	} else {
		appendString(w, s)
	}
}

func (w *writer) noTags() {
	if w.flexible {
		w.out = append(w.out, 0)
	}
}
