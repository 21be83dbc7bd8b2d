package broker

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"golang.org/x/sys/unix"
)

// lockDataDir creates the directory at an absolute path if need be and keeps
// other brokers out of it until unlock, or until the process dies. The lock is
// on the directory itself, so there is no lock file to go stale or be deleted.
func lockDataDir(path string) (*dirLock, error) {
	dir, err := openDataDir(path)
	if err != nil {
		return nil, fmt.Errorf("cannot use the data directory %q: %w; give --data-dir a directory that this user may write", path, err)
	}
	if err := outwait(unix.EWOULDBLOCK, func() error { return unix.Flock(int(dir.Fd()), unix.LOCK_EX|unix.LOCK_NB) }); err != nil {
		dir.Close()
		if errors.Is(err, unix.EWOULDBLOCK) {
			return nil, fmt.Errorf("the data directory %q is locked by another pandad; stop that one or choose another --data-dir", path)
		}
		return nil, fmt.Errorf("cannot lock the data directory %q: %w; put --data-dir on a local file system", path, err)
	}
	return &dirLock{dir}, nil
}

type dirLock struct{ dir *os.File }

func (l *dirLock) fd() int { return int(l.dir.Fd()) }

func (l *dirLock) unlock() {
	// Closing alone leaves the lock with any child that is between fork and exec.
	_ = unix.Flock(l.fd(), unix.LOCK_UN)
	l.dir.Close()
}

// outwait repeats try for a moment while it fails with busy: the kernel frees a killed broker's lock and port
// only once it has torn down that broker's rings.
func outwait(busy error, try func() error) error {
	const patience, pause = time.Second, 2 * time.Millisecond
	err := try()
	for deadline := time.Now().Add(patience); errors.Is(err, busy) && time.Now().Before(deadline); err = try() {
		time.Sleep(pause)
	}
	return err
}

func openDataDir(path string) (*os.File, error) {
	if err := makeDurableDir(path); err != nil {
		return nil, err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	if err := unix.Faccessat(unix.AT_FDCWD, path, unix.W_OK|unix.X_OK, unix.AT_EACCESS); err != nil {
		dir.Close()
		return nil, err
	}
	return dir, nil
}

// makeDurableDir is os.MkdirAll with each new entry flushed; otherwise a power
// loss could take the directory, and every acknowledged record in it.
func makeDurableDir(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	parentPath := filepath.Dir(path)
	if err := makeDurableDir(parentPath); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	parent, err := os.Open(parentPath)
	if err != nil {
		return err
	}
	defer parent.Close()
	return parent.Sync()
}
