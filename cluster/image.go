// Package cluster owns what the broker knows about topics, and where their partitions live.
//
// Metadata is a log of commands (commands.go), which one state machine applies and snapshots (state.go). The
// Controller, on the first shard, decides on commands and publishes each result to all shards as an immutable Image.
// A shard's Node holds its image and its partitions.
package cluster

import (
	"encoding/base64"
	"maps"
	"slices"

	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/storage"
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
}

// OffsetsTopic holds the groups and their committed offsets.
const OffsetsTopic = "__consumer_offsets"

// Internal reports whether only the broker writes to the topic.
func (t *Topic) Internal() bool { return t.Name == OffsetsTopic }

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
	return int((t.slot + int64(index)) % int64(count))
}

func (t *Topic) key(index int32) storage.Key { return storage.Key{Topic: t.ID, Partition: index} }

// Image is the metadata at one moment. It is immutable, so any thread may read it.
type Image struct {
	clusterID ID
	boot      uint32
	// Topics are in order of creation.
	Topics []*Topic
	// Partitions counts those of all topics.
	Partitions int
	byName     map[string]*Topic
	byID       map[ID]*Topic
	// Settings are the broker's, with the changes made while it ran.
	Settings *settings.Broker
	groups   map[string]*configuredGroup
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
func (m *Image) ClusterID() string { return base64.RawURLEncoding.EncodeToString(m.clusterID[:]) }

// ByName returns a topic, or nil.
func (m *Image) ByName(name string) *Topic { return m.byName[name] }

// ByNameBytes is ByName without making a string.
func (m *Image) ByNameBytes(name []byte) *Topic { return m.byName[string(name)] }

// ByID returns a topic, or nil.
func (m *Image) ByID(id ID) *Topic { return m.byID[id] }

// LeaderEpoch returns the epoch in which this broker leads the partitions of t.
func (m *Image) LeaderEpoch(t *Topic) int32 { return int32(m.boot - t.firstBoot) }
