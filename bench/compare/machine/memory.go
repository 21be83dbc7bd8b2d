package machine

import (
	"context"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// WarmMemory is a stock of touched memory for the page cache to grow into.
//
// A virtual machine's first touch of a page is ten times slower than later ones, and it
// hands free memory back to its host within seconds. So the stock is freed only as it is needed.
type WarmMemory []byte

// NewWarmMemory returns an empty stock with room for that many bytes, for as long as this process lives.
func NewWarmMemory(bytes int64) (WarmMemory, error) {
	region, err := unix.Mmap(-1, 0, int(bytes), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return nil, err
	}
	_ = unix.Madvise(region, unix.MADV_HUGEPAGE) // fails where there are no huge pages
	return region, nil
}

// Refill touches the whole stock. It is quick just after files were deleted, whose pages are still warm.
func (m WarmMemory) Refill() error {
	if len(m) == 0 {
		return nil
	}
	return unix.Madvise(m, unix.MADV_POPULATE_WRITE)
}

// Supply frees the stock, lead bytes ahead of the page cache's growth, until the context ends.
func (m WarmMemory) Supply(ctx context.Context, lead int) {
	const hugePage, interval = 2 << 20, 40 * time.Millisecond
	start, freed := pageCacheBytes(), 0
	for ctx.Err() == nil && freed < len(m) {
		if due := min((pageCacheBytes()-start+lead)&^(hugePage-1), len(m)); due > freed {
			_ = unix.Madvise(m[freed:due], unix.MADV_DONTNEED) // cannot fail on a private mapping
			freed = due
		}
		select {
		case <-ctx.Done():
		case <-time.After(interval):
		}
	}
}

// pageCacheBytes is 0 if it is unknown.
func pageCacheBytes() int {
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return 0
	}
	info, err := proc.Meminfo()
	if err != nil || info.CachedBytes == nil {
		return 0
	}
	return int(*info.CachedBytes)
}
