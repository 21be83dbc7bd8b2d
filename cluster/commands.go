package cluster

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/cluster/settings"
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
	// commandPurged says that they have: | id: 16 |
	commandPurged commandKind = 4
	// commandProducerIDs says that ids below limit may have been handed out: | limit: 8 |
	commandProducerIDs commandKind = 5
	// commandChange gives a topic more partitions or other settings: | topic |
	commandChange commandKind = 6
	// These replace the overrides of a broker, of all brokers if the name is empty, or of a group: | name | settings |
	commandConfigureBroker commandKind = 7
	commandConfigureGroup  commandKind = 8
)

var errMalformed = errors.New("the metadata is malformed")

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
	if t.config, err = s.configOf(t.Settings); err != nil {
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
