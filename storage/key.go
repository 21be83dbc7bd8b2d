package storage

import (
	"fmt"
	"path"
	"regexp"

	"github.com/twmb/franz-go/pkg/kbin"

	"pandad/reactor"
)

const (
	topicsDir      = "topics"
	journalDir     = "journal"
	checkpointName = "checkpoint"
)

// Key names a log.
type Key struct {
	Topic     [16]byte
	Partition int32
	// Incarnation tells a replica from an earlier one of the same partition on this broker.
	Incarnation uint32
}

// String returns the name of the log's directory.
func (k Key) String() string {
	if k.Incarnation > 0 {
		return fmt.Sprintf("%x-%d.%d", k.Topic, k.Partition, k.Incarnation)
	}
	return fmt.Sprintf("%x-%d", k.Topic, k.Partition)
}

func (k Key) dir() string { return topicsDir + "/" + k.String() }

// pathOf returns the path of a file of the log, or of its directory for an empty name.
func (k Key) pathOf(name string) string { return path.Join(k.dir(), name) }

func (k Key) checkpointPath() string { return k.pathOf(checkpointName) }

// segmentName tells a compacted segment from those that it replaces by a later generation.
type segmentName struct {
	offset     int64
	generation uint32
}

func (n segmentName) String() string {
	if n.generation == 0 {
		return fmt.Sprintf("%020d", n.offset)
	}
	return fmt.Sprintf("%020d.%d", n.offset, n.generation)
}

// segmentFile matches the name of a segment or of an index, and captures the base offset and any generation.
var segmentFile = regexp.MustCompile(`^(\d{20})(\.\d+)?\.(?:log|marks)$`)

func (k Key) segmentPath(name segmentName) string { return k.pathOf(name.String() + ".log") }

// indexPath avoids Kafka's ".index", whose format this is not.
func (k Key) indexPath(name segmentName) string { return k.pathOf(name.String() + ".marks") }

// AwaitKeys lists the logs that have files.
func (s *Store) AwaitKeys(f *reactor.Flow) ([]Key, error) {
	names, err := awaitListDir(f, topicsDir)
	keys := make([]Key, 0, len(names))
	for _, name := range names {
		var key Key
		var topic []byte
		if fields, _ := fmt.Sscanf(name, "%x-%d.%d", &topic, &key.Partition, &key.Incarnation); fields >= 2 && len(topic) == len(key.Topic) {
			key.Topic = [16]byte(topic)
			keys = append(keys, key)
		}
		f.AwaitTurn()
	}
	return keys, err
}

func (k Key) appendTo(dst []byte) []byte {
	dst = kbin.AppendUuid(dst, k.Topic)
	dst = kbin.AppendInt32(dst, k.Partition)
	return kbin.AppendUint32(dst, k.Incarnation)
}

func readKey(r *kbin.Reader) Key {
	return Key{Topic: r.Uuid(), Partition: r.Int32(), Incarnation: r.Uint32()}
}
