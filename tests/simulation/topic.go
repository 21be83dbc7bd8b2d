package simulation

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// stage is how far a topic's life has certainly come.
type stage int

const (
	live     stage = iota
	deleting       // a deletion was sent and its outcome is unknown
	deleted
)

// topic is one incarnation of a name.
type topic struct {
	name       string
	id         [16]byte
	partitions []*partition
	stage      stage
	// permanent topics are never deleted, so requests that lack topic ids cannot mistake them.
	permanent bool
}

func (t *topic) String() string { return fmt.Sprintf("%s (%x…)", t.name, t.id[:4]) }

// is reports whether a reply that has either an id or a name means t.
func (t *topic) is(id [16]byte, name string) bool { return t.id == id || t.name == name }

func (h *history) topicCreated(name string, id [16]byte, partitions int32, permanent bool) *topic {
	t := &topic{name: name, id: id, permanent: permanent}
	if id == [16]byte{} || slices.ContainsFunc(h.topics, func(other *topic) bool { return other.id == id }) {
		h.failf("%s has an invalid or reused id", t)
	}
	for index := range partitions {
		t.partitions = append(t.partitions, &partition{topic: t, index: index, byContent: map[string]*batch{}})
	}
	h.topics = append(h.topics, t)
	return t
}

// livePartitions returns those that a client can use: all if it has topic ids, or else those of permanent topics.
func (h *history) livePartitions(withIDs bool) (usable []*partition) {
	for _, t := range h.topics {
		if t.stage == live && (withIDs || t.permanent) {
			usable = append(usable, t.partitions...)
		}
	}
	return usable
}

// listed checks a list of all topics. creating names a topic whose creation has an unknown outcome, if any.
func (h *history) listed(topics []kmsg.MetadataResponseTopic, creating string) {
	for _, t := range h.topics {
		at := slices.IndexFunc(topics, func(l kmsg.MetadataResponseTopic) bool { return l.TopicID == t.id })
		switch {
		case at < 0 && t.stage == live && !h.stale:
			h.failf("%s was lost", t)
		case at < 0:
		case t.stage == deleted && !h.stale:
			h.failf("%s was deleted, but is listed", t)
		case *topics[at].Topic != t.name || len(topics[at].Partitions) != len(t.partitions):
			h.failf("%s of %d partitions is listed as %s of %d", t, len(t.partitions), *topics[at].Topic, len(topics[at].Partitions))
		}
	}
	for _, l := range topics {
		if *l.Topic != creating && !slices.Contains(h.mayReturn, *l.Topic) && !l.IsInternal &&
			!slices.ContainsFunc(h.topics, func(t *topic) bool { return t.id == l.TopicID }) {
			h.failf("topic %s (%x) is listed, but was never created", *l.Topic, l.TopicID)
		}
	}
}
