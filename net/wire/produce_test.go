package wire

import (
	"slices"
	"strings"
	"testing"

	"pandad/storage/record"

	"github.com/twmb/franz-go/pkg/kmsg"
	"pgregory.net/rapid"
)

// agreeOnProduce compares a decoded request with kmsg's reading of the same body.
func agreeOnProduce(t rapid.TB, got ProduceRequest, body []byte, version int16) {
	k := kmsg.ProduceRequest{Version: version}
	must(t, k.ReadFrom(body))
	want := ProduceRequest{TransactionalID: nullableBytes(k.TransactionID), Acks: k.Acks, TimeoutMillis: k.TimeoutMillis}
	for i, topic := range k.Topics {
		want.Topics = append(want.Topics, topicAt(version, topic.Topic, topic.TopicID, len(topic.Partitions)))
		for _, p := range topic.Partitions {
			want.Partitions = append(want.Partitions, ProducePartition{Topic: int32(i), Index: p.Partition, Records: p.Records})
		}
	}
	nilIfEmpty(&got.Topics)
	nilIfEmpty(&got.Partitions)
	equal(t, got, want)
}

func TestProduceRequestAgreesWithKmsg(t *testing.T) {
	var q ProduceRequest // shared, so that a field left over from another request shows
	atVersions(t, MinProduceVersion, MaxProduceVersion, func(t *rapid.T, version int16) {
		k := kmsg.ProduceRequest{
			Version: version, TransactionID: nullableText(drawBytes(t)), Acks: draw[int16](t), TimeoutMillis: draw[int32](t),
			UnknownTags: drawTags(t),
		}
		k.Topics = few(t, func() kmsg.ProduceRequestTopic {
			return kmsg.ProduceRequestTopic{
				Topic: string(drawBytes(t)), TopicID: draw[TopicID](t), UnknownTags: drawTags(t),
				Partitions: few(t, func() kmsg.ProduceRequestTopicPartition {
					return kmsg.ProduceRequestTopicPartition{Partition: draw[int32](t), Records: drawBytes(t), UnknownTags: drawTags(t)}
				}),
			}
		})
		body := k.AppendTo(nil)
		refusesEveryCut(t, &q, body, version)
		must(t, q.Decode(slices.Concat(body, drawBytes(t)), version))
		agreeOnProduce(t, q, body, version)
	})
}

func TestProduceResponseAgreesWithKmsg(t *testing.T) {
	var w ProduceResponse
	atVersions(t, MinProduceVersion, MaxProduceVersion, func(t *rapid.T, version int16) {
		h := Header{Key: 0, Version: version, CorrelationID: draw[int32](t)}
		k := kmsg.ProduceResponse{Version: version, Topics: make([]kmsg.ProduceResponseTopic, rapid.IntRange(0, 3).Draw(t, "topics"))}
		before := drawBytes(t)
		w.Begin(slices.Clone(before), &h, len(k.Topics))
		for i := range k.Topics {
			topic := &k.Topics[i]
			topic.Topic, topic.TopicID = string(drawBytes(t)), draw[TopicID](t)
			partitions := few(t, func() int32 { return draw[int32](t) })
			w.Topic([]byte(topic.Topic), topic.TopicID, len(partitions))
			for _, index := range partitions {
				result, p := drawProduceResult(t, index)
				w.Partition(&result)
				topic.Partitions = append(topic.Partitions, p)
			}
		}
		equal(t, w.End(), slices.Concat(before, responseFrame(h.CorrelationID, &k)))
	})
}

