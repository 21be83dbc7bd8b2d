package simulation

import (
	"errors"
	"slices"
	"strings"
	"time"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"

	"pandad/broker"
	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/storage"
	"pandad/tests/harness/raw"
)

// node is one life of a broker, from a start to its stop or crash.
type node struct {
	*machine
	process  *sim.Process
	assembly *broker.Assembly

	ready       bool
	draining    bool
	stopped     bool
	unstartable bool        // damage stopped it before it was ready
	faultStruck func() bool // whether an injected fault has failed a disk operation
	cramped     bool        // a few requests fill a shard's memory for them
	wasFull     bool        // the disk was full at some time in this life
	// complaints holds its log lines of level Error, and the cause of its stop.
	complaints []string
}

func (s *scenario) drawShards() int {
	switch {
	case s.clustered:
		return s.pick(1, 1, 2, 2, 3)
	case s.oneIn(40):
		return s.pick(64, s.between(17, 64))
	case s.oneIn(8):
		return s.between(5, 16)
	}
	return s.between(1, 4)
}

func (s *scenario) drawTuning() storage.Tuning {
	const journalUnit = 4 * reactor.BlockSize
	file := s.spread(4, 16) * journalUnit
	return storage.Tuning{
		JournalBytes: s.spread(4, 8) * file, JournalFileBytes: file,
		BypassBytes: s.spread(4<<10, 16<<10), WritebackBytes: s.spread(8<<10, 64<<10),
		IndexInterval: s.spread(64, 4<<10), CheckpointBytes: s.spread(32<<10, 512<<10),
		IdleAfter: s.spread(s.minIdle, max(s.minIdle, 2*time.Second)), OpenFiles: s.spread(2, 16),
		CleanupPause: s.spread(time.Millisecond, 250*time.Millisecond), CompactionKeys: s.spread(4, 200), CompactionBytes: s.spread[int64](1<<10, 256<<10),
	}
}

// start begins a broker with a new draw of shards and sizes.
func (m *machine) start() {
	s := m.scenario
	n := &node{machine: m, process: m.disk.Start(s.drawShards()), wasFull: m.full, faultStruck: func() bool { return false }}
	m.node, n.process.ClockError = n, m.clockError
	plan := broker.Plan{
		Settings: settings.Default(), Tuning: s.drawTuning(), Memory: s.spread(256<<10, 8<<20), QueueLength: 1 << s.between(1, 8),
		Listeners: []broker.Listener{{FD: n.process.Listener, Host: m.host, Port: 9092}}, Ready: n.onReady, Stopped: n.onStopped,
	}
	if len(s.seeds) > 0 {
		plan.Seeds, plan.Rack, plan.PeerAddress, plan.PeerListener = s.seeds, m.rack, m.peerAddress(), n.process.Listen(m.peerAddress())
	}
	plan.Settings.Group.ConsumerSessionTimeout = s.sessionTimeout()
	plan.Settings.AutoCreateTopics = false
	plan.Settings.FetchSessionSlots = s.pick(1, 1000)
	plan.Settings.Topic.SegmentBytes = s.spread[int64](maxBatchBytes+2<<10, 256<<10) // a batch must fit in a segment
	plan.Settings.Group.OffsetsPartitions = s.between[int32](1, 4)
	plan.Settings.Group.InitialRebalanceDelay, plan.Settings.Group.ConsumerAssignmentInterval = s.pick(0, 20*time.Millisecond), s.pick(0, 50*time.Millisecond)
	if s.transactional {
		s.tuneTransactions(&plan.Settings.Transactions)
	}
	s.milestonef("%s: start: %d shards of %d bytes, queues of %d, segments of %d, %+v",
		m, len(n.process.Reactors), plan.Memory, plan.QueueLength, plan.Settings.Topic.SegmentBytes, plan.Tuning)
	assembly := broker.Assemble(plan, n.process.Reactors)
	n.assembly, n.cramped = assembly, plan.Memory < 1<<20
	if len(assembly.Shards) > 1 && s.oneIn(2) {
		n.moveNowAndThen(assembly, s.between(1, 30))
	}
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{
		LevelKey: "level", MessageKey: "message", EncodeLevel: zapcore.CapitalLevelEncoder, EncodeDuration: zapcore.StringDurationEncoder,
	})
	log := zap.New(zapcore.NewCore(encoder, zapcore.AddSync(n), zapcore.DebugLevel))
	for _, shard := range assembly.Shards {
		shard.Log = log.With(zap.Int("shard", shard.ID))
	}
}

// moveNowAndThen takes count random partitions to random shards, which no client may notice.
func (n *node) moveNowAndThen(assembly *broker.Assembly, count int) {
	n.world.After(n.stretch(n.spread(100*time.Microsecond, 50*time.Millisecond)), func() {
		if !n.process.Alive() || n.stopped || count == 0 {
			return
		}
		if usable := n.livePartitions(true); n.ready && len(usable) > 0 {
			p := n.pick(usable...)
			id, index := p.topic.id, p.index
			for _, t := range n.internalTopics() {
				if n.oneIn(2) {
					id, index = t.TopicID, n.pick(t.Partitions...).Partition
				}
			}
			assembly.Move(id, index, n.between(0, len(assembly.Shards)-1))
			count--
		}
		n.moveNowAndThen(assembly, count)
	})
}

