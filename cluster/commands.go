package cluster

import (
	"errors"
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/cluster/settings"
	"pandad/storage"
	"pandad/storage/record"
)

// A command is the value of one record in the metadata log: a kind byte and its fields. It carries every choice
// that was made for it, ids included, so that applying it gives the same state anywhere.
type commandKind int8

const (
	// commandFound names a new cluster: | id: 16 |
	commandFound commandKind = 1
	// commandCreate adds a topic, unless its name or id is taken: | topic |
	commandCreate commandKind = 2
	// commandDelete removes a topic, and remembers that its files must go: | id: 16 |
	commandDelete commandKind = 3
	// commandPurged says that they have. Only formats 1 and 2 have it: | id: 16 |
	commandPurged commandKind = 4
	// commandProducerIDs says that ids below limit may have been handed out: | limit: 8 |
	commandProducerIDs commandKind = 5
	// commandChange gives a topic more partitions or other settings: | topic |
	commandChange commandKind = 6
	// These replace the overrides of a broker, of all brokers if the name is empty, or of a group: | name | settings |
	commandConfigureBroker commandKind = 7
	commandConfigureGroup  commandKind = 8
	// commandRoster replaces the list of brokers, and commandPlace says where partitions of a topic are.
	commandRoster commandKind = 9
	commandPlace  commandKind = 10
	// commandTogether is several that take effect at once: | to the end: length 4, command |
	commandTogether commandKind = 11
	// commandBegun, in a snapshot, holds the parts of a command whose end has not come.
	commandBegun commandKind = 12
	// commandAccess changes ACLs, users and quotas: | to the end: entries |
	commandAccess commandKind = 13
)

var errMalformed = errors.New("the metadata is malformed")

// A command that one batch cannot hold is split. The key of each part says which it is.
const (
	firstPart = iota + 1
	middlePart
	lastPart
	maxPart = storage.MaxEssentialBatch - 256
)

func split(command []byte) (parts []record.Record) {
	if len(command) <= maxPart {
		return []record.Record{{Value: command}}
	}
	for part := range slices.Chunk(command, maxPart) {
		parts = append(parts, record.Record{Key: []byte{middlePart}, Value: part})
	}
	parts[0].Key[0], parts[len(parts)-1].Key[0] = firstPart, lastPart
	return parts
}

// applyPart drops the parts of a command that a change of leader has cut off.
func (s *state) applyPart(part record.Record) error {
	if len(part.Key) == 0 || part.Key[0] == firstPart {
		s.begun = nil
	}
	if s.begun = append(s.begun, part.Value...); len(part.Key) > 0 && part.Key[0] != lastPart {
		return nil
	}
	command := s.begun
	s.begun = nil
	return s.applyCommand(command)
}

func togetherCommand(commands ...[]byte) []byte {
	together := []byte{byte(commandTogether)}
	for _, command := range commands {
		together = kbin.AppendBytes(together, command)
	}
	return together
}

// applyEach applies the commands that are left in r, each after its length.
func (s *state) applyEach(r *kbin.Reader) (err error) {
	for err == nil && r.Ok() && len(r.Src) > 0 {
		if command := r.Bytes(); len(command) > 0 && commandKind(command[0]) != commandTogether {
			err = s.applyCommand(command)
		} else {
			err = errMalformed
		}
	}
	return err
}

func idCommand(kind commandKind, id ID) []byte { return kbin.AppendUuid([]byte{byte(kind)}, id) }

func topicCommand(kind commandKind, t *Topic) []byte { return t.appendTo([]byte{byte(kind)}) }

func configureCommand(kind commandKind, name string, overrides settings.Overrides) []byte {
	return appendOverrides(kbin.AppendString([]byte{byte(kind)}, name), overrides)
}

func producerIDsCommand(limit int64) []byte {
	return kbin.AppendInt64([]byte{byte(commandProducerIDs)}, limit)
}

// appendTo encodes the topic. Strings have a length of two bytes.
//
//	| id: 16 | name | partitions: 4 | slot: 8 | first boot: 4 | settings |
func (t *Topic) appendTo(dst []byte) []byte {
	dst = kbin.AppendString(kbin.AppendUuid(dst, t.ID), t.Name)
	dst = kbin.AppendUint32(kbin.AppendInt64(kbin.AppendInt32(dst, t.Partitions), t.slot), t.firstBoot)
	return appendOverrides(dst, t.Settings)
}

// appendOverrides encodes settings.
//
//	| count: 4 | count times: name, value |
func appendOverrides(dst []byte, overrides settings.Overrides) []byte {
	dst = kbin.AppendArrayLen(dst, len(overrides))
	for _, s := range overrides {
		dst = kbin.AppendString(kbin.AppendString(dst, s.Name), s.Value)
	}
	return dst
}

func readOverrides(r *kbin.Reader) (overrides settings.Overrides) {
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		overrides = append(overrides, settings.Setting{Name: r.String(), Value: r.String()})
	}
	return overrides
}

func (s *state) readTopic(r *kbin.Reader) (*Topic, error) {
	t := &Topic{ID: r.Uuid(), Name: r.String(), Partitions: r.Int32(), slot: r.Int64(), firstBoot: r.Uint32(), Settings: readOverrides(r)}
	if !r.Ok() || t.Partitions < 1 || t.slot < 0 {
		return nil, errMalformed
	}
	var err error
	if t.config, err = s.configOf(t.Name, t.Settings); err != nil {
		return nil, fmt.Errorf("topic %q: %w", t.Name, err)
	}
	return t, nil
}

func (s *state) applyCommand(command []byte) error {
	r := kbin.Reader{Src: command}
	var err error
	switch kind := commandKind(r.Int8()); kind {
	case commandFound:
		s.clusterID = r.Uuid()
	case commandCreate:
		var t *Topic
		if t, err = s.readTopic(&r); err == nil {
			s.add(t)
		}
	case commandChange:
		var t *Topic
		if t, err = s.readTopic(&r); err == nil {
			s.change(t)
		}
	case commandConfigureBroker:
		err = s.configureBroker(r.String(), readOverrides(&r))
	case commandConfigureGroup:
		err = s.configureGroup(r.String(), readOverrides(&r))
	case commandDelete:
		s.remove(r.Uuid())
	case commandPurged:
		s.forget(r.Uuid())
	case commandRoster:
		var read *roster
		if read, err = readRoster(&r); err == nil {
			s.roster = read
		}
	case commandPlace:
		err = s.place(&r)
	case commandTogether:
		err = s.applyEach(&r)
	case commandBegun:
		s.begun, r.Src = slices.Clone(r.Src), nil
	case commandAccess:
		s.access.pending, r.Src = append(s.access.pending, r.Src...), nil
	case commandProducerIDs:
		s.producerIDLimit = max(s.producerIDLimit, r.Int64())
	default:
		return fmt.Errorf("the metadata log has the unknown command %d", kind)
	}
	if err == nil && (!r.Ok() || len(r.Src) > 0) {
		return errMalformed
	}
	return err
}
