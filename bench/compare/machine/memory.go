package machine

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Cgroup limits the memory of the processes in it. A nil one limits nothing.
type Cgroup struct{ dir, usageFile string }

// NewCgroup makes a group below the caller's own, whose limits so stay in force.
func NewCgroup(limit int64) (*Cgroup, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	groups, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	var parent, limitFile, usageFile string
	for _, group := range groups {
		if slices.Contains(group.Controllers, "memory") {
			parent, limitFile, usageFile = "memory"+group.Path, "memory.limit_in_bytes", "memory.usage_in_bytes"
			break
		}
		if group.HierarchyID == 0 {
			parent, limitFile, usageFile = group.Path, "memory.max", "memory.current"
		}
	}
	dir, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup", parent), "pandad-compare-")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, limitFile), strconv.AppendInt(nil, limit, 10), 0); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Cgroup{dir, usageFile}, nil
}

// Wrap returns a command line that joins the group and then becomes the given one.
func (c *Cgroup) Wrap(command []string) []string {
	if c == nil {
		return command
	}
	return append([]string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(c.dir, "cgroup.procs")}, command...)
}

func (c *Cgroup) charged() int64 {
	if c == nil {
		return 0
	}
	text, _ := os.ReadFile(filepath.Join(c.dir, c.usageFile)) // 0 stands for unknown
	bytes, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return bytes
}

// Remove deletes the group once its processes have ended.
func (c *Cgroup) Remove() error {
	if c == nil {
		return nil
	}
	return os.Remove(c.dir)
}

// WarmMemory is free memory that is cheap to touch.
//
// A virtual machine's first touch of a page is slow, and it hands large free
// blocks back to its host within seconds, pausing while it does. So this touches
// the memory and frees all but one page in every few: the holes are too small to
// hand back, and the kernel fills small holes first when it needs page cache.
// Compaction joins the holes again within minutes, so each run needs a Refresh.
type WarmMemory []byte

// NewWarmMemory returns room to warm that many bytes, for as long as this process lives.
func NewWarmMemory(bytes int64) (WarmMemory, error) {
	region, err := unix.Mmap(-1, 0, int(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(region, unix.MADV_NOHUGEPAGE) // fails where there are no huge pages
	return region, nil
}

// Refresh warms the bytes that the kernel will hand out next.
func (m WarmMemory) Refresh(ctx context.Context, bytes int64) error {
	const chunk, stride = 64 << 20, 512 << 10
	region := m[:min(int(bytes), len(m))]
	for part := range slices.Chunk(region, chunk) {
		if err := errors.Join(ctx.Err(), unix.Madvise(part, unix.MADV_POPULATE_WRITE)); err != nil {
			return err
		}
	}
	for part := range slices.Chunk(region, stride) {
		if err := unix.Madvise(part[min(os.Getpagesize(), len(part)):], unix.MADV_DONTNEED); err != nil {
			return err
		}
	}
	return nil
}
