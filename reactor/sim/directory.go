package sim

import (
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"

	"pandad/reactor"
)

// A disk has two trees of names over the same nodes.
const (
	visibleTree = iota
	durableTree
	trees
)

// node is a file or a directory.
type node struct {
	contents
	entries [trees]map[string]*node // nil for a file
	places  [trees]place
}

// place is a name in a directory. The zero place is nowhere.
type place struct {
	directory *node
	name      string
}

// move is an unflushed change of names: a creation comes from nowhere, and a removal goes there.
type move struct {
	receipt
	node     *node
	from, to place
}

func newDirectory() *node { return &node{entries: [trees]map[string]*node{{}, {}}} }

func (n *node) isDirectory() bool { return n.entries[visibleTree] != nil }

func (n *node) names() []string { return slices.Sorted(maps.Keys(n.entries[visibleTree])) }

// put gives n its only name in tree, taking that name from any other node.
func (n *node) put(tree int, to place) {
	if from := n.places[tree]; from.directory != nil {
		delete(from.directory.entries[tree], from.name)
	}
	n.places[tree] = to
	if to.directory == nil {
		return
	}
	if replaced := to.directory.entries[tree][to.name]; replaced != nil {
		replaced.places[tree] = place{}
	}
	to.directory.entries[tree][to.name] = n
}

// find returns the place that name refers to and what is there, which is nil if only the last element is missing.
func (d *Disk) find(name string) (at place, found *node, err error) {
	clean := path.Clean(name)
	if name == "" || path.IsAbs(clean) || clean == ".." || strings.HasPrefix(clean, "../") {
		violation("the path %q is not within the root", name)
	}
	if clean == "." {
		return place{}, d.root, nil
	}
	found = d.root
	for element := range strings.SplitSeq(clean, "/") {
		if found == nil {
			return place{}, nil, syscall.ENOENT
		}
		if !found.isDirectory() {
			return place{}, nil, syscall.ENOTDIR
		}
		at, found = place{found, element}, found.entries[visibleTree][element]
	}
	return at, found, nil
}

func (d *Disk) findExisting(name string) (*node, error) {
	_, found, err := d.find(name)
	if err == nil && found == nil {
		err = syscall.ENOENT
	}
	return found, err
}

func (d *Disk) findDirectory(name string) (*node, error) {
	found, err := d.findExisting(name)
	if err == nil && !found.isDirectory() {
		err = syscall.ENOTDIR
	}
	return found, err
}

func (r *diskRequest) move(n *node, to place) {
	m := &move{node: n, from: n.places[visibleTree], to: to}
	n.put(visibleTree, to)
	r.disk.moves = append(r.disk.moves, m)
	r.receipt = &m.receipt
}

func (r *diskRequest) open() error {
	at, file, err := r.disk.find(r.op.Path)
	switch {
	case err != nil:
		return err
	case file == nil && r.op.Kind == reactor.Open:
		return syscall.ENOENT
	case file == nil && r.disk.Free() == 0 && r.disk.world.oneIn(2): // its directory may need another block
		return syscall.ENOSPC
	case file == nil:
		file = &node{}
		r.move(file, at)
	case file.isDirectory():
		return syscall.EISDIR
	}
	file.opens++
	r.op.N = int(r.owner.process.open(&openFile{node: file, path: r.op.Path, opener: r.owner}))
	r.op.Size = file.visible.size
	return nil
}

func (r *diskRequest) makeDirectory() error {
	at, existing, err := r.disk.find(r.op.Path)
	switch {
	case err != nil:
		return err
	case existing != nil:
		return syscall.EEXIST
	case r.disk.Free() == 0:
		return syscall.ENOSPC
	}
	r.move(newDirectory(), at)
	return nil
}

func (r *diskRequest) listDirectory() error {
	directory, err := r.disk.findDirectory(r.op.Path)
	if err == nil {
		r.op.Names = directory.names()
	}
	return err
}

func (r *diskRequest) rename() error {
	moving, err := r.disk.findExisting(r.op.Path)
	if err != nil {
		return err
	}
	to, replaced, err := r.disk.find(r.op.NewPath)
	switch {
	case err != nil || replaced == moving:
		return err
	case replaced == nil:
	case replaced.isDirectory() && !moving.isDirectory():
		return syscall.EISDIR
	case !replaced.isDirectory() && moving.isDirectory():
		return syscall.ENOTDIR
	case len(replaced.entries[visibleTree]) > 0:
		return syscall.ENOTEMPTY
	}
	r.move(moving, to)
	if replaced != nil {
		r.disk.reclaim(replaced)
	}
	return nil
}

func (r *diskRequest) remove() error {
	removed, err := r.disk.findExisting(r.op.Path)
	if err != nil {
		return err
	}
	if len(removed.entries[visibleTree]) > 0 {
		return syscall.ENOTEMPTY
	}
	r.move(removed, place{})
	r.disk.reclaim(removed)
	return nil
}

func (r *diskRequest) flushDirectory() error {
	d := r.disk
	directory, err := d.findDirectory(r.op.Path)
	if err != nil {
		return err
	}
	if d.strikes(FlushFault) {
		return reactor.FlushError(syscall.EIO)
	}
	// A rename is atomic, so it brings along the earlier moves of its other directory.
	var flushed []*move
	var dragged []*node
	for _, m := range slices.Backward(d.moves) {
		if m.touches(directory) && m.coveredBy(r.request) || slices.ContainsFunc(dragged, m.touches) {
			flushed = append(flushed, m)
			if m.from.directory != nil && m.to.directory != nil && m.from.directory != m.to.directory {
				dragged = append(dragged, m.from.directory, m.to.directory)
			}
		}
	}
	for _, m := range slices.Backward(flushed) {
		m.node.put(durableTree, m.to)
	}
	d.moves = slices.DeleteFunc(d.moves, func(m *move) bool { return slices.Contains(flushed, m) })
	return nil
}

func (m *move) touches(directory *node) bool {
	return m.from.directory == directory || m.to.directory == directory
}
