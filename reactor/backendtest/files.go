package backendtest

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/linux"
)

var fileCases = []testCase{
	{name: "write and read", run: writeAndRead},
	{name: "write and read without direct IO", run: writeAndRead, fileSystem: "ramfs"},
	{name: "read at the end of a file", run: readAtEnd},
	{name: "flags and modes", run: flagsAndModes},
	{name: "allocate and truncate", run: allocateAndTruncate},
	{name: "allocate without support", run: allocateWithoutSupport, fileSystem: "ramfs"},
	{name: "directories", run: directories},
	{name: "file errors", run: fileErrors},
	{name: "failed flush", run: failedFlush},
	{name: "full disk", run: fullDisk, fileSystem: "tmpfs", options: []string{"size", "64k"}},
	{name: "thousands of file operations", run: manyFileOps},
	{name: "many long vectors", run: manyLongVectors},
}

func (h *harness) create(path string) reactor.FD {
	return reactor.FD(h.run(&reactor.Op{Kind: reactor.Create, Path: path}).N)
}

func (h *harness) read(fd reactor.FD, offset int64, size int) []byte {
	op := h.run(&reactor.Op{Kind: reactor.Read, FD: fd, Offset: offset, Buf: h.noise(size)})
	return op.Buf[:op.N]
}

func (h *harness) fcntl(fd reactor.FD, command int) int {
	flags, err := unix.FcntlInt(uintptr(fd), command, 0)
	h.check(err)
	return flags
}

// scattered returns count pieces that lie in memory in reverse order.
func (h *harness) scattered(count, size int) [][]byte {
	pieces := slices.Collect(slices.Chunk(h.noise(count*size), size))
	slices.Reverse(pieces)
	return pieces
}

func writeAndRead(h *harness) {
	fd := h.create("file")
	want := bytes.Repeat([]byte{0}, block) // a hole
	for _, kind := range []reactor.Kind{reactor.Write, reactor.WriteSync} {
		for _, vec := range [][][]byte{
			{h.noise(block)},
			{h.noise(2 * block), nil, h.noise(block)},
			h.scattered(reactor.MaxVec, block),
			{},
		} {
			op := h.run(&reactor.Op{Kind: kind, FD: fd, Offset: int64(len(want)), Vec: vec})
			h.equal("bytes written", op.N, op.VecLen())
			want = append(want, bytes.Join(vec, nil)...)
		}
		h.run(&reactor.Op{Kind: reactor.Sync, FD: fd})
	}
	h.run(&reactor.Op{Kind: reactor.Close, FD: fd})

	for _, kind := range []reactor.Kind{reactor.Open, reactor.Create} {
		opened := h.run(&reactor.Op{Kind: kind, Path: "file"})
		h.equal("size", opened.Size, int64(len(want)))
		h.sameBytes(h.read(reactor.FD(opened.N), 0, len(want)), want)
	}
}

func readAtEnd(h *harness) {
	const far = 5 << 30 // beyond what 32 bits reach
	fd, data := h.create("file"), h.noise(2*block)
	h.run(&reactor.Op{Kind: reactor.Write, FD: fd, Offset: far, Vec: [][]byte{data}})
	h.sameBytes(h.read(fd, far, 4*block), data)
	h.sameBytes(h.read(fd, far+2*block, block), nil)
	h.run(&reactor.Op{Kind: reactor.Truncate, FD: fd, Size: far + block + 100})
	h.sameBytes(h.read(fd, far, 4*block), data[:block+100])
}

func flagsAndModes(h *harness) {
	direct, err := linux.SupportsDirectIO(h.root)
	h.check(err)
	h.run(&reactor.Op{Kind: reactor.MakeDir, Path: "dir"})
	fd := h.create("dir/file")
	h.equal("O_DIRECT", h.fcntl(fd, unix.F_GETFL)&unix.O_DIRECT != 0, direct)
	h.equal("descriptor flags", h.fcntl(fd, unix.F_GETFD), unix.FD_CLOEXEC)
	for path, want := range map[string]fs.FileMode{"dir": 0o700, "dir/file": 0o600} {
		info, err := os.Stat(filepath.Join(h.root, path))
		h.check(err)
		h.equal("mode of "+path, info.Mode().Perm(), want)
	}
}

func allocateAndTruncate(h *harness) {
	fd, data := h.create("file"), h.noise(2*block)
	h.run(&reactor.Op{Kind: reactor.Write, FD: fd, Vec: [][]byte{data}})
	h.run(&reactor.Op{Kind: reactor.Allocate, FD: fd, Offset: block, Size: 3 * block})
	h.sameBytes(h.read(fd, 0, 8*block), slices.Concat(data, make([]byte, 2*block)))
	h.run(&reactor.Op{Kind: reactor.Truncate, FD: fd, Size: block})
	h.sameBytes(h.read(fd, 0, 8*block), data[:block])
}

func allocateWithoutSupport(h *harness) {
	fd := h.create("file")
	h.run(&reactor.Op{Kind: reactor.Allocate, FD: fd, Size: block})
	h.sameBytes(h.read(fd, 0, block), nil)
}

func (h *harness) lists(path string, want ...string) {
	h.Helper()
	if got := h.run(&reactor.Op{Kind: reactor.ListDir, Path: path}).Names; !slices.Equal(got, want) {
		h.Fatalf("%s holds %v, want %v", path, got, want)
	}
}

