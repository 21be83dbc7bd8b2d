package secure

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"
)

const dirMode = 0o700

// lockDir makes dir if need be, and keeps other runs out of it until the result is closed.
func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err == nil {
		_ = unix.Flock(int(lock.Fd()), unix.LOCK_EX) // some file systems have no locks, and runs seldom meet
	}
	return lock, err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

// batch is files that only their owner may read.
type batch []file

type file struct {
	path    string
	content []byte
}

func (b *batch) add(path string, content []byte) { *b = append(*b, file{path, content}) }

// write renames only once all are on disk, so a full disk changes nothing and a running broker sees no part of a file.
func (b batch) write() error {
	var drafts []string
	for _, f := range b {
		draft, err := f.draft()
		if err != nil {
			return fmt.Errorf("write %s: %w", f.path, err)
		}
		defer os.Remove(draft)
		drafts = append(drafts, draft)
	}
	for i, f := range b {
		if err := os.Rename(drafts[i], f.path); err != nil {
			return err
		}
	}
	return nil
}

func (f file) draft() (path string, err error) {
	dir, name := filepath.Split(f.path)
	if err := os.MkdirAll(dir, dirMode); err != nil {
		return "", err
	}
	draft, err := os.CreateTemp(dir, "."+name+"-") // with mode 0600
	if err != nil {
		return "", err
	}
	_, err = draft.Write(f.content)
	if err := errors.Join(err, draft.Sync(), draft.Close()); err != nil {
		return "", errors.Join(err, os.Remove(draft.Name()))
	}
	return draft.Name(), nil
}
