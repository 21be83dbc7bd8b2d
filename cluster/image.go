// Package cluster owns what the broker knows about topics, and where their partitions live.
//
// Metadata is a log of commands (commands.go), which one state machine applies and snapshots (state.go). Every broker
// has a replica of it. The Controller, on the first shard, decides on commands and publishes each result to all shards
// as an immutable Image. A shard's Node holds its image and its partitions.
package cluster

import (
	"encoding/base64"
	"maps"
	"slices"

	"pandad/cluster/access"
	"pandad/cluster/settings"
	"pandad/partition"
)

// ID names a topic or the cluster.
type ID = [16]byte

// Topic is immutable, so any thread may read it.
type Topic struct {
	Name       string
	ID         ID
	Partitions int32
	Settings   settings.Overrides

	// slot is the number of partitions created before this topic's. It deals all partitions round the shards.
	slot int64
	// firstBoot is the start in which the topic was created. Its leader epoch is 0 then, and rises with each start.
	firstBoot uint32
	config    *partition.Config
	// moved has the shards of the partitions that have left their homes since the start.
	moved map[int32]int
	// placements is nil, or has nil, for partitions that have always been on the founder alone.
	placements []*Placement
	// stride is the number of brokers that the partitions were dealt to, or 0. So many in a row share a shard, which
	// gives each shard of each broker the same number of leaders.
	stride int32
}

// Config returns what the topic's settings mean for its partitions.
func (t *Topic) Config() *partition.Config { return t.config }

// Has reports whether the topic, which may be nil, has the partition.
func (t *Topic) Has(index int32) bool { return t != nil && index >= 0 && index < t.Partitions }

// ShardOf returns the shard, of count, that owns a partition.
func (t *Topic) ShardOf(index int32, count int) int {
	if id, moved := t.moved[index]; moved {
		return id
	}
	return t.homeOf(index, count)
}

func (t *Topic) homeOf(index int32, count int) int {
	home, _ := t.seat(index, count)
	return home
}

// seat returns a partition's home, and a small number that no other partition of the topic has there.
func (t *Topic) seat(index int32, count int) (home, place int) {
	if t.stride <= 1 {
		return int((t.slot + int64(index)) % int64(count)), int(index) / count
	}
	stride := int(t.stride)
	slot := int(t.slot%int64(stride*count)) + int(index)
	return slot / stride % count, slot/(stride*count)*stride + slot%stride
}

// placed lists the placements from one partition on.
func (t *Topic) placed(from int32) (all []placed) {
	for index := from; int(index) < len(t.placements); index++ {
		if p := t.placements[index]; p != nil {
			all = append(all, placed{index, p})
		}
	}
	return all
}

// Image is the metadata at one moment. It is immutable, so any thread may read it.
type Image struct {
	clusterID ID
	boot      uint32
	self      *Broker
	// roster has only this broker, unless it is clustered.
	roster    *roster
	clustered bool
	// founders is the placement of the partitions that have none.
	founders *Placement
	// Topics are in order of creation.
	Topics []*Topic
	// Partitions counts those of all topics.
	Partitions int
	byName     map[string]*Topic
	byID       map[ID]*Topic
	// Settings are the broker's, with the changes made while it ran.
	Settings *settings.Broker
	groups   map[string]*configuredGroup
	Access   access.Policy
}

// configuredGroup is one that overrides a setting.
type configuredGroup struct {
	overrides settings.Overrides
	settings  *settings.Group
}

// ConfiguredGroups returns the ids of the groups that override a setting, sorted.
func (m *Image) ConfiguredGroups() []string { return slices.Sorted(maps.Keys(m.groups)) }

// GroupOverrides returns the settings that were given to a group.
func (m *Image) GroupOverrides(id string) settings.Overrides { return m.groups[id].given() }

func (g *configuredGroup) given() settings.Overrides {
	if g == nil {
		return nil
	}
	return g.overrides
}

// ClusterID returns the cluster's id as Kafka writes one.
func (m *Image) ClusterID() string { return formatID(m.clusterID) }

func formatID(id ID) string { return base64.RawURLEncoding.EncodeToString(id[:]) }

// Self returns this broker.
func (m *Image) Self() *Broker { return m.self }

// Brokers returns all, in order of id.
func (m *Image) Brokers() []*Broker { return m.roster.brokers }

// Broker returns one, or nil.
func (m *Image) Broker(id int32) *Broker {
	if id == m.self.ID {
		return m.self
	}
	return m.roster.broker(id)
}

// Placement returns that of a partition.
func (m *Image) Placement(t *Topic, index int32) *Placement {
	if int(index) < len(t.placements) && t.placements[index] != nil {
		return t.placements[index]
	}
	return m.founders
}

// ByName returns a topic, or nil.
func (m *Image) ByName(name string) *Topic { return m.byName[name] }

// ByNameBytes is ByName without making a string.
func (m *Image) ByNameBytes(name []byte) *Topic { return m.byName[string(name)] }

// ByID returns a topic, or nil.
func (m *Image) ByID(id ID) *Topic { return m.byID[id] }

// soleEpoch returns the epoch in which a sole replica leads, in one start of its broker.
func (m *Image) soleEpoch(t *Topic, p *Placement, boot uint32) int32 {
	if p == m.founders {
		return int32(boot - t.firstBoot)
	}
	return int32(boot - 1)
}
