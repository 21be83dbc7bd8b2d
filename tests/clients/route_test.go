package clients

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// askElsewhere are the refusals of a broker that is not the right one, or not yet. They change nothing.
var askElsewhere = []error{
	kerr.NotLeaderForPartition, kerr.LeaderNotAvailable, kerr.UnknownTopicOrPartition, kerr.UnknownTopicID, kerr.OffsetNotAvailable,
	kerr.NotCoordinator, kerr.CoordinatorNotAvailable, kerr.CoordinatorLoadInProgress,
}

// route calls ask, which returns an error code, with the broker that locate names. A lone broker gets no second try.
func (in inspector) route(locate func() int32, ask func(*harness.Client) int16) {
	in.t.Helper()
	if !in.broker.isCluster() {
		ask(in.Client)
		return
	}
	harness.Eventually(in.t, "the right broker answers", func() bool {
		c := in.byID[locate()]
		return c != nil && !slices.Contains(askElsewhere, kerr.ErrorForCode(ask(c)))
	})
}

func (in inspector) atLeader(p raw.Partition, ask func(*harness.Client) int16) {
	in.t.Helper()
	in.route(func() int32 { return in.placement(p).Leader }, ask)
}

func (in inspector) coordinator(group string) int32 {
	in.t.Helper()
	return in.Call[*kmsg.FindCoordinatorResponse](raw.FindCoordinator(3, group)).NodeID
}

func (in inspector) atCoordinator(group string, ask func(*harness.Client) int16) {
	in.t.Helper()
	in.route(func() int32 { return in.coordinator(group) }, ask)
}

// settle waits until done holds for each broker, since those of a cluster learn of a change one by one.
func (in inspector) settle(what string, done func(inspector) bool) {
	in.t.Helper()
	if !in.broker.isCluster() {
		in.Settle(what, func() bool { return done(in) })
		return
	}
	for _, in.Client = range in.byID {
		harness.Eventually(in.t, what, func() bool { return done(in) })
	}
}

// The methods below stand in for the Client's, which know only one broker.

func (in inspector) CreateTopic(partitions int, configs ...string) raw.Topic {
	in.t.Helper()
	return in.Create(raw.NewTopic(harness.TopicName(), partitions, configs...))
}

func (in inspector) Create(spec kmsg.CreateTopicsRequestTopic) raw.Topic {
	in.t.Helper()
	spec.ReplicationFactor = int16(in.broker.replicas())
	topic := in.Client.Create(spec)
	in.settle("the topic is known", func(in inspector) bool { return len(in.find(topic.Name)) > 0 })
	return topic
}

func (in inspector) Produce(p raw.Partition, batch raw.Batch) int64 {
	in.t.Helper()
	var answer kmsg.ProduceResponseTopicPartition
	in.atLeader(p, func(c *harness.Client) int16 {
		answer = c.TryProduce(p.With(batch))
		return answer.ErrorCode
	})
	check.Code(in.t, "produce", answer.ErrorCode, nil)
	return answer.BaseOffset
}

func (in inspector) fetch(at raw.Position) (answer kmsg.FetchResponseTopicPartition) {
	in.t.Helper()
	in.atLeader(at.Partition, func(c *harness.Client) int16 {
		answer = check.One(in.t, c.Fetch(raw.Fetch(raw.FetchVersion, at)))
		return answer.ErrorCode
	})
	return answer
}
