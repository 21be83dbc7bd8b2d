package kafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/reactor"
)

// CreateTopics, versions 2 to 7. The reply follows the flush, and every shard serves the topics by then.

// manyTopics is the number above which the reply, which lists every setting of each, is built off the shard.
const manyTopics = 8

func (s *Server) createTopics(op *controlOp, q *kmsg.CreateTopicsRequest) kmsg.Response {
	var topics []cluster.NewTopic
	op.compute(func() { topics = newTopics(q) })
	s.node.AwaitController(op.Flow, func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreate(f, topics, q.ValidateOnly) })
	op.large = op.large || len(topics) > manyTopics
	response := kmsg.NewPtrCreateTopicsResponse()
	op.compute(func() {
		for i := range topics {
			response.Topics = append(response.Topics, s.createdTopic(&topics[i]))
		}
	})
	return response
}

// newTopics lists each name once.
func newTopics(q *kmsg.CreateTopicsRequest) []cluster.NewTopic {
	var topics []cluster.NewTopic
	positions := map[string]int{}
	for _, asked := range q.Topics {
		if at, seen := positions[asked.Topic]; seen {
			topics[at].Refusal = &cluster.Refusal{Code: kerr.InvalidRequest, Message: "Duplicate topic name."}
			continue
		}
		t := cluster.NewTopic{Name: asked.Topic, Partitions: asked.NumPartitions, Replicas: asked.ReplicationFactor}
		for _, a := range asked.ReplicaAssignment {
			t.Assignments = append(t.Assignments, cluster.Assignment{Partition: a.Partition, Replicas: a.Replicas})
		}
		for _, setting := range asked.Configs {
			if setting.Value == nil {
				t.Refusal = &cluster.Refusal{Code: kerr.InvalidConfig, Message: fmt.Sprintf("The topic setting %.100q has a null value.", setting.Name)}
				break
			}
			t.Settings = append(t.Settings, cluster.Setting{Name: setting.Name, Value: *setting.Value})
		}
		positions[t.Name] = len(topics)
		topics = append(topics, t)
	}
	return topics
}

// maxMessage keeps an error message, which may quote the request, within a string of the protocol.
const maxMessage = 1000

func (s *Server) createdTopic(t *cluster.NewTopic) kmsg.CreateTopicsResponseTopic {
	result := kmsg.NewCreateTopicsResponseTopic()
	result.Topic, result.Configs = t.Name, []kmsg.CreateTopicsResponseTopicConfig{}
	if t.Refusal != nil {
		result.ErrorCode, result.ErrorMessage = t.Refusal.Code.Code, new(fmt.Sprintf("%.*s", maxMessage, t.Refusal.Message))
		return result
	}
	result.TopicID, result.NumPartitions, result.ReplicationFactor = t.Topic.ID, t.Topic.Partitions, 1
	overrides := map[string]string{}
	for _, setting := range t.Settings {
		overrides[setting.Name] = setting.Value
	}
	for _, entry := range s.node.Settings.DescribeTopic(overrides) {
		result.Configs = append(result.Configs, kmsg.CreateTopicsResponseTopicConfig{Name: entry.Name, Value: &entry.Value, Source: int8(entry.Source)})
	}
	return result
}
