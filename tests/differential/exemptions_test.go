package differential

import (
	"fmt"
	"reflect"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// exemption takes one intended difference out of a pair of replies. The test fails if the default seeds never need it.
type exemption struct {
	// entry is the title of the difference in docs/compatibility.md.
	entry, detail string
	excuse        func(*exchange)
}

func (e exemption) String() string { return fmt.Sprintf("the exemption %q for %s", e.entry, e.detail) }

// beyondSequences are the entries that take a restart, a long wait, a choice by chance or a great many requests to show.
var beyondSequences = []string{"Producers", "Groups", "Retention", "ACLs", "Users"}

var exemptions = []exemption{
	{"Absent features", "APIs and feature levels", absentAPIs},
	{"Absent features", "the settings of share and streams groups", on(absentGroupSettings)},
	{"Absent features", "loggers", on(absentLoggers)},
	{"Absent features", "the settings of loggers and client metrics", on(absentResources)},
	{"Absent features", "the coordinators of share groups", on(absentCoordinators)},
	{"Absent features", "dead-letter queues", absentDeadLetterQueues},
	{"Settings", "transaction.flush", ownSettings},
	{"Settings", "the broker's properties", on(fewerProperties)},
	{"Settings", "an unknown property", unknownProperties},
	{"Settings", "documentation", on(noDocumentation)},
	{"Settings", "the source of min.insync.replicas", minInSyncSource},
	{"Settings", "a broker's min.insync.replicas", minInSyncOfBroker},
	{"Errors", "an empty name in DescribeTopicPartitions", on(onlyTheEmptyNameFails)},
	{"Errors", "UNKNOWN_SERVER_ERROR", namedErrors},
	{"Errors", "messages that Kafka leaves out", extraMessages},
	{"Errors", "the message of a success", on(noMessageOfSuccess)},
	{"Errors", "an unknown type of resource", on(onlyItsResourceFails)},
	{"Errors", "a bad value for an absent topic", on(absenceBeforeValue)},
	{"Unreadable batches", "records that misnumber themselves", on(misnumberedRecords)},
	{"Repeated partitions", "Produce", on(appendedTwice)},
	{"Repeated partitions", "Fetch, DescribeProducers and AddPartitionsToTxn", answeredTwice},
	{"Nothing to retry", "a topic that Metadata creates", on(createdAtOnce)},
	{"Replication", "the progress of the metadata", on(ownQuorum)},
	{"Whole batches", "the end of a partition's answer", on(wholeBatchesOnly)},
	{"Fetch sessions", "a session without partitions", on(noEmptySession)},
	{"Fetch sessions", "a deleted topic", on(deletedInSession)},
	{"Deleted records", "the greatest timestamp", deletedMaxTimestamp},
	{"Deleted records", "the last stable offset", on(deletedStableOffset)},
	{"Transactions", "the versions of AddPartitionsToTxn that brokers send", on(noBrokerVersions)},
	{"Transactions", "a deleted topic", deletedTopicLeaves},
	{"Transactions", "the InitProducerId of a fenced instance", zombieAbortsNothing},
	{"Markers", "their value", on(longerMarkers)},
	{"Markers", "aborted transactions beyond an answer", on(abortedBeyondTheAnswer)},
	{"Markers", "an operator's commit", on(onlyAborts)},
	{"Quotas", "those that are not enforced", on(unenforcedQuotas)},
	{"Sizes", "DescribeLogDirs", ownSizes},
}

// on makes an excuse of a function for one API.
func on[Q kmsg.Request, R kmsg.Response](excuse func(q Q, pandad, kafka R)) func(*exchange) {
	return func(x *exchange) {
		if q, ok := x.request.(Q); ok && x.pandad != nil && x.kafka != nil {
			excuse(q, x.pandad.(R), x.kafka.(R))
		}
	}
}

// pairs calls see for each two structs of a type that are in the same place in both replies.
func pairs[T any](pandad, kafka any, see func(pandad, kafka *T)) {
	pairValues(reflect.ValueOf(pandad), reflect.ValueOf(kafka), func(pandad, kafka reflect.Value) {
		if p, ok := reflect.TypeAssert[*T](pandad.Addr()); ok {
			see(p, kafka.Addr().Interface().(*T))
		}
	})
}

func pairValues(pandad, kafka reflect.Value, see func(pandad, kafka reflect.Value)) {
	switch {
	case !pandad.IsValid() || !kafka.IsValid():
	case pandad.Kind() == reflect.Pointer:
		pairValues(pandad.Elem(), kafka.Elem(), see)
	case pandad.Kind() == reflect.Struct:
		see(pandad, kafka)
		for i := range fieldNames(pandad.Type()) {
			pairValues(pandad.Field(i), kafka.Field(i), see)
		}
	case pandad.Kind() == reflect.Slice && pandad.Type().Elem().Kind() == reflect.Struct && pandad.Len() == kafka.Len():
		for i := range pandad.Len() {
			pairValues(pandad.Index(i), kafka.Index(i), see)
		}
	}
}
