package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/reactor"
	"pandad/storage/record"
)

// state is the metadata log's state machine.
type state struct {
	defaults settings.Topic

	clusterID ID
	// topics is in order of creation, and may still list deleted ones, which byID does not.
	topics []*Topic
	byID   map[ID]*Topic
	byName map[string]*Topic
	// byFoldedName finds names that differ only in '.' and '_', which Kafka's metrics cannot tell apart.
	byFoldedName map[string]*Topic
	partitions   int
	// doomed are deleted topics whose files may remain.
	doomed          []*Topic
	nextSlot        int64
	producerIDLimit int64

	// err is the first command that could not be applied.
	err    error
	waiter *reactor.Flow
}

func newState(defaults settings.Topic) *state {
	return &state{defaults: defaults, byID: map[ID]*Topic{}, byName: map[string]*Topic{}, byFoldedName: map[string]*Topic{}}
}

func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }

func configure(topic settings.Topic, overrides []Setting) (partition.Config, error) {
	for _, s := range overrides {
		if err := topic.Set(s.Name, s.Value); err != nil {
			return partition.Config{}, err
		}
	}
	return partition.Config{SegmentBytes: topic.SegmentBytes, Rules: record.Rules{
		MaxBytes: topic.MaxMessageBytes, LogAppendTime: topic.LogAppendTime,
		BeforeMaxMillis: topic.TimestampBeforeMaxMillis, AfterMaxMillis: topic.TimestampAfterMaxMillis,
	}}, nil
}

func (s *state) add(t *Topic) {
	if s.byID[t.ID] != nil || s.byFoldedName[foldName(t.Name)] != nil {
		return
	}
	s.topics = append(s.topics, t)
	s.byID[t.ID], s.byName[t.Name], s.byFoldedName[foldName(t.Name)] = t, t, t
	s.partitions += int(t.Partitions)
	s.nextSlot = max(s.nextSlot, t.slot+int64(t.Partitions))
}

// replace puts t in the place of the topic with its id.
func (s *state) replace(t *Topic) {
	s.topics[slices.Index(s.topics, s.byID[t.ID])] = t
	s.byID[t.ID], s.byName[t.Name], s.byFoldedName[foldName(t.Name)] = t, t, t
}

func (s *state) remove(id ID) {
	t := s.byID[id]
	if t == nil {
		return
	}
	delete(s.byID, id)
	delete(s.byName, t.Name)
	delete(s.byFoldedName, foldName(t.Name))
	s.partitions -= int(t.Partitions)
	s.doomed = append(s.doomed, t)
}

func (s *state) forget(id ID) {
	if at := slices.IndexFunc(s.doomed, func(t *Topic) bool { return t.ID == id }); at == 0 {
		s.doomed = s.doomed[1:] // the usual case, which must not cost a copy of the rest
	} else if at > 0 {
		s.doomed = slices.Delete(s.doomed, at, at+1)
	}
}

func (s *state) liveTopics() []*Topic {
	if len(s.topics) > len(s.byID) {
		s.topics = slices.DeleteFunc(s.topics, func(t *Topic) bool { return s.byID[t.ID] != t })
	}
	return s.topics
}

func (s *state) image(boot uint32) *Image {
	return &Image{
		clusterID: s.clusterID, boot: boot, Topics: slices.Clone(s.liveTopics()), Partitions: s.partitions,
		byName: maps.Clone(s.byName), byID: maps.Clone(s.byID),
	}
}

func (s *state) Apply(_ uint64, batch record.Batch) {
	for command := range new(record.Decoder).Records(batch) {
		s.err = cmp.Or(s.err, s.applyCommand(command.Value))
	}
}

func (s *state) Advanced() {
	if s.waiter != nil {
		s.waiter.Wake()
	}
}

// Snapshot encodes the state.
//
//	| cluster id: 16 | next slot: 8 | producer id limit: 8 | count: 4, topics | count: 4, doomed topics |
func (s *state) Snapshot(dst []byte) []byte {
	dst = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendUuid(dst, s.clusterID), s.nextSlot), s.producerIDLimit)
	for _, topics := range [][]*Topic{s.liveTopics(), s.doomed} {
		dst = kbin.AppendArrayLen(dst, len(topics))
		for _, t := range topics {
			dst = t.appendTo(dst)
		}
	}
	return dst
}

func (s *state) Restore(snapshot []byte) error {
	r := kbin.Reader{Src: snapshot}
	s.clusterID, s.nextSlot, s.producerIDLimit = r.Uuid(), r.Int64(), r.Int64()
	for _, keep := range []func(*Topic){s.add, func(t *Topic) { s.doomed = append(s.doomed, t) }} {
		for count := r.ArrayLen(); count > 0; count-- {
			t, err := s.readTopic(&r)
			if err != nil {
				return err
			}
			keep(t)
		}
	}
	if !r.Ok() || len(r.Src) > 0 {
		return errMalformed
	}
	return nil
}
