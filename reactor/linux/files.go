package linux

import (
	"errors"
	"slices"
	"sync"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

const (
	fileMode = 0o600
	dirMode  = 0o700
	dirFlags = unix.O_RDONLY | unix.O_DIRECTORY | unix.O_CLOEXEC
)

// files performs file operations under one directory with blocking calls. It runs on the disk workers.
type files struct {
	root int

	mu     sync.Mutex
	opened map[int]bool
}

func openRoot(path string) (*files, error) {
	root, err := unix.Open(path, dirFlags, 0)
	if err != nil {
		return nil, err
	}
	return &files{root: root, opened: map[int]bool{}}, nil
}

// closeAll runs once the workers have stopped.
func (f *files) closeAll() {
	for fd := range f.opened {
		_ = unix.Close(fd)
	}
	_ = unix.Close(f.root)
}

// run performs op. Network and FUSE file systems let the runtime's signals interrupt a call, so it repeats those.
func (f *files) run(op *reactor.Op) {
	for op.Err = f.attempt(op); errors.Is(op.Err, unix.EINTR); {
		op.Err = f.attempt(op)
	}
}

func (f *files) attempt(op *reactor.Op) error {
	fd := int(op.FD)
	switch op.Kind {
	case reactor.Open:
		return f.open(op, 0)
	case reactor.Create:
		return f.open(op, unix.O_CREAT)
	case reactor.Close:
		return f.close(fd)
	case reactor.Read:
		return read(op)
	case reactor.Write:
		return write(op)
	case reactor.WriteSync:
		if err := write(op); err != nil {
			return err
		}
		return flushResult(unix.Fdatasync(fd))
	case reactor.Sync:
		return flushResult(unix.Fdatasync(fd))
	case reactor.Allocate:
		return except(unix.Fallocate(fd, 0, op.Offset, op.Size), unix.EOPNOTSUPP)
	case reactor.Truncate:
		return unix.Ftruncate(fd, op.Size)
	case reactor.MakeDir:
		return unix.Mkdirat(f.root, op.Path, dirMode)
	case reactor.SyncDir:
		return f.withDir(op, syncDir)
	case reactor.ListDir:
		return f.withDir(op, listDir)
	case reactor.Rename:
		return unix.Renameat(f.root, op.Path, f.root, op.NewPath)
	case reactor.Remove:
		return f.remove(op.Path)
	case reactor.FreeSpace:
		return f.freeSpace(op)
	default:
		return unix.EINVAL
	}
}

func except(err error, harmless unix.Errno) error {
	if errors.Is(err, harmless) {
		return nil
	}
	return err
}

func flushResult(err error) error {
	if err == nil || errors.Is(err, unix.EINTR) {
		return err
	}
	return reactor.FlushError(err)
}

func (f *files) open(op *reactor.Op, flags int) error {
	fd, direct, err := openDirect(f.root, op.Path, flags|unix.O_RDWR)
	if err != nil {
		return err
	}
	var stat unix.Stat_t
	err = unix.Fstat(fd, &stat)
	if err == nil && !direct {
		// A page whose flush failed stays cached and is marked clean, though the disk never got it.
		err = unix.Fadvise(fd, 0, 0, unix.FADV_DONTNEED)
	}
	if err != nil {
		_ = unix.Close(fd)
		return err
	}
	op.N, op.Size = fd, stat.Size

	f.mu.Lock()
	defer f.mu.Unlock()
	f.opened[fd] = true
	return nil
}

// close refuses a descriptor that it did not hand out: a second Close could otherwise hit another shard's socket.
func (f *files) close(fd int) error {
	f.mu.Lock()
	ours := f.opened[fd]
	delete(f.opened, fd)
	f.mu.Unlock()
	if !ours {
		return unix.EBADF
	}
	return except(unix.Close(fd), unix.EINTR) // Linux frees the descriptor even then
}

func read(op *reactor.Op) error {
	for {
		n, err := unix.Pread(int(op.FD), op.Buf[op.N:], op.Offset+int64(op.N))
		if err != nil || !AdvanceRead(op, n) {
			return err
		}
	}
}

// write makes its own system call because unix.Pwritev allocates for more than a few pieces.
func write(op *reactor.Op) error {
	var iovecs [reactor.MaxVec]unix.Iovec
	for {
		count, offset := len(Gather(&iovecs, op)), op.Offset+int64(op.N)
		n, _, errno := unix.Syscall6(unix.SYS_PWRITEV, uintptr(op.FD),
			uintptr(unsafe.Pointer(&iovecs)), uintptr(count), uintptr(offset), uintptr(offset>>32), 0)
		if errno != 0 {
			return errno
		}
		if more, err := AdvanceWrite(op, int(n)); !more {
			return err
		}
	}
}

func (f *files) withDir(op *reactor.Op, use func(dir int, op *reactor.Op) error) error {
	dir, err := unix.Openat(f.root, op.Path, dirFlags, 0)
	if err != nil {
		return err
	}
	err = use(dir, op)
	_ = unix.Close(dir)
	return err
}

func syncDir(dir int, _ *reactor.Op) error { return flushResult(unix.Fsync(dir)) }

func listDir(dir int, op *reactor.Op) error {
	var names []string
	entries := make([]byte, 16<<10)
	for {
		n, err := unix.ReadDirent(dir, entries)
		if err != nil {
			return err
		}
		if n == 0 {
			slices.Sort(names)
			op.Names = names
			return nil
		}
		_, _, names = unix.ParseDirent(entries[:n], -1, names)
	}
}

func (f *files) remove(path string) error {
	err := unix.Unlinkat(f.root, path, 0)
	if errors.Is(err, unix.EISDIR) {
		return unix.Unlinkat(f.root, path, unix.AT_REMOVEDIR)
	}
	return err
}

func (f *files) freeSpace(op *reactor.Op) error {
	var volume unix.Statfs_t
	if err := unix.Fstatfs(f.root, &volume); err != nil {
		return err
	}
	op.Size = int64(volume.Bavail * uint64(volume.Frsize))
	if volume.Blocks == 0 {
		op.Size = 1 << 50 // ramfs, for one, has no size
	}
	return nil
}
