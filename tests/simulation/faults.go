package simulation

import (
	"slices"
	"time"

	"pandad/reactor/sim"
)

// fault is something that befalls a cluster. strike reports whether it could.
type fault struct {
	name   string
	weight int
	strike func(*scenario) bool
}

// outages lose nothing that was flushed.
var outages = []fault{
	{"partition", 4, (*scenario).splitNetwork},
	{"one-way partition", 3, (*scenario).cutOneWay},
	{"links cut at random", 2, (*scenario).cutAtRandom},
	{"delay", 2, (*scenario).delayLinks},
	{"pause", 3, (*scenario).pauseBroker},
	{"disk stall", 2, (*scenario).stallDisk},
	{"full disk", 2, (*scenario).fillSomeDisk},
	{"end of a broker", 8, (*scenario).endBroker},
	{"end of several brokers", 3, (*scenario).endSeveral},
}

var (
	clockJump   = fault{"clock jump", 2, (*scenario).jumpClock}
	flippedBit  = fault{"bit flip", 3, (*scenario).damageBroker}
	lostDisk    = fault{"lost disk", 2, (*scenario).loseDisk}
	longAbsence = fault{"long absence, and then leadership", 12, (*scenario).promoteLaggard}
)

// inflict has rounds faults strike while clients work. Each lasts for a while, so they overlap.
func (s *scenario) inflict(rounds int, faults []fault) {
	var urn []fault
	for _, f := range faults {
		urn = append(urn, slices.Repeat([]fault{f}, f.weight)...)
	}
	for range rounds {
		s.quota = s.spread(8, 40)
		left := s.quota - s.between(1, 4)
		s.runUntil(time.Second, func() bool { return s.quota <= left })
		s.runFor(s.spread(10*time.Microsecond, 10*time.Millisecond)) // while that request is on its way
		f := s.pick(urn...)
		for !f.strike(s) {
			f = s.pick(urn...)
		}
		s.seen[f.name]++
		s.runFor(s.spread(50*time.Millisecond, 4*time.Second))
	}
}

// forAWhile calls undo after a random time, or when the cluster is healed. It returns that time.
func (s *scenario) forAWhile(undo func()) time.Duration {
	duration, done := s.spread(200*time.Millisecond, 6*time.Second), false
	once := func() {
		if !done {
			done = true
			undo()
		}
	}
	s.cures = append(s.cures, once)
	s.world.After(duration, once)
	return duration
}

// heal ends every fault. Clocks stay wrong.
func (s *scenario) heal() {
	s.milestonef("all is healed")
	for _, cure := range s.cures {
		cure()
	}
	s.cures = nil
	for _, m := range s.brokers() {
		m.unfillDisk()
		m.revive()
	}
}

func (s *scenario) shuffledBrokers() []*machine {
	brokers := s.brokers()
	s.random.Shuffle(len(brokers), func(i, j int) { brokers[i], brokers[j] = brokers[j], brokers[i] })
	return brokers
}

// sides splits the brokers in two, of which the first is no majority.
func (s *scenario) sides() (few, rest []*machine) {
	brokers := s.shuffledBrokers()
	size := s.between(1, len(brokers)/2)
	return brokers[:size], brokers[size:]
}

func (s *scenario) linksBetween(from, to []*machine) (links []*sim.Link) {
	for _, a := range from {
		for _, b := range to {
			links = append(links, s.world.Link(a.host, b.host))
		}
	}
	return links
}

// spoil changes links for a while. Any two sides can share a partition's replicas, so all brokers are in doubt.
func (s *scenario) spoil(links []*sim.Link, change, undo func(*sim.Link)) bool {
	for _, l := range links {
		change(l)
	}
	began := s.world.Now()
	duration := s.forAWhile(func() {
		s.milestonef("the links that were spoilt at %.6f are good", began.Seconds())
		for _, l := range links {
			undo(l)
		}
	})
	for _, m := range s.brokers() {
		m.disturb(duration)
	}
	return true
}

func (s *scenario) cut(links []*sim.Link) bool {
	return s.spoil(links, (*sim.Link).Cut, (*sim.Link).Heal)
}

func (s *scenario) splitNetwork() bool {
	few, rest := s.sides()
	s.milestonef("%v and %v are cut apart", few, rest)
	return s.cut(slices.Concat(s.linksBetween(few, rest), s.linksBetween(rest, few)))
}

func (s *scenario) cutOneWay() bool {
	from, to := s.sides()
	if s.oneIn(2) {
		from, to = to, from
	}
	s.milestonef("nothing gets from %v to %v", from, to)
	return s.cut(s.linksBetween(from, to))
}

