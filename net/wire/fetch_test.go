package wire

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// agreeOnFetch compares a decoded request with kmsg's reading of the same body.
func agreeOnFetch(t rapid.TB, got FetchRequest, body []byte, version int16) {
	k := kmsg.FetchRequest{Version: version}
	must(t, k.ReadFrom(body))
	want := FetchRequest{
		ReplicaID: k.ReplicaID, ReplicaEpoch: k.ReplicaState.Epoch, MaxWaitMillis: k.MaxWaitMillis, MinBytes: k.MinBytes,
		MaxBytes: k.MaxBytes, IsolationLevel: k.IsolationLevel, SessionID: k.SessionID, SessionEpoch: k.SessionEpoch,
	}
	if version >= 11 {
		want.Rack = []byte(k.Rack)
	}
	if version >= 15 {
		want.ReplicaID = k.ReplicaState.ID
	}
	for i, topic := range k.Topics {
		want.Topics = append(want.Topics, topicAt(version, topic.Topic, topic.TopicID, len(topic.Partitions)))
		for _, p := range topic.Partitions {
			want.Partitions = append(want.Partitions, FetchPartition{
				Topic: int32(i), Index: p.Partition, CurrentLeaderEpoch: p.CurrentLeaderEpoch, LastFetchedEpoch: p.LastFetchedEpoch,
				FetchOffset: p.FetchOffset, LogStartOffset: p.LogStartOffset, MaxBytes: p.PartitionMaxBytes,
			})
		}
	}
	for i, topic := range k.ForgottenTopics {
		want.ForgottenTopics = append(want.ForgottenTopics, topicAt(version, topic.Topic, topic.TopicID, len(topic.Partitions)))
		for _, index := range topic.Partitions {
			want.Forgotten = append(want.Forgotten, ForgottenPartition{Topic: int32(i), Index: index})
		}
	}
	nilIfEmpty(&got.Topics)
	nilIfEmpty(&got.Partitions)
	nilIfEmpty(&got.ForgottenTopics)
	nilIfEmpty(&got.Forgotten)
	equal(t, got, want)
}

func drawFetchPartition(t *rapid.T, version int16) kmsg.FetchRequestTopicPartition {
	p := kmsg.NewFetchRequestTopicPartition()
	p.Partition, p.CurrentLeaderEpoch, p.LastFetchedEpoch = draw[int32](t), draw[int32](t), draw[int32](t)
	p.FetchOffset, p.LogStartOffset, p.PartitionMaxBytes = draw[int64](t), draw[int64](t), draw[int32](t)
	p.UnknownTags = drawTags(t)
	if version >= 17 && draw[bool](t) {
		p.ReplicaDirectoryID = draw[TopicID](t)
	}
	if version >= 18 && draw[bool](t) {
		p.HighWatermark = draw[int64](t)
	}
	return p
}

func TestFetchRequestAgreesWithKmsg(t *testing.T) {
	var q FetchRequest // shared, so that a field left over from another request shows
	atVersions(t, MinFetchVersion, MaxFetchVersion, func(t *rapid.T, version int16) {
		k := kmsg.NewFetchRequest()
		k.Version, k.ClusterID, k.Rack, k.UnknownTags = version, nullableText(drawBytes(t)), string(drawBytes(t)), drawTags(t)
		k.ReplicaID, k.MaxWaitMillis, k.MinBytes, k.MaxBytes = draw[int32](t), draw[int32](t), draw[int32](t), draw[int32](t)
		k.IsolationLevel, k.SessionID, k.SessionEpoch = draw[int8](t), draw[int32](t), draw[int32](t)
		if version >= 15 && draw[bool](t) {
			k.ReplicaState = kmsg.FetchRequestReplicaState{ID: draw[int32](t), Epoch: draw[int64](t), UnknownTags: drawTags(t)}
		}
		k.Topics = few(t, func() kmsg.FetchRequestTopic {
			return kmsg.FetchRequestTopic{
				Topic: string(drawBytes(t)), TopicID: draw[TopicID](t), UnknownTags: drawTags(t),
				Partitions: few(t, func() kmsg.FetchRequestTopicPartition { return drawFetchPartition(t, version) }),
			}
		})
		k.ForgottenTopics = few(t, func() kmsg.FetchRequestForgottenTopic {
			return kmsg.FetchRequestForgottenTopic{
				Topic: string(drawBytes(t)), TopicID: draw[TopicID](t), Partitions: draw[[]int32](t), UnknownTags: drawTags(t),
			}
		})
		body := k.AppendTo(nil)
		refusesEveryCut(t, &q, body, version)
		must(t, q.Decode(slices.Concat(body, drawBytes(t)), version))
		agreeOnFetch(t, q, body, version)
		if draw[bool](t) {
			q.Reset()
		}
	})
}

