package group

import (
	"cmp"
	"slices"
	"time"

	"pandad/cluster"
	"pandad/group/assign"
)

// maxWorkOnShard bounds the members, plus the topics and partitions times the distinct subscriptions, of an
// assignment that the shard computes itself.
const maxWorkOnShard = 2000

// setbackTime is how long a group whose new targets were refused keeps its old ones before it tries again.
const setbackTime = 10 * time.Second

// setback is why the targets for an epoch could not be written.
type setback struct {
	why   *Refusal
	epoch int32
	until time.Duration
}

// obstacle returns why the group cannot have new targets for now, or nil.
func (c *coordinator) obstacle(cg *consumerGroup) *Refusal {
	if cg.setback.epoch != cg.epoch.epoch || c.shard.Now() >= cg.setback.until {
		return nil
	}
	return cg.setback.why
}

// assignorOf returns the assignor that most members ask for.
func (c *coordinator) assignorOf(g *group) string {
	allowed := c.node.Settings.Group.Assignors
	if favourite := g.consumer.assignors.winner(); slices.Contains(allowed, favourite) {
		return favourite
	}
	return allowed[0]
}

// retarget brings the targets up to the group's epoch if they are due, and then returns what next does.
// If the work leaves the shard, call is parked until it is back, and then answered in that way.
// With a nil call, next goes ahead with the old targets.
func (c *coordinator) retarget(g *group, call *Call, next func() *Refusal) *Refusal {
	cg := g.consumer
	since := time.Duration(c.shard.WallMillis()-cg.targetEpoch.at) * time.Millisecond
	tooSoon := cg.targetEpoch.at != 0 && since >= 0 && since < c.settingsOf(g).ConsumerAssignmentInterval
	if cg.targetEpoch.epoch >= cg.epoch.epoch || cg.assigning || tooSoon || c.obstacle(cg) != nil {
		return next()
	}
	a := c.newAssignment(g)
	finish := func() {
		cg.assigning = false
		if why := c.writeTargets(g, cg, a); why != nil {
			cg.setback = setback{why, a.epoch, c.shard.Now() + setbackTime}
		}
	}
	if c.assignmentWork(cg) <= maxWorkOnShard {
		a.compute()
		finish()
		return next()
	}
	cg.assigning = true
	c.offload(a.compute, func() {
		finish()
		if call := c.unpark(&a.caller); call != nil {
			c.answer(call, next())
		}
	})
	if call == nil {
		return next()
	}
	c.park(call, &a.caller)
	return nil
}

func (c *coordinator) assignmentWork(cg *consumerGroup) int {
	work := cg.members.len()
	for name := range cg.topics.all() {
		if work += cg.subscriptions.len(); work > maxWorkOnShard {
			break
		}
		if t := c.image().ByName(name); t != nil {
			work += cg.subscriptions.len() * int(t.Partitions)
		}
	}
	return work
}

// assignment is one run of an assignor. It shares only immutable data with the group.
type assignment struct {
	epoch    int32
	image    *cluster.Image
	assignor assign.Assignor
	// subscriptions has the topics that each names, and those that it matches.
	subscriptions [][2][]string
	members       []assignee
	caller        *Call
}

type assignee struct {
	id               string
	instanceID       *string
	subscription     int
	previous, target partitions
}

func (c *coordinator) newAssignment(g *group) *assignment {
	cg := g.consumer
	a := &assignment{epoch: cg.epoch.epoch, image: c.image(), assignor: assign.ByName[c.assignorOf(g)]}
	for _, s := range cg.subscriptions.all() {
		a.subscriptions = append(a.subscriptions, [2][]string{s.topics, cg.matched(s.regex)})
	}
	a.members = make([]assignee, 0, cg.members.len())
	for _, m := range cg.members.all() {
		a.members = append(a.members, assignee{
			id: m.id, instanceID: m.instanceID, subscription: cg.subscriptions.positions[m.subscription.key], previous: m.target.partitions,
		})
	}
	return a
}

func (a *assignment) compute() {
	// Static members come first, by their instances, so that a restart does not change their ranges.
	slices.SortFunc(a.members, func(x, y assignee) int {
		if (x.instanceID == nil) == (y.instanceID == nil) {
			return cmp.Compare(*cmp.Or(x.instanceID, &x.id), *cmp.Or(y.instanceID, &y.id))
		}
		if x.instanceID == nil {
			return 1
		}
		return -1
	})
	var topics table[cluster.ID, *cluster.Topic]
	problem := &assign.Group{Subscriptions: make([][]int32, len(a.subscriptions)), Members: make([]assign.Member, len(a.members))}
	for s, lists := range a.subscriptions {
		var numbers []int32
		for _, name := range slices.Concat(lists[:]...) {
			if t := a.image.ByName(name); t != nil {
				topics.put(t.ID, t)
				numbers = append(numbers, int32(topics.positions[t.ID]))
			}
		}
		slices.Sort(numbers)
		problem.Subscriptions[s] = slices.Compact(numbers)
	}
	for _, t := range topics.all() {
		problem.Topics = append(problem.Topics, t.Partitions)
	}
	for i, m := range a.members {
		problem.Members[i].Subscription = m.subscription
		for _, h := range m.previous {
			if number, subscribed := topics.positions[h.topic]; subscribed {
				problem.Members[i].Previous = append(problem.Members[i].Previous, assign.Partition{Topic: int32(number), Index: h.index})
			}
		}
	}
	for i, share := range a.assignor(problem) {
		set := make(partitions, len(share))
		for n, p := range share {
			set[n].topicPartition = topicPartition{topics.rows[p.Topic].key, p.Index}
		}
		a.members[i].target = set.sorted()
	}
}

// writeTargets records an assignment of cg, unless one of its members has gone meanwhile.
func (c *coordinator) writeTargets(g *group, cg *consumerGroup, a *assignment) *Refusal {
	if g.consumer != cg || cg.targetEpoch.epoch >= a.epoch {
		return nil
	}
	var changed []*assignee
	growth := 0
	for i := range a.members {
		given, m := &a.members[i], cg.members.get(a.members[i].id)
		if m == nil {
			return nil
		}
		if slices.Equal(m.target.partitions, given.target) {
			continue
		}
		if why := c.checkRecord(g.key(kindTarget, m.id), &target{given.target}); why != nil {
			return why
		}
		// A partition counts once in a target, and once more when it is held.
		changed, growth = append(changed, given), growth+2*partitionBytes*(len(given.target)-len(m.target.partitions))
	}
	if why := c.checkRoom(g.id, growth); why != nil {
		return why
	}
	for _, given := range changed {
		c.write(g.key(kindTarget, given.id), &target{given.target})
	}
	for _, m := range cg.members.all() {
		m.unplaced = m.unplaced && a.epoch < cg.epoch.epoch
	}
	c.write(g.key(kindTargetEpoch, ""), &targetEpoch{a.epoch, c.shard.WallMillis()})
	return nil
}
