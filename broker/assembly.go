package broker

import (
	"cmp"
	"crypto/tls"
	"math"
	"net/netip"
	"time"

	"pandad/net/auth"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/group"
	"pandad/net/admin/status"
	"pandad/net/conn"
	"pandad/net/kafka"
	"pandad/net/rpc"
	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
	"pandad/storage"
	"pandad/txn"
)

// A stop waits this long for clients to take their replies, and then this long for the last flushes.
const (
	clientPatience = 3 * time.Second
	diskPatience   = 7 * time.Second
)

// Plan is everything about a broker that does not depend on its back end.
type Plan struct {
	Settings settings.Broker
	Tuning   storage.Tuning
	// Memory is each shard's budget in bytes.
	Memory      int
	QueueLength int
	// Connections bounds those of all shards, besides max.connections. Zero sets no further bound.
	Connections int
	// Listeners starts with the one that has no name.
	Listeners []Listener
	// Seeds makes the broker part of a cluster, whose other brokers reach PeerListener at PeerAddress.
	Seeds             []string
	Rack, PeerAddress string
	PeerListener      reactor.FD
	PeerTLS           *rpc.TLS
	// Insecure serves without login though there are users or ACLs.
	Insecure bool
	// Registry may be nil.
	Registry partition.Registry
	// Published, unless it is nil, is given each new image on the first shard. It must not block.
	Published func(*cluster.Image)
	// Ready is called once the broker serves, and Stopped once, when its reactors are about to stop: with nil after
	// Drain, or else with the cause. Both run on the first shard and must not block.
	Ready   func()
	Stopped func(error)
}

// Listener is a port for Kafka clients, who are told Host and Port. TLS and Verifier may be nil.
type Listener struct {
	FD         reactor.FD
	Name, Host string
	Port       int32
	TLS        *tls.Config
	Verifier   *auth.Verifier
}

// Assembly is a broker's parts, wired to reactors that somebody else turns: Start's threads, or a simulation.
type Assembly struct {
	Shards []*shard.Shard

	plan         Plan
	nodes        []*cluster.Node
	groups       []*group.Service
	transactions []*txn.Service
	servers      []*conn.Server
	protocols    []*kafka.Server
	peers        []*rpc.Server
	// The first shard alone uses the rest.
	life                       *reactor.Flow
	doorman                    *conn.Doorman
	serving, draining, stopped bool
}

// Assemble wires a broker to reactors, none of which has turned yet. It starts when they do.
func Assemble(plan Plan, reactors []*reactor.Reactor) *Assembly {
	a := &Assembly{Shards: shard.Connect(reactors, plan.Memory, plan.QueueLength), plan: plan}
	config := &a.plan.Settings
	membership := cluster.Membership{Host: plan.Listeners[0].Host, Port: plan.Listeners[0].Port, PeerAddress: plan.PeerAddress, Rack: plan.Rack, Seeds: plan.Seeds}
	for _, l := range plan.Listeners[1:] {
		membership.Listeners = append(membership.Listeners, cluster.Endpoint{Listener: l.Name, Host: l.Host, Port: l.Port})
	}
	a.nodes = cluster.NewNodes(a.Shards, config, plan.Tuning, membership, func(on *shard.Shard, err error) {
		on.Send(0, shard.MessageFunc(func() { a.stop(err) }), 0)
	})
	connections := min(config.MaxConnections, cmp.Or(plan.Connections, math.MaxInt32))
	limits := conn.Limits{
		Connections: (connections + len(reactors) - 1) / len(reactors), FrameBytes: config.MaxRequestBytes,
		Idle: config.ConnectionMaxIdle, Login: config.LoginTimeout,
	}
	if len(plan.Seeds) > 0 {
		a.peers = rpc.NewServers(a.nodes, plan.PeerTLS)
	}
	a.groups, a.transactions = group.NewServices(a.nodes), txn.NewServices(a.nodes)
	a.protocols = kafka.NewServers(a.nodes, a.groups, a.transactions)
	for _, node := range a.nodes {
		node.SetRegistry(plan.Registry)
		a.servers = append(a.servers, conn.NewServer(node.Shard, limits))
	}
	if first := a.nodes[0]; plan.Published != nil {
		first.Observe(func([]*cluster.Topic) { plan.Published(first.Image()) }, func(cluster.ID) {})
	}
	// A flow must be made on the thread that will run it.
	reactors[0].Defer(reactor.TaskFunc(func() { a.life = a.Shards[0].Control.Go(a.live) }))
	return a
}

