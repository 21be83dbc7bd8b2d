package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/replica"
)

// Network is one shard's way to the other brokers.
type Network interface {
	replica.Network
	// Keep has the shard stay connected to exactly these brokers, by address.
	Keep(peers map[int32]string)
	// Beat sends the shard's Beat now.
	Beat()
	// AwaitAsk puts one question to whoever is at address, on a connection of its own.
	AwaitAsk(f *reactor.Flow, address string, question []byte) (answer []byte, err error)
}

// ErrDecommissioned stops a broker that is no longer part of its cluster.
var ErrDecommissioned = errors.New("this broker was removed from its cluster; empty its data directory before it joins one again")

const (
	askStatus   = "status"
	askJoin     = "join"
	askLink     = "link"
	askClient   = "client"
	askTurn     = "turn"
	askCommit   = "commit"
	askRelease  = "release"
	askQuorum   = "quorum"
	askPosition = "position"
)

// question opens every connection between brokers. It and its answer are JSON.
type question struct {
	Kind string
	// Cluster is zero from a broker that has none yet, and To is the broker that the asker expects.
	Cluster ID `json:",omitzero"`
	To      int32
	From    Broker
	// Sender is for a link, which stays open and carries that shard's messages.
	Sender   Sender   `json:",omitzero"`
	Token    uint64   `json:",omitzero"`
	Commands [][]byte `json:",omitzero"`
}

type answer struct {
	// Refusal is why not. Final says that asking again cannot help, and Gone that the asker is no longer a member.
	Refusal     string `json:",omitzero"`
	Final, Gone bool   `json:",omitzero"`

	Cluster ID       `json:",omitzero"`
	Broker  Broker   `json:",omitzero"`
	Seeds   []string `json:",omitzero"`

	Token, Term, Index uint64  `json:",omitzero"`
	Quorum             *Quorum `json:",omitzero"`
}

func refusal(format string, args ...any) answer { return answer{Refusal: fmt.Sprintf(format, args...)} }

// Sender is a shard of another broker, in one start.
type Sender struct {
	Broker int32
	Shard  int
	// Boot counts the starts of its data directory, and Life tells this start from any other.
	Boot uint32
	Life uint64
}

const maxShards = 256

func encode(message any) []byte {
	data, _ := json.Marshal(message) // plain structs cannot fail
	return data
}

// awaitAsk gives a failure as a refusal.
func (c *Controller) awaitAsk(f *reactor.Flow, address string, q *question) (a answer) {
	q.Cluster, q.From = c.identity.Cluster, c.self
	data, err := c.node.network.AwaitAsk(f, address, encode(q))
	if err == nil {
		err = json.Unmarshal(data, &a)
	}
	if err != nil {
		return refusal("%v", err)
	}
	return a
}

// awaitCall asks a member, which may be this broker.
func (c *Controller) awaitCall(f *reactor.Flow, broker int32, q *question) answer {
	if q.To = broker; broker == c.self.ID {
		q.From = c.self
		return c.awaitServe(f, q)
	}
	if address, known := c.peers[broker]; known {
		return c.awaitAsk(f, address, q)
	}
	return refusal("the address of broker %d is not known", broker)
}

// Sequel is what a connection carries after its answer: a shard's messages, a broker's own Kafka requests, or nothing.
type Sequel struct {
	Link   *Sender
	Client bool
}

// AwaitAnswer answers a question on the first shard.
func (n *Node) AwaitAnswer(f *reactor.Flow, data []byte) (reply []byte, then Sequel) {
	c := n.controller
	var q question
	var a answer
	switch err := json.Unmarshal(data, &q); {
	case err != nil || q.From.ID < -1 || q.From.ID > maxBrokerID+1<<20 || q.Sender.Shard < 0 || q.Sender.Shard >= maxShards || !q.From.sound():
		a = refusal("the question is malformed")
	case c.identity.Directory == (ID{}):
		a = refusal("it is starting")
	case q.Kind == askStatus:
		a = answer{Cluster: c.identity.Cluster, Broker: c.self, Seeds: c.membership.Seeds}
	case !c.running:
		a = refusal("it is starting")
	case q.Kind == askJoin:
		n.AwaitController(f, func(c *Controller, f *reactor.Flow) { a = c.awaitAdmit(f, &q.From) })
	case q.Cluster != c.identity.Cluster:
		a = refusal("it belongs to the cluster %s, not to %s", formatID(c.identity.Cluster), formatID(q.Cluster))
	case c.state.roster.excludes(&q.From):
		a = answer{Refusal: "this broker was removed from the cluster", Gone: true}
	case q.Kind == askClient:
		then.Client = true
	case q.To != c.self.ID || q.From.ID == c.self.ID:
		a = refusal("it is broker %d, not broker %d", c.self.ID, q.To)
	case q.Kind == askLink:
		q.Sender.Broker, then.Link = q.From.ID, &q.Sender
		c.greeted[q.From.ID] = &q.From
		c.connect()
	default:
		a = c.awaitServe(f, &q)
	}
	return encode(&a), then
}

func (c *Contact) sound() bool {
	longest := max(len(c.Host), len(c.PeerAddress), len(c.Rack))
	for _, e := range c.Listeners {
		longest = max(longest, len(e.Listener), len(e.Host))
	}
	return longest <= 300 && len(c.Listeners) <= MaxListeners
}

