package cluster

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
)

// Growth is a request for more partitions, and its outcome.
type Growth struct {
	Topic string
	// Partitions is the new total. Replicas is nil, or has those of each new partition.
	Partitions int32
	Replicas   [][]int32
	// A request that already has a Refusal is skipped.
	Refusal *Refusal
}

// AwaitGrow adds the partitions that it does not refuse, each request for another topic, or with dryRun only checks them.
// When it returns, every shard can serve them.
func (c *Controller) AwaitGrow(f *reactor.Flow, requests []Growth, dryRun bool) {
	var commands [][]byte
	added := 0
	for i := range requests {
		g := &requests[i]
		t := c.state.byName[g.Topic]
		if len(requests) > maxChanges {
			g.Refusal = Refuse(kerr.PolicyViolation, "One request may add partitions to at most %d topics.", maxChanges)
		}
		if g.Refusal = cmp.Or(g.Refusal, c.checkGrowth(g, t, added)); g.Refusal == nil {
			grown := *t
			grown.Partitions, added = g.Partitions, added+int(g.Partitions-t.Partitions)
			c.deal(&grown, t.Partitions, len(c.Image().Placement(t, 0).target), g.Replicas)
			commands = append(commands, placedCommand(commandChange, &grown, t.Partitions))
		}
		f.AwaitTurn()
	}
	if !dryRun {
		c.awaitChange(f, commands...)
	}
	for i := range requests {
		requests[i].Refusal = c.outcome(requests[i].Refusal)
	}
}

func (c *Controller) checkGrowth(g *Growth, t *Topic, added int) *Refusal {
	switch {
	case t == nil:
		return UnknownTopic(g.Topic)
	case g.Partitions <= t.Partitions:
		return Refuse(kerr.InvalidPartitions, "Topic %s has %d partitions; %d would not be an increase.", t.Name, t.Partitions, g.Partitions)
	case g.Replicas != nil && len(g.Replicas) != int(g.Partitions-t.Partitions):
		return Refuse(kerr.InvalidReplicaAssignment, "There are %d assignments for %d new partitions.", len(g.Replicas), g.Partitions-t.Partitions)
	case t.Internal():
		return Refuse(kerr.InvalidRequest, "More partitions of %s would part every group or transactional id from its records.", t.Name)
	}
	for i, replicas := range g.Replicas {
		a := Assignment{t.Partitions + int32(i), replicas}
		if refusal := cmp.Or(c.checkReplicas(a), checkCount(a, len(c.Image().Placement(t, 0).target))); refusal != nil {
			return refusal
		}
	}
	return c.checkRoom(added, g.Partitions-t.Partitions)
}
