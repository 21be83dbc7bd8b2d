package linux

import (
	"fmt"

	"golang.org/x/sys/unix"
)

const (
	// reservationSize is how much address space is taken at a time, which keeps the kernel's mappings few.
	reservationSize = 64 << 20
	// hugeThreshold is the size from which a mapping asks for huge pages. Direct IO pins those faster,
	// but for a small buffer the first touch would cost far more memory than it uses.
	hugeThreshold = 128 << 10
	// smallPagesUpTo is how much a shard maps before small buffers get huge pages too. A light load then never waits
	// for a huge page's first touch, and a heavy one does not miss the TLB at every partition.
	smallPagesUpTo = 32 << 20
)

// memory carves mappings from reservations. It never reuses one: reactor.Pool does that, and bounds the total.
type memory struct {
	small, huge  []byte // the rest of the newest reservation of each sort
	prefaulted   []byte // the rest of what Prefault made, which serves both sorts
	reservations [][]byte
	mapped       int
}

// Map returns size zero bytes. Like the Go heap, it ends the process when address space runs out.
func (m *memory) Map(size int) []byte {
	// A page may be larger than a block, and Discard must not reach into a neighbour.
	page := unix.Getpagesize()
	span := (size + page - 1) &^ (page - 1)

	rest, advice := &m.small, unix.MADV_NOHUGEPAGE
	if m.mapped += span; size >= hugeThreshold || m.mapped > smallPagesUpTo {
		rest, advice = &m.huge, unix.MADV_HUGEPAGE
	}
	if len(m.prefaulted) >= span {
		rest = &m.prefaulted
	}
	if len(*rest) < span {
		*rest = m.reserve(max(span, reservationSize), advice)
	}
	mapped := (*rest)[:size:size]
	*rest = (*rest)[span:]
	return mapped
}

// Prefault gives pages to the next size bytes that Map returns.
func (m *memory) Prefault(size int) {
	m.prefaulted = m.reserve(size, unix.MADV_HUGEPAGE)
	_ = unix.Madvise(m.prefaulted, unix.MADV_POPULATE_WRITE) // before Linux 5.14, pages come with their first use
}

func (m *memory) reserve(size, advice int) []byte {
	region, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE,
		unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if err != nil {
		panic(fmt.Sprintf("reactor: cannot reserve %d bytes of address space: %v", size, err))
	}
	_ = unix.Madvise(region, advice) // a kernel without huge pages refuses either advice
	m.reservations = append(m.reservations, region)
	return region
}

// Discard gives the pages of a result of Map back to the system.
func (*memory) Discard(mapped []byte) {
	_ = unix.Madvise(mapped, unix.MADV_DONTNEED) // locked pages stay, and are as usable as before
}

func (m *memory) unmapAll() {
	for _, region := range m.reservations {
		_ = unix.Munmap(region)
	}
	*m = memory{}
}

// WithPages lends use size bytes that cost nothing until they are written, and are given back at once. If the system
// has none, it lends nil. Any thread may call it.
func WithPages(size int, use func([]byte)) {
	pages, err := unix.Mmap(-1, 0, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_PRIVATE|unix.MAP_ANONYMOUS|unix.MAP_NORESERVE)
	if use(pages); err == nil {
		_ = unix.Munmap(pages) // it fails only for a wrong address
	}
}