func drawProduceResult(t *rapid.T, index int32) (ProduceResult, kmsg.ProduceResponseTopicPartition) {
	result := ProduceResult{
		Index: index, BaseOffset: draw[int64](t), LogAppendTime: draw[int64](t), LogStartOffset: draw[int64](t),
		Message: string(drawBytes(t)), RecordErrors: few(t, func() record.RecordError { return draw[record.RecordError](t) }),
	}
	p := kmsg.NewProduceResponseTopicPartition()
	result.Err, p.ErrorCode = drawError(t)
	p.Partition, p.BaseOffset, p.LogAppendTime, p.LogStartOffset = index, result.BaseOffset, result.LogAppendTime, result.LogStartOffset
	p.ErrorMessage = nullIfEmpty(result.Message)
	for _, e := range result.RecordErrors {
		p.ErrorRecords = append(p.ErrorRecords,
			kmsg.ProduceResponseTopicPartitionErrorRecord{RelativeOffset: e.Index, ErrorMessage: nullIfEmpty(e.Message)})
	}
	return result, p
}

func produceBody(version int16, name string, partitions int) []byte {
	topic := kmsg.ProduceRequestTopic{Topic: name, Partitions: make([]kmsg.ProduceRequestTopicPartition, partitions)}
	return (&kmsg.ProduceRequest{Version: version, Topics: []kmsg.ProduceRequestTopic{topic}}).AppendTo(nil)
}

func TestRefusedProduceRequests(t *testing.T) {
	const v3, v9 = "\xff\xff\x00\x01\x00\x00\x00\x00", "\x00\x00\x01\x00\x00\x00\x00"
	for name, c := range map[string]struct {
		version int16
		body    string
		want    error
	}{
		"too old":             {2, string(produceBody(2, "t", 1)), ErrUnsupportedVersion},
		"too new":             {14, string(produceBody(13, "t", 1)), ErrUnsupportedVersion},
		"null topics":         {3, v3 + "\xff\xff\xff\xff", ErrMalformed},
		"null compact topics": {9, v9 + "\x00\x00", ErrMalformed},
		"null name":           {9, v9 + "\x02\x00\x01\x00\x00", ErrMalformed},
		"null partitions":     {9, v9 + "\x02\x02t\x00\x00\x00", ErrMalformed},
		"a claimed count":     {3, v3 + "\x7f\xff\xff\xff", ErrMalformed},
		"an overlong name":    {9, string(produceBody(9, strings.Repeat("n", 1<<15), 1)), ErrMalformed},
		"too many partitions": {9, string(produceBody(9, "t", MaxPartitions)), ErrTooManyPartitions},
	} {
		t.Run(name, func(t *testing.T) {
			var q ProduceRequest
			equal(t, q.Decode([]byte(c.body), c.version), c.want)
			equal(t, cap(q.Partitions), 0)
		})
	}
}

func TestResetKeepsOnlyOrdinarySlices(t *testing.T) {
	var q ProduceRequest
	must(t, q.Decode(produceBody(9, "t", MaxPartitions-1), 9))
	equal(t, len(q.Partitions), MaxPartitions-1)
	q.Reset()
	equal(t, cap(q.Partitions), 0)
	equal(t, q.Topics[:1], []Topic{{}})
}

func TestWrongCountsPanic(t *testing.T) {
	for name, misuse := range map[string]func(*ProduceResponse){
		"missing topic":     func(w *ProduceResponse) {},
		"missing partition": func(w *ProduceResponse) { w.Topic("t", TopicID{}, 1) },
		"extra partition":   func(w *ProduceResponse) { w.Topic("t", TopicID{}, 0); w.Partition(&ProduceResult{}) },
	} {
		t.Run(name, func(t *testing.T) {
			defer func() { equal(t, recover() != nil, true) }()
			var w ProduceResponse
			w.Begin(nil, &Header{Version: 9}, 1)
			misuse(&w)
			w.End()
		})
	}
}

func FuzzProduceRequest(f *testing.F) {
	for version := int16(MinProduceVersion); version <= MaxProduceVersion; version++ {
		f.Add(version, produceBody(version, "topic", 2))
	}
	var q ProduceRequest
	f.Fuzz(func(t *testing.T, version int16, body []byte) {
		if q.Decode(body, version) == nil {
			agreeOnProduce(t, q, body, version)
		}
	})
}
