package durability

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"

	"pandad/tests/faultfs"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// gatedDisk can hold each fsync until the test lets it go.
type gatedDisk struct {
	*faultfs.Disk

	mu      sync.Mutex
	holding bool
	held    []*heldSync
}

type heldSync struct {
	path    string
	release chan struct{}
}

func mountGatedDisk(t *testing.T) *gatedDisk {
	t.Helper()
	d := &gatedDisk{Disk: faultfs.Mount(t)}
	d.Gate(d.awaitRelease)
	return d
}

func (d *gatedDisk) awaitRelease(path string) {
	s := &heldSync{path, make(chan struct{})}
	d.mu.Lock()
	if d.holding {
		d.held = append(d.held, s)
	} else {
		close(s.release)
	}
	d.mu.Unlock()
	<-s.release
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

func TestGatedDiskCountsOnlyCompletedFlushes(t *testing.T) {
	d := mountGatedDisk(t)
	defer d.open()
	file, err := os.OpenFile(filepath.Join(d.Dir, "file"), os.O_CREATE|os.O_WRONLY|syscall.O_DIRECT, 0o600)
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
	d.FailFlushes(syscall.EIO)
	check.Equal(t, "fsync failed", file.Sync() != nil, true)
	d.FailFlushes(0)
	check.NoError(t, file.Sync())
	check.Equal(t, "flushed by a retried fsync", isFlushed(d, value), false)

	write(value[40_005:])
	check.NoError(t, file.Sync())
	check.Equal(t, "all flushed", isFlushed(d, value), true)
}
