package load

import (
	"bytes"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// FuzzReplies checks that kmsg agrees with whatever the parsers accept.
func FuzzReplies(f *testing.F) {
	f.Add((&kmsg.ProduceResponse{Version: produceVersion, Topics: []kmsg.ProduceResponseTopic{
		{Topic: "t", Partitions: make([]kmsg.ProduceResponseTopicPartition, 2)},
	}}).AppendTo(nil))
	f.Add((&kmsg.FetchResponse{Version: fetchVersion, Topics: []kmsg.FetchResponseTopic{{Topic: "t", Partitions: []kmsg.FetchResponseTopicPartition{
		{Partition: 1, RecordBatches: []byte("records"), AbortedTransactions: make([]kmsg.FetchResponseTopicPartitionAbortedTransaction, 1)}, {},
	}}}}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		if parseProduceReply(body, 2) == nil {
			reply := kmsg.ProduceResponse{Version: produceVersion}
			if err := reply.ReadFrom(body); err != nil || reply.Topics[0].Partitions[0].ErrorCode|reply.Topics[0].Partitions[1].ErrorCode != 0 {
				t.Fatalf("accepted %+v, %v", reply, err)
			}
		}
		parts, err := parseFetchReply(nil, body, 2)
		if err != nil {
			return
		}
		reply := kmsg.FetchResponse{Version: fetchVersion}
		if err := reply.ReadFrom(body); err != nil {
			t.Fatal(err)
		}
		for _, topic := range reply.Topics {
			for _, p := range topic.Partitions {
				if len(p.RecordBatches) == 0 {
					continue
				}
				if len(parts) == 0 || parts[0].partition != p.Partition || !bytes.Equal(parts[0].records, p.RecordBatches) {
					t.Fatalf("got %v for %+v", parts, p)
				}
				parts = parts[1:]
			}
		}
	})
}

// FuzzTransactionReplies does the same for the versions with tagged fields.
func FuzzTransactionReplies(f *testing.F) {
	header := []byte{noTags}
	f.Add((&kmsg.ProduceResponse{Version: transactionalProduceVersion, Topics: []kmsg.ProduceResponseTopic{
		{Topic: "t", Partitions: []kmsg.ProduceResponseTopicPartition{{Partition: 1, ErrorCode: kerr.ConcurrentTransactions.Code, ErrorMessage: new("wait")}}},
	}}).AppendTo(nil))
	f.Add((&kmsg.EndTxnResponse{Version: endTxnVersion, ProducerID: 7, ProducerEpoch: 3}).AppendTo(nil))
	f.Fuzz(func(t *testing.T, body []byte) {
		frame := slices.Concat(header, body)
		produced := kmsg.ProduceResponse{Version: transactionalProduceVersion}
		if refused, err := parseTransactionalReply(nil, frame, 1); err == nil && produced.ReadFrom(body) == nil {
			if code := produced.Topics[0].Partitions[0].ErrorCode; (code != 0) != (len(refused) == 1) {
				t.Fatalf("got %v for %+v", refused, produced)
			}
		}
		ended := kmsg.EndTxnResponse{Version: endTxnVersion}
		if next, err := parseEndTxnReply(frame); err == nil {
			if err := ended.ReadFrom(body); err != nil || ended.ErrorCode != 0 || next != (identity{ended.ProducerID, ended.ProducerEpoch}) {
				t.Fatalf("got %v for %+v, %v", next, ended, err)
			}
		}
	})
}
