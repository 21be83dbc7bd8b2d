package linux

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

// openDirect opens path for direct IO, or for buffered IO where the file system refuses that.
func openDirect(dir int, path string, flags int) (fd int, direct bool, err error) {
	flags |= unix.O_CLOEXEC
	fd, err = unix.Openat(dir, path, flags|unix.O_DIRECT, fileMode)
	if !errors.Is(err, unix.EINVAL) {
		return fd, true, err
	}
	fd, err = unix.Openat(dir, path, flags, fileMode)
	return fd, false, err
}

// SupportsDirectIO reports whether files in dir get direct IO. It writes no data and leaves no file.
// On a volume too full for an empty file it opens and closes one that is there, which keeps a flock
// but would drop the process's fcntl locks on it.
func SupportsDirectIO(dir string) (bool, error) {
	direct, err := probeDirect(dir, unix.O_RDWR|unix.O_TMPFILE)
	if errors.Is(err, unix.EOPNOTSUPP) {
		named := filepath.Join(dir, ".direct-io-probe")
		direct, err = probeDirect(named, unix.O_RDWR|unix.O_CREAT|unix.O_NOFOLLOW)
		_ = unix.Unlink(named)
	}
	if errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) {
		entries, _ := os.ReadDir(dir) // without entries, the lack of space is the error to report
		for _, entry := range entries {
			if entry.Type().IsRegular() {
				direct, err = probeDirect(filepath.Join(dir, entry.Name()), unix.O_RDONLY)
				break
			}
		}
	}
	if err != nil {
		return false, fmt.Errorf("try direct IO in %s: %w", dir, err)
	}
	return direct, nil
}

func probeDirect(path string, flags int) (bool, error) {
	fd, direct, err := openDirect(unix.AT_FDCWD, path, flags)
	if err != nil {
		return false, err
	}
	return direct, unix.Close(fd)
}