func (a *Assembly) live(f *reactor.Flow) {
	first := a.Shards[0]
	if a.peers != nil {
		a.peers[0].Listen(a.plan.PeerListener, a.adoptInside)
	}
	if err := cluster.AwaitStart(f, a.nodes); err != nil {
		a.stop(err)
		return
	}
	if policy := a.nodes[0].Image().Access; policy.Stored() && !a.plan.Settings.LoginOn && !a.plan.Insecure {
		a.stop(errUnguarded)
		return
	}
	_ = first.AwaitAll(f, func(on *shard.Shard, _ *reactor.Flow) error {
		a.groups[on.ID].Start()
		a.transactions[on.ID].Start()
		return nil
	})
	a.listen()
	a.serving = true
	a.plan.Ready()
	for !a.draining {
		f.AwaitWake()
	}

	a.nodes[0].AwaitHandOver(f)
	a.doorman.Stop()
	// Everything acknowledged is durable, so giving up on a stuck disk loses nothing.
	first.Arm(&reactor.Timer{Task: reactor.TaskFunc(func() { a.stop(nil) })}, clientPatience+diskPatience)
	_ = first.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		a.servers[on.ID].AwaitDrained(f, clientPatience)
		return nil
	})
	_ = first.AwaitAll(f, func(on *shard.Shard, f *reactor.Flow) error {
		a.groups[on.ID].Stop()
		a.transactions[on.ID].Stop()
		a.nodes[on.ID].Replicas.Stop()
		a.nodes[on.ID].Store.AwaitDrained(f)
		return nil
	})
	a.stop(nil)
}

func (a *Assembly) listen() {
	var doors []conn.Door
	for _, l := range a.plan.Listeners {
		listener := &kafka.Listener{Name: l.Name, Verifier: l.Verifier}
		doors = append(doors, conn.Door{FD: l.FD, TLS: l.TLS, Open: func(c *conn.Conn) conn.Protocol { return a.protocols[c.Shard().ID].Open(c, listener) }})
	}
	a.doorman = conn.Listen(doors, a.servers, conn.Admission{
		PerSecond: a.plan.Settings.ConnectionRate, Most: a.plan.Settings.ConnectionsFrom,
		Rate: func(from netip.Addr) (float64, bool) { return a.nodes[0].Image().Access.Quotas.Connections(from) },
	})
}

var insideListener = &kafka.Listener{Name: cluster.InsideListener}

// AdoptInside takes a connection from one of the broker's own services. It runs on the first shard.
func (a *Assembly) AdoptInside(fd reactor.FD) { a.adoptInside(conn.Socket{FD: fd}, netip.Addr{}) }

func (a *Assembly) adoptInside(socket conn.Socket, from netip.Addr) {
	first := a.Shards[0]
	if !a.serving {
		first.Backend().CloseSocket(socket.FD)
		return
	}
	id := first.Random().IntN(len(a.servers))
	first.Send(id, shard.MessageFunc(func() {
		a.servers[id].Adopt(conn.Arrival{Socket: socket, Address: from, Open: func(c *conn.Conn) conn.Protocol { return a.protocols[id].Open(c, insideListener) }})
	}), 0)
}

// Drain begins a clean stop: leadership goes to other brokers, then no new requests, replies to those in progress,
// and a last flush. It runs on the first shard.
func (a *Assembly) Drain() {
	if a.draining = true; !a.serving && a.peers != nil { // it may be waiting for other brokers
		a.stop(nil)
	}
	if a.life != nil {
		a.life.Wake()
		a.Shards[0].Wake()
	}
}

// Move takes a partition to the shard to, as the broker does by itself under lasting imbalance.
// It runs on the first shard, once the broker is ready.
func (a *Assembly) Move(topic cluster.ID, partition int32, to int) {
	a.nodes[0].Move(topic, partition, to)
	a.Shards[0].Wake()
}

// NodeID returns the broker's id, once it is ready.
func (a *Assembly) NodeID() int32 { return a.plan.Settings.NodeID }

// Recover gives up on lost brokers, and calls done with the outcome. Both run on the first shard, once the broker is ready.
func (a *Assembly) Recover(order status.Recovery, done func(error)) {
	a.Shards[0].Control.Go(func(f *reactor.Flow) { done(a.nodes[0].AwaitRecover(f, order.ClusterID, order.Lost)) })
	a.Shards[0].Wake()
}

func (a *Assembly) stop(cause error) {
	if !a.stopped {
		a.stopped = true
		a.plan.Stopped(cause)
		for _, s := range a.Shards {
			s.Stop()
		}
	}
}
