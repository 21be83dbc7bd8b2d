package storage

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"syscall"
	"time"

	"pandad/reactor"
	"pandad/storage/record"
)

// retryDelay is the pause before trying again for disk space or a file descriptor.
const retryDelay = 100 * time.Millisecond

func outOfSpace(err error) bool {
	return errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EDQUOT)
}

// awaitOp runs op, waiting out a shortage of file descriptors, and names file in the error.
func awaitOp(f *reactor.Flow, verb, file string, op reactor.Op) (*reactor.Op, error) {
	for {
		done := f.Await(op)
		if done.Err == nil {
			return done, nil
		}
		if !errors.Is(done.Err, syscall.EMFILE) && !errors.Is(done.Err, syscall.ENFILE) {
			return done, &fs.PathError{Op: verb, Path: file, Err: done.Err}
		}
		f.AwaitDelay(retryDelay)
	}
}

func awaitOpen(f *reactor.Flow, kind reactor.Kind, file string) (fd reactor.FD, size int64, err error) {
	op, err := awaitOp(f, "open", file, reactor.Op{Kind: kind, Path: file})
	return reactor.FD(op.N), op.Size, err
}

// awaitWithFile opens file for the length of use.
func awaitWithFile(f *reactor.Flow, kind reactor.Kind, file string, use func(fd reactor.FD, size int64) error) error {
	fd, size, err := awaitOpen(f, kind, file)
	if err != nil {
		return err
	}
	err = use(fd, size)
	f.Await(reactor.Op{Kind: reactor.Close, FD: fd})
	return err
}

// awaitRead returns the part of buf that the file filled.
func awaitRead(f *reactor.Flow, file string, fd reactor.FD, buf []byte, pos int64) ([]byte, error) {
	op, err := awaitOp(f, "read", file, reactor.Op{Kind: reactor.Read, FD: fd, Buf: buf, Offset: pos})
	if err != nil {
		return nil, err
	}
	return buf[:op.N], nil
}

func awaitSync(f *reactor.Flow, file string, fd reactor.FD) error {
	_, err := awaitOp(f, "flush", file, reactor.Op{Kind: reactor.Sync, FD: fd})
	return err
}

func awaitTruncate(f *reactor.Flow, file string, fd reactor.FD, size int64) error {
	if _, err := awaitOp(f, "truncate", file, reactor.Op{Kind: reactor.Truncate, FD: fd, Size: size}); err != nil {
		return err
	}
	return awaitSync(f, file, fd)
}

func awaitSyncDir(f *reactor.Flow, dir string) error {
	_, err := awaitOp(f, "flush", dir, reactor.Op{Kind: reactor.SyncDir, Path: dir})
	return err
}

// awaitMakeDir flushes the parent even if dir exists: whoever made it may have died before doing so.
func awaitMakeDir(f *reactor.Flow, dir string) error {
	if _, err := awaitOp(f, "make", dir, reactor.Op{Kind: reactor.MakeDir, Path: dir}); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return awaitSyncDir(f, path.Dir(dir))
}

// awaitListDir lists a missing directory as empty.
func awaitListDir(f *reactor.Flow, dir string) ([]string, error) {
	op, err := awaitOp(f, "list", dir, reactor.Op{Kind: reactor.ListDir, Path: dir})
	return op.Names, ignoreMissing(err)
}

func awaitRemove(f *reactor.Flow, file string) error {
	_, err := awaitOp(f, "remove", file, reactor.Op{Kind: reactor.Remove, Path: file})
	return ignoreMissing(err)
}

func ignoreMissing(err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return err
}

// awaitWriteBytes writes data, padded with zeros to a whole block, and flushes it.
func (s *Store) awaitWriteBytes(f *reactor.Flow, file string, fd reactor.FD, data []byte, pos int64) error {
	buffer := s.shard.Memory.Scratch.Get(len(data))
	defer buffer.Release()
	padded := buffer.Bytes()[:reactor.AlignUp(len(data))]
	clear(padded[copy(padded, data):])
	_, err := awaitOp(f, "write", file, reactor.Op{Kind: reactor.WriteSync, FD: fd, Vec: [][]byte{padded}, Offset: pos})
	return err
}

