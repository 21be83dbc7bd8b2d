package machine

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// probe gives a fresh, preallocated file for direct IO and an aligned, incompressible block.
func probe(dir string, size, blockSize int, measure func(fd int, block []byte) error) error {
	path := filepath.Join(dir, "probe")
	defer os.Remove(path)
	file, err := os.OpenFile(path, os.O_CREATE|os.O_WRONLY|unix.O_DIRECT, 0o600)
	if err != nil {
		return err
	}
	defer file.Close()
	block, err := unix.Mmap(-1, 0, blockSize, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS)
	if err != nil {
		return err
	}
	_, _ = rand.Read(block) // never fails
	if err = unix.Fallocate(int(file.Fd()), 0, 0, int64(size)); err == nil {
		err = measure(int(file.Fd()), block)
	}
	return errors.Join(err, unix.Munmap(block))
}

func writeDurably(fd int, block []byte, offset int) error {
	if _, err := unix.Pwrite(fd, block, int64(offset)); err != nil {
		return err
	}
	return unix.Fdatasync(fd)
}

// FlushTime is the median time of a direct 4 KiB write over written blocks and its fdatasync.
func FlushTime(dir string) (time.Duration, error) {
	const blocks, blockSize = 101, 4096
	times := make([]time.Duration, blocks)
	err := probe(dir, blocks*blockSize, blockSize, func(fd int, block []byte) error {
		for i := range 2 * blocks { // the second pass replaces the first one's times
			start := time.Now()
			if err := writeDurably(fd, block, i%blocks*blockSize); err != nil {
				return err
			}
			times[i%blocks] = time.Since(start)
		}
		return nil
	})
	slices.Sort(times)
	return times[blocks/2], err
}

// DurableRate is the bytes a second at which four writers fill a file of the
// given size with direct 1 MiB writes, flushing each.
func DurableRate(dir string, size int) (rate float64, err error) {
	// On one CPU, each writer would otherwise wait for the scheduler to notice that another has blocked.
	defer runtime.SetDefaultGOMAXPROCS()
	runtime.GOMAXPROCS(8)
	const writers, blockSize = 4, 1 << 20
	err = probe(dir, size, blockSize, func(fd int, block []byte) error {
		var group sync.WaitGroup
		var errs [writers]error
		start := time.Now()
		for w := range writers {
			group.Go(func() {
				for offset := w * blockSize; offset < size && errs[w] == nil; offset += writers * blockSize {
					errs[w] = writeDurably(fd, block, offset)
				}
			})
		}
		group.Wait()
		rate = float64(size) / time.Since(start).Seconds()
		return errors.Join(errs[:]...)
	})
	return rate, err
}

// DropCache writes out the files below a directory and evicts them from the page cache.
func DropCache(dir string) error {
	if err := Sync(dir); err != nil {
		return err
	}
	return filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			err = withFile(path, func(fd int) error { return unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED) })
		}
		if errors.Is(err, fs.ErrNotExist) { // the broker is running
			return nil
		}
		return err
	})
}

// Sync finishes the writeback of a directory's file system.
func Sync(dir string) error { return withFile(dir, unix.Syncfs) }

func withFile(path string, use func(fd int) error) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return use(int(file.Fd()))
}

// FreeSpace is the bytes left on a directory's file system, or 0 if it is gone.
func FreeSpace(dir string) int64 {
	var stat unix.Statfs_t
	if unix.Statfs(dir, &stat) != nil {
		return 0
	}
	return int64(stat.Bavail) * stat.Bsize
}
