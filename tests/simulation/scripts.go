package simulation

import (
	"bytes"
	"path"
	"slices"
	"strings"
	"time"

	"pandad/reactor"
)

// crashes is the main script. Its last restart shows that what the audit read was durable too.
func crashes(s *scenario) {
	s.workload(s.between(2, 6))
	s.node.end(s.pick(powerLoss, cleanStop))
	s.start()
	s.auditAll()
}

// bitFlip damages one bit of a quiet broker's files. The damage must be harmless or reported, and must cost
// nothing once it is undone.
func bitFlip(s *scenario) {
	if s.oneIn(2) {
		s.minIdle = time.Minute // so that the journal still holds the only copy of something
	}
	s.workload(s.between(0, 2))
	s.runFor(time.Second)
	s.node.end(s.pick(powerLoss, kill, cleanStop))

	file, offset, bit := s.flipBit()
	damagedBlock := s.blockAround(file, offset)

	s.start()
	offline := s.audit()
	reported := slices.ContainsFunc(s.node.complaints, func(line string) bool { return strings.Contains(line, file) })
	switch {
	case !reported && (len(offline) > 0 || s.node.stopped):
		s.abortf("stopped: %v, offline: %v, but no error names %s: %q", s.node.stopped, offline, file, s.node.complaints)
	case reported && strings.HasPrefix(file, "journal"):
		s.seen[journalReported]++
	case reported && path.Ext(file) == ".log" && strings.HasPrefix(file, "topics/"):
		s.seen[segmentReported]++
	}
	s.node.end(s.pick(powerLoss, kill, cleanStop))

	// If the broker has replaced the block, flipping again would be new damage. Its contents must be elsewhere by then.
	if bytes.Equal(s.blockAround(file, offset), damagedBlock) {
		s.milestonef("the bit flips back")
		s.disk.FlipBit(file, offset, bit)
	}
	s.damaged = false
	s.start()
	s.auditAll()
}

func (m *machine) flipBit() (file string, offset int64, bit int) {
	file, offset, bit = m.pickBit()
	m.milestonef("%s: bit %d flips at offset %d of %s", m, bit, offset, file)
	m.disk.FlipBit(file, offset, bit)
	m.damaged = true
	return file, offset, bit
}

// pickBit first picks a top-level name, so that a few journal files weigh as much as many segments.
func (m *machine) pickBit() (file string, offset int64, bit int) {
	var groups [][]string
	top := func(name string) string { return strings.SplitN(name, "/", 2)[0] }
	for _, name := range m.disk.Files() {
		switch last := len(groups) - 1; {
		case !slices.ContainsFunc(m.disk.ReadFile(name), func(b byte) bool { return b != 0 }):
		case last >= 0 && top(groups[last][0]) == top(name):
			groups[last] = append(groups[last], name)
		default:
			groups = append(groups, []string{name})
		}
	}
	group := m.pick(groups...)
	if len(group) == 1 { // a second draw favours directories over lone files
		group = m.pick(groups...)
	}
	file = m.pick(group...)
	data, anywhere := m.disk.ReadFile(file), m.oneIn(10)
	for {
		if offset = m.between(0, int64(len(data)-1)); anywhere || data[offset] != 0 {
			return file, offset, m.between(0, 7)
		}
	}
}

// blockAround returns the block of file that holds offset, or nil if there is none.
func (s *scenario) blockAround(file string, offset int64) []byte {
	if !s.disk.Exists(file) {
		return nil
	}
	data := s.disk.ReadFile(file)
	if offset >= int64(len(data)) {
		return nil
	}
	return data[reactor.AlignDown(offset):min(reactor.AlignUp(offset+1), int64(len(data)))]
}
