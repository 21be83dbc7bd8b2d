package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

type franzGo struct {
	connection []kgo.Opt
	kip848     bool
	client     *kgo.Client
	admin      *kadm.Client
}

func newFranzGo(broker, setting string) (library, error) {
	connection, err := franzSecurity()
	if err != nil {
		return nil, err
	}
	connection = append(connection, kgo.SeedBrokers(broker))
	client, err := kgo.NewClient(connection...)
	return franzGo{connection, setting == "group.protocol=consumer", client, kadm.NewClient(client)}, err
}

var franzCodecs = map[string]kgo.CompressionCodec{
	"none": kgo.NoCompression(), "gzip": kgo.GzipCompression(), "snappy": kgo.SnappyCompression(),
	"lz4": kgo.Lz4Compression(), "zstd": kgo.ZstdCompression(),
}

func (f franzGo) produce(ctx context.Context, topic, codec string, records []record) error {
	opts := []kgo.Opt{kgo.DefaultProduceTopic(topic)}
	if codec != "default" {
		opts = append(opts, kgo.ProducerBatchCompression(franzCodecs[codec]))
	}
	client, err := kgo.NewClient(append(opts, f.connection...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	return franzSend(ctx, client, records)
}

func (f franzGo) transact(ctx context.Context, topic string, transactions [][]record) error {
	client, err := kgo.NewClient(append([]kgo.Opt{kgo.DefaultProduceTopic(topic), kgo.TransactionalID(topic)}, f.connection...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for i, records := range transactions {
		if err := errors.Join(client.BeginTransaction(), franzSend(ctx, client, records), client.EndTransaction(ctx, i%2 == 0)); err != nil {
			return err
		}
	}
	return nil
}

func franzSend(ctx context.Context, client *kgo.Client, records []record) error {
	var all []*kgo.Record
	for _, r := range records {
		all = append(all, kgo.KeySliceRecord(r.key, r.value))
	}
	return client.ProduceSync(ctx, all...).FirstErr()
}

func (f franzGo) consume(ctx context.Context, group string, topics []string) error {
	opts := []kgo.Opt{
		kgo.ConsumerGroup(group), kgo.ConsumeTopics(topics...),
		kgo.HeartbeatInterval(interval), kgo.AutoCommitInterval(interval), kgo.FetchMaxWait(interval),
	}
	if readCommitted {
		opts = append(opts, kgo.FetchIsolationLevel(kgo.ReadCommitted()))
	}
	if f.kip848 {
		opts = append(opts, kgo.ServerSideBalancer())
	}
	client, err := kgo.NewClient(append(opts, f.connection...)...)
	if err != nil {
		return err
	}
	defer client.Close()
	for {
		fetches := client.PollFetches(ctx)
		if ctx.Err() != nil {
			return nil
		}
		if err := fetches.Err(); err != nil {
			return err
		}
		for r := range fetches.RecordsAll() {
			printRecord(r.Topic, int(r.Partition), r.Offset, r.Key, r.Value)
		}
	}
}

func (f franzGo) create(ctx context.Context, topic string, partitions, replicas int, name, value string) error {
	_, err := f.admin.CreateTopic(ctx, int32(partitions), int16(replicas), map[string]*string{name: &value}, topic)
	return err
}

func (f franzGo) grow(ctx context.Context, topic string, partitions int) error {
	results, err := f.admin.UpdatePartitions(ctx, partitions, topic)
	if err != nil {
		return err
	}
	return results.Error()
}

func (f franzGo) set(ctx context.Context, topic, name, value string) error {
	results, err := f.admin.AlterTopicConfigs(ctx, []kadm.AlterConfig{{Op: kadm.SetConfig, Name: name, Value: &value}}, topic)
	if err != nil {
		return err
	}
	return results[0].Err
}

func (f franzGo) delete(ctx context.Context, topic string) error {
	_, err := f.admin.DeleteTopic(ctx, topic)
	return err
}

func (f franzGo) get(ctx context.Context, topic, name string) (string, error) {
	results, err := f.admin.DescribeTopicConfigs(ctx, topic)
	if err != nil {
		return "", err
	}
	for _, config := range results[0].Configs {
		if config.Key == name {
			return config.MaybeValue(), nil
		}
	}
	return "", fmt.Errorf("no setting %s in %+v", name, results)
}

// metadata goes past kadm, which would answer from a cache.
func (f franzGo) metadata(ctx context.Context, topics ...kmsg.MetadataRequestTopic) (*kmsg.MetadataResponse, error) {
	return (&kmsg.MetadataRequest{Topics: topics}).RequestWith(ctx, f.client)
}

func (f franzGo) partitions(ctx context.Context, topic string) (int, error) {
	resp, err := f.metadata(ctx, kmsg.MetadataRequestTopic{Topic: &topic})
	if err != nil {
		return 0, err
	}
	return len(resp.Topics[0].Partitions), nil
}

func (f franzGo) topics(ctx context.Context) (names []string, err error) {
	resp, err := f.metadata(ctx)
	if err != nil {
		return nil, err
	}
	for _, topic := range resp.Topics {
		names = append(names, *topic.Topic)
	}
	return names, nil
}

func (f franzGo) groups(ctx context.Context) ([]string, error) {
	groups, err := f.admin.ListGroups(ctx)
	return groups.Groups(), err
}
