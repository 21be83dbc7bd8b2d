package cluster

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/replica"
)

// A change of replicas only sets a placement's target. The partition's leader gets there, and reports when it has.

// retarget returns p on its way to brokers. Each keeps the member that it runs, or gets one that never was.
func (r *roster) retarget(p *Placement, brokers []int32) *Placement {
	target := make([]replica.ID, len(brokers))
	for i, id := range brokers {
		target[i] = cmp.Or(p.memberOn(r.broker(id)), replica.NewID(id, r.version))
	}
	if slices.Equal(target, p.target) {
		return p
	}
	return p.towards(r.version, target)
}

// fill adds candidates to the brokers kept, until there are count.
func (r *roster) fill(kept []int32, candidates []*Broker, count int) (brokers []int32) {
	var chosen []*Broker
	for _, id := range kept {
		chosen = append(chosen, r.broker(id))
	}
	for _, b := range spread(chosen, candidates, count) {
		brokers = append(brokers, b.ID)
	}
	return brokers
}

// placements gathers changes for one command.
type placements struct {
	topics  []*Topic
	changes map[ID][]placed
}

func (ps *placements) add(t *Topic, index int32, p *Placement) {
	if ps.changes == nil {
		ps.changes = map[ID][]placed{}
	}
	if ps.changes[t.ID] == nil {
		ps.topics = append(ps.topics, t)
	}
	ps.changes[t.ID] = append(ps.changes[t.ID], placed{index, p})
}

// command makes the changes, and r the roster, all or none.
func (ps *placements) command(r *roster, more ...[]byte) []byte {
	commands := append([][]byte{r.command()}, more...)
	for _, t := range ps.topics {
		commands = append(commands, placeCommand(t, ps.changes[t.ID]))
	}
	return togetherCommand(commands...)
}

// each visits every partition.
func (m *Image) each(f *reactor.Flow, visit func(*Topic, int32, *Placement)) {
	for _, t := range m.Topics {
		for index := range t.Partitions {
			visit(t, index, m.Placement(t, index))
			if f != nil && index%256 == 0 {
				f.AwaitTurn()
			}
		}
	}
}

// awaitReplace commits r, with the placement that change gives each partition.
func (c *Controller) awaitReplace(f *reactor.Flow, r *roster, change func(*Topic, int32, *Placement) *Placement, more ...[]byte) *Refusal {
	var ps placements
	c.Image().each(f, func(t *Topic, index int32, p *Placement) {
		if next := change(t, index, p); next != p {
			ps.add(t, index, next)
		}
	})
	return c.awaitChange(f, ps.command(r, more...))
}

// Reassignment is a request to move a partition, and its outcome.
type Reassignment struct {
	Topic     string
	Partition int32
	// Replicas is nil to cancel the one under way.
	Replicas []int32
	Refusal  *Refusal
}

// AwaitReassign starts the reassignments that it does not refuse. sameCount forbids changing a replication factor.
func (c *Controller) AwaitReassign(f *reactor.Flow, requests []Reassignment, sameCount bool) {
	image := c.Image()
	r := image.roster.next()
	var ps placements
	for i := range requests {
		q := &requests[i]
		t := image.ByName(q.Topic)
		if f.AwaitTurn(); !t.Has(q.Partition) {
			q.Refusal = Refuse(kerr.UnknownTopicOrPartition, "Unable to find partition %.250s:%d.", q.Topic, q.Partition)
			continue
		}
		p, brokers := image.Placement(t, q.Partition), q.Replicas
		switch {
		case brokers == nil && !p.unsettled:
			q.Refusal = Refuse(kerr.NoReassignmentInProgress, "%s", kerr.NoReassignmentInProgress.Description)
		case brokers == nil:
			brokers = slices.DeleteFunc(brokersOf(p.current), func(id int32) bool { return r.broker(id) == nil })
			q.Refusal = c.checkReplicas(Assignment{q.Partition, brokers})
		default:
			if q.Refusal = c.checkReplicas(Assignment{q.Partition, brokers}); q.Refusal == nil && sameCount && len(brokers) != len(p.target) {
				q.Refusal = Refuse(kerr.InvalidReplicationFactor, "The replication factor is changed from %d to %d.", len(p.target), len(brokers))
			}
		}
		if q.Refusal == nil {
			if next := r.retarget(p, brokers); next != p {
				ps.add(t, q.Partition, next)
			}
		}
	}
	if len(ps.topics) > 0 {
		c.awaitChange(f, ps.command(r))
	}
	for i := range requests {
		requests[i].Refusal = c.outcome(requests[i].Refusal)
	}
}

// AwaitDecommission starts moving all replicas off a broker, which is removed once it has none.
func (c *Controller) AwaitDecommission(f *reactor.Flow, id int32) *Refusal {
	r := c.Image().roster.next()
	if why := c.outcome(nil); why != nil {
		return why
	}
	if r.broker(id) == nil {
		return Refuse(kerr.BrokerIDNotRegistered, "There is no broker %d.", id)
	}
	draining := *r.broker(id)
	draining.Draining = true
	r.put(&draining)
	left := len(r.staying())
	var refusal *Refusal
	if left == 0 {
		return Refuse(kerr.InvalidRequest, "Broker %d is the last one.", id)
	}
	c.Image().each(f, func(t *Topic, index int32, p *Placement) {
		if len(p.target) > left && !t.Internal() {
			refusal = Refuse(kerr.InvalidReplicationFactor, "The topic %s has %d replicas, and only %d brokers would be left. Add a broker, or lower its replication factor.",
				t.Name, len(p.target), left)
		}
	})
	if refusal != nil {
		return refusal
	}
	r.elect()
	dealer := newDealer(r.staying())
	return c.awaitReplace(f, r, func(t *Topic, index int32, p *Placement) *Placement {
		return r.retarget(p, r.substitute(p, []int32{id}, dealer.candidates(t.slot+int64(index))))
	})
}

// substitute returns the brokers of p's target, with candidates in the place of those leaving, as far as there are any.
func (r *roster) substitute(p *Placement, leaving []int32, candidates []*Broker) []int32 {
	brokers := brokersOf(p.target)
	kept := without(brokers, leaving)
	filled := r.fill(kept, candidates, len(brokers))
	if len(filled) > len(kept) && slices.Contains(leaving, brokers[0]) { // a newcomer takes the lead too
		return slices.Concat(filled[len(kept):], kept)
	}
	return filled
}
