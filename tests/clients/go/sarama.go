package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"maps"
	"os"
	"slices"

	"github.com/IBM/sarama"
)

type saramaLibrary struct {
	brokers []string
	config  sarama.Config
	admin   sarama.ClusterAdmin
}

func saramaVersions() (versions []string) {
	for _, version := range sarama.SupportedVersions {
		if version.IsAtLeast(sarama.V2_1_0_0) {
			versions = append(versions, version.String())
		}
	}
	return versions
}

// newSarama pins the request versions to a Kafka release, if one is given.
func newSarama(broker, release string) (_ library, err error) {
	sarama.Logger = log.New(os.Stderr, "", log.Lmicroseconds)
	config := sarama.NewConfig()
	if release != "" {
		config.ApiVersionsRequest = false
		if config.Version, err = sarama.ParseKafkaVersion(release); err != nil {
			return nil, err
		}
	}
	if readCommitted {
		config.Consumer.IsolationLevel = sarama.ReadCommitted
	}
	config.Producer.Return.Successes = true
	config.Consumer.Return.Errors = true
	config.Consumer.MaxWaitTime = interval
	config.Consumer.Group.Heartbeat.Interval = interval
	config.Consumer.Offsets.AutoCommit.Interval = interval
	config.Consumer.Offsets.Initial = sarama.OffsetOldest
	admin, err := sarama.NewClusterAdmin([]string{broker}, config)
	return saramaLibrary{[]string{broker}, *config, admin}, err
}

func (s saramaLibrary) produce(_ context.Context, topic, codec string, records []record) error {
	config := s.config
	if codec != "default" {
		if err := config.Producer.Compression.UnmarshalText([]byte(codec)); err != nil {
			return err
		}
	}
	producer, err := sarama.NewSyncProducer(s.brokers, &config)
	if err != nil {
		return err
	}
	return errors.Join(saramaSend(producer, topic, records), producer.Close())
}

func (s saramaLibrary) transact(_ context.Context, topic string, transactions [][]record) error {
	config := s.config
	config.Producer.Transaction.ID, config.Producer.Idempotent = topic, true
	config.Producer.RequiredAcks, config.Net.MaxOpenRequests = sarama.WaitForAll, 1
	producer, err := sarama.NewSyncProducer(s.brokers, &config)
	if err != nil {
		return err
	}
	for i := 0; i < len(transactions) && err == nil; i++ {
		end := []func() error{producer.CommitTxn, producer.AbortTxn}[i%2]
		err = errors.Join(producer.BeginTxn(), saramaSend(producer, topic, transactions[i]), end())
	}
	return errors.Join(err, producer.Close())
}

func saramaSend(producer sarama.SyncProducer, topic string, records []record) error {
	var messages []*sarama.ProducerMessage
	for _, r := range records {
		messages = append(messages, &sarama.ProducerMessage{Topic: topic, Key: sarama.ByteEncoder(r.key), Value: sarama.ByteEncoder(r.value)})
	}
	return producer.SendMessages(messages)
}

func (s saramaLibrary) consume(ctx context.Context, group string, topics []string) error {
	member, err := sarama.NewConsumerGroup(s.brokers, group, &s.config)
	if err != nil {
		return err
	}
	for err == nil && ctx.Err() == nil {
		err = member.Consume(ctx, topics, claimPrinter{}) // returns at each rebalance
	}
	return errors.Join(err, member.Close())
}

type claimPrinter struct{}

func (claimPrinter) Setup(sarama.ConsumerGroupSession) error   { return nil }
func (claimPrinter) Cleanup(sarama.ConsumerGroupSession) error { return nil }

func (claimPrinter) ConsumeClaim(session sarama.ConsumerGroupSession, claim sarama.ConsumerGroupClaim) error {
	for m := range claim.Messages() {
		printRecord(m.Topic, int(m.Partition), m.Offset, m.Key, m.Value)
		session.MarkMessage(m, "")
	}
	return nil
}

func (s saramaLibrary) create(_ context.Context, topic string, partitions, replicas int, name, value string) error {
	detail := sarama.TopicDetail{NumPartitions: int32(partitions), ReplicationFactor: int16(replicas), ConfigEntries: map[string]*string{name: &value}}
	return s.admin.CreateTopic(topic, &detail, false)
}

func (s saramaLibrary) grow(_ context.Context, topic string, partitions int) error {
	return s.admin.CreatePartitions(topic, int32(partitions), nil, false)
}

func (s saramaLibrary) set(_ context.Context, topic, name, value string) error {
	if !s.config.Version.IsAtLeast(sarama.V2_3_0_0) {
		return s.admin.AlterConfig(sarama.TopicResource, topic, map[string]*string{name: &value}, false)
	}
	change := sarama.IncrementalAlterConfigsEntry{Operation: sarama.IncrementalAlterConfigsOperationSet, Value: &value}
	return s.admin.IncrementalAlterConfig(sarama.TopicResource, topic, map[string]sarama.IncrementalAlterConfigsEntry{name: change}, false)
}

func (s saramaLibrary) delete(_ context.Context, topic string) error {
	return s.admin.DeleteTopic(topic)
}

func (s saramaLibrary) get(_ context.Context, topic, name string) (string, error) {
	resource := sarama.ConfigResource{Type: sarama.TopicResource, Name: topic, ConfigNames: []string{name}}
	results, err := s.admin.DescribeConfigs([]*sarama.ConfigResource{&resource}, sarama.DescribeConfigsOptions{})
	if err != nil {
		return "", err
	}
	if len(results[0].Configs) != 1 {
		return "", fmt.Errorf("describing %s gave %+v", name, results[0])
	}
	return results[0].Configs[0].Value, nil
}

func (s saramaLibrary) partitions(_ context.Context, topic string) (int, error) {
	described, err := s.admin.DescribeTopics([]string{topic})
	if err != nil {
		return 0, err
	}
	return len(described[0].Partitions), nil
}

func (s saramaLibrary) topics(context.Context) ([]string, error) {
	topics, err := s.admin.ListTopics()
	return slices.Collect(maps.Keys(topics)), err
}

func (s saramaLibrary) groups(context.Context) ([]string, error) {
	groups, err := s.admin.ListConsumerGroups()
	return slices.Collect(maps.Keys(groups)), err
}