// awaitReadFile returns a copy of the first limit bytes of file.
func (s *Store) awaitReadFile(f *reactor.Flow, file string, limit int) (data []byte, err error) {
	err = awaitWithFile(f, reactor.Open, file, func(fd reactor.FD, size int64) error {
		want := reactor.AlignUp(max(1, int(min(size, int64(limit)))))
		buffer := s.shard.Memory.Scratch.Get(want)
		defer buffer.Release()
		read, err := awaitRead(f, file, fd, buffer.Bytes()[:want], 0)
		data = slices.Clone(read)
		return err
	})
	return data, err
}

// awaitReplace gives file new contents, so that a crash leaves the old or the new. A bad checksum in such a file
// is therefore always damage, never a torn write.
func awaitReplace(f *reactor.Flow, file string, fill func(temporary string, fd reactor.FD) error) error {
	temporary := file + ".new"
	err := awaitWithFile(f, reactor.Create, temporary, func(fd reactor.FD, _ int64) error { return fill(temporary, fd) })
	if err != nil {
		return err
	}
	if _, err := awaitOp(f, "rename", temporary, reactor.Op{Kind: reactor.Rename, Path: temporary, NewPath: file}); err != nil {
		return err
	}
	return awaitSyncDir(f, path.Dir(file))
}

// A checked file is one checksummed payload. The checksum starts from the file's path, so a file that was copied
// to another's place is refused.
//
//	| CRC32C of the rest: 4 | length: 4 | payload | padding |
const (
	checkedHeaderSize = 8
	maxCheckedFile    = 1 << 30
)

func (s *Store) awaitWriteChecked(f *reactor.Flow, file string, payload []byte) error {
	data := encodeChecked(file, payload)
	return awaitReplace(f, file, func(temporary string, fd reactor.FD) error {
		return s.awaitWriteBytes(f, temporary, fd, data, 0)
	})
}

func (s *Store) awaitReadChecked(f *reactor.Flow, file string) ([]byte, error) {
	data, err := s.awaitReadFile(f, file, maxCheckedFile)
	if err != nil {
		return nil, err
	}
	payload, ok := decodeChecked(file, data)
	if !ok {
		return nil, &Damage{File: file, Reason: "its checksum is wrong"}
	}
	return payload, nil
}

func encodeChecked(name string, payload []byte) []byte {
	data := make([]byte, checkedHeaderSize, checkedHeaderSize+len(payload))
	binary.BigEndian.PutUint32(data[4:], uint32(len(payload)))
	data = append(data, payload...)
	binary.BigEndian.PutUint32(data, record.Checksum(record.Checksum(0, []byte(name)), data[4:]))
	return data
}

func decodeChecked(name string, data []byte) (payload []byte, ok bool) {
	if len(data) < checkedHeaderSize {
		return nil, false
	}
	end := checkedHeaderSize + int(binary.BigEndian.Uint32(data[4:]))
	if end > len(data) || binary.BigEndian.Uint32(data) != record.Checksum(record.Checksum(0, []byte(name)), data[4:end]) {
		return nil, false
	}
	return data[checkedHeaderSize:end], true
}

// asDamage reports a file that holds acknowledged data, and is missing or unreadable, as damaged.
func asDamage(err error, file string, pos int64) *Damage {
	if damage, ok := errors.AsType[*Damage](err); ok {
		return damage
	}
	if failed, ok := errors.AsType[*fs.PathError](err); ok {
		return &Damage{File: failed.Path, Position: pos, Reason: fmt.Sprintf("%s failed: %v", failed.Op, failed.Err)}
	}
	return &Damage{File: file, Position: pos, Reason: err.Error()}
}
