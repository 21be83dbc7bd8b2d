package differential

import (
	"encoding/binary"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

type (
	abortedTransaction   = kmsg.FetchResponseTopicPartitionAbortedTransaction
	describedTransaction = kmsg.DescribeTransactionsResponseTransactionState
)

func deletedTopicLeaves(x *exchange) {
	pairs(x.pandad, x.kafka, func(p, k *describedTransaction) {
		if k.TransactionalID == bereaved && k.State == ongoing && p.Topics == nil {
			k.Topics = nil
		}
	})
}

func zombieAbortsNothing(x *exchange) {
	pairs(x.pandad, x.kafka, func(p, k *describedTransaction) {
		if k.TransactionalID == haunted && p.State == ongoing && k.State == "CompleteAbort" {
			*k = *p
		}
	})
}

func noBrokerVersions(_ *kmsg.ApiVersionsRequest, _, kafka *kmsg.ApiVersionsResponse) {
	const lastForClients = 3
	for i, api := range kafka.ApiKeys {
		if api.ApiKey == kmsg.AddPartitionsToTxn.Int16() {
			kafka.ApiKeys[i].MaxVersion = lastForClients
		}
	}
}

// longerMarkers cuts pandad's down to Kafka's fields.
func longerMarkers(_ *kmsg.FetchRequest, pandad, kafka *kmsg.FetchResponse) {
	const extra = 16
	pairs(pandad, kafka, func(p, _ *kmsg.FetchResponseTopicPartition) {
		if len(p.RecordBatches) == 0 {
			return
		}
		p.RecordBatches = slices.Concat(mapped(wholeBatches(p.RecordBatches), func(encoded []byte) []byte {
			decoded, err := raw.DecodeBatches(encoded)
			if err != nil || !decoded[0].Control || len(decoded[0].Records[0].Value) < extra {
				return encoded
			}
			value := &decoded[0].Records[0].Value
			*value = (*value)[:len(*value)-extra]
			return decoded[0].Encode()
		})...)
	})
}

// abortedBeyondTheAnswer drops the transactions that begin after the last batch, which no client looks at.
func abortedBeyondTheAnswer(_ *kmsg.FetchRequest, pandad, kafka *kmsg.FetchResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.FetchResponseTopicPartition) {
		last := int64(-1)
		for _, b := range wholeBatches(k.RecordBatches) {
			last = int64(binary.BigEndian.Uint64(b))
		}
		k.AbortedTransactions = slices.DeleteFunc(k.AbortedTransactions, func(a abortedTransaction) bool {
			return a.FirstOffset > last && !slices.ContainsFunc(p.AbortedTransactions, func(b abortedTransaction) bool { return b.FirstOffset == a.FirstOffset })
		})
	})
}

func onlyAborts(q *kmsg.WriteTxnMarkersRequest, pandad, kafka *kmsg.WriteTxnMarkersResponse) {
	pairs(pandad, kafka, func(p, k *kmsg.WriteTxnMarkersResponseMarkerTopicPartition) {
		if q.Markers[0].Committed && p.ErrorCode == kerr.InvalidRequest.Code && k.ErrorCode == 0 {
			*k = *p
		}
	})
}

// ownSettings drops the topic settings that Kafka does not have.
func ownSettings(x *exchange) {
	for _, name := range []string{"transaction.flush", "key.validation", "value.validation"} {
		pairs(x.pandad, x.kafka, func(p, k *describedResource) {
			keep(&p.Configs, func(c describedSetting) bool { return c.Name != name || mentions(k, name) })
		})
		pairs(x.pandad, x.kafka, func(p, k *kmsg.CreateTopicsResponseTopic) {
			p.Configs = slices.DeleteFunc(p.Configs, func(c kmsg.CreateTopicsResponseTopicConfig) bool { return c.Name == name && !mentions(k, name) })
		})
	}
}
