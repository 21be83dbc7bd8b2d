package sim

import (
	"slices"

	"pandad/reactor"
)

// sectorSize is the unit that the disk writes atomically.
const sectorSize = 512

// block is never changed once an image holds it, so images and changes share blocks freely.
type block [reactor.BlockSize]byte

// zeros is a block that takes space and holds nothing. A nil block is a hole.
var zeros = new(block)

// image is one version of a file.
type image struct {
	blocks []*block
	size   int64
	used   int64 // bytes in blocks that are not holes
}

// change is a Write, Allocate or Truncate that has taken effect and is not flushed.
type change struct {
	receipt
	kind   reactor.Kind
	first  int      // block
	blocks []*block // what a Write holds; as many zeros as an Allocate reserves
	size   int64    // of the file: at least this, or for a Truncate exactly
}

// receipt says when the caller learnt of a change. A flush covers only changes that were known when it was submitted.
type receipt struct {
	known uint64 // a stamp, or 0
}

func (r *receipt) coveredBy(flush *request) bool { return r.known != 0 && r.known < flush.submitted }

func (im *image) clone() image {
	return image{blocks: slices.Clone(im.blocks), size: im.size, used: im.used}
}

func (im *image) isHole(index int) bool { return index >= len(im.blocks) || im.blocks[index] == nil }

func (im *image) at(index int) *block {
	if im.isHole(index) {
		return zeros
	}
	return im.blocks[index]
}

func (im *image) set(index int, b *block) {
	if im.isHole(index) {
		im.used += reactor.BlockSize
	}
	for len(im.blocks) <= index {
		im.blocks = append(im.blocks, nil)
	}
	im.blocks[index] = b
}

func (im *image) apply(c *change) {
	if c.kind == reactor.Truncate {
		im.truncate(c.size)
		return
	}
	for i, b := range c.blocks {
		if c.kind == reactor.Write || im.isHole(c.first+i) {
			im.set(c.first+i, b)
		}
	}
	im.size = max(im.size, c.size)
}

func (im *image) truncate(size int64) {
	keep := min(len(im.blocks), int(reactor.AlignUp(size)/reactor.BlockSize))
	for _, b := range im.blocks[keep:] {
		if b != nil {
			im.used -= reactor.BlockSize
		}
	}
	im.blocks, im.size = im.blocks[:keep], size
	if last, within := int(size/reactor.BlockSize), size%reactor.BlockSize; !im.isHole(last) {
		cut := *im.blocks[last]
		clear(cut[within:])
		im.blocks[last] = &cut
	}
}

// read fills into from offset, which is aligned, and returns how much of that is within the file.
func (im *image) read(into []byte, offset int64) int {
	into = into[:max(0, min(int64(len(into)), im.size-offset))]
	for done := 0; done < len(into); done += reactor.BlockSize {
		copy(into[done:], im.at((int(offset) + done) / reactor.BlockSize)[:])
	}
	return len(into)
}

// torn returns the part of the Write c that reaches im when each sector, and the size, lands only if keep says so.
func (im *image) torn(c *change, keep func() bool) *change {
	part := &change{kind: reactor.Write, first: c.first}
	for i, written := range c.blocks {
		mixed := *im.at(c.first + i)
		for at := 0; at < len(mixed); at += sectorSize {
			if keep() {
				copy(mixed[at:at+sectorSize], written[at:])
			}
		}
		part.blocks = append(part.blocks, &mixed)
	}
	if keep() {
		part.size = c.size
	}
	return part
}

// newWrite copies pieces, of which only the last may end within a block.
func newWrite(offset int64, pieces ...[]byte) *change {
	c := &change{kind: reactor.Write, first: int(offset / reactor.BlockSize), size: offset}
	for _, piece := range pieces {
		c.size += int64(len(piece))
		for chunk := range slices.Chunk(piece, reactor.BlockSize) {
			b := zeros
			if string(chunk) != string(zeros[:]) {
				b = new(block)
				copy(b[:], chunk)
			}
			c.blocks = append(c.blocks, b)
		}
	}
	return c
}

func newAllocate(offset, size int64) *change {
	first, end := int(offset/reactor.BlockSize), int(reactor.AlignUp(offset+size)/reactor.BlockSize)
	return &change{kind: reactor.Allocate, first: first, blocks: slices.Repeat([]*block{zeros}, end-first), size: offset + size}
}
