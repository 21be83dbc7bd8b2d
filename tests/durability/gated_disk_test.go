package durability

import (
	"bytes"
	"context"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// gatedDisk is a FUSE file system that knows which writes have been flushed,
// and can hold or fail the fsync of any regular file.
type gatedDisk struct {
	dir string

	mu      sync.Mutex
	holding bool
	failure syscall.Errno
	held    []*heldSync
	flushed [][]byte // the data of each write that a successful fsync followed
}

type heldSync struct {
	path    string
	release chan struct{}
}

func mountGatedDisk(t *testing.T) *gatedDisk {
	t.Helper()
	backing, err := fs.NewLoopbackRoot(t.TempDir())
	check.NoError(t, err)
	d := &gatedDisk{dir: t.TempDir()}
	server, err := fs.Mount(d.dir, &gatedNode{LoopbackNode: backing.(*fs.LoopbackNode), disk: d}, &fs.Options{
		DirectMount:   true,
		DisableSplice: true,
		MaxWrite:      1 << 20,
		// With passthrough the kernel would write behind our back.
		DisabledCapabilities: fuse.CAP_PASSTHROUGH,
	})
	harness.Require(t, "a FUSE mount", err)
	t.Cleanup(func() {
		if err := server.Unmount(); err != nil {
			t.Error(err)
		}
	})
	return d
}

// hold makes every later fsync wait for releaseOne or open.
func (d *gatedDisk) hold() {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.holding = true
}

// open releases every fsync and holds no more.
func (d *gatedDisk) open() {
	d.mu.Lock()
	defer d.mu.Unlock()
	for _, s := range d.held {
		close(s.release)
	}
	d.holding, d.held = false, nil
}

// failWith makes every later fsync fail, or succeed again if errno is 0.
func (d *gatedDisk) failWith(errno syscall.Errno) {
	d.mu.Lock()
	defer d.mu.Unlock()
	d.failure = errno
}

// releaseOne lets one held fsync complete, one under the named directory if
// there is one, and reports whether any was held.
func (d *gatedDisk) releaseOne(preferred string) bool {
	d.mu.Lock()
	defer d.mu.Unlock()
	if len(d.held) == 0 {
		return false
	}
	i := max(0, slices.IndexFunc(d.held, func(s *heldSync) bool { return strings.Contains(s.path, preferred+"/") }))
	close(d.held[i].release)
	d.held = slices.Delete(d.held, i, i+1)
	return true
}

func (d *gatedDisk) flushedWrites() [][]byte {
	d.mu.Lock()
	defer d.mu.Unlock()
	return slices.Clone(d.flushed)
}

type gatedNode struct {
	*fs.LoopbackNode
	disk *gatedDisk
	// unflushed has the writes since the last fsync began, under disk.mu.
	unflushed [][]byte
}

var _ interface {
	fs.NodeWrapChilder
	fs.NodeOpener
	fs.NodeCreater
	fs.NodeWriter
	fs.NodeWritever
	fs.NodeFsyncer
} = (*gatedNode)(nil)

func (n *gatedNode) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &gatedNode{LoopbackNode: child.(*fs.LoopbackNode), disk: n.disk}
}

// backingFlags drops O_DIRECT, since FUSE's buffers are not aligned.
func backingFlags(flags uint32) uint32 { return flags &^ (syscall.O_DIRECT | syscall.O_SYNC) }

func (n *gatedNode) Open(ctx context.Context, flags uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return n.LoopbackNode.Open(ctx, backingFlags(flags))
}

func (n *gatedNode) Create(ctx context.Context, name string, flags, mode uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	return n.LoopbackNode.Create(ctx, name, backingFlags(flags), mode, out)
}

func (n *gatedNode) Write(ctx context.Context, f fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	written, errno := f.(fs.FileWriter).Write(ctx, data, offset)
	if errno == 0 {
		n.disk.mu.Lock()
		defer n.disk.mu.Unlock()
		n.unflushed = append(n.unflushed, bytes.Clone(bytes.TrimRight(data[:written], "\x00")))
	}
	return written, errno
}

func (n *gatedNode) Writev(ctx context.Context, f fs.FileHandle, data [][]byte, offset int64) (uint32, syscall.Errno) {
	return n.Write(ctx, f, slices.Concat(data...), offset)
}

// Fsync covers only the writes that finished before it began. After a failure
// they are never flushed, as on Linux.
func (n *gatedNode) Fsync(_ context.Context, _ fs.FileHandle, _ uint32) syscall.Errno {
	d, s := n.disk, &heldSync{n.Path(nil), make(chan struct{})}
	d.mu.Lock()
	covered, failure := n.unflushed, d.failure
	n.unflushed = nil
	if d.holding {
		d.held = append(d.held, s)
	} else {
		close(s.release)
	}
	d.mu.Unlock()

	<-s.release
	if failure == 0 {
		d.mu.Lock()
		defer d.mu.Unlock()
		d.flushed = append(d.flushed, covered...)
	}
	return failure
}

func TestGatedDiskCountsOnlyCompletedFlushes(t *testing.T) {
	d := mountGatedDisk(t)
	defer d.open()
	file, err := os.OpenFile(filepath.Join(d.dir, "file"), os.O_CREATE|os.O_WRONLY|syscall.O_DIRECT, 0o600)
	check.NoError(t, err)
	t.Cleanup(func() { check.NoError(t, file.Close()) })
	write := func(value []byte) {
		_, err := file.Write(value)
		check.NoError(t, err)
	}

	value := markedValue(64 << 10)
	write(value[:40_005])
	check.Equal(t, "flushed before any fsync", isFlushed(d, value[:40_000]), false)
	d.hold()
	synced := make(chan error, 1)
	go func() { synced <- file.Sync() }()
	harness.Eventually(t, "an fsync is held", func() bool { return d.releaseOne("") })
	check.NoError(t, <-synced)
	d.open()
	check.Equal(t, "first part flushed", isFlushed(d, value[:40_000]), true)

	write(value[40_005:])
	d.failWith(syscall.EIO)
	check.Equal(t, "fsync failed", file.Sync() != nil, true)
	d.failWith(0)
	check.NoError(t, file.Sync())
	check.Equal(t, "flushed by a retried fsync", isFlushed(d, value), false)

	write(value[40_005:])
	check.NoError(t, file.Sync())
	check.Equal(t, "all flushed", isFlushed(d, value), true)
}
