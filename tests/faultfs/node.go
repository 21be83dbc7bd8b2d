package faultfs

import (
	"bytes"
	"context"
	"os"
	"syscall"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
)

// capacity is the size that a disk claims, all of it free.
const capacity = 16 << 30

// node answers the kernel's requests about one object.
type node struct {
	fs.Inode
	disk   *Disk
	object *object
}

var _ interface {
	fs.NodeStatfser
	fs.NodeGetattrer
	fs.NodeSetattrer
	fs.NodeLookuper
	fs.NodeReaddirer
	fs.NodeMkdirer
	fs.NodeCreater
	fs.NodeUnlinker
	fs.NodeRmdirer
	fs.NodeRenamer
	fs.NodeOpener
	fs.NodeReader
	fs.NodeWriter
	fs.NodeAllocater
	fs.NodeFsyncer
} = (*node)(nil)

func (n *node) lock() (unlock func()) {
	n.disk.mu.Lock()
	return n.disk.mu.Unlock
}

func (o *object) describe(out *fuse.Attr) {
	out.Mode, out.Size, out.Nlink = o.kind|0o700, uint64(o.live.size), 1
	out.Uid, out.Gid = uint32(os.Getuid()), uint32(os.Getgid())
}

func (n *node) inodeOf(ctx context.Context, o *object, out *fuse.EntryOut) *fs.Inode {
	o.describe(&out.Attr)
	return n.NewInode(ctx, &node{disk: n.disk, object: o}, fs.StableAttr{Mode: o.kind, Ino: o.inode})
}

func (n *node) Statfs(_ context.Context, out *fuse.StatfsOut) syscall.Errno {
	const pages = capacity / pageSize
	*out = fuse.StatfsOut{Blocks: pages, Bfree: pages, Bavail: pages, Bsize: pageSize, Frsize: pageSize, NameLen: 255}
	return 0
}

func (n *node) Getattr(_ context.Context, _ fs.FileHandle, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	n.object.describe(&out.Attr)
	return 0
}

func (n *node) Setattr(_ context.Context, _ fs.FileHandle, in *fuse.SetAttrIn, out *fuse.AttrOut) syscall.Errno {
	defer n.lock()()
	if size, given := in.GetSize(); given {
		n.object.change(resize(size))
	}
	n.object.describe(&out.Attr)
	return 0
}

func (n *node) Lookup(ctx context.Context, name string, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	defer n.lock()()
	child := n.object.live.entries[name]
	if child == nil {
		return nil, syscall.ENOENT
	}
	return n.inodeOf(ctx, child, out), 0
}

func (n *node) Readdir(context.Context) (fs.DirStream, syscall.Errno) {
	defer n.lock()()
	var entries []fuse.DirEntry
	for name, child := range n.object.live.entries {
		entries = append(entries, fuse.DirEntry{Name: name, Mode: child.kind, Ino: child.inode})
	}
	return fs.NewListDirStream(entries), 0
}

// add relies on the kernel, which has looked the name up and holds the directory's lock. So do Unlink, Rmdir and Rename.
func (n *node) add(ctx context.Context, name string, kind uint32, out *fuse.EntryOut) *fs.Inode {
	defer n.lock()()
	child := n.disk.newObject(kind)
	n.object.change(relink{to: name, target: child})
	return n.inodeOf(ctx, child, out)
}

func (n *node) Mkdir(ctx context.Context, name string, _ uint32, out *fuse.EntryOut) (*fs.Inode, syscall.Errno) {
	return n.add(ctx, name, syscall.S_IFDIR, out), 0
}

func (n *node) Create(ctx context.Context, name string, _, _ uint32, out *fuse.EntryOut) (*fs.Inode, fs.FileHandle, uint32, syscall.Errno) {
	return n.add(ctx, name, syscall.S_IFREG, out), nil, fuse.FOPEN_DIRECT_IO, 0
}

func (n *node) holdsEntries(name string) bool {
	child := n.object.live.entries[name]
	return child != nil && len(child.live.entries) > 0
}

func (n *node) Unlink(_ context.Context, name string) syscall.Errno {
	defer n.lock()()
	if n.holdsEntries(name) {
		return syscall.ENOTEMPTY
	}
	n.object.change(relink{from: name})
	return 0
}

func (n *node) Rmdir(ctx context.Context, name string) syscall.Errno { return n.Unlink(ctx, name) }

func (n *node) Rename(_ context.Context, name string, parent fs.InodeEmbedder, newName string, flags uint32) syscall.Errno {
	defer n.lock()()
	from, to, target := n.object, parent.(*node).object, n.object.live.entries[name]
	switch {
	case flags != 0:
		return syscall.EINVAL
	case parent.(*node).holdsEntries(newName):
		return syscall.ENOTEMPTY
	case from == to:
		from.change(relink{name, newName, target})
	default:
		// Each directory loses its changes apart from the others, so only this keeps the rename atomic.
		from.change(relink{from: name})
		to.change(relink{to: newName, target: target})
		from.flush(from.changes)
		to.flush(to.changes)
	}
	return 0
}

func (n *node) Open(context.Context, uint32) (fs.FileHandle, uint32, syscall.Errno) {
	return nil, fuse.FOPEN_DIRECT_IO, 0
}

func (n *node) Read(_ context.Context, _ fs.FileHandle, into []byte, offset int64) (fuse.ReadResult, syscall.Errno) {
	defer n.lock()()
	return fuse.ReadResultData(n.object.live.read(into, offset)), 0
}

func (n *node) Write(_ context.Context, _ fs.FileHandle, data []byte, offset int64) (uint32, syscall.Errno) {
	defer n.lock()()
	n.object.change(write{offset, bytes.Clone(data)})
	return uint32(len(data)), 0
}

func (n *node) Allocate(_ context.Context, _ fs.FileHandle, offset, size uint64, mode uint32) syscall.Errno {
	defer n.lock()()
	if mode != 0 {
		return syscall.EOPNOTSUPP
	}
	if end := int64(offset + size); end > n.object.live.size {
		n.object.change(resize(end))
	}
	return 0
}

func (n *node) Fsync(context.Context, fs.FileHandle, uint32) syscall.Errno {
	return n.disk.flush(n.object, n.Path(nil))
}
