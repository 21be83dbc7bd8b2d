package differential

import (
	"reflect"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

type producedPartition = kmsg.ProduceResponseTopicPartition

func misnumberedRecords(q *kmsg.ProduceRequest, pandad, kafka *kmsg.ProduceResponse) {
	pairs(pandad, kafka, func(p, k *producedPartition) {
		if p.ErrorCode != kerr.InvalidRecord.Code || k.ErrorCode != 0 || len(q.Topics[0].Partitions) != 1 {
			return
		}
		if sent, _ := raw.DecodeBatches(q.Topics[0].Partitions[0].Records); len(sent) == 1 && sent[0].Records[0].Offset != 0 {
			*k = *p
		}
	})
}

func appendedTwice(_ *kmsg.ProduceRequest, pandad, kafka *kmsg.ProduceResponse) {
	pairs(pandad, kafka, func(p, _ *kmsg.ProduceResponseTopic) {
		if both := p.Partitions; len(both) == 2 && both[0].Partition == both[1].Partition && both[0].BaseOffset+both[1].BaseOffset == 1 {
			keep(&p.Partitions, func(answer producedPartition) bool { return answer.BaseOffset == 0 })
		}
	})
}

func answeredTwice(x *exchange) {
	pairs(x.pandad, x.kafka, func(p, _ *kmsg.FetchResponseTopic) { p.Partitions = withoutRepeats(p.Partitions) })
	pairs(x.pandad, x.kafka, func(_, k *kmsg.DescribeProducersResponseTopic) { k.Partitions = withoutRepeats(k.Partitions) })
	pairs(x.pandad, x.kafka, func(_, k *kmsg.AddPartitionsToTxnResponseTopic) { k.Partitions = withoutRepeats(k.Partitions) })
}

func withoutRepeats[T any](sorted []T) []T {
	return slices.CompactFunc(sorted, func(a, b T) bool { return reflect.DeepEqual(a, b) })
}

func createdAtOnce(q *kmsg.MetadataRequest, pandad, kafka *kmsg.MetadataResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.MetadataResponseTopic) {
		if (q.Version < 4 || q.AllowAutoTopicCreation) && k.ErrorCode == kerr.UnknownTopicOrPartition.Code && p.ErrorCode == 0 {
			k.ErrorCode, k.TopicID, k.Partitions = 0, p.TopicID, p.Partitions // the next step compares them
		}
	})
}

func wholeBatchesOnly(q *kmsg.FetchRequest, pandad, kafka *kmsg.FetchResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.FetchResponseTopicPartition) {
		k.RecordBatches = k.RecordBatches[:len(slices.Concat(wholeBatches(k.RecordBatches)...))]
		// Where not even the first batch fits, Kafka's list is null instead of empty.
		if q.IsolationLevel == 1 && k.ErrorCode == 0 && len(k.RecordBatches) == 0 && k.AbortedTransactions == nil {
			k.AbortedTransactions = p.AbortedTransactions[:0]
		}
	})
}

func noEmptySession(q *kmsg.FetchRequest, pandad, kafka *kmsg.FetchResponse) {
	if q.SessionEpoch == 0 && len(kafka.Topics) == 0 && pandad.SessionID == 0 {
		kafka.SessionID = 0
	}
}

func deletedInSession(q *kmsg.FetchRequest, pandad, kafka *kmsg.FetchResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.FetchResponseTopicPartition) {
		byName := k.ErrorCode == kerr.UnknownTopicOrPartition.Code || k.ErrorCode == kerr.InconsistentTopicID.Code ||
			k.ErrorCode == kerr.TopicAuthorizationFailed.Code
		if q.SessionEpoch > 0 && byName && p.ErrorCode == kerr.UnknownTopicID.Code {
			k.ErrorCode, k.AbortedTransactions = p.ErrorCode, p.AbortedTransactions
		}
	})
}

// start returns the first offset of a partition.
func (s *sequence) start(name string, partition int32) int64 {
	if known := s.topics[name]; known != nil {
		return known.starts[partition]
	}
	return 0
}

func deletedMaxTimestamp(x *exchange) {
	pairs(x.pandad, x.kafka, func(pandad, kafka *kmsg.ListOffsetsResponseTopic) {
		pairs(pandad, kafka, func(p, k *kmsg.ListOffsetsResponseTopicPartition) {
			deleted := func(offset int64) bool { return offset >= 0 && offset < x.state.start(kafka.Topic, k.Partition) }
			if deleted(k.Offset) && !deleted(p.Offset) && p.ErrorCode == 0 && p.Timestamp <= max(k.Timestamp, x.state.began) {
				*k = *p
			}
		})
	})
}

func deletedStableOffset(_ *kmsg.FetchRequest, pandad, kafka *kmsg.FetchResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.FetchResponseTopicPartition) {
		if k.ErrorCode == 0 && k.LastStableOffset < p.LastStableOffset && p.LastStableOffset == p.LogStartOffset {
			k.LastStableOffset = p.LastStableOffset
		}
	})
}

func ownSizes(x *exchange) {
	pairs(x.pandad, x.kafka, func(pandad, kafka *kmsg.DescribeLogDirsResponseDirTopic) {
		pairs(pandad, kafka, func(p, k *kmsg.DescribeLogDirsResponseDirTopicPartition) {
			if x.state.start(kafka.Topic, k.Partition) > 0 || (x.state.recompressed || x.state.marked[kafka.Topic]) && p.Size > 0 && k.Size > 0 {
				k.Size = p.Size
			}
		})
	})
}
