package group

import (
	"bytes"
	"cmp"
	"iter"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

type topicPartition struct {
	topic cluster.ID
	index int32
}

// holding is a partition, and the epoch in which its member got it. In a target that is 0.
type holding struct {
	topicPartition
	since int32
}

func (h holding) compare(other topicPartition) int {
	if h.topic == other.topic {
		return cmp.Compare(h.index, other.index)
	}
	return bytes.Compare(h.topic[:], other.topic[:])
}

// partitions is a sorted set. Once it is part of a member it never changes, so other threads may read it.
type partitions []holding

// sorted makes any list a set, in place.
func (set partitions) sorted() partitions {
	slices.SortFunc(set, func(a, b holding) int { return a.compare(b.topicPartition) })
	return slices.CompactFunc(set, func(a, b holding) bool { return a.topicPartition == b.topicPartition })
}

func (set partitions) find(p topicPartition) *holding {
	if at, found := slices.BinarySearchFunc(set, p, holding.compare); found {
		return &set[at]
	}
	return nil
}

func (set partitions) has(p topicPartition) bool { return set.find(p) != nil }

// split returns those that test accepts, and the rest.
func (set partitions) split(test func(topicPartition) bool) (accepted, rest partitions) {
	for _, h := range set {
		if test(h.topicPartition) {
			accepted = append(accepted, h)
		} else {
			rest = append(rest, h)
		}
	}
	return accepted, rest
}

func (set partitions) union(other partitions) partitions { return slices.Concat(set, other).sorted() }

// since returns the same partitions as held from epoch.
func (set partitions) since(epoch int32) partitions {
	set = slices.Clone(set)
	for i := range set {
		set[i].since = epoch
	}
	return set
}

// byTopic yields the partitions of each topic.
func (set partitions) byTopic() iter.Seq[partitions] {
	return func(yield func(partitions) bool) {
		for from, to := 0, 0; from < len(set); from = to {
			for to < len(set) && set[to].topic == set[from].topic {
				to++
			}
			if !yield(set[from:to]) {
				return
			}
		}
	}
}

// named yields the partitions of each topic that exists.
func (set partitions) named(image *cluster.Image) iter.Seq2[*cluster.Topic, []int32] {
	return func(yield func(*cluster.Topic, []int32) bool) {
		for run := range set.byTopic() {
			if t := image.ByID(run[0].topic); t != nil && !yield(t, run.indexes()) {
				return
			}
		}
	}
}

func (set partitions) indexes() []int32 {
	indexes := make([]int32, len(set))
	for i, h := range set {
		indexes[i] = h.index
	}
	return indexes
}

// claim is the partitions that a member says it has. It is nil if the member did not say.
type claim []kmsg.ConsumerGroupHeartbeatRequestTopic

// mayHold reports whether the member may still have any of set.
func (owned claim) mayHold(set partitions) bool {
	return owned == nil || slices.ContainsFunc(owned, func(t kmsg.ConsumerGroupHeartbeatRequestTopic) bool {
		return slices.ContainsFunc(t.Partitions, func(index int32) bool { return set.has(topicPartition{t.TopicID, index}) })
	})
}

// within reports whether the member certainly has nothing but set.
func (owned claim) within(set partitions) bool {
	return owned != nil && !slices.ContainsFunc(owned, func(t kmsg.ConsumerGroupHeartbeatRequestTopic) bool {
		return slices.ContainsFunc(t.Partitions, func(index int32) bool { return !set.has(topicPartition{t.TopicID, index}) })
	})
}
