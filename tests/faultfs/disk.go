// Package faultfs is a FUSE file system in memory that knows what has been flushed. It can delay, fail or fake a flush,
// and lose power. It breaks no rule in "What is assumed of the disk" of docs/storage-format.md, unless its flushes lie.
package faultfs

import (
	"math/rand/v2"
	"sync"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"pandad/tests/harness"
)

// Disk is one mounted file system.
type Disk struct {
	Dir string

	mu       sync.Mutex
	root     *object
	inodes   uint64
	gate     func(path string)
	failure  syscall.Errno
	failures int
	lying    bool
	off      bool
}

// Mount returns an empty disk that lasts until t ends, or skips t if there is no FUSE.
func Mount(t testing.TB) *Disk {
	t.Helper()
	d := &Disk{Dir: t.TempDir()}
	d.root = d.newObject(syscall.S_IFDIR)
	// The zero timeouts keep the kernel from caching names and sizes, which a power loss changes.
	server, err := fs.Mount(d.Dir, &node{disk: d, object: d.root}, &fs.Options{
		DirectMount:   true,
		DisableSplice: true,
		DisableXAttrs: true,
		MaxWrite:      1 << 20,
	})
	harness.Require(t, "a FUSE mount", err)
	t.Cleanup(func() { unmount(t, server) })
	return d
}

// unmount waits for the kernel, which closes a killed process's files only once it has torn down that one's rings.
func unmount(t testing.TB, server *fuse.Server) {
	harness.Eventually(t, "the disk is unmounted", func() bool { return server.Unmount() == nil })
}

// Gate makes each later flush wait for a call of gate, or for nothing if that is nil.
func (d *Disk) Gate(gate func(path string)) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.gate = gate
}

// FailFlushes makes flushes fail, or succeed again if errno is 0. The writes that a failed flush covered are lost.
func (d *Disk) FailFlushes(errno syscall.Errno) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = errno
}

// FailedFlushes counts the flushes that FailFlushes has failed.
func (d *Disk) FailedFlushes() int {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.failures
}

// Lie makes flushes succeed and do nothing, until PowerOn.
func (d *Disk) Lie() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.lying = true
}

// PowerOff lets no more flushes complete, not even those under way.
func (d *Disk) PowerOff() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.off = true
}

// PowerOn forgets what was not flushed, and returns how many sectors and other changes that was. Each survives with
// the given chance, except that a directory keeps its changes in order. Whoever used the disk must be gone.
func (d *Disk) PowerOn(dice *rand.Rand, survival float64) (forgotten int) {
	d.mu.Lock()
	defer d.mu.Unlock()
	*d.root = *d.survivor(d.root, func() bool {
		survives := dice.Float64() < survival
		if !survives {
			forgotten++
		}
		return survives
	})
	d.off, d.lying = false, false
	return forgotten
}

// FlushedPages returns the flushed pages of all files, apart from holes and in no order.
func (d *Disk) FlushedPages() [][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	return d.root.flushedPages(nil)
}

// flush covers only the changes that finished before it began.
func (d *Disk) flush(o *object, path string) syscall.Errno {
	d.mu.Lock()
	covered, gate := o.changes, d.gate
	d.mu.Unlock()
	if gate != nil {
		gate(path)
	}

	d.mu.Lock()
	defer d.mu.Unlock()
	switch {
	case d.off:
		return syscall.EIO
	case d.failure != 0:
		d.failures++
		o.dropWrites(covered)
		return d.failure
	case !d.lying:
		o.flush(covered)
	}
	return 0
}
