package wire

import "github.com/twmb/franz-go/pkg/kmsg"

// The versions of Fetch that this package reads and answers.
const (
	MinFetchVersion = 4
	MaxFetchVersion = 18
)

const (
	// unset is the default of each id, epoch and offset that a version may lack.
	unset = -1

	firstSessionVersion      = 7
	firstReplicaStateVersion = 15

	clusterIDTag     = 0
	replicaStateTag  = 1
	directoryIDTag   = 0
	highWatermarkTag = 1
)

// FetchRequest is a decoded Fetch. Its zero value is ready, and reusing it reuses its slices. A field that the
// version lacks has Kafka's default. Fields that only Kafka's own replication uses are checked and dropped.
type FetchRequest struct {
	ReplicaID       int32 // -1 from a consumer; from version 15 it is the replica state's
	ReplicaEpoch    int64
	MaxWaitMillis   int32
	MinBytes        int32
	MaxBytes        int32
	IsolationLevel  int8 // 1 is read committed; not checked
	SessionID       int32
	SessionEpoch    int32
	Topics          []Topic
	Partitions      []FetchPartition // in the request's order
	ForgottenTopics []Topic
	Forgotten       []ForgottenPartition
	Rack            []byte
}

// FetchPartition is what a request asks of one partition.
type FetchPartition struct {
	Topic              int32 // an index into Topics
	Index              int32
	CurrentLeaderEpoch int32
	LastFetchedEpoch   int32
	FetchOffset        int64
	LogStartOffset     int64
	MaxBytes           int32
}

// ForgottenPartition is a partition to remove from the fetch session.
type ForgottenPartition struct {
	Topic int32 // an index into ForgottenTopics
	Index int32
}

// Decode replaces every field of q with those in body. After an error the fields mean nothing.
func (q *FetchRequest) Decode(body []byte, version int16) error {
	*q = FetchRequest{
		ReplicaID: unset, ReplicaEpoch: unset, SessionEpoch: unset,
		Topics: emptied(q.Topics), Partitions: q.Partitions[:0],
		ForgottenTopics: emptied(q.ForgottenTopics), Forgotten: q.Forgotten[:0],
	}
	if version < MinFetchVersion || version > MaxFetchVersion {
		return ErrUnsupportedVersion
	}
	r := reader{data: body, flexible: isFlexible(kmsg.Fetch.Int16(), version)}
	if version < firstReplicaStateVersion {
		q.ReplicaID = r.int32()
	}
	q.MaxWaitMillis = r.int32()
	q.MinBytes = r.int32()
	q.MaxBytes = r.int32()
	q.IsolationLevel = r.int8()
	if version >= firstSessionVersion {
		q.SessionID = r.int32()
		q.SessionEpoch = r.int32()
	}
	q.Topics = r.topics(q.Topics, version, func(topic int32) {
		q.Partitions = append(q.Partitions, r.fetchPartition(topic, version))
	})
	if version >= firstSessionVersion {
		q.ForgottenTopics = r.topics(q.ForgottenTopics, version, func(topic int32) {
			q.Forgotten = append(q.Forgotten, ForgottenPartition{Topic: topic, Index: r.int32()})
		})
	}
	if version >= 11 {
		q.Rack = r.string()
	}
	q.decodeTags(&r, version)
	return r.err
}

// Reset readies q to wait in a pool: it forgets the frame and drops unusually large slices.
func (q *FetchRequest) Reset() {
	*q = FetchRequest{
		Topics: released(q.Topics), Partitions: released(q.Partitions),
		ForgottenTopics: released(q.ForgottenTopics), Forgotten: released(q.Forgotten),
	}
}

func (q *FetchRequest) decodeTags(r *reader, version int16) {
	for range r.tagCount() {
		tag, value := r.tag()
		field := reader{data: value, flexible: true}
		switch tag {
		case clusterIDTag:
			field.nullableString()
		case replicaStateTag:
			field.require(version >= firstReplicaStateVersion)
			q.ReplicaID = field.int32()
			q.ReplicaEpoch = field.int64()
			field.skipTags()
		}
		r.require(field.err == nil)
	}
}

func (r *reader) fetchPartition(topic int32, version int16) FetchPartition {
	p := FetchPartition{Topic: topic, Index: r.int32(), CurrentLeaderEpoch: unset, LastFetchedEpoch: unset, LogStartOffset: unset}
	if version >= 9 {
		p.CurrentLeaderEpoch = r.int32()
	}
	p.FetchOffset = r.int64()
	if version >= 12 {
		p.LastFetchedEpoch = r.int32()
	}
	if version >= 5 {
		p.LogStartOffset = r.int64()
	}
	p.MaxBytes = r.int32()
	for range r.tagCount() {
		switch tag, value := r.tag(); tag {
		case directoryIDTag:
			r.require(version >= 17 && len(value) == len(TopicID{}))
		case highWatermarkTag:
			r.require(version >= 18 && len(value) == int64Size)
		}
	}
	return p
}
