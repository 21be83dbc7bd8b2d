package group

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"go.uber.org/zap"

	"pandad/cluster"
)

// group is everything under one id. After a load it is classic or consumer.
//
// It is both only in the midst of a conversion, which writes the new form before it erases the old one. If a crash
// comes between the two, the classic form, which is one record, is whole and wins.
type group struct {
	id       string
	classic  *classicGroup
	consumer *consumerGroup
	offsets  table[string, *topicOffsets]
}

type topicOffsets = table[int32, offset]

func (g *group) key(k kind, name string) key { return key{kind: k, group: g.id, name: name} }

func (g *group) empty() bool {
	if g.classic != nil {
		return g.classic.state == empty
	}
	return g.consumer.members.len() == 0
}

// apply is the one way by which a record takes effect, live or in replay. A record touches only its own part of a
// group, and makes whatever holds that part. So the order of different keys does not matter, and neither does compaction.
func (c *coordinator) apply(k key, v value) {
	g := c.groups.get(k.group)
	if g == nil {
		g = &group{id: k.group}
		c.groups.put(g.id, g)
		c.bytes += groupWeight(g.id)
	}
	switch k.kind {
	case kindOffset:
		committed, _ := v.(*offset)
		c.applyOffset(g, k.name, k.partition, committed)
	case kindClassic:
		recorded, _ := v.(*classicRecord)
		c.applyClassic(g, recorded)
	default:
		c.applyConsumer(g, k, v)
	}
	if g.classic == nil && g.consumer == nil && g.offsets.len() == 0 {
		c.groups.remove(g.id)
		c.bytes -= groupWeight(g.id)
	}
}

func groupWeight(id string) int { return groupBytes + len(id) }

func offsetWeight(groupID, topic, metadata string) int {
	return offsetBytes + len(groupID) + len(topic) + len(metadata)
}

func (c *coordinator) applyOffset(g *group, topic string, index int32, committed *offset) {
	offsets := g.offsets.get(topic)
	if offsets == nil {
		offsets = new(topicOffsets)
		g.offsets.put(topic, offsets)
		c.bytes += topicBytes
	}
	if old := offsets.find(index); old != nil {
		c.bytes -= offsetWeight(g.id, topic, old.metadata)
	}
	if committed != nil {
		offsets.put(index, *committed)
		c.bytes += offsetWeight(g.id, topic, committed.metadata)
	} else if offsets.remove(index); offsets.len() == 0 {
		g.offsets.remove(topic)
		c.bytes -= topicBytes
	}
}

// stored returns the offset that a group, which may be nil, has under a topic's name, or nil.
func (g *group) stored(topic string, index int32) *offset {
	if g == nil || g.offsets.get(topic) == nil {
		return nil
	}
	return g.offsets.get(topic).find(index)
}

// isFor reports whether o was committed for t, and not for an earlier topic of that name. Either may be nil.
func (o *offset) isFor(t *cluster.Topic) bool { return o != nil && t != nil && o.topic == t.ID }

// completeGroups ends a replay.
func (c *coordinator) completeGroups() {
	for _, g := range c.groups.all() {
		c.complete(g)
	}
}

// complete makes offsets without a group of their own those of an empty classic one, as in Kafka.
func (c *coordinator) complete(g *group) {
	if g.classic == nil && g.consumer == nil {
		c.applyClassic(g, c.emptyRecord())
	}
}

// subscribes returns the test for topics whose offsets are in use.
func (g *group) subscribes() func(topic string) bool {
	if g.classic != nil {
		return g.classic.subscribes()
	}
	return func(topic string) bool { return g.consumer.topics.get(topic) > 0 }
}

// eraseOffsets writes tombstones for the offsets of a topic that doomed accepts.
func (c *coordinator) eraseOffsets(g *group, topic string, doomed func(*offset) bool) {
	for index, committed := range g.offsets.get(topic).backward() {
		if doomed(&committed) {
			c.write(key{kindOffset, g.id, topic, index}, nil)
		}
	}
}

// erase deletes an empty group with its offsets.
func (c *coordinator) erase(g *group) {
	for _, k := range c.pendingKeys(g.id) {
		c.write(k, nil)
	}
	for topic := range g.offsets.backward() {
		c.eraseOffsets(g, topic, func(*offset) bool { return true })
	}
	c.eraseConsumers(g)
	if g.classic != nil {
		c.write(g.key(kindClassic, ""), nil)
	}
}

func groupNotFound(id string) *Refusal {
	return cluster.Refuse(kerr.GroupIDNotFound, "There is no group %.100q.", id)
}

func notOfType(id, wanted string) *Refusal {
	return cluster.Refuse(kerr.GroupIDNotFound, "Group %.100q is not a %s group.", id, wanted)
}

func (c *coordinator) logRemoval(g *group, memberID, reason string) {
	const shown = 200
	c.shard.Log.Info("removing a member from its group", zap.String("group", g.id[:min(len(g.id), shown)]),
		zap.String("member", memberID[:min(len(memberID), shown)]), zap.String("reason", reason))
}

func orEmpty(text *string) string {
	if text == nil {
		return ""
	}
	return *text
}

func orNil(text string) *string {
	if text == "" {
		return nil
	}
	return &text
}

func sameText(a, b *string) bool { return (a == nil) == (b == nil) && orEmpty(a) == orEmpty(b) }
