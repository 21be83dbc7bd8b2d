package chaos

import (
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"regexp"
	"syscall"
	"testing"

	"pandad/reactor/uring"
	"pandad/tests/faultfs"
	"pandad/tests/harness"
)

const (
	kafkaPort = 9092
	peerPort  = 33145
)

// damageReport must never match: no fault here harms flushed data, and a repair from peers would hide a bug in recovery.
var damageReport = regexp.MustCompile(`.*(damaged|is offline|replacing a lost replica|corrected a flipped bit).*`)

// node is a machine: a host, a disk and the broker on them.
type node struct {
	*host
	name   string // also its rack
	disk   *faultfs.Disk
	broker *harness.Broker

	up            bool // started, and not yet seen to exit
	failedAtStart int  // the disk's count of failed flushes
}

func (n *node) String() string { return n.name }

func (n *node) kafkaAddr() string { return fmt.Sprint(n.addr, ":", kafkaPort) }

func newNode(t *testing.T, number int, seeds []string) *node {
	n := &node{host: addHost(t, number), name: fmt.Sprint("n", number), disk: faultfs.Mount(t)}
	n.broker = harness.NewBroker(t, harness.Options{
		Namespace: n.namespace,
		DataDir:   filepath.Join(n.disk.Dir, "data"),
		Port:      kafkaPort,
		PeerPort:  peerPort,
		Seeds:     seeds,
		Rack:      n.name,
		Memory:    "128MiB",
		Flags:     []string{"--host", n.addr, "--insecure", "--stall-threshold", "1m"},
		Set: []string{
			"offsets.topic.num.partitions=4", "transaction.state.log.num.partitions=4",
			"group.initial.rebalance.delay.ms=0",
			"group.consumer.min.session.timeout.ms=6000", "group.consumer.session.timeout.ms=6000",
			"group.consumer.min.heartbeat.interval.ms=500", "group.consumer.heartbeat.interval.ms=500",
		},
	})
	return n
}

// start does not wait, since a broker may need others to get ready. Each run has its own back end and shard count.
func (n *node) start(dice *rand.Rand) {
	shards, epoll := 1+dice.IntN(2), dice.IntN(3) == 0
	if n.reap(); n.up {
		return
	}
	n.broker.Shards, n.broker.IO = shards, harness.Uring
	if epoll || uring.Probe() != nil {
		n.broker.IO = harness.Epoll
	}
	n.up, n.failedAtStart = true, n.disk.FailedFlushes()
	n.broker.Launch()
}

func (n *node) hadFailedFlush() bool { return n.disk.FailedFlushes() > n.failedAtStart }

// reap checks that a broker exits by itself if a flush has failed, and for no other reason.
func (n *node) reap() {
	if !n.up {
		return
	}
	switch running := n.broker.Running(); {
	case n.hadFailedFlush():
		n.broker.Signal(syscall.SIGCONT)
		if code := n.awaitExit(); code != 1 {
			n.t.Fatalf("%s exited with code %d after a failed flush", n, code)
		}
	case !running:
		n.t.Fatalf("%s exited by itself with code %d", n, n.awaitExit())
	}
}

func (n *node) awaitExit() int {
	code := n.broker.AwaitExit()
	n.up = false
	if line := damageReport.FindString(n.broker.Stderr()); line != "" {
		n.t.Errorf("%s reported damage: %s", n, line)
	}
	return code
}

// signal sends a signal, and reports whether the broker was there to get it.
func (n *node) signal(sig syscall.Signal) bool {
	if n.reap(); n.up {
		n.broker.Signal(sig)
	}
	return n.up
}

// stop expects a clean exit, whatever state the network and the other nodes are in.
func (n *node) stop() {
	n.signal(syscall.SIGCONT)
	if wasReady := n.broker.Ready(); n.signal(syscall.SIGTERM) {
		if code := n.awaitExit(); code != 0 && wasReady && !n.hadFailedFlush() {
			n.t.Fatalf("%s exited with code %d after SIGTERM", n, code)
		}
	}
}