func directories(h *harness) {
	h.run(&reactor.Op{Kind: reactor.MakeDir, Path: "dir"})
	h.lists("dir")
	h.check(os.WriteFile(filepath.Join(h.root, "new"), []byte("contents"), 0o600))
	h.create("dir/old")
	h.lists(".", "dir", "new")

	h.run(&reactor.Op{Kind: reactor.Rename, Path: "new", NewPath: "dir/old"})
	h.run(&reactor.Op{Kind: reactor.SyncDir, Path: "dir"})
	h.equal("size after the rename", h.run(&reactor.Op{Kind: reactor.Open, Path: "dir/old"}).Size, 8)
	h.run(&reactor.Op{Kind: reactor.Remove, Path: "dir/old"})
	h.run(&reactor.Op{Kind: reactor.Remove, Path: "dir"})
	h.run(&reactor.Op{Kind: reactor.SyncDir, Path: "."})
	h.lists(".")

	names := make([]string, 200) // more than one call of getdents returns
	for i := range names {
		names[i] = fmt.Sprintf("%0200d", i)
		h.create(names[i])
	}
	h.lists(".", names...)
}

func fileErrors(h *harness) {
	for _, kind := range []reactor.Kind{reactor.Open, reactor.Create, reactor.MakeDir, reactor.SyncDir, reactor.ListDir, reactor.Rename, reactor.Remove} {
		h.fails(&reactor.Op{Kind: kind, Path: "missing/file", NewPath: "other"}, unix.ENOENT)
	}
	h.fails(&reactor.Op{Kind: reactor.Open, Path: "missing"}, unix.ENOENT)
	h.run(&reactor.Op{Kind: reactor.MakeDir, Path: "dir"})
	fd := h.create("dir/file")
	h.fails(&reactor.Op{Kind: reactor.MakeDir, Path: "dir"}, unix.EEXIST)
	h.fails(&reactor.Op{Kind: reactor.Remove, Path: "dir"}, unix.ENOTEMPTY)
	h.fails(&reactor.Op{Kind: reactor.Open, Path: "dir"}, unix.EISDIR)
	h.fails(&reactor.Op{Kind: reactor.ListDir, Path: "dir/file"}, unix.ENOTDIR)
	h.fails(&reactor.Op{}, unix.EINVAL)

	h.run(&reactor.Op{Kind: reactor.Close, FD: fd})
	data := h.noise(block)
	for _, kind := range []reactor.Kind{reactor.Close, reactor.Read, reactor.Write, reactor.WriteSync, reactor.Allocate, reactor.Truncate} {
		h.fails(&reactor.Op{Kind: kind, FD: fd, Buf: data, Vec: [][]byte{data}, Size: block}, unix.EBADF)
	}
}

// failedFlush uses the null device, which takes every write and refuses every flush.
func failedFlush(h *harness) {
	null, err := os.OpenFile(os.DevNull, os.O_WRONLY, 0)
	h.check(err)
	defer null.Close()
	op := &reactor.Op{Kind: reactor.Write, FD: reactor.FD(null.Fd()), Vec: [][]byte{h.noise(block)}}
	h.run(op)
	for _, op.Kind = range []reactor.Kind{reactor.WriteSync, reactor.Sync} {
		h.fails(op, reactor.ErrFlush)
	}
}

func fullDisk(h *harness) {
	const capacity = 64 << 10
	free := func() int64 { return h.run(&reactor.Op{Kind: reactor.FreeSpace}).Size }
	fd := h.create("file")
	for _, kind := range []reactor.Kind{reactor.Write, reactor.WriteSync} {
		h.equal("free space", free(), capacity)
		vec := h.scattered(8, 3*block) // the space ends inside a piece
		h.fails(&reactor.Op{Kind: kind, FD: fd, Vec: vec}, unix.ENOSPC)
		h.equal("free space", free(), 0)
		h.sameBytes(h.read(fd, 0, 2*capacity), bytes.Join(vec, nil)[:capacity])
		h.fails(&reactor.Op{Kind: reactor.Allocate, FD: fd, Offset: capacity, Size: block}, unix.ENOSPC)
		h.run(&reactor.Op{Kind: reactor.Truncate, FD: fd})
	}
}

func (h *harness) runAll(ops []*reactor.Op) {
	h.Helper()
	for _, op := range ops {
		h.submit(op)
	}
	h.await(ops...)
	for _, op := range ops {
		h.check(op.Err)
	}
}

// manyFileOps mixes linked and single entries, so that a link meets the end of a submission queue.
func manyFileOps(h *harness) {
	const count = 3000
	fd, data, back := h.create("file"), h.noise(count*block), h.noise(count*block)
	var writes, reads []*reactor.Op
	for i := range count {
		kind, from := reactor.Write, i*block
		if i%600 > 300 {
			kind = reactor.WriteSync
		}
		writes = append(writes, &reactor.Op{Kind: kind, FD: fd, Offset: int64(from), Vec: [][]byte{data[from:][:block]}})
		reads = append(reads,
			&reactor.Op{Kind: reactor.Read, FD: fd, Offset: int64(from), Buf: back[from:][:block]},
			&reactor.Op{Kind: reactor.FreeSpace})
	}
	h.runAll(writes)
	h.runAll(reads)
	h.sameBytes(back, data)
}

func manyLongVectors(h *harness) {
	const count, size = 20, reactor.MaxVec * block
	fd := h.create("file")
	var writes []*reactor.Op
	for i := range int64(count) {
		writes = append(writes, &reactor.Op{Kind: reactor.Write, FD: fd, Offset: i * size, Vec: h.scattered(reactor.MaxVec, block)})
	}
	h.runAll(writes)
	for _, op := range writes {
		h.sameBytes(h.read(fd, op.Offset, size), bytes.Join(op.Vec, nil))
	}
}
