package schemas

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var depths = []string{"none", "magic", "id", "payload"}

func values(each ...[]byte) raw.Batch { return raw.NewBatch(time.Now().UnixMilli(), each...) }

// batchOf has the data in its records' keys or values, and in the other part what no depth would accept.
func batchOf(part string, each ...[]byte) raw.Batch {
	b := values(each...)
	for i, data := range each {
		b.Records[i].Key, b.Records[i].Value = []byte("plain"), data
		if part == "key" {
			b.Records[i].Key, b.Records[i].Value = data, []byte("plain")
		}
	}
	return b
}

// expectBlamed fails unless just these records are refused, each with a message that has want in it.
func expectBlamed(t *testing.T, answer kmsg.ProduceResponseTopicPartition, want string, records ...int32) {
	t.Helper()
	check.Code(t, "a fault of "+want, answer.ErrorCode, kerr.InvalidRecord)
	var blamed []int32
	for _, record := range answer.ErrorRecords {
		blamed = append(blamed, record.RelativeOffset)
		if message := *record.ErrorMessage; !strings.Contains(message, want) {
			t.Errorf("%q is not in %q", want, message)
		}
	}
	check.Equal(t, "blamed records", blamed, records)
}

func TestEachDepthRefusesItsFaultsAndNoOthers(t *testing.T) {
	t.Parallel()
	b := start(t)
	registry, compressed, turn := registryOf(t, b), raw.Codecs[1:], 0
	for _, f := range formats {
		for _, part := range []string{"key", "value"} {
			for _, depth := range depths {
				turn++ // each fault meets every codec, though not in every topic
				t.Run(fmt.Sprint(f.kind, "/", part, "/", depth), func(t *testing.T) {
					c := b.Dial(t)
					p := c.CreateTopic(1, part+".validation="+depth).Partition(0)
					person, address := f.register(t, registry, p.Topic.Name+"-"+part)
					good, stored := framed(person.ID, f.good), int64(0)
					for i, fault := range []struct {
						from, want string
						data       []byte
					}{
						{"magic", "magic", append([]byte{7}, good[1:]...)},
						{"magic", "", good[:3]},
						{"id", p.Topic.Name + "-" + part, framed(address.ID, f.good)},
						{"id", "99999", framed(99999, f.good)},
						{"payload", "address.city", framed(person.ID, f.bad)},
					} {
						for _, codec := range []raw.Codec{raw.None, compressed[(turn+i)%len(compressed)]} {
							batch := batchOf(part, good, fault.data, nil, fault.data).Compressed(codec)
							if slices.Index(depths, depth) >= slices.Index(depths, fault.from) {
								expectBlamed(t, c.TryProduce(p.With(batch)), fault.want, 1, 3)
								batch = batchOf(part, good, nil, good, nil).Compressed(codec)
							}
							check.Equal(t, "offset", c.Produce(p, batch), stored)
							stored += 4
						}
					}
				})
			}
		}
	}
}

// Large batches take longer to check than the small ones that are pipelined behind them.
func TestAnIdempotentProducerKeepsItsOrder(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := b.Dial(t)
	p := c.CreateTopic(1, "value.validation=payload").Partition(0)
	id := register(t, registryOf(t, b), p.Topic.Name+"-value", numbered(0)).ID
	producer := c.NewProducer()
	var want []string
	next := func(size int) raw.Batch {
		var each [][]byte
		for range size {
			each = append(each, framed(id, fmt.Sprint(len(want))))
			want = append(want, string(each[len(each)-1]))
		}
		batch := values(each...).From(producer)
		producer.Sequence += int32(size)
		return batch
	}
	send := func(batches ...raw.Batch) {
		for _, batch := range batches {
			c.Send(raw.Produce(raw.ProduceVersion, -1, p.With(batch)))
		}
	}
	expectStored := func(batches ...raw.Batch) {
		for _, batch := range batches {
			answer := c.Produced()
			check.Code(t, "produce", answer.ErrorCode, nil)
			check.Equal(t, "offset", answer.BaseOffset, int64(batch.Producer.Sequence))
		}
	}
	for range 3 {
		batches := []raw.Batch{next(5000).Compressed(raw.Gzip), next(1), next(2000), next(1).Compressed(raw.Zstd)}
		batches = append(batches, batches[0]) // a retry
		send(batches...)
		expectStored(batches...)
	}

	// A refused batch uses up no sequence number, and the one behind it cannot take its place.
	bad := values(framed(id, `"text"`)).From(producer)
	mended, behind := next(1), next(1)
	send(bad, behind)
	expectBlamed(t, c.Produced(), "integer", 0)
	check.Code(t, "the batch behind", c.Produced().ErrorCode, kerr.OutOfOrderSequenceNumber)
	send(mended, behind)
	expectStored(mended, behind)
	check.Equal(t, "values", c.Values(p), want)
}
