package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/reactor"
)

// CreateTopics, versions 2 to 7. The reply follows the flush, and every shard serves the topics by then.

// manyTopics is the number above which the reply, which lists every setting of each, is built off the shard.
const manyTopics = 8

func (s *Server) createTopics(op *controlOp, q *kmsg.CreateTopicsRequest) kmsg.Response {
	var topics []cluster.NewTopic
	op.compute(func() {
		topics = newTopics(q)
		for i := range topics {
			if t := &topics[i]; t.Refusal == nil && !op.mayOnAll(toCreate) && !op.permit.Demand(toCreate, aTopic, t.Name) {
				if t.Refusal = topicDenied; t.Name == metadataTopic {
					t.Refusal = cluster.ReservedName
				}
			}
		}
	})
	if slices.ContainsFunc(topics, func(t cluster.NewTopic) bool { return t.Refusal == nil }) {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreate(f, topics, q.ValidateOnly) })
	}
	if !q.ValidateOnly {
		s.awaitCreated(op, topics)
	}
	op.large = op.large || len(topics) > manyTopics
	response, broker := kmsg.NewPtrCreateTopicsResponse(), s.node.Image().Settings
	op.compute(func() {
		usual := createdConfigs(broker, nil)
		for i := range topics {
			answer := createdTopic(&topics[i], broker, usual)
			if answer.ErrorCode == 0 && !op.permit.May(toDescribeConfigs, aTopic, answer.Topic) {
				answer.NumPartitions, answer.ReplicationFactor, answer.Configs, answer.ConfigErrorCode = -1, -1, answer.Configs[:0], kerr.TopicAuthorizationFailed.Code
			}
			response.Topics = append(response.Topics, answer)
		}
	})
	return response
}

// awaitCreated gives the new topics time to elect their leaders.
func (s *Server) awaitCreated(op *controlOp, topics []cluster.NewTopic) {
	var names []string
	for i := range topics {
		if topics[i].Refusal == nil {
			names = append(names, topics[i].Name)
			op.changed("created the topic %q", topics[i].Name)
			op.AwaitTurn()
		}
	}
	s.node.AwaitReady(op.Flow, names...)
}

// newTopics lists each name once.
func newTopics(q *kmsg.CreateTopicsRequest) []cluster.NewTopic {
	var topics []cluster.NewTopic
	positions := map[string]int{}
	for _, asked := range q.Topics {
		if at, seen := positions[asked.Topic]; seen {
			topics[at].Refusal = duplicateTopic
			continue
		}
		t := cluster.NewTopic{Name: asked.Topic, Partitions: asked.NumPartitions, Replicas: asked.ReplicationFactor}
		for _, a := range asked.ReplicaAssignment {
			t.Assignments = append(t.Assignments, cluster.Assignment{Partition: a.Partition, Replicas: a.Replicas})
		}
		for _, setting := range asked.Configs {
			if setting.Value == nil {
				t.BadSettings = cluster.Refuse(kerr.InvalidConfig, "The topic setting %.100q has a null value.", setting.Name)
				break
			}
			if len(t.Settings) == cluster.MaxEdits {
				t.BadSettings = cluster.Refuse(kerr.InvalidConfig, "A topic cannot have more than %d settings.", cluster.MaxEdits)
				break
			}
			t.Settings = t.Settings.With(setting.Name, *setting.Value)
		}
		positions[t.Name] = len(topics)
		topics = append(topics, t)
	}
	return topics
}

// createdTopic takes the settings of a topic without overrides, which most share.
func createdTopic(t *cluster.NewTopic, broker *settings.Broker, usual []kmsg.CreateTopicsResponseTopicConfig) kmsg.CreateTopicsResponseTopic {
	result := kmsg.NewCreateTopicsResponseTopic()
	result.Topic, result.Configs = t.Name, []kmsg.CreateTopicsResponseTopicConfig{}
	if result.ErrorCode, result.ErrorMessage = errorOf(t.Refusal); t.Refusal != nil {
		return result
	}
	result.TopicID, result.NumPartitions, result.ReplicationFactor, result.Configs = t.Topic.ID, t.Topic.Partitions, t.Replicas, usual
	if len(t.Settings) > 0 {
		result.Configs = createdConfigs(broker, t.Settings)
	}
	return result
}

func createdConfigs(broker *settings.Broker, overrides settings.Overrides) (configs []kmsg.CreateTopicsResponseTopicConfig) {
	for _, entry := range broker.DescribeTopic(overrides) {
		if given, ok := overrides.Get(entry.Name); ok { // Kafka repeats the spelling here, and only here
			entry.Value = &given
		}
		configs = append(configs, kmsg.CreateTopicsResponseTopicConfig{Name: entry.Name, Value: entry.Value, Source: int8(entry.Source)})
	}
	return configs
}
