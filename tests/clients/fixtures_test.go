package clients

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// keyedBatch returns a record for each key, dated now, with a value that compresses.
func keyedBatch(keys ...string) raw.Batch {
	batch := raw.NewBatch(time.Now().UnixMilli(), keys...)
	for i, key := range keys {
		batch.Records[i].Key, batch.Records[i].Value = []byte(key), fmt.Appendf(nil, "value-of-%s-%0100d", key, i)
	}
	return batch
}

func numbered(prefix string, count int) (names []string) {
	for i := range count {
		names = append(names, fmt.Sprint(prefix, i))
	}
	return names
}

// fill adds a batch of records, and returns its size.
func (in inspector) fill(p raw.Partition, count int) int {
	in.t.Helper()
	batch := keyedBatch(numbered(harness.TopicName()+"-", count)...)
	in.Produce(p, batch)
	return len(batch.Encode())
}

// commit stores an offset for a group without members.
func (in inspector) commit(group string, p raw.Partition, offset int64) {
	in.t.Helper()
	req := &kmsg.OffsetCommitRequest{Version: 8, Group: group, Generation: -1, Topics: []kmsg.OffsetCommitRequestTopic{{
		Topic: p.Topic.Name, Partitions: []kmsg.OffsetCommitRequestTopicPartition{{Partition: p.Index, Offset: offset, LeaderEpoch: -1}},
	}}}
	var code int16
	harness.Eventually(in.t, "the group has a coordinator", func() bool {
		in.coordinator(group) // Kafka makes its offsets topic when it is first asked
		in.atCoordinator(group, func(c *harness.Client) int16 {
			code = check.One(in.t, check.One(in.t, c.Call[*kmsg.OffsetCommitResponse](req).Topics).Partitions).ErrorCode
			return code
		})
		return !kerr.IsRetriable(kerr.ErrorForCode(code))
	})
	check.Code(in.t, "commit", code, nil)
}

func (in inspector) commitAsNewGroup(p raw.Partition, offset int64) string {
	in.t.Helper()
	group := newGroupName()
	in.commit(group, p, offset)
	return group
}

func newGroupName() string { return "group-" + harness.TopicName() }
