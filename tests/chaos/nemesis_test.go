package chaos

import (
	"fmt"
	"math/rand/v2"
	"syscall"
	"time"
)

const clock = "15:04:05.000"

// nemesis inflicts faults. What it does depends on the seed alone, though not when each strikes.
type nemesis struct {
	*cluster
	load    *workload
	summary *summary
}

// A fault gets the nodes in a random order.
type fault struct {
	name    string
	targets int // how many of the first nodes to name in the log
	inflict func(n *nemesis, nodes []*node)
}

// A packet filter that works one way soon stops TCP in both. Filtering by port leaves the other side's connections whole.
var dropConnections = fmt.Sprintf("tcp dport %d drop", peerPort)

var faults = []fault{
	{"kill -9", 1, func(n *nemesis, nodes []*node) { n.kill9(nodes[:1]) }},
	{"kill -9 of all", 0, (*nemesis).kill9},
	{"power loss", 1, func(n *nemesis, nodes []*node) { n.losePowerUnderWrites(nodes[:1]) }},
	{"power loss of two", 2, func(n *nemesis, nodes []*node) { n.losePowerUnderWrites(nodes[:2]) }},
	{"power loss of all", 0, (*nemesis).losePowerUnderWrites},
	{"SIGSTOP", 1, func(_ *nemesis, nodes []*node) { nodes[0].signal(syscall.SIGSTOP) }},
	{"SIGTERM", 1, func(_ *nemesis, nodes []*node) { nodes[0].stop() }},
	{"slow flushes", 1, func(n *nemesis, nodes []*node) { nodes[0].slowFlushes(n.upTo(2 * time.Second)) }},
	{"failing flushes", 1, func(_ *nemesis, nodes []*node) { nodes[0].disk.FailFlushes(syscall.EIO) }},

	{"partition of one from its peers", 1, func(_ *nemesis, nodes []*node) { sever(nodes[0], nodes[1:], "drop") }},
	{"partition of one from peers and clients", 1, func(_ *nemesis, nodes []*node) {
		sever(nodes[0], nodes[1:], "drop")
		nodes[0].filter(clientsAddr, "drop")
	}},
	{"partition between two", 2, func(_ *nemesis, nodes []*node) { sever(nodes[0], nodes[1:2], "drop") }},
	{"partition of all", 0, func(_ *nemesis, nodes []*node) {
		sever(nodes[0], nodes[1:], "drop")
		sever(nodes[1], nodes[2:], "drop")
	}},
	{"one-way partition, inbound", 1, func(n *nemesis, nodes []*node) {
		rule := n.pick("drop", dropConnections)
		for _, peer := range nodes[1:] {
			nodes[0].filter(peer.addr, rule)
		}
	}},
	{"one-way partition, outbound", 1, func(n *nemesis, nodes []*node) {
		rule := n.pick("drop", dropConnections)
		for _, peer := range nodes[1:] {
			peer.filter(nodes[0].addr, rule)
		}
	}},
	{"connection resets", 1, func(_ *nemesis, nodes []*node) {
		const rule = "meta l4proto tcp numgen random mod 50 0 reject with tcp reset"
		sever(nodes[0], nodes[1:], rule)
		nodes[0].filter(clientsAddr, rule)
	}},
	{"packet loss", 1, func(_ *nemesis, nodes []*node) { sever(nodes[0], nodes[1:], "numgen random mod 5 0 drop") }},
}

// rampage plays episodes: up to three faults on top of each other, and then the cure of all.
func (n *nemesis) rampage(length time.Duration) {
	var deck []int // so that even a short round has most kinds
	for end := time.Now().Add(length); time.Now().Before(end); {
		for range 1 + n.dice.IntN(3) {
			if len(deck) == 0 {
				deck = n.dice.Perm(len(faults))
			}
			n.inflict(faults[deck[0]])
			deck = deck[1:]
			time.Sleep(n.upTo(3 * time.Second))
			if n.dice.IntN(4) == 0 {
				n.note("start of those that are down")
				n.start()
				time.Sleep(n.upTo(time.Second))
			}
		}
		n.heal()
		// Often enough that a restart does not hide a wedged partition; otherwise the next fault strikes during recovery.
		if n.dice.IntN(3) > 0 {
			n.awaitProgress()
		}
		time.Sleep(n.upTo(time.Second))
	}
}

func (n *nemesis) inflict(f fault) {
	nodes := make([]*node, len(n.nodes))
	for i, j := range n.dice.Perm(len(nodes)) {
		nodes[i] = n.nodes[j]
	}
	n.note(fmt.Sprint(f.name, " ", nodes[:f.targets]))
	n.summary.faults[f.name]++
	f.inflict(n, nodes)
}

func (n *nemesis) heal() {
	n.note("heal")
	for _, node := range n.nodes {
		node.unfilter()
		node.disk.Gate(nil)
		node.disk.FailFlushes(0)
		node.signal(syscall.SIGCONT)
	}
	n.start()
}

func (n *nemesis) awaitProgress() {
	began := time.Now()
	n.load.awaitProgress()
	n.summary.recoveries = append(n.summary.recoveries, time.Since(began))
}

// note logs with the time, to be read beside the brokers' logs.
func (n *nemesis) note(event string) {
	n.t.Log(time.Now().Format(clock), event)
}

func (n *nemesis) upTo(limit time.Duration) time.Duration {
	return time.Duration(1 + n.dice.Int64N(int64(limit)))
}

func (n *nemesis) pick[T any](choices ...T) T { return choices[n.dice.IntN(len(choices))] }

func sever(one *node, others []*node, rule string) {
	for _, other := range others {
		one.filter(other.addr, rule)
		other.filter(one.addr, rule)
	}
}

func (n *node) slowFlushes(limit time.Duration) {
	n.disk.Gate(func(string) { time.Sleep(rand.N(limit)) })
}

func (n *nemesis) kill9(nodes []*node) {
	signalAll(nodes, syscall.SIGKILL)
	awaitAll(nodes)
}

// losePowerUnderWrites first slows the disks, or the loss would seldom find a write unflushed.
func (n *nemesis) losePowerUnderWrites(nodes []*node) {
	const delay = 100 * time.Millisecond
	for _, node := range nodes {
		node.slowFlushes(delay)
	}
	time.Sleep(2 * delay)
	n.losePower(nodes, n.pick(0, 0, 0.5, 0.95))
	for _, node := range nodes {
		node.disk.Gate(nil)
	}
}

// losePower kills first, so that no broker lives to see its disk go.
func (n *nemesis) losePower(nodes []*node, survival float64) {
	signalAll(nodes, syscall.SIGKILL)
	for _, node := range nodes {
		node.disk.PowerOff()
	}
	awaitAll(nodes)
	tears := rand.New(rand.NewPCG(n.dice.Uint64(), 0))
	for _, node := range nodes {
		n.summary.forgotten += node.disk.PowerOn(tears, survival)
	}
}

// signalAll does any waiting first, so that all get the signal at once.
func signalAll(nodes []*node, sig syscall.Signal) {
	for _, node := range nodes {
		node.reap()
	}
	for _, node := range nodes {
		node.broker.Signal(sig)
	}
}

func awaitAll(nodes []*node) {
	for _, node := range nodes {
		if node.up {
			node.awaitExit()
		}
	}
}
