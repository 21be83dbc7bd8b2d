package sim

import (
	"slices"
	"syscall"

	"pandad/reactor"
)

// contents is the state of a file: applying unflushed to durable, in order, gives visible.
type contents struct {
	visible, durable image
	unflushed        []*change
	inFlight         []*diskRequest
	opens            int
}

func (r *diskRequest) write() error {
	if r.disk.strikes(WriteFault) {
		r.writeTorn()
		return syscall.EIO
	}
	err := r.change(newWrite(r.op.Offset, r.op.Vec...))
	if err == nil {
		r.op.N = r.op.VecLen()
	}
	return err
}

// writeTorn lands some sectors of a write that will never succeed.
func (r *diskRequest) writeTorn() {
	visible := &r.file.node.visible
	part := visible.torn(newWrite(r.op.Offset, r.op.Vec...), r.disk.world.someOf())
	if part.size == 0 { // a write that does not grow the file leaves nothing beyond its end
		part.blocks = part.blocks[:max(0, min(len(part.blocks), int(visible.size/reactor.BlockSize)-part.first))]
	}
	if len(part.blocks) > 0 {
		_ = r.change(part) // the caller is told of another failure, or of nothing
	}
}

// change makes c visible. If the disk lacks room, the blocks before the first that does not fit may still land.
func (r *diskRequest) change(c *change) (err error) {
	d, file := r.disk, r.file.node
	if fitting := file.fitting(c, d.Free()); fitting < len(c.blocks) {
		err = syscall.ENOSPC
		if fitting == 0 || d.world.oneIn(2) {
			return err
		}
		c.blocks, c.size = c.blocks[:fitting], int64(c.first+fitting)*reactor.BlockSize
	}
	d.used -= file.visible.used
	file.visible.apply(c)
	d.used += file.visible.used
	file.unflushed = append(file.unflushed, c)
	r.receipt = &c.receipt
	return err
}

func (f *contents) fitting(c *change, free int64) int {
	for i := range c.blocks {
		if f.visible.isHole(c.first + i) {
			if free -= reactor.BlockSize; free < 0 {
				return i
			}
		}
	}
	return len(c.blocks)
}

func (r *diskRequest) flushFile() error {
	d, file := r.disk, r.file.node
	if d.FlushesLie {
		return nil
	}
	failed := d.strikes(FlushFault)
	file.unflushed = slices.DeleteFunc(file.unflushed, func(c *change) bool {
		covered := c.coveredBy(r.request) || &c.receipt == r.receipt
		if covered && (!failed || d.world.oneIn(2)) {
			file.durable.apply(c)
		}
		return covered
	})
	if !failed {
		return nil
	}
	d.used -= file.visible.used
	file.visible = file.durable.clone()
	for _, c := range file.unflushed {
		file.visible.apply(c)
	}
	d.used += file.visible.used
	return reactor.FlushError(syscall.EIO)
}

// losePower keeps the sectors and size changes that keep picks.
func (f *contents) losePower(keep func() bool) {
	for _, c := range f.unflushed {
		if c.kind == reactor.Write {
			f.durable.apply(f.durable.torn(c, keep))
		} else if keep() {
			f.durable.apply(c)
		}
	}
	f.durable.truncate(f.durable.size)
	f.visible, f.unflushed = f.durable.clone(), nil
}

func (d *Disk) closeFile(p *Process, fd reactor.FD) {
	file := lookUp[*openFile](p, fd).node
	p.descriptors[fd] = nil
	file.opens--
	d.reclaim(file)
}

// reclaim frees the space of a file that has neither a name nor a descriptor.
func (d *Disk) reclaim(n *node) {
	if n.opens == 0 && n.places[visibleTree].directory == nil {
		d.used -= n.visible.used
	}
}
