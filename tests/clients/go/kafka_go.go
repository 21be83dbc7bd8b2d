package main

import (
	"context"
	"errors"
	"log"
	"time"

	"github.com/segmentio/kafka-go"
)

type kafkaGo struct {
	broker string
	client *kafka.Client
}

func newKafkaGo(broker, _ string) (library, error) {
	return kafkaGo{broker, &kafka.Client{Addr: kafka.TCP(broker)}}, nil
}

func (k kafkaGo) produce(ctx context.Context, topic, codec string, records []record) error {
	writer := kafka.Writer{
		Addr: k.client.Addr, Topic: topic, Balancer: &kafka.Hash{}, RequiredAcks: kafka.RequireAll, BatchTimeout: 10 * time.Millisecond,
		Transport: &kafka.Transport{}, // the shared one would not know a new topic for seconds
	}
	if codec != "default" {
		if err := writer.Compression.UnmarshalText([]byte(codec)); err != nil {
			return err
		}
	}
	var messages []kafka.Message
	for _, r := range records {
		messages = append(messages, kafka.Message{Key: r.key, Value: r.value})
	}
	return errors.Join(writer.WriteMessages(ctx, messages...), writer.Close())
}

func (k kafkaGo) consume(ctx context.Context, group string, topics []string) error {
	reader := kafka.NewReader(kafka.ReaderConfig{
		Brokers: []string{k.broker}, GroupID: group, GroupTopics: topics, ErrorLogger: log.Default(),
		// MaxWait is also its deadline for the reply, so it gets more.
		HeartbeatInterval: interval, CommitInterval: interval, JoinGroupBackoff: interval, MaxWait: time.Second,
	})
	for {
		m, err := reader.ReadMessage(ctx)
		if ctx.Err() != nil {
			return reader.Close()
		}
		if err != nil {
			return err
		}
		printRecord(m.Topic, m.Partition, m.Offset, m.Key, m.Value)
	}
}

func (k kafkaGo) create(ctx context.Context, topic string, partitions, replicas int, name, value string) error {
	resp, err := k.client.CreateTopics(ctx, &kafka.CreateTopicsRequest{Topics: []kafka.TopicConfig{{
		Topic: topic, NumPartitions: partitions, ReplicationFactor: replicas, ConfigEntries: []kafka.ConfigEntry{{ConfigName: name, ConfigValue: value}},
	}}})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (k kafkaGo) grow(ctx context.Context, topic string, partitions int) error {
	resp, err := k.client.CreatePartitions(ctx, &kafka.CreatePartitionsRequest{Topics: []kafka.TopicPartitionsConfig{{Name: topic, Count: int32(partitions)}}})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (k kafkaGo) set(ctx context.Context, topic, name, value string) error {
	resp, err := k.client.IncrementalAlterConfigs(ctx, &kafka.IncrementalAlterConfigsRequest{Resources: []kafka.IncrementalAlterConfigsRequestResource{{
		ResourceType: kafka.ResourceTypeTopic, ResourceName: topic,
		Configs: []kafka.IncrementalAlterConfigsRequestConfig{{Name: name, Value: value, ConfigOperation: kafka.ConfigOperationSet}},
	}}})
	if err != nil {
		return err
	}
	return resp.Resources[0].Error
}

func (k kafkaGo) delete(ctx context.Context, topic string) error {
	resp, err := k.client.DeleteTopics(ctx, &kafka.DeleteTopicsRequest{Topics: []string{topic}})
	if err != nil {
		return err
	}
	return resp.Errors[topic]
}

func (k kafkaGo) get(ctx context.Context, topic, name string) (string, error) {
	resp, err := k.client.DescribeConfigs(ctx, &kafka.DescribeConfigsRequest{Resources: []kafka.DescribeConfigRequestResource{
		{ResourceType: kafka.ResourceTypeTopic, ResourceName: topic, ConfigNames: []string{name}},
	}})
	if err != nil {
		return "", err
	}
	if err := resp.Resources[0].Error; err != nil {
		return "", err
	}
	return resp.Resources[0].ConfigEntries[0].ConfigValue, nil
}

// readPartitions goes past the Client, which would answer from a cache.
func (k kafkaGo) readPartitions(ctx context.Context, topics ...string) ([]kafka.Partition, error) {
	conn, err := kafka.DialContext(ctx, "tcp", k.broker)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	return conn.ReadPartitions(topics...)
}

func (k kafkaGo) partitions(ctx context.Context, topic string) (int, error) {
	partitions, err := k.readPartitions(ctx, topic)
	return len(partitions), err
}

func (k kafkaGo) topics(ctx context.Context) (names []string, err error) {
	partitions, err := k.readPartitions(ctx)
	for _, p := range partitions {
		if p.ID == 0 {
			names = append(names, p.Topic)
		}
	}
	return names, err
}

func (k kafkaGo) groups(ctx context.Context) (names []string, err error) {
	resp, err := k.client.ListGroups(ctx, &kafka.ListGroupsRequest{})
	if err != nil {
		return nil, err
	}
	for _, group := range resp.Groups {
		names = append(names, group.GroupID)
	}
	return names, resp.Error
}