// excludes reports that b has left, as opposed to having joined after this version. r may be nil.
func (r *roster) excludes(b *Broker) bool {
	if r == nil || r.version < b.Since {
		return false
	}
	known := r.broker(b.ID)
	return known == nil || known.Directory != b.Directory
}

func (c *Controller) awaitServe(f *reactor.Flow, q *question) (a answer) {
	switch q.Kind {
	case askTurn:
		return c.awaitGrant(f, q.From.ID)
	case askCommit:
		return c.awaitCommit(f, q.Token, q.Commands)
	case askRelease:
		c.release(q.Token)
	case askQuorum:
		a.Quorum = c.quorum()
	case askPosition:
		a.Term, a.Index = c.replica.Position()
	default:
		return refusal("the question %.20q is unknown", q.Kind)
	}
	return a
}

// connect tells every shard whom to keep a connection to. What a broker has said of itself beats the roster,
// which may be older.
func (c *Controller) connect() {
	peers := map[int32]string{}
	if r := c.state.roster; r != nil {
		for _, b := range r.brokers {
			peers[b.ID] = b.PeerAddress
		}
	}
	for _, id := range slices.Sorted(maps.Keys(c.greeted)) {
		if b := c.greeted[id]; c.state.roster.excludes(b) {
			delete(c.greeted, id)
		} else {
			peers[id] = b.PeerAddress
		}
	}
	if delete(peers, c.self.ID); !maps.Equal(peers, c.peers) {
		c.peers = peers
		c.node.tellAll(func(n *Node) { n.network.Keep(peers) })
	}
}

// Greeting returns the question that opens this shard's link to a broker.
func (n *Node) Greeting(to int32) []byte {
	c := n.controller // these fields do not change once there are links
	return encode(&question{Kind: askLink, Cluster: c.identity.Cluster, To: to, From: c.self, Sender: n.sender()})
}

// ClientGreeting returns the question that opens a connection for Kafka requests. Any thread may call it once the broker serves.
func (n *Node) ClientGreeting() []byte {
	return encode(&question{Kind: askClient, Cluster: n.controller.identity.Cluster, From: n.controller.self})
}

func (n *Node) sender() Sender {
	return Sender{n.controller.self.ID, n.Shard.ID, n.controller.boot, n.controller.life}
}

// Welcome returns nil if the answer to a Greeting accepts the link.
func (n *Node) Welcome(data []byte) error {
	var a answer
	if json.Unmarshal(data, &a) == nil && a.Gone {
		n.fail(ErrDecommissioned)
	}
	return RefusalIn(data)
}

// RefusalIn returns that of an answer, or nil.
func RefusalIn(data []byte) error {
	var a answer
	if err := json.Unmarshal(data, &a); err != nil || a.Refusal == "" {
		return err
	}
	return fmt.Errorf("%.300s", a.Refusal)
}

// Route returns the shard that takes a message from a link, or -1 if none does.
func (n *Node) Route(message []byte) (int, error) {
	at, err := replica.AddressOf(message)
	if message[0] == replica.KindLead {
		return 0, nil
	}
	if err != nil || at.Topic == metadataKey.Topic {
		return 0, err
	}
	if t := n.image.ByID(at.Topic); t.Has(at.Partition) {
		return t.ShardOf(at.Partition, n.Shard.Count), nil
	}
	return -1, nil
}

// KindTransaction begins a message between a partition and a coordinator. The address of its receiver follows.
const KindTransaction = replica.KindLead + 2

// Send passes such a message, which is borrowed for the call, to another broker, or loses it.
func (n *Node) Send(broker int32, message []byte) { n.network.Send(broker, message, nil) }

// Receive takes a message that Route gave to this shard. An error means that it is malformed.
func (n *Node) Receive(from *Sender, message []byte) error {
	if message[0] == KindTransaction {
		return n.coordinators.Receive(from.Broker, message)
	}
	if message[0] != replica.KindLead {
		return n.Replicas.Receive(from.Broker, from.Shard, message)
	}
	lead, err := replica.ReadLead(message)
	if err == nil && (lead.Partition < 0 || lead.Partition >= MaxPartitions || lead.Leader != from.Broker && lead.Leader != -1) {
		err = errors.New("a leader's announcement is out of range")
	}
	if err == nil {
		n.controller.watch.announce(*from, &lead)
	}
	return err
}

// Published returns how much of the metadata the broker's shards have. It is for the first shard.
func (n *Node) Published() uint64 { return n.controller.published }

// SetPublished takes the Published of another broker.
func (n *Node) SetPublished(from *Sender, index uint64) {
	if w := &n.controller.watch; n.Shard.ID == 0 && from.Shard == 0 && w.published[from.Broker] != index {
		w.published[from.Broker] = index
		n.controller.wakeWatchers()
	}
}

// SetPresence tells all shards of a change in another broker's.
func (n *Node) SetPresence(from Sender, now replica.Presence) {
	n.tellAll(func(n *Node) {
		heard := n.Replicas.Hears(from.Broker)
		if n.Replicas.SetPresence(from.Broker, from.Shard, now); heard != n.Replicas.Hears(from.Broker) {
			n.network.Beat()
		}
		if n.Shard.ID != 0 {
			return
		}
		before := n.controller.watch.alive(from.Broker)
		if n.controller.watch.sight(from, now.Alive); before != n.controller.watch.alive(from.Broker) {
			n.Shard.Log.Info("a broker's liveness changed", zap.Int32("broker", from.Broker), zap.Bool("alive", !before))
		}
	})
}
