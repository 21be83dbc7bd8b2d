// Package slowflush shows a directory through a FUSE mount on which every flush
// takes longer. The kernel passes reads and writes straight to the files below.
// The server needs a process of its own, away from whatever uses the mount.
package slowflush

import (
	"context"
	"errors"
	"time"

	"github.com/hanwen/go-fuse/v2/fs"
	"github.com/hanwen/go-fuse/v2/fuse"
	"golang.org/x/sys/unix"
)

const dataOnly = 1 // FUSE_FSYNC_FDATASYNC

type node struct {
	*fs.LoopbackNode
	delay time.Duration
}

func (n *node) WrapChild(_ context.Context, child fs.InodeEmbedder) fs.InodeEmbedder {
	return &node{child.(*fs.LoopbackNode), n.delay}
}

func (n *node) Fsync(_ context.Context, file fs.FileHandle, flags uint32) unix.Errno {
	backed, ok := file.(fs.FilePassthroughFder)
	if !ok {
		return unix.ENOTSUP
	}
	flush := unix.Fsync
	if flags&dataOnly != 0 {
		flush = unix.Fdatasync
	}
	fd, _ := backed.PassthroughFd()
	err := flush(fd)
	// Go's timers round up to the poller's millisecond.
	wait := unix.NsecToTimespec(int64(n.delay))
	for errors.Is(unix.Nanosleep(&wait, &wait), unix.EINTR) {
		continue
	}
	return fs.ToErrno(err)
}

// Serve mounts dir at mountPoint, which takes root, until the context ends.
func Serve(ctx context.Context, dir, mountPoint string, delay time.Duration) error {
	root, err := fs.NewLoopbackRoot(dir)
	if err != nil {
		return err
	}
	server, err := fs.Mount(mountPoint, &node{root.(*fs.LoopbackNode), delay}, &fs.Options{
		EntryTimeout: new(time.Hour), AttrTimeout: new(time.Hour),
		// With attributes on, each write would ask the server for the file's capabilities.
		Name: "slowflush", DirectMountStrict: true, DisableXAttrs: true,
	})
	if err != nil {
		return err
	}
	if server.KernelSettings().Flags64()&fuse.CAP_PASSTHROUGH == 0 {
		err = errors.New("this kernel has no FUSE passthrough")
	} else {
		<-ctx.Done()
	}
	return errors.Join(err, unix.Unmount(mountPoint, unix.MNT_DETACH))
}