func TestFetchResponseAgreesWithKmsg(t *testing.T) {
	var w FetchResponse
	atVersions(t, MinFetchVersion, MaxFetchVersion, func(t *rapid.T, version int16) {
		h := Header{Key: 1, Version: version, CorrelationID: draw[int32](t)}
		err, code := drawError(t)
		k := kmsg.FetchResponse{Version: version, ErrorCode: code, SessionID: draw[int32](t)}
		k.Topics = make([]kmsg.FetchResponseTopic, rapid.IntRange(0, 3).Draw(t, "topics"))
		before := drawBytes(t)
		w.Begin(slices.Clone(before), &h, err, k.SessionID, len(k.Topics))
		var positions []int
		var records [][]byte
		for i := range k.Topics {
			topic := &k.Topics[i]
			topic.Topic, topic.TopicID = string(drawBytes(t)), draw[TopicID](t)
			topic.Partitions = make([]kmsg.FetchResponseTopicPartition, rapid.IntRange(0, 3).Draw(t, "partitions"))
			w.Topic(topic.Topic, topic.TopicID, len(topic.Partitions))
			for j := range topic.Partitions {
				result := drawFetchResult(t, &topic.Partitions[j])
				positions = append(positions, w.Partition(&result))
				records = append(records, topic.Partitions[j].RecordBatches)
			}
		}
		frame := w.End()
		for i, at := range slices.Backward(positions) {
			frame = slices.Insert(frame, at, records[i]...)
		}
		equal(t, frame, slices.Concat(before, responseFrame(h.CorrelationID, &k)))
	})
}

// drawFetchResult also fills p with the same answer.
func drawFetchResult(t *rapid.T, p *kmsg.FetchResponseTopicPartition) FetchResult {
	p.Default()
	p.Partition, p.PreferredReadReplica, p.RecordBatches = draw[int32](t), draw[int32](t), append([]byte{}, drawBytes(t)...)
	p.HighWatermark, p.LastStableOffset, p.LogStartOffset = draw[int64](t), draw[int64](t), draw[int64](t)
	result := FetchResult{
		Index: p.Partition, HighWatermark: p.HighWatermark, LastStableOffset: p.LastStableOffset, LogStartOffset: p.LogStartOffset,
		PreferredReplica: p.PreferredReadReplica, RecordsLength: len(p.RecordBatches), ListAborted: draw[bool](t),
		Aborted: few(t, func() AbortedTransaction { return draw[AbortedTransaction](t) }), Diverged: draw[bool](t),
		DivergingEpoch: EpochEnd{Epoch: rapid.Int32Min(0).Draw(t, "epoch"), EndOffset: draw[int64](t)},
	}
	result.Err, p.ErrorCode = drawError(t)
	if result.ListAborted {
		p.AbortedTransactions = []kmsg.FetchResponseTopicPartitionAbortedTransaction{}
	}
	for _, a := range result.Aborted {
		p.AbortedTransactions = append(p.AbortedTransactions,
			kmsg.FetchResponseTopicPartitionAbortedTransaction{ProducerID: a.ProducerID, FirstOffset: a.FirstOffset})
	}
	if result.Diverged {
		p.DivergingEpoch.Epoch, p.DivergingEpoch.EndOffset = result.DivergingEpoch.Epoch, result.DivergingEpoch.EndOffset
	}
	return result
}

func fetchRequest(version int16, partitions int) *kmsg.FetchRequest {
	k := kmsg.NewPtrFetchRequest()
	k.Version = version
	k.Topics = []kmsg.FetchRequestTopic{{
		Topic: "topic", Partitions: slices.Repeat([]kmsg.FetchRequestTopicPartition{kmsg.NewFetchRequestTopicPartition()}, partitions),
	}}
	return k
}

func TestRefusedFetchRequests(t *testing.T) {
	for name, c := range map[string]struct {
		version int16
		change  func(*kmsg.FetchRequest)
		want    error
	}{
		"too old":              {3, func(*kmsg.FetchRequest) {}, ErrUnsupportedVersion},
		"too new":              {19, func(*kmsg.FetchRequest) {}, ErrUnsupportedVersion},
		"early replica state":  {14, func(k *kmsg.FetchRequest) { k.UnknownTags.Set(1, make([]byte, 13)) }, ErrMalformed},
		"short replica state":  {15, func(k *kmsg.FetchRequest) { k.UnknownTags.Set(1, make([]byte, 12)) }, ErrMalformed},
		"early directory id":   {16, func(k *kmsg.FetchRequest) { k.Topics[0].Partitions[0].UnknownTags.Set(0, make([]byte, 16)) }, ErrMalformed},
		"early high watermark": {17, func(k *kmsg.FetchRequest) { k.Topics[0].Partitions[0].UnknownTags.Set(1, make([]byte, 8)) }, ErrMalformed},
		"too many with the forgotten": {12, func(k *kmsg.FetchRequest) {
			k.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Partitions: make([]int32, MaxPartitions-2)}}
		}, ErrTooManyPartitions},
	} {
		t.Run(name, func(t *testing.T) {
			k := fetchRequest(c.version, 1)
			c.change(k)
			equal(t, new(FetchRequest).Decode(k.AppendTo(nil), c.version), c.want)
		})
	}
}

func FuzzFetchRequest(f *testing.F) {
	for version := int16(MinFetchVersion); version <= MaxFetchVersion; version++ {
		k := fetchRequest(version, 2)
		k.ClusterID, k.ForgottenTopics = new("cluster"), []kmsg.FetchRequestForgottenTopic{{Partitions: []int32{1}}}
		f.Add(version, k.AppendTo(nil))
	}
	var q FetchRequest
	f.Fuzz(func(t *testing.T, version int16, body []byte) {
		if q.Decode(body, version) == nil {
			agreeOnFetch(t, q, body, version)
		}
	})
}
