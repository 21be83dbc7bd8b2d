package faultfs

import (
	"bytes"
	"maps"
	"slices"
	"syscall"
)

// object is a file or a directory. Its live state is the flushed one with the pending changes applied.
type object struct {
	inode         uint64
	kind          uint32 // S_IFREG or S_IFDIR
	live, flushed state
	pending       []numbered
	changes       int // ever made
}

type numbered struct {
	change
	number int
}

func (d *Disk) newObject(kind uint32) *object {
	d.inodes++
	return &object{inode: d.inodes, kind: kind, live: newState(), flushed: newState()}
}

func (o *object) change(c change) {
	c.apply(&o.live)
	o.pending = append(o.pending, numbered{c, o.changes})
	o.changes++
}

// flush makes the first so many changes durable.
func (o *object) flush(changes int) {
	o.pending = slices.DeleteFunc(o.pending, func(c numbered) bool {
		if c.number < changes {
			c.apply(&o.flushed)
		}
		return c.number < changes
	})
}

// dropWrites undoes the pending writes among the first so many changes.
func (o *object) dropWrites(changes int) {
	o.pending = slices.DeleteFunc(o.pending, func(c numbered) bool {
		_, isWrite := c.change.(write)
		return isWrite && c.number < changes
	})
	o.live = o.flushed.clone()
	for _, c := range o.pending {
		c.apply(&o.live)
	}
}

// survivor returns what a power loss leaves of o. It is a new object, so no write of a dead process can reach it.
func (d *Disk) survivor(o *object, survives func() bool) *object {
	left := o.flushed.clone()
	for _, c := range o.pending {
		if w, isWrite := c.change.(write); isWrite {
			pieces(w.data, w.offset, sectorSize, func(sector []byte, at int64) {
				if survives() {
					write{at, sector}.apply(&left)
				}
			})
		} else if survives() {
			c.apply(&left)
		} else if o.kind == syscall.S_IFDIR {
			break
		}
	}
	for _, name := range slices.Sorted(maps.Keys(left.entries)) {
		left.entries[name] = d.survivor(left.entries[name], survives)
	}
	after := d.newObject(o.kind)
	after.live, after.flushed = left, left.clone()
	return after
}

func (o *object) flushedPages(pages [][]byte) [][]byte {
	for _, page := range o.flushed.pages {
		pages = append(pages, bytes.Clone(page))
	}
	for _, child := range o.live.entries {
		pages = child.flushedPages(pages)
	}
	return pages
}
