package clients

import (
	"context"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var franzCodecs = map[raw.Codec]kgo.CompressionCodec{
	raw.None:   kgo.NoCompression(),
	raw.Gzip:   kgo.GzipCompression(),
	raw.Snappy: kgo.SnappyCompression(),
	raw.LZ4:    kgo.Lz4Compression(),
	raw.Zstd:   kgo.ZstdCompression(),
}

func TestFranzGoProducesAndConsumes(t *testing.T) {
	testClient(t, raw.Snappy, func(t *testing.T, addr string, trips []trip) (consumed []string) {
		for _, trip := range trips {
			consumed = append(consumed, franzTrip(t, addr, trip)...)
		}
		return consumed
	})
}

func franzTrip(t *testing.T, addr string, trip trip) (consumed []string) {
	ctx, cancel := context.WithTimeout(t.Context(), clientPatience)
	defer cancel()
	opts := []kgo.Opt{kgo.SeedBrokers(addr), kgo.DefaultProduceTopic(trip.topic.Name)}
	if trip.setting != defaultSetting {
		opts = append(opts, kgo.ProducerBatchCompression(franzCodecs[trip.codec]))
	}
	client, err := kgo.NewClient(opts...)
	check.NoError(t, err)
	defer client.Close()

	var records []*kgo.Record
	for _, line := range input {
		key, value, _ := strings.Cut(line, ":")
		records = append(records, kgo.KeyStringRecord(key, value))
	}
	check.NoError(t, client.ProduceSync(ctx, records...).FirstErr())

	client.AddConsumeTopics(trip.topic.Name)
	for len(consumed) < len(input) {
		fetches := client.PollFetches(ctx)
		check.NoError(t, fetches.Err())
		for r := range fetches.RecordsAll() {
			consumed = append(consumed, consumedLine(r.Topic, r.Partition, r.Offset, r.Key, r.Value))
		}
	}
	return consumed
}
