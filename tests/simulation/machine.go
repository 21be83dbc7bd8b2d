package simulation

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

// noticeTime is how long after a disturbance a broker may still not know that it was deposed.
const noticeTime = 3 * time.Second

// machine is what outlasts a broker's lives: a host with a disk and a clock.
type machine struct {
	*scenario
	host, rack string
	disk       *sim.Disk
	node       *node // its latest life
	id         int32 // 0 until it has been ready

	clockError    time.Duration
	full, damaged bool
	leaving       bool // its decommission was asked for
	retired       bool // it will never run again
	doubtfulUntil time.Duration
}

func (s *scenario) addMachine() *machine {
	m := &machine{scenario: s, host: fmt.Sprint("n", len(s.machines)+1)}
	m.installDisk()
	s.machines = append(s.machines, m)
	return m
}

// brokers returns the machines that have started and are not retired.
func (s *scenario) brokers() []*machine {
	return slices.DeleteFunc(slices.Clone(s.machines), func(m *machine) bool { return m.node == nil || m.retired })
}

func (m *machine) String() string { return m.host }

func (m *machine) peerAddress() string { return m.host + ":33145" }

// clientRack is what a client says to be served by this broker, even as a follower.
func (m *machine) clientRack() string { return cmp.Or(m.rack, "anywhere") }

func (m *machine) installDisk() {
	m.disk, m.full = m.world.NewDisk(), false
	if m.verbose != nil {
		m.disk.Observe = func(op *reactor.Op, path string) { m.logDisk(m.host, op, path) }
	}
	m.disk.Latency.Max = m.spread(30*time.Microsecond, 5*time.Millisecond)
	m.disk.Latency.Stall, m.disk.Latency.StallOneIn = m.spread(5*time.Millisecond, 300*time.Millisecond), m.pick(0, 30, 300)
}

// wipe replaces the disk of a machine whose broker has ended.
func (m *machine) wipe() {
	m.milestonef("%s: has a new disk", m)
	m.seen[diskReplaced]++
	m.installDisk()
	m.damaged, m.lastLoss = false, m.world.Now()
}

// revive starts the broker if it has ended, on a new disk if damage stopped its last start.
func (m *machine) revive() {
	if m.retired || m.node.running() {
		return
	}
	m.node.process.Kill()
	if m.node.unstartable {
		m.wipe()
	}
	m.start()
}

// directoriesOf returns those that the machine has for p. A replica's name may end in a dot and a number.
func (m *machine) directoriesOf(p *partition) (directories []string) {
	for _, name := range m.disk.List("topics") {
		if base, _, _ := strings.Cut(name, "."); base == fmt.Sprintf("%x-%d", p.topic.id, p.index) {
			directories = append(directories, "topics/"+name)
		}
	}
	return directories
}

// retire takes the machine out of the cluster, and out of the seeds.
func (m *machine) retire() {
	m.retired = true
	m.seeds = peerAddresses(m.brokers())
}

func peerAddresses(machines []*machine) (addresses []string) {
	for _, m := range machines {
		addresses = append(addresses, m.peerAddress())
	}
	return addresses
}

// disturb notes that the broker may be out of touch with its peers for duration.
func (m *machine) disturb(duration time.Duration) {
	m.doubtfulUntil = max(m.doubtfulUntil, m.world.Now()+duration+noticeTime)
}

// mayBeDeposed reports whether the broker has an excuse for coordinating a group from an older state.
func (m *machine) mayBeDeposed() bool { return m.stale && m.world.Now() < m.doubtfulUntil }

// fillDisk has somebody else take the disk's space for a while, if that is still allowed.
func (m *machine) fillDisk(allowed *bool) {
	if m.full || !*allowed {
		return
	}
	leave := m.spread[int64](1, 512<<10)
	m.milestonef("%s: the disk fills, but for %d bytes", m, leave)
	m.disk.Fill(leave)
	m.full, m.node.wasFull = true, true
	m.world.After(m.spread(10*time.Millisecond, 5*time.Second), m.unfillDisk)
}

func (m *machine) unfillDisk() {
	if m.full {
		m.milestonef("%s: the disk has room again", m)
		m.disk.Unfill()
		m.full = false
	}
}
