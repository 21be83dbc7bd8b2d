package group

import (
	"slices"
	"time"

	"pandad/cluster/access"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
)

// firstEpoch is that of a new group and of its empty assignment. A member's 0 asks to join.
const firstEpoch = 1

// consumerGroup is a group of KIP-848, whose assignments the coordinator makes.
type consumerGroup struct {
	epoch       groupEpoch
	targetEpoch targetEpoch
	recorded    kindSet
	members     table[string, *consumer]
	expressions table[string, *expression]

	// The rest follows from the records above.
	static        map[string]*consumer
	subscriptions table[string, *subscription]
	// topics counts the subscriptions and expressions that have each, and owners the members that hold each partition.
	topics    tally
	owners    map[topicPartition]int32
	assignors tally
	support   support

	// hashedAt and matchedAt are the versions of the metadata that epoch.topics and the expressions were checked against.
	hashedAt, matchedAt int64
	// subscriber is the last caller with an expression. As in Kafka, they match only what it may describe.
	subscriber *access.Caller
	matchedFor struct {
		principal string
		until     time.Duration
	}
	// assigning and matching say that such work is away from the shard.
	assigning, matching bool
	setback             setback
}

// kindSet is the kinds of record that exist for a group or a member.
type kindSet uint32

func (s *kindSet) set(k kind, exists bool) {
	if *s &^= 1 << k; exists {
		*s |= 1 << k
	}
}

func (s kindSet) has(k kind) bool { return s&(1<<k) != 0 }

// consumer is a member of a consumer group.
type consumer struct {
	id string
	profile
	target target
	progress
	recorded     kindSet
	subscription *subscription
	weight       int
	// unplaced has subscribed to something since the last targets.
	unplaced bool

	// Each timer removes the member. rejoin waits for it to give up partitions or, if it is classic, to join.
	session, rejoin, sync timer
}

// subscription is shared by the members that have the same one, so that work and memory follow the distinct ones.
type subscription struct {
	key     string
	topics  []string
	regex   string
	members int
}

// expression is a regular expression that is subscribed to, or whose matches are still recorded.
type expression struct {
	// matches is nil until they are known.
	matches       *matches
	subscriptions int
	// refusal says why the latest matches could not be kept.
	refusal *Refusal
}

var (
	noProfile  = profile{rebalanceTimeout: -1}
	noProgress = progress{previousEpoch: -1}
)

func (p *profile) classic() bool { return len(p.protocols) > 0 }

func (p *profile) equal(other *profile) bool {
	return sameText(p.instanceID, other.instanceID) && sameText(p.rackID, other.rackID) && sameText(p.assignor, other.assignor) &&
		p.clientID == other.clientID && p.clientHost == other.clientHost && slices.Equal(p.topics, other.topics) && p.regex == other.regex &&
		p.rebalanceTimeout == other.rebalanceTimeout && p.sessionTimeout == other.sessionTimeout && sameProtocols(p.protocols, other.protocols)
}

// weight leaves out the subscription and the partitions.
func (p *profile) weight(groupID, memberID string) int {
	const records = 3
	return memberBytes + records*(len(groupID)+len(memberID)) + len(orEmpty(p.instanceID)) + len(orEmpty(p.rackID)) + len(p.clientID) +
		protocolsWeight(p.protocols)
}

func (p *profile) subscriptionKey() string {
	return string(appendNames(kbin.AppendCompactString(nil, p.regex), p.topics))
}

func subscriptionWeight(key string, topics []string) int { return 2*len(key) + namesBytes(topics) }

// or returns what v points to, if it is not a tombstone.
func or[T any](v value, otherwise T) T {
	if given, ok := any(v).(*T); ok {
		return *given
	}
	return otherwise
}

func (c *coordinator) applyConsumer(g *group, k key, v value) {
	if g.consumer == nil {
		g.consumer = &consumerGroup{
			epoch: groupEpoch{epoch: firstEpoch}, targetEpoch: targetEpoch{epoch: firstEpoch},
			static: map[string]*consumer{}, owners: map[topicPartition]int32{},
		}
	}
	cg := g.consumer
	switch k.kind {
	case kindEpoch:
		cg.epoch = or(v, groupEpoch{epoch: firstEpoch})
		cg.recorded.set(k.kind, v != nil)
	case kindTargetEpoch:
		cg.targetEpoch = or(v, targetEpoch{epoch: firstEpoch})
		cg.recorded.set(k.kind, v != nil)
	case kindMatches:
		found, _ := v.(*matches)
		cg.changeExpression(k.name, func(e *expression) {
			c.countMatches(cg, e.matches, -1)
			c.countMatches(cg, found, 1)
			e.matches = found
		})
	default:
		c.applyMember(g, k, v)
	}
	if cg.recorded == 0 && cg.members.len() == 0 && cg.expressions.len() == 0 {
		g.consumer = nil
	}
}

