package raw

import "github.com/twmb/franz-go/pkg/kmsg"

// TransactionCoordinator is the kind of key in a FindCoordinator.
const TransactionCoordinator = 1

// ReadCommitted is an isolation level.
const ReadCommitted = 1

// Transactor is who a request about a transaction is from.
type Transactor struct {
	Name  string
	ID    int64
	Epoch int16
}

// NewTransactor returns an instance that has yet to be given a producer.
func NewTransactor(name string) Transactor { return Transactor{name, -1, -1} }

// FindCoordinator asks for x's.
func (x Transactor) FindCoordinator(version int16) *kmsg.FindCoordinatorRequest {
	req := FindCoordinator(version, x.Name)
	req.CoordinatorType = TransactionCoordinator
	return req
}

// Init asks for the next producer of x's transactional id.
func (x Transactor) Init(version int16, timeoutMillis int32) *kmsg.InitProducerIDRequest {
	return &kmsg.InitProducerIDRequest{Version: version, TransactionalID: &x.Name, TransactionTimeoutMillis: timeoutMillis, ProducerID: x.ID, ProducerEpoch: x.Epoch}
}

// AddPartitions adds each as a topic of its own.
func (x Transactor) AddPartitions(version int16, partitions ...Partition) *kmsg.AddPartitionsToTxnRequest {
	req := &kmsg.AddPartitionsToTxnRequest{Version: version, TransactionalID: x.Name, ProducerID: x.ID, ProducerEpoch: x.Epoch}
	for _, p := range partitions {
		req.Topics = append(req.Topics, kmsg.AddPartitionsToTxnRequestTopic{Topic: p.Topic.Name, Partitions: []int32{p.Index}})
	}
	return req
}

// AddOffsets adds the partition that holds a group.
func (x Transactor) AddOffsets(version int16, group string) *kmsg.AddOffsetsToTxnRequest {
	return &kmsg.AddOffsetsToTxnRequest{Version: version, TransactionalID: x.Name, ProducerID: x.ID, ProducerEpoch: x.Epoch, Group: group}
}

// Batch returns b as a part of x's transaction.
func (x Transactor) Batch(b Batch, sequence int32) Batch {
	b.Transactional = true
	return b.From(Producer{x.ID, x.Epoch, sequence})
}

// Produce returns a produce with acks=all.
func (x Transactor) Produce(version int16, appends ...Append) *kmsg.ProduceRequest {
	req := Produce(version, -1, appends...)
	req.TransactionID = &x.Name
	return req
}

// CommitOffsets makes a member's commit part of x's transaction.
func (x Transactor) CommitOffsets(version int16, commit *kmsg.OffsetCommitRequest) *kmsg.TxnOffsetCommitRequest {
	req := &kmsg.TxnOffsetCommitRequest{
		Version: version, TransactionalID: x.Name, ProducerID: x.ID, ProducerEpoch: x.Epoch,
		Group: commit.Group, MemberID: commit.MemberID, InstanceID: commit.InstanceID, Generation: commit.Generation,
	}
	for _, t := range commit.Topics {
		topic := kmsg.TxnOffsetCommitRequestTopic{Topic: t.Topic, TopicID: t.TopicID}
		for _, p := range t.Partitions {
			topic.Partitions = append(topic.Partitions,
				kmsg.TxnOffsetCommitRequestTopicPartition{Partition: p.Partition, Offset: p.Offset, LeaderEpoch: p.LeaderEpoch, Metadata: p.Metadata})
		}
		req.Topics = append(req.Topics, topic)
	}
	return req
}

// End commits or aborts.
func (x Transactor) End(version int16, commit bool) *kmsg.EndTxnRequest {
	return &kmsg.EndTxnRequest{Version: version, TransactionalID: x.Name, ProducerID: x.ID, ProducerEpoch: x.Epoch, Commit: commit}
}

// Describe asks about x's transactional id.
func (x Transactor) Describe() *kmsg.DescribeTransactionsRequest {
	return &kmsg.DescribeTransactionsRequest{TransactionalIDs: []string{x.Name}}
}

// Abort is an operator's request to end x's transaction in one partition.
func (x Transactor) Abort(version int16, p Partition) *kmsg.WriteTxnMarkersRequest {
	return &kmsg.WriteTxnMarkersRequest{Version: version, Markers: []kmsg.WriteTxnMarkersRequestMarker{{
		ProducerID: x.ID, ProducerEpoch: x.Epoch, Topics: []kmsg.WriteTxnMarkersRequestMarkerTopic{{Topic: p.Topic.Name, Partitions: []int32{p.Index}}},
	}}}
}

// FetchCommitted returns a Fetch at the level read_committed.
func FetchCommitted(positions ...Position) *kmsg.FetchRequest {
	req := Fetch(FetchVersion, positions...)
	req.IsolationLevel = ReadCommitted
	return req
}

// ListCommitted returns a ListOffsets at the level read_committed.
func ListCommitted(p Partition, timestamp int64) *kmsg.ListOffsetsRequest {
	req := ListOffsets(ListOffsetsVersion, p, timestamp)
	req.IsolationLevel = ReadCommitted
	return req
}

// FetchStableOffset asks for an offset that no open transaction is about to change.
func FetchStableOffset(group string, p Partition) *kmsg.OffsetFetchRequest {
	req := FetchOffsets(OffsetsVersion, group, p)
	req.RequireStable = true
	return req
}

// Commits reports whether a marker is that of a commit.
func (b Batch) Commits() bool { return b.Records[0].Key[3] == 1 }
