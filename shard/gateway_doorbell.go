package shard

import (
	"fmt"
	"os"
	"sync/atomic"

	"golang.org/x/sys/unix"
)

// doorbell lets a shard wake an ordinary goroutine without a channel or lock.
type doorbell struct {
	fd      int
	file    *os.File
	rung    atomic.Bool
	stopped atomic.Bool
}

func newDoorbell() (*doorbell, error) {
	fd, err := unix.Eventfd(0, unix.EFD_NONBLOCK|unix.EFD_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("create an eventfd: %w", err)
	}
	return &doorbell{fd: fd, file: os.NewFile(uintptr(fd), "doorbell")}, nil
}

func (d *doorbell) Wake() {
	if !d.rung.Swap(true) {
		one := [8]byte{1}
		_, _ = unix.Write(d.fd, one[:]) // fails only if the counter is full, which also wakes the reader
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