func (c *coordinator) applyMember(g *group, k key, v value) {
	cg := g.consumer
	m := cg.members.get(k.name)
	if m == nil {
		m = &consumer{id: k.name, profile: noProfile, progress: noProgress}
		m.session.fire = func() { c.expel(g, m, "its session has expired") }
		m.rejoin.fire = func() { c.expel(g, m, "it has not kept up with a rebalance") }
		m.sync.fire = m.rejoin.fire
		cg.members.put(m.id, m)
	}
	switch k.kind {
	case kindProfile:
		c.withdraw(cg, m)
		if m.profile = or(v, noProfile); v != nil {
			c.enrol(cg, m)
		}
	case kindTarget:
		m.target = or(v, target{})
	case kindProgress:
		cg.countOwner(m, -1)
		m.progress = or(v, noProgress)
		cg.countOwner(m, 1)
	}
	if m.recorded.set(k.kind, v != nil); m.recorded != 0 {
		c.weigh(&m.weight, m.profile.weight(g.id, m.id)+partitionBytes*(len(m.target.partitions)+len(m.assigned)+len(m.revoking)))
		return
	}
	c.weigh(&m.weight, 0)
	c.disarm(&m.session, &m.rejoin, &m.sync)
	cg.members.remove(m.id)
}

func (cg *consumerGroup) countOwner(m *consumer, amount int32) {
	for _, set := range []partitions{m.assigned, m.revoking} {
		for _, h := range set {
			if cg.owners[h.topicPartition] += amount; cg.owners[h.topicPartition] == 0 {
				delete(cg.owners, h.topicPartition)
			}
		}
	}
}

// enrol adds m's profile to what the group derives from them all.
func (c *coordinator) enrol(cg *consumerGroup, m *consumer) {
	key := m.subscriptionKey()
	if m.subscription = cg.subscriptions.get(key); m.subscription == nil {
		m.subscription = &subscription{key: key, topics: m.topics, regex: m.regex}
		cg.subscriptions.put(key, m.subscription)
		c.countSubscription(cg, m.subscription, 1)
	}
	m.topics, m.regex = m.subscription.topics, m.subscription.regex
	cg.countProfile(m, 1)
	if m.instanceID != nil {
		cg.static[*m.instanceID] = m
	}
}

// withdraw undoes enrol.
func (c *coordinator) withdraw(cg *consumerGroup, m *consumer) {
	if m.subscription == nil {
		return
	}
	if cg.countProfile(m, -1); m.subscription.members == 0 {
		cg.subscriptions.remove(m.subscription.key)
		c.countSubscription(cg, m.subscription, -1)
	}
	if m.subscription = nil; m.instanceID != nil && cg.static[*m.instanceID] == m {
		delete(cg.static, *m.instanceID)
	}
}

func (cg *consumerGroup) countProfile(m *consumer, amount int) {
	m.subscription.members += amount
	cg.support.add(m.protocols, amount)
	if m.assignor != nil {
		cg.assignors.add(*m.assignor, amount)
	}
}

func (c *coordinator) countSubscription(cg *consumerGroup, s *subscription, amount int) {
	c.bytes += amount * subscriptionWeight(s.key, s.topics)
	for _, topic := range s.topics {
		cg.topics.add(topic, amount)
	}
	if s.regex != "" {
		cg.changeExpression(s.regex, func(e *expression) { e.subscriptions += amount })
	}
}

func (c *coordinator) countMatches(cg *consumerGroup, found *matches, amount int) {
	if found != nil {
		c.bytes += amount * namesBytes(found.topics)
		for _, topic := range found.topics {
			cg.topics.add(topic, amount)
		}
	}
}

func (cg *consumerGroup) changeExpression(regex string, change func(*expression)) {
	e := cg.expressions.get(regex)
	if e == nil {
		e = new(expression)
		cg.expressions.put(regex, e)
	}
	if change(e); e.subscriptions == 0 && e.matches == nil {
		cg.expressions.remove(regex)
	}
}

// matched returns the topics that regex is known to match.
func (cg *consumerGroup) matched(regex string) []string {
	if e := cg.expressions.get(regex); e != nil && e.matches != nil {
		return e.matches.topics
	}
	return nil
}

// member returns the one of a consumer group that a request is from.
func (g *group) member(id string, instanceID *string) (*consumer, *Refusal) {
	m := g.consumer.members.get(id)
	switch {
	case instanceID != nil && g.consumer.static[*instanceID] == nil:
		return nil, cluster.Refuse(kerr.UnknownMemberID, "Group %.100q has no instance %.100q.", g.id, *instanceID)
	case instanceID != nil && g.consumer.static[*instanceID] != m:
		return nil, cluster.Refuse(kerr.FencedInstanceID, "Instance %.100q is no longer member %.100q.", *instanceID, id)
	case m == nil:
		return nil, cluster.Refuse(kerr.UnknownMemberID, "Group %.100q has no member %.100q.", g.id, id)
	}
	return m, nil
}

func (cg *consumerGroup) state() string {
	switch {
	case cg.members.len() == 0:
		return string(empty)
	case cg.epoch.epoch > cg.targetEpoch.epoch:
		return "Assigning"
	}
	for _, m := range cg.members.all() {
		if !cg.reconciled(m) {
			return "Reconciling"
		}
	}
	return string(stable)
}

func (cg *consumerGroup) reconciled(m *consumer) bool {
	return m.stage == settled && m.epoch == cg.targetEpoch.epoch
}
