package shard

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// doorbell lets a shard wake an ordinary goroutine without waiting for it.
type doorbell struct {
	file    *os.File
	rung    atomic.Bool
	stopped atomic.Bool
}

func newDoorbell() (*doorbell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an eventfd: %w", err)
	}
	return &doorbell{file: os.NewFile(uintptr(fd), "doorbell")}, nil
}

var increment = [8]byte{1}

func (d *doorbell) Wake() {
	if !d.rung.Swap(true) {
		// Through the file, so that a Wake after serve has closed it fails, instead of reaching a reused descriptor.
		_, _ = d.file.Write(increment[:])
	}
}

// serve calls work after every Wake, and once more after stop.
func (d *doorbell) serve(work func()) {
	defer func() { _ = d.file.Close() }()
	var count [8]byte
	for {
		if _, err := d.file.Read(count[:]); err != nil {
			panic(fmt.Sprintf("shard: read the gateway's eventfd: %v", err))
		}
		d.rung.Store(false)
		last := d.stopped.Load()
		work()
		if last {
			return
		}
	}
}

func (d *doorbell) stop() {
	d.stopped.Store(true)
	d.Wake()
}
