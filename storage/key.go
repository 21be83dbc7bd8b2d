package storage

import (
	"fmt"
	"path"

	"github.com/twmb/franz-go/pkg/kbin"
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
func (k Key) String() string { return fmt.Sprintf("%x-%d", k.Topic, k.Partition) }

func (k Key) dir() string { return topicsDir + "/" + k.String() }

// pathOf returns the path of a file of the log, or of its directory for an empty name.
func (k Key) pathOf(name string) string { return path.Join(k.dir(), name) }

func (k Key) checkpointPath() string { return k.pathOf(checkpointName) }

func (k Key) segmentPath(baseOffset int64) string {
	return fmt.Sprintf("%s/%020d.log", k.dir(), baseOffset)
}

// indexPath avoids Kafka's ".index", whose format this is not.
func (k Key) indexPath(baseOffset int64) string {
	return fmt.Sprintf("%s/%020d.marks", k.dir(), baseOffset)
}

func (k Key) appendTo(dst []byte) []byte {
	dst = kbin.AppendUuid(dst, k.Topic)
	dst = kbin.AppendInt32(dst, k.Partition)
	return kbin.AppendUint32(dst, k.Incarnation)
}

func readKey(r *kbin.Reader) Key {
	return Key{Topic: r.Uuid(), Partition: r.Int32(), Incarnation: r.Uint32()}
}
