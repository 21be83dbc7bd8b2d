package faultfs

import (
	"bytes"
	"maps"
)

const (
	pageSize   = 4096
	sectorSize = 512
)

// state is a file's bytes or a directory's entries at one time.
type state struct {
	size    int64
	pages   map[int64][]byte // by number; holes are left out
	entries map[string]*object
}

func newState() state { return state{pages: map[int64][]byte{}, entries: map[string]*object{}} }

func (s *state) clone() state {
	c := state{s.size, maps.Clone(s.pages), maps.Clone(s.entries)}
	for number, page := range c.pages {
		c.pages[number] = bytes.Clone(page)
	}
	return c
}

// pieces cuts data, which lies at offset, at each multiple of size.
func pieces(data []byte, offset, size int64, each func(piece []byte, offset int64)) {
	for len(data) > 0 {
		n := min(int64(len(data)), size-offset%size)
		each(data[:n], offset)
		data, offset = data[n:], offset+n
	}
}

func (s *state) read(into []byte, offset int64) []byte {
	into = into[:max(0, min(int64(len(into)), s.size-offset))]
	clear(into)
	pieces(into, offset, pageSize, func(piece []byte, at int64) {
		if page := s.pages[at/pageSize]; page != nil {
			copy(piece, page[at%pageSize:])
		}
	})
	return into
}

// A change is what a power loss keeps or forgets whole, except for a write.
type change interface{ apply(*state) }

type write struct {
	offset int64
	data   []byte
}

var zeros [pageSize]byte

func (w write) apply(s *state) {
	s.size = max(s.size, w.offset+int64(len(w.data)))
	pieces(w.data, w.offset, pageSize, func(piece []byte, at int64) {
		if s.pages[at/pageSize] == nil {
			if bytes.Equal(piece, zeros[:len(piece)]) {
				return
			}
			s.pages[at/pageSize] = make([]byte, pageSize)
		}
		copy(s.pages[at/pageSize][at%pageSize:], piece)
	})
}

type resize int64

func (r resize) apply(s *state) {
	s.size = int64(r)
	maps.DeleteFunc(s.pages, func(number int64, _ []byte) bool { return number*pageSize >= s.size })
	if last := s.pages[s.size/pageSize]; last != nil {
		clear(last[s.size%pageSize:])
	}
}

// relink removes the entry from and adds the entry to. Either may be empty.
type relink struct {
	from, to string
	target   *object
}

func (r relink) apply(s *state) {
	delete(s.entries, r.from)
	if r.to != "" {
		s.entries[r.to] = r.target
	}
}
