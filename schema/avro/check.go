package avro

import (
	"encoding/binary"
	"fmt"
	"math"
	"strconv"
	"unicode/utf8"

	"pandad/schema"
)

// maxEmptyItems bounds the array items of a payload that take no bytes. They cost the check nothing,
// but a consumer would build each one.
const maxEmptyItems = 1 << 20

// failed stands for a position once the walker has its problem.
const failed = -1

// Check walks the binary encoding, and allocates only to describe a problem.
func (c *compiled) Check(payload []byte) *schema.Problem {
	if c.root.kind == kindBytes {
		return nil // Confluent's serializers send a schema of just bytes raw, without a length
	}
	w := walker{data: payload}
	if end := w.value(c.root, 0, 0); end != failed && end < len(payload) {
		w.fail(fmt.Sprintf("%d bytes follow the end of the value", len(payload)-end))
	}
	return w.problem
}

// walker's methods take the position of something in data, and return the position after it, or failed.
type walker struct {
	data       []byte
	emptyItems uint64
	problem    *schema.Problem
}

func (w *walker) fail(reason string) int {
	w.problem = &schema.Problem{Reason: reason}
	return failed
}

// failedIn adds a step to the problem's path, on the way out.
func (w *walker) failedIn(step string) int {
	w.problem.Field = joinPath(step, w.problem.Field)
	return failed
}

func (w *walker) value(n *node, at, depth int) int {
	var number int64
	if n.kind == kindUnion { // whose branch is never another
		if number, at = w.long(at); at == failed {
			return failed
		}
		if uint64(number) >= uint64(len(n.branches)) {
			return w.fail(fmt.Sprintf("the union has %d branches, and none has the index %d", len(n.branches), number))
		}
		n = n.branches[number]
	}
	switch n.kind {
	case kindBoolean:
		if at < len(w.data) && w.data[at] > 1 {
			return w.fail(fmt.Sprintf("a boolean is 0 or 1, not %d", w.data[at]))
		}
		return w.skip(at, 1)
	case kindInt:
		start := at
		if number, at = w.long(at); at != failed && (number != int64(int32(number)) || at-start > binary.MaxVarintLen32) {
			return w.fail(fmt.Sprintf("an int has 32 bits, and %d was written with more", number))
		}
	case kindLong:
		_, at = w.long(at)
	case kindFloat, kindDouble, kindFixed:
		return w.skip(at, int64(n.size))
	case kindBytes:
		if number, at = w.long(at); at != failed {
			return w.skip(at, number)
		}
	case kindString:
		_, at = w.text(at)
	case kindEnum:
		if number, at = w.long(at); at != failed && uint64(number) >= uint64(n.size) {
			return w.fail(fmt.Sprintf("%s has %d symbols, and none has the index %d", n, n.size, number))
		}
	case kindRecord, kindArray, kindMap:
		if depth == schema.MaxDepth {
			return w.fail(fmt.Sprintf("values are nested over %d deep", schema.MaxDepth))
		}
		if n.kind != kindRecord {
			return w.blocks(n, at, depth+1)
		}
		for _, f := range n.encoded {
			if at = w.value(f.node, at, depth+1); at == failed {
				return w.failedIn(f.name)
			}
		}
	}
	return at
}

// long reads a zigzag varint.
func (w *walker) long(at int) (int64, int) {
	var bits uint64
	for shift := uint(0); at < len(w.data); shift += 7 {
		b := w.data[at]
		if at++; shift == 63 && b > 1 {
			return 0, w.fail("a number has over 64 bits")
		}
		if bits |= uint64(b&0x7f) << (shift & 63); b < 0x80 {
			return int64(bits>>1) ^ -int64(bits&1), at
		}
	}
	return 0, w.fail("the payload ends too early")
}

func (w *walker) skip(at int, length int64) int {
	if uint64(length) > uint64(len(w.data)-at) {
		return w.badLength(at, length)
	}
	return at + int(length)
}

func (w *walker) badLength(at int, length int64) int {
	if length < 0 {
		return w.fail(fmt.Sprintf("the length %d is negative", length))
	}
	return w.fail(fmt.Sprintf("the payload ends too early: %d bytes are needed, and %d are left", length, len(w.data)-at))
}

// text reads a string, and also returns where its characters start.
func (w *walker) text(at int) (start, end int) {
	length, start := w.long(at)
	if start == failed {
		return failed, failed
	}
	if end = w.skip(start, length); end != failed && !utf8.Valid(w.data[start:end]) {
		end = w.fail("the string is not valid UTF-8")
	}
	return start, end
}

// blocks reads an array or a map:
//
//	count item...  |  -count size item...  |  ...  |  0
func (w *walker) blocks(n *node, at, depth int) int {
	for done := int64(0); ; {
		var count, size int64
		if count, at = w.long(at); at == failed || count == 0 {
			return at
		}
		sized := count < 0
		if sized {
			count = -max(count, -math.MaxInt64)
			if size, at = w.long(at); at == failed {
				return failed
			}
		}
		start := at
		if at = w.items(n, done, count, at, depth); at == failed {
			return failed
		}
		if sized && size != int64(at-start) {
			return w.fail(fmt.Sprintf("a block of %d bytes gives its size as %d", at-start, size))
		}
		done += count
	}
}

// items reads one block, whose first item has the index first. Each turn of its loops takes at least a byte.
func (w *walker) items(n *node, first, count int64, at, depth int) int {
	switch {
	case n.kind == kindMap:
		for range count {
			start, end := w.text(at)
			if end == failed {
				w.problem.Reason = "in a key, " + w.problem.Reason
				return failed
			}
			if at = w.value(n.element, end, depth); at == failed {
				return w.failedIn(fmt.Sprintf("[%.64q]", string(w.data[start:end])))
			}
		}
	case n.element.empty:
		if w.emptyItems += uint64(count); w.emptyItems > maxEmptyItems {
			return w.fail(fmt.Sprintf("the payload has over %d array items that take no bytes", maxEmptyItems))
		}
	default:
		for i := range count {
			if at = w.value(n.element, at, depth); at == failed {
				return w.failedIn("[" + strconv.FormatInt(first+i, 10) + "]")
			}
		}
	}
	return at
}