func (s *scenario) cutAtRandom() bool {
	var links []*sim.Link
	for range s.between(1, 4) {
		pair := s.shuffledBrokers()
		s.milestonef("nothing gets from %s to %s", pair[0], pair[1])
		links = append(links, s.world.Link(pair[0].host, pair[1].host))
	}
	return s.cut(links)
}

func (s *scenario) delayLinks() bool {
	few, rest := s.sides()
	most := s.spread(5*time.Millisecond, 1500*time.Millisecond)
	s.milestonef("the links between %v and %v take up to %v", few, rest, most)
	return s.spoil(slices.Concat(s.linksBetween(few, rest), s.linksBetween(rest, few)),
		func(l *sim.Link) { l.Delay = sim.Delay{Min: s.between(0, most), Max: most} },
		func(l *sim.Link) { l.Delay = sim.Delay{} })
}

func (s *scenario) pauseBroker() bool {
	n := s.pick(s.brokers()...).node
	n.process.Pause()
	duration := s.forAWhile(n.process.Resume)
	s.milestonef("%s: paused for %v", n, duration)
	n.disturb(duration)
	return true
}

func (s *scenario) stallDisk() bool {
	m, duration := s.pick(s.brokers()...), s.spread(200*time.Millisecond, 4*time.Second)
	s.milestonef("%s: the disk stalls for %v", m, duration)
	m.disk.Stall(duration)
	m.disturb(duration)
	return true
}

func (s *scenario) fillSomeDisk() bool {
	s.diskFaults = true
	for _, m := range s.shuffledBrokers()[:s.pick(1, 1, 2, 3)] {
		m.fillDisk(new(true))
	}
	return true
}

// jumpClock stays within the hour by which a record's time may be ahead of the broker's.
func (s *scenario) jumpClock() bool {
	m := s.pick(s.brokers()...)
	size := s.spread(time.Second, 50*time.Minute)
	m.clockError = s.pick(size, -size)
	m.node.process.ClockError = m.clockError
	s.milestonef("%s: the clock is off by %v", m, m.clockError)
	return true
}

// halt ends the machine's broker, if that runs.
func (m *machine) halt(how ending) bool {
	if !m.node.running() {
		return false
	}
	if !m.node.ready && how == cleanStop { // it may be waiting for its peers
		how = kill
	}
	m.diskFaults = m.diskFaults || how == failedFlush || how == failedWrite
	m.node.end(how)
	return true
}

func (s *scenario) endBroker() bool {
	m := s.pick(s.brokers()...)
	if !m.halt(s.pick(cleanStop, s.drawEnding(), s.drawEnding())) {
		return false
	}
	if s.oneIn(4) { // before its peers have noticed
		m.revive()
	} else {
		s.forAWhile(m.revive)
	}
	return true
}

func (s *scenario) endSeveral() bool {
	brokers := s.shuffledBrokers()
	if s.oneIn(2) {
		brokers = brokers[:s.between(2, len(brokers))]
	}
	for _, m := range brokers {
		m.halt(s.pick(powerLoss, powerLoss, powerLoss, kill))
		s.forAWhile(m.revive)
	}
	return true
}

// spareBroker returns one that may lose its data, because everything has two other replicas that are in sync.
func (s *scenario) spareBroker() *machine {
	if s.thin {
		return nil
	}
	s.heal()
	if s.lastLoss > 0 { // the ISRs must have had time to show it
		s.runFor(max(0, s.lastLoss+2*noticeTime-s.world.Now()))
	}
	s.awaitHealth()
	return s.pick(s.brokers()...)
}

func (s *scenario) loseDisk() bool {
	m := s.spareBroker()
	if m == nil {
		return false
	}
	m.halt(powerLoss)
	m.wipe()
	s.runFor(s.spread(time.Millisecond, 3*time.Second))
	m.revive()
	return true
}

// damageBroker strikes one machine at most, since damage can stay unnoticed for any time.
func (s *scenario) damageBroker() bool {
	if slices.ContainsFunc(s.machines, func(m *machine) bool { return m.damaged }) {
		return false
	}
	m := s.spareBroker()
	if m == nil {
		return false
	}
	m.halt(s.pick(powerLoss, kill, cleanStop))
	// Damage to the last write looks like a torn one, so the others must first have all that this broker vouched for.
	s.runFor(noticeTime)
	m.flipBit()
	s.lastLoss = s.world.Now()
	m.revive()
	return true
}

// promoteLaggard keeps a broker away for longer than a tombstone is kept, and then makes it the leader of what it has.
func (s *scenario) promoteLaggard() bool {
	m := s.pick(s.brokers()...)
	if !m.halt(s.pick(powerLoss, kill, cleanStop)) {
		return false
	}
	s.quota += s.spread(10, 60)
	s.runFor(s.between(3*time.Second, 12*time.Second))
	m.revive()
	s.errand(func(c *client) { c.prefer(m) })
	return true
}
