package protocol

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/broker"
	"pandad/cluster/settings"
	"pandad/reactor/sim"
	"pandad/storage"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// FuzzStream sends any bytes to a whole simulated broker, which must still serve another connection.
func FuzzStream(f *testing.F) {
	topic := raw.Topic{Name: "fuzzed"}
	record := topic.Partition(1).With(raw.NewBatch(1, "value"))
	session := raw.Fetch(12, fromStart(topic, 2)...)
	session.SessionEpoch, session.MinBytes, session.MaxWaitMillis = 0, 1000, 100
	member := raw.Member{Group: "fuzzed", ID: "member"}
	var all []byte
	for _, request := range []kmsg.Request{
		kmsg.NewPtrApiVersionsRequest(), raw.Metadata(raw.MetadataVersion), raw.InitProducerID(raw.InitProducerIDVersion),
		raw.Produce(3, 0, record), raw.Produce(12, acksAll, record), raw.Fetch(4, record.At(0)), session,
		raw.ListOffsets(raw.ListOffsetsVersion, record.Partition, 1), kmsg.NewPtrFindCoordinatorRequest(),
		&kmsg.OffsetForLeaderEpochRequest{Version: 4, Topics: []kmsg.OffsetForLeaderEpochRequestTopic{
			{Topic: topic.Name, Partitions: make([]kmsg.OffsetForLeaderEpochRequestTopicPartition, 1)},
		}},
		raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic("other", 1, "segment.bytes=2000000")),
		member.FullBeat([]string{topic.Name}), member.Join(raw.JoinGroupVersion, raw.Subscription([]string{topic.Name})),
		member.Sync(raw.SyncGroupVersion), member.Heartbeat(raw.HeartbeatVersion), member.Commit(9, record.At(1)),
		raw.FetchOffsets(9, member.Group), &kmsg.DescribeGroupsRequest{Groups: []string{member.Group}},
		&kmsg.ConsumerGroupDescribeRequest{Groups: []string{member.Group}}, kmsg.NewPtrListGroupsRequest(), member.Leave(raw.LeaveGroupVersion),
		&kmsg.OffsetDeleteRequest{Group: member.Group}, &kmsg.DeleteGroupsRequest{Groups: []string{member.Group}},
		raw.DeleteTopics(raw.DeleteTopicsVersion, topic),
	} {
		frame := raw.AppendRequest(nil, request, 1)
		all = append(all, frame...)
		f.Add(frame)
	}
	f.Add(all)

	f.Fuzz(func(t *testing.T, stream []byte) {
		const memory = 4 << 20
		world := sim.NewWorld(1)
		process := world.NewDisk().Start(2)
		defer process.Kill()
		plan := broker.Plan{
			Settings: settings.Default(), Tuning: storage.DefaultTuning(memory, 1<<30, 16), Memory: memory, QueueLength: 4,
			Listeners: []broker.Listener{{FD: process.Listener}}, Ready: func() {}, Stopped: func(err error) { t.Errorf("the broker stopped: %v", err) },
		}
		plan.Tuning.JournalFileBytes, plan.Tuning.JournalBytes = 64<<10, 256<<10
		plan.Settings.Group.OffsetsPartitions, plan.Settings.Group.InitialRebalanceDelay = 2, 0
		broker.Assemble(plan, process.Reactors)

		var received bytes.Buffer
		bystander := process.Dial(func(data []byte) { received.Write(data) }, func() { t.Error("the bystander was closed") })
		call := func(request kmsg.Request) kmsg.Response {
			received.Reset()
			bystander.Write(raw.AppendRequest(nil, request, 1))
			var frame []byte
			if !world.RunUntil(time.Minute, func() bool {
				var err error
				frame, err = raw.ReadFrame(bytes.NewReader(received.Bytes()), frame)
				return err == nil
			}) {
				t.Fatalf("no reply to %s", kmsg.NameForKey(request.Key()))
			}
			response, err := raw.ParseResponse(frame, request, 1)
			check.NoError(t, err)
			return response
		}
		own := raw.Topic{Name: "the-bystanders-own"}
		call(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(topic.Name, 2), raw.NewTopic(own.Name, 2)))
		call(raw.FindCoordinator(0, member.Group))

		process.Dial(func([]byte) {}, func() {}).Write(stream)
		world.RunFor(time.Second)
		for i := range 2 {
			reply := call(raw.Produce(12, acksAll, own.Partition(i).With(raw.NewBatch(1, "served")))).(*kmsg.ProduceResponse)
			check.Code(t, "produce", reply.Topics[0].Partitions[0].ErrorCode, nil)
		}
	})
}
