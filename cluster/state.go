package cluster

import (
	"cmp"
	"maps"
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/cluster/access"
	"pandad/cluster/settings"
	"pandad/partition"
	"pandad/storage/record"
)

// state is the metadata log's state machine.
type state struct {
	// settings are static's under the overrides of the whole cluster and of this broker.
	static, settings *settings.Broker
	// brokers has those overrides by resource name, which is empty for the cluster.
	brokers map[string]settings.Overrides
	groups  map[string]*configuredGroup
	// shared is the configuration of the topics without overrides.
	shared *partition.Config
	// reconfigured are the topics whose settings have changed since the last image.
	reconfigured []ID

	clusterID ID
	// topics is in order of creation, and may still list deleted and replaced ones, which byID does not.
	topics []*Topic
	byID   map[ID]*Topic
	byName map[string]*Topic
	// byFoldedName finds names that differ only in '.' and '_', which Kafka's metrics cannot tell apart.
	byFoldedName map[string]*Topic
	partitions   int
	// doomed are deleted topics whose files may remain.
	// Of those, deleted are the ones that no image has left out yet.
	deleted, doomed []*Topic
	nextSlot        int64
	producerIDLimit int64

	roster *roster
	access accessState
	// begun has the parts of a command so far.
	begun []byte

	// err is the first command that could not be applied.
	err error
}

func newState(static *settings.Broker) *state {
	return &state{
		static: static, settings: static, brokers: map[string]settings.Overrides{}, groups: map[string]*configuredGroup{},
		byID: map[ID]*Topic{}, byName: map[string]*Topic{}, byFoldedName: map[string]*Topic{},
		access: accessState{Policy: access.NewPolicy(static.Superuser, static.AllowIfNoACL)},
	}
}

func foldName(name string) string { return strings.ReplaceAll(name, ".", "_") }

func (s *state) add(t *Topic) {
	if s.byID[t.ID] != nil || s.byFoldedName[foldName(t.Name)] != nil {
		return
	}
	s.topics = append(s.topics, t)
	s.replace(t)
}

// replace puts t in the place of any topic with its id.
func (s *state) replace(t *Topic) {
	if old := s.byID[t.ID]; old != nil {
		s.partitions -= int(old.Partitions)
	}
	s.partitions += int(t.Partitions)
	s.nextSlot = max(s.nextSlot, t.slot+int64(t.Partitions))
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
	s.doom(t)
}

func (s *state) doom(t *Topic) { s.doomed, s.deleted = append(s.doomed, t), append(s.deleted, t) }

// forget notes that the files of a deleted topic are gone. Until a snapshot says so, a start looks for them again.
func (s *state) forget(id ID) {
	if at := slices.IndexFunc(s.doomed, func(t *Topic) bool { return t.ID == id }); at == 0 {
		s.doomed = s.doomed[1:] // the usual case, which must not cost a copy of the rest
	} else if at > 0 {
		s.doomed = slices.Delete(s.doomed, at, at+1)
	}
}

func (s *state) liveTopics() []*Topic {
	live := s.topics[:0]
	for _, t := range s.topics {
		if current := s.byID[t.ID]; current != nil && current.slot == t.slot {
			live = append(live, current)
		}
	}
	clear(s.topics[len(live):])
	s.topics = live
	return live
}

// image leaves out the changes of access that are pending.
func (s *state) image(boot uint32) *Image {
	return &Image{
		clusterID: s.clusterID, roster: s.roster, boot: boot, Topics: slices.Clone(s.liveTopics()), Partitions: s.partitions,
		byName: maps.Clone(s.byName), byID: maps.Clone(s.byID), Settings: s.settings, groups: maps.Clone(s.groups),
		Access: s.access.Policy,
	}
}

func (s *state) Apply(_ uint64, batch record.Batch) {
	for command := range new(record.Decoder).Records(batch) {
		s.err = cmp.Or(s.err, s.applyPart(command))
	}
}

// Snapshot encodes the state.
//
//	| cluster id: 16 | next slot: 8 | producer id limit: 8 | count: 4, topics | count: 4, doomed topics |
//	| to the end: the commands that give the rest, each after its length of 4 |
func (s *state) Snapshot(dst []byte) []byte {
	dst = kbin.AppendInt64(kbin.AppendInt64(kbin.AppendUuid(dst, s.clusterID), s.nextSlot), s.producerIDLimit)
	for _, topics := range [][]*Topic{s.liveTopics(), s.doomed} {
		dst = kbin.AppendArrayLen(dst, len(topics))
		for _, t := range topics {
			dst = t.appendTo(dst)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(s.brokers)) {
		dst = kbin.AppendBytes(dst, configureCommand(commandConfigureBroker, name, s.brokers[name]))
	}
	for _, id := range slices.Sorted(maps.Keys(s.groups)) {
		dst = kbin.AppendBytes(dst, configureCommand(commandConfigureGroup, id, s.groups[id].overrides))
	}
	if s.roster != nil {
		dst = kbin.AppendBytes(dst, s.roster.command())
	}
	for _, t := range s.liveTopics() {
		if t.placements != nil {
			dst = kbin.AppendBytes(dst, placeCommand(t, t.placed(0)))
		}
	}
	dst = s.access.appendCommand(dst)
	if s.begun != nil {
		dst = kbin.AppendBytes(dst, append([]byte{byte(commandBegun)}, s.begun...))
	}
	return dst
}

// Restore replaces the state. Topics that only the old one had are deleted.
func (s *state) Restore(snapshot []byte) error {
	had := slices.Concat(s.doomed, s.liveTopics())
	*s = *newState(s.static)
	err := s.read(snapshot)
	for _, t := range had {
		if s.byID[t.ID] == nil {
			s.doom(t)
		}
	}
	for _, t := range s.topics {
		s.reconfigured = append(s.reconfigured, t.ID)
	}
	return err
}

func (s *state) read(snapshot []byte) error {
	r := kbin.Reader{Src: snapshot}
	s.clusterID, s.nextSlot, s.producerIDLimit = r.Uuid(), r.Int64(), r.Int64()
	for _, keep := range []func(*Topic){s.add, s.doom} {
		for count := r.ArrayLen(); count > 0; count-- {
			t, err := s.readTopic(&r)
			if err != nil {
				return err
			}
			keep(t)
		}
	}
	if err := s.applyEach(&r); err != nil {
		return err
	}
	if !r.Ok() {
		return errMalformed
	}
	return nil
}
