package sim

import (
	"maps"
	"path"
	"time"

	"pandad/reactor"
)

// Fault is a way for one operation to fail.
type Fault int

const (
	// FlushFault fails a Sync, WriteSync or SyncDir with a reactor.FlushError. Each change to a file that it
	// covered is at once either lost or durable. A directory's entries stay unflushed.
	FlushFault Fault = iota
	// WriteFault fails a Write or WriteSync with EIO. Some of its sectors may land.
	WriteFault
	// ReadFault fails a Read with EIO.
	ReadFault
	faultKinds
)

// Fail makes fault strike once, at the n-th operation from here that it applies to. An n of 0 calls that off.
func (d *Disk) Fail(fault Fault, n int) { d.faults[fault] = n }

// Armed reports whether fault has yet to strike.
func (d *Disk) Armed(fault Fault) bool { return d.faults[fault] > 0 }

func (d *Disk) strikes(fault Fault) bool {
	if !d.Armed(fault) {
		return false
	}
	d.faults[fault]--
	return !d.Armed(fault)
}

// AtOperation calls hook between turns, about when the n-th operation from here is in flight.
// It replaces a hook that is still waiting for its operation.
func (d *Disk) AtOperation(n int, hook func()) { d.hookAt, d.hook = d.Operations+n, hook }

// Stall keeps the operations that are submitted from now on from completing until duration has passed.
func (d *Disk) Stall(duration time.Duration) { d.stalledUntil = d.world.now + duration }

// Fill has somebody else take all but leave bytes of the free space.
func (d *Disk) Fill(leave int64) { d.filler += max(0, d.Free()-leave) }

// Unfill returns the space that Fill took.
func (d *Disk) Unfill() { d.filler = 0 }

// Survival says how much unflushed state outlives a power loss.
type Survival int

const (
	// KeepSome decides on each sector, size change and name separately.
	KeepSome Survival = iota
	// KeepAll is a power loss just after the disk happened to catch up.
	KeepAll
	// KeepNone leaves only what was flushed.
	KeepNone
)

// someOf returns a coin. Its bias varies, because a large write almost never survives a fair one nearly whole.
func (w *World) someOf() func() bool {
	odds := []float64{0.1, 0.5, 0.9, 0.99}[w.random.IntN(4)]
	return func() bool { return w.random.Float64() < odds }
}

// PowerLoss kills the disk's process, if it has one, and settles all that is unflushed.
// Another process may not learn that a connection has ended until it sends.
func (d *Disk) PowerLoss(survival Survival) {
	if d.process != nil {
		d.process.silence()
		d.process.Kill()
	}
	coin := d.world.someOf
	if survival != KeepSome {
		coin = func() func() bool { return func() bool { return survival == KeepAll } }
	}
	keep := coin()
	for _, m := range d.moves {
		if keep() {
			m.node.put(durableTree, m.to)
		}
	}
	d.moves, d.used = nil, 0
	d.walk(d.root, ".", func(_ string, n *node) {
		n.entries[visibleTree], n.places[visibleTree] = maps.Clone(n.entries[durableTree]), n.places[durableTree]
		n.losePower(coin())
		d.used += n.visible.used
	})
}

// walk visits n and then what is visible below it, in order of name.
func (d *Disk) walk(n *node, name string, visit func(string, *node)) {
	visit(name, n)
	for _, child := range n.names() {
		d.walk(n.entries[visibleTree][child], path.Join(name, child), visit)
	}
}

// Files returns the path of every file, in order.
func (d *Disk) Files() (paths []string) {
	d.walk(d.root, ".", func(name string, n *node) {
		if !n.isDirectory() {
			paths = append(paths, name)
		}
	})
	return paths
}

// List returns the sorted entries of the directory name, and none if that is missing.
func (d *Disk) List(name string) []string {
	if !d.Exists(name) {
		return nil
	}
	return d.mustFind(name).names()
}

// Exists reports whether a file or directory is at name.
func (d *Disk) Exists(name string) bool {
	_, err := d.findExisting(name)
	return err == nil
}

func (d *Disk) mustFind(name string) *node {
	found, err := d.findExisting(name)
	if err != nil {
		violation("%s: %v", name, err)
	}
	return found
}

// ReadFile returns a copy of what a process would read from the file name, which must exist.
func (d *Disk) ReadFile(name string) []byte {
	file := d.mustFind(name)
	data := make([]byte, file.visible.size)
	file.visible.read(data, 0)
	return data
}

// WriteFile durably replaces the contents of the file name, or makes it in a directory that exists.
func (d *Disk) WriteFile(name string, data []byte) {
	if at, existing, err := d.find(name); err == nil && existing == nil {
		created := &node{}
		created.put(visibleTree, at)
		created.put(durableTree, at)
	}
	file := d.mustFind(name)
	d.used -= file.visible.used
	file.visible = image{}
	file.visible.apply(newWrite(0, data))
	file.durable, file.unflushed = file.visible.clone(), nil
	d.used += file.visible.used
}

// RemoveFile durably deletes the file name, which must exist.
func (d *Disk) RemoveFile(name string) {
	file := d.mustFind(name)
	file.put(visibleTree, place{})
	file.put(durableTree, place{})
	d.reclaim(file)
}

// FlipBit inverts a bit, 0 to 7, of the byte at offset in the file name. All of the file's contents become durable.
func (d *Disk) FlipBit(name string, offset int64, bit int) {
	file, index := d.mustFind(name), int(offset/reactor.BlockSize)
	if offset >= file.visible.size {
		violation("%s ends before offset %d", name, offset)
	}
	flipped := *file.visible.at(index)
	flipped[offset%reactor.BlockSize] ^= 1 << bit
	d.used -= file.visible.used
	file.visible.set(index, &flipped)
	d.used += file.visible.used
	file.durable, file.unflushed = file.visible.clone(), nil
}