// Write takes a line of the broker's log.
func (n *node) Write(entry []byte) (int, error) {
	line := strings.TrimSpace(string(entry))
	n.logf("%s: %s", n.host, line)
	for _, event := range []string{replicaRepaired, replicaReplaced} {
		if strings.Contains(line, event) {
			n.seen[event]++
		}
	}
	if strings.Contains(line, "moved a partition") {
		n.seen[partitionMoved]++
		if strings.Contains(line, raw.OffsetsTopic) {
			n.seen[coordinatorMoved]++
		}
	}
	if strings.HasPrefix(line, zapcore.ErrorLevel.CapitalString()) {
		n.complaints = append(n.complaints, line)
		if !n.damaged && !n.faultStruck() {
			n.failf("%s logged an error, but nothing is damaged: %s", n.host, line)
		}
	}
	return len(entry), nil
}

func (n *node) onReady() {
	id := n.assembly.NodeID()
	n.milestonef("%s: ready as node %d", n.host, id)
	if n.leaving && n.id != id { // it was removed while it was down, and has come back on a new disk
		n.leaving, n.id = false, 0
	}
	if n.id != 0 && n.id != id || slices.ContainsFunc(n.machines, func(m *machine) bool { return m != n.machine && m.id == id }) {
		n.failf("%s, which was node %d, has another's id: %d", n.host, n.id, id)
	}
	n.ready, n.id = true, id
}

func (n *node) onStopped(cause error) {
	n.milestonef("%s: stopped: %v", n.host, cause)
	switch {
	case n.stopped:
		n.failf("Stopped was called twice")
	case errors.Is(cause, cluster.ErrDecommissioned) && n.leaving:
		n.retire()
		n.seen[decommissioned]++
	case cause == nil && (!n.draining || n.faultStruck()):
		n.failf("%s stopped without an error; draining: %v, a disk operation failed: %v", n.host, n.draining, n.faultStruck())
	case cause == nil:
	case n.faultStruck(), n.damaged && !n.ready, n.wasFull && (!n.ready || n.draining):
		n.complaints = append(n.complaints, cause.Error())
		n.unstartable = n.damaged && !n.ready && !n.diskTrouble()
	default:
		n.failf("%s stopped for no good reason: %v", n.host, cause)
	}
	n.stopped = true
	if n.clustered { // its peers must see its connections end
		n.world.After(0, n.process.Kill)
	}
}

func (n *node) running() bool { return n.process.Alive() && !n.stopped }

func (n *node) diskTrouble() bool { return n.wasFull || n.faultStruck() }

// ending is a way for a node's life to end.
type ending string

const (
	powerLoss   ending = "power loss"
	kill        ending = "kill"
	cleanStop   ending = "clean stop"
	failedFlush ending = "failed flush"
	failedWrite ending = "failed write"
)

func (s *scenario) drawEnding() ending {
	return s.pick(powerLoss, powerLoss, powerLoss, kill, kill, cleanStop, failedFlush, failedWrite)
}

// end ends the node's life. After any ending the power may go too.
func (n *node) end(how ending) {
	n.milestonef("%s: %s", n.host, how)
	switch {
	case n.stopped:
	case how == cleanStop:
		n.draining = true
		n.assembly.Drain()
		n.await("the drain", func() bool { return n.stopped })
	case how == failedFlush:
		n.failDisk(sim.FlushFault)
	case how == failedWrite:
		n.failDisk(sim.WriteFault)
	}
	if n.ready {
		n.seen[string(how)]++
	} else {
		n.seen[endedBeforeReady]++
	}
	if how != powerLoss {
		n.process.Kill()
	}
	if how == powerLoss || how != kill && n.oneIn(2) {
		survival := n.pick(sim.KeepSome, sim.KeepSome, sim.KeepSome, sim.KeepNone, sim.KeepAll)
		n.milestonef("%s: the power is off; unflushed writes that survive: %s", n.host, [...]string{"some", "all", "none"}[survival])
		n.disk.PowerLoss(survival)
	}
}

func (n *node) failDisk(fault sim.Fault) {
	n.disk.Fail(fault, n.spread(1, 4))
	n.faultStruck = func() bool { return !n.disk.Armed(fault) }
	struck := n.runUntil(3*time.Second, n.faultStruck)
	n.faultStruck = func() bool { return struck }
	if struck {
		n.await("the stop after a failed disk operation", func() bool { return n.stopped })
		n.seen[failStop]++
	}
	n.disk.Fail(fault, 0)
}

// mayFailReads reports whether the node has an excuse for KAFKA_STORAGE_ERROR while clients work.
func (n *node) mayFailReads() bool { return n.faultStruck() || n.damaged }
