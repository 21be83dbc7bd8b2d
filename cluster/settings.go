package cluster

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/storage"
)

// configOf turns a topic's overrides into what its partitions need.
func (s *state) configOf(name string, overrides settings.Overrides) (*partition.Config, error) {
	if len(overrides) == 0 && s.shared != nil {
		return s.shared, nil
	}
	t, err := s.settings.ForTopic(overrides)
	if !t.Delete {
		t.RetentionMillis, t.RetentionBytes = -1, -1
	}
	config := &partition.Config{
		Rules: t.Rules, SegmentBytes: cmp.Or(t.InternalSegmentBytes, t.SegmentBytes), OnlyCompacted: t.Compact && !t.Delete,
		MinInSync: t.MinInSync, DeferredFlush: t.DeferredFlush,
		Policy: storage.Policy{
			SegmentMillis: t.SegmentMillis, SegmentJitterMillis: t.SegmentJitterMillis,
			RetentionMillis: t.RetentionMillis, RetentionBytes: t.RetentionBytes, GraceMillis: s.settings.RetentionGraceMillis,
			Compact: t.Compact, TombstoneMillis: t.TombstoneMillis, MinLagMillis: t.MinLagMillis, MaxLagMillis: t.MaxLagMillis,
			DirtyRatio: t.DirtyRatio, Levels: t.Rules.Levels,
		},
	}
	if t.KeyValidation+t.ValueValidation > 0 {
		config.Contract.Key = partition.Clause{Depth: partition.Depth(t.KeyValidation), Subject: name + "-key"}
		config.Contract.Value = partition.Clause{Depth: partition.Depth(t.ValueValidation), Subject: name + "-value"}
	}
	if len(overrides) == 0 {
		s.shared = config
	}
	return config, err
}

// change takes the settings and any further partitions of t, for the topic with its id.
func (s *state) change(t *Topic) {
	if old := s.byID[t.ID]; old != nil {
		changed := *old
		changed.Partitions, changed.Settings, changed.config = max(old.Partitions, t.Partitions), t.Settings, t.config
		if more := changed.Partitions - old.Partitions; old.placements != nil && more > 0 {
			changed.placements = slices.Concat(old.placements, make([]*Placement, more))
		}
		s.replace(&changed)
		s.reconfigured = append(s.reconfigured, t.ID)
	}
}

func (s *state) ownName() string { return strconv.Itoa(int(s.static.NodeID)) }

// checkNodeID refuses a new id that would drop the broker's overrides, which may be all that keeps its records.
func (s *state) checkNodeID() error {
	for _, name := range slices.Sorted(maps.Keys(s.brokers)) {
		if name != "" && name != s.ownName() {
			return fmt.Errorf("it has settings for broker %s, but node.id is %s: start with node.id=%[1]s, and delete those before changing it", name, s.ownName())
		}
	}
	return nil
}

// brokerWith returns the settings that overrides for the named broker would give this one.
func (s *state) brokerWith(name string, overrides settings.Overrides) (*settings.Broker, error) {
	cluster, own := s.brokers[""], s.brokers[s.ownName()]
	switch name {
	case "":
		cluster = overrides
	case s.ownName():
		own = overrides
	}
	return s.static.WithDynamic(cluster, own)
}

func (s *state) configureBroker(name string, overrides settings.Overrides) error {
	changed, err := s.brokerWith(name, overrides)
	if err != nil {
		return err
	}
	if s.brokers[name] = overrides; len(overrides) == 0 {
		delete(s.brokers, name)
	}
	s.settings, s.shared, s.reconfigured = changed, nil, nil
	for _, old := range s.liveTopics() {
		t := *old
		t.config, _ = s.configOf(t.Name, t.Settings) // they passed before
		s.change(&t)
	}
	return nil
}

func (s *state) configureGroup(id string, overrides settings.Overrides) error {
	resolved, err := s.static.ForGroup(overrides)
	if s.groups[id] = (&configuredGroup{overrides, resolved}); len(overrides) == 0 || err != nil {
		delete(s.groups, id)
	}
	return err
}
