package cluster

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"go.uber.org/zap"

	"pandad/reactor"
	"pandad/replica"
)

// A cluster is founded by the first of its seeds, and only when all of them say that they have none. So a seed that has
// lost its disk joins, or waits. Every other broker joins through a seed that is a member.

// Membership is how a broker finds its cluster, and is found.
type Membership struct {
	Contact
	// Seeds are peer addresses. Without any, the broker is alone.
	Seeds []string
}

// identity is what a data directory knows of its place, as JSON. Cluster is zero until it has one.
type identity struct {
	Directory, Cluster ID
	Broker             int32
	Since              uint32
	// Founder says that it is for this broker to write the first roster, which then waits for Awaited brokers.
	Founder bool
	Awaited int32
}

const (
	seedPause = 200 * time.Millisecond
	// complaintPause is the time between two lines about the same wait.
	complaintPause = 5 * time.Second
)

func (c *Controller) clustered() bool { return len(c.membership.Seeds) > 0 }

// awaitReadIdentity gives the broker its id, if it has had one.
func (c *Controller) awaitReadIdentity(f *reactor.Flow) (stored identity, err error) {
	data, err := c.node.Store.AwaitIdentity(f)
	if err == nil && data != nil {
		err = json.Unmarshal(data, &stored)
	}
	switch settings := c.node.Settings; {
	case c.clustered() && settings.NodeID > maxBrokerID:
		err = fmt.Errorf("node.id is %d, but a cluster's may be %d at most", settings.NodeID, maxBrokerID)
	case err != nil || stored.Cluster == (ID{}):
	case !c.clustered():
		err = fmt.Errorf("it belongs to broker %d of the cluster %s: pass --seeds", stored.Broker, formatID(stored.Cluster))
	case settings.Given("node.id") && settings.NodeID != stored.Broker:
		err = fmt.Errorf("it belongs to broker %d, but node.id is %d: leave node.id out", stored.Broker, settings.NodeID)
	default:
		settings.NodeID = stored.Broker
	}
	return stored, err
}

func (c *Controller) awaitAssume(f *reactor.Flow, next identity) error {
	if err := c.node.Store.AwaitSetIdentity(f, encode(&next)); err != nil {
		return err
	}
	c.assume(next)
	return nil
}

func (c *Controller) assume(stored identity) {
	if c.identity = stored; stored.Cluster != (ID{}) {
		c.node.Settings.NodeID = stored.Broker
	}
	c.self = Broker{ID: c.node.Settings.NodeID, Since: stored.Since, Directory: stored.Directory, Contact: c.membership.Contact}
}

// awaitIdentity returns once the broker knows its cluster and its id.
func (c *Controller) awaitIdentity(f *reactor.Flow, stored identity) error {
	switch c.assume(stored); {
	case stored.Cluster != (ID{}):
		return nil
	case c.state.roster != nil:
		return errors.New("the file identity is missing, though the metadata is a cluster's: restore it, or empty the directory to copy all from the other brokers")
	case !c.clustered():
		return c.state.checkNodeID()
	case stored.Directory == (ID{}):
		if err := c.awaitAssume(f, identity{Directory: c.newID()}); err != nil {
			return err
		}
	}
	if c.state.clusterID != (ID{}) {
		return c.awaitGrow(f)
	}
	for complainAt := c.node.Shard.Now() + time.Second; c.identity.Cluster == (ID{}); {
		waiting, err := c.awaitSeeds(f)
		if err != nil {
			return err
		}
		if now := c.node.Shard.Now(); waiting != "" && now >= complainAt {
			complainAt = now + complaintPause
			c.node.Shard.Log.Warn("waiting to found or join a cluster", zap.String("reason", waiting))
		}
		if waiting != "" {
			f.AwaitDelay(seedPause / 4)
		}
	}
	return nil
}

// awaitGrow makes a lone broker with data the first of a cluster, unless a seed has another.
func (c *Controller) awaitGrow(f *reactor.Flow) error {
	if err := c.state.checkNodeID(); err != nil {
		return err
	}
	c.identity.Cluster = c.state.clusterID // so that no seed founds one meanwhile
	for _, seed := range c.membership.Seeds {
		if a := c.awaitAsk(f, seed, &question{Kind: askStatus}); a.Cluster != (ID{}) && a.Cluster != c.state.clusterID {
			return fmt.Errorf("it has the topics of the cluster %s, but the seed %s belongs to %s: only an empty directory can join",
				formatID(c.state.clusterID), seed, formatID(a.Cluster))
		}
	}
	return c.awaitAssume(f, identity{Directory: c.identity.Directory, Cluster: c.state.clusterID, Broker: c.self.ID, Founder: true})
}

// awaitSeeds asks each seed once. It founds or joins if it can, and otherwise says what it is waiting for.
func (c *Controller) awaitSeeds(f *reactor.Flow) (waiting string, err error) {
	seeds := c.membership.Seeds
	var first bool
	var directories []ID
	for i, seed := range seeds {
		a := c.awaitAsk(f, seed, &question{Kind: askStatus})
		if a.Cluster != (ID{}) {
			if a = c.awaitJoin(f, seed); a.Final {
				return "", fmt.Errorf("the seed %s refuses this broker: %.300s", seed, a.Refusal)
			} else if a.Refusal == "" {
				return "", c.awaitAssume(f, identity{Directory: c.identity.Directory, Cluster: a.Cluster, Broker: a.Broker.ID, Since: a.Broker.Since})
			}
		}
		switch {
		case a.Refusal != "":
			waiting = fmt.Sprintf("the seed %s: %.300s", seed, a.Refusal)
		case !slices.Equal(a.Seeds, seeds):
			waiting = fmt.Sprintf("the seed %s has other --seeds: %.300q", seed, a.Seeds)
		case !slices.Contains(directories, a.Broker.Directory):
			directories = append(directories, a.Broker.Directory)
		}
		first = first || i == 0 && a.Broker.Directory == c.identity.Directory
	}
	switch {
	case waiting != "":
		return waiting, nil
	case !first:
		return "the seed " + seeds[0] + " has not founded it yet", nil
	case len(directories) == 1:
		return "", errors.New("--seeds names only this broker, which could not tell a new cluster from a lost disk: name the first brokers, three if there are")
	}
	return "", c.awaitAssume(f, identity{Directory: c.identity.Directory, Cluster: c.newID(), Broker: c.self.ID, Founder: true, Awaited: int32(len(directories))})
}

func (c *Controller) awaitJoin(f *reactor.Flow, seed string) answer {
	if !c.node.Settings.Given("node.id") {
		defer func(id int32) { c.self.ID = id }(c.self.ID)
		c.self.ID = -1
	}
	return c.awaitAsk(f, seed, &question{Kind: askJoin})
}

// foundingCommands returns what the metadata of a new or growing cluster still lacks.
func (c *Controller) foundingCommands() (commands [][]byte) {
	if c.clustered() && !c.identity.Founder {
		return nil
	}
	if id := c.identity.Cluster; c.state.clusterID == (ID{}) {
		if !c.clustered() {
			id = c.newID()
		}
		commands = append(commands, idCommand(commandFound, id))
	}
	if c.clustered() && c.state.roster == nil {
		first := c.loneRoster()
		first.awaited = c.identity.Awaited
		commands = append(commands, first.command())
	}
	return commands
}

func (c *Controller) loneRoster() *roster {
	return &roster{founder: c.self.ID, nextID: c.self.ID + 1, brokers: []*Broker{new(c.self)}, quorum: newPlacement(c.self.first())}
}

// awaitAdmit gives a new data directory its place: that of the broker at its address, whose disk it replaces, or a new one.
// joining has the id -1 unless it wants a certain one.
func (c *Controller) awaitAdmit(f *reactor.Flow, joining *Broker) answer {
	if c.state.roster == nil || c.turn.token == 0 {
		return refusal("%s", noMajority.Message)
	}
	r, b := c.state.roster.next(), Broker{ID: joining.ID, Directory: joining.Directory, Contact: joining.Contact}
	find := func(match func(*Broker) bool) *Broker {
		if at := slices.IndexFunc(r.brokers, match); at >= 0 {
			return r.brokers[at]
		}
		return nil
	}
	if known := find(func(other *Broker) bool { return other.Directory == b.Directory }); known != nil {
		return answer{Cluster: c.identity.Cluster, Broker: *known}
	}
	replaced := find(func(other *Broker) bool { return other.ID == b.ID || b.ID < 0 && other.PeerAddress == b.PeerAddress })
	switch {
	case replaced != nil && c.node.Map().Alive(replaced.ID):
		return refusal("broker %d is alive, and has this id or address", replaced.ID)
	case replaced != nil && replaced.PeerAddress != b.PeerAddress:
		return answer{Final: true, Refusal: fmt.Sprintf("node.id %d is that of the broker at %s", b.ID, replaced.PeerAddress)}
	case replaced != nil:
		b.ID, b.Draining = replaced.ID, replaced.Draining
	case len(r.brokers) >= maxBrokers:
		return answer{Final: true, Refusal: fmt.Sprintf("a cluster has at most %d brokers", maxBrokers)}
	case b.ID < 0:
		b.ID = r.nextID
	}
	b.Since = r.version
	r.put(&b)
	r.elect()
	dealer := newDealer(r.staying())
	if why := c.awaitReplace(f, r, func(t *Topic, index int32, p *Placement) *Placement {
		if brokers := brokersOf(p.target); t.Internal() && len(brokers) < min(usualReplicas, len(dealer.brokers)) {
			return r.retarget(p, r.fill(brokers, dealer.candidates(int64(index)), usualReplicas))
		} else if slices.Contains(brokers, b.ID) {
			return r.retarget(p, brokers)
		}
		return p
	}); why != nil {
		return refusal("%s", why.Message)
	}
	c.node.Shard.Log.Info("a broker has joined", zap.Int32("broker", b.ID), zap.String("address", b.PeerAddress), zap.Bool("replaces a disk", replaced != nil))
	return answer{Cluster: c.identity.Cluster, Broker: b}
}

// followQuorum keeps the metadata's replica on the course that the metadata itself sets.
func (c *Controller) followQuorum() {
	switch r := c.state.roster; {
	case r != nil && !r.quorum.sole():
		c.replica.Follow(c.self.first(), &r.quorum.plan)
	case c.clustered() && !c.identity.Founder:
		c.replica.Follow(c.self.first(), &replica.Plan{Voters: []replica.ID{c.self.first()}})
	}
}
