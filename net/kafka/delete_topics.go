package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/reactor"
)

// DeleteTopics, versions 1 to 6. The reply follows the flush of the deletion. The files go just after.

type deletion = kmsg.DeleteTopicsResponseTopic

func refuseDeletion(d *deletion, err *kerr.Error, message string) {
	d.ErrorCode, d.ErrorMessage = err.Code, &message
}

func (s *Server) deleteTopics(op *controlOp, q *kmsg.DeleteTopicsRequest) kmsg.Response {
	response := kmsg.NewPtrDeleteTopicsResponse()
	op.compute(func() { response.Topics = deletionsIn(q) })
	if !s.node.Settings.DeleteTopics {
		err := kerr.TopicDeletionDisabled
		if q.Version < 3 {
			err = kerr.InvalidRequest
		}
		for i := range response.Topics {
			refuseDeletion(&response.Topics[i], err, "delete.topic.enable is false.")
		}
		return response
	}
	// Only a caller that may delete one of them gets the metadata's turn.
	image, anyAllowed := s.node.Image(), false
	op.compute(func() {
		anyAllowed = op.mayOnAll(toDelete) || slices.ContainsFunc(response.Topics, func(d deletion) bool {
			if t := image.ByID(d.TopicID); t != nil {
				d.Topic = &t.Name
			}
			return d.Topic != nil && op.permit.May(toDelete, aTopic, *d.Topic)
		})
		if !anyAllowed {
			response.Topics, _ = op.resolveDeletions(func() {}, image, response.Topics)
		}
	})
	if !anyAllowed {
		return response
	}
	op.awaitController(func(c *cluster.Controller, f *reactor.Flow) {
		var topics []*cluster.Topic
		response.Topics, topics = op.resolveDeletions(f.AwaitTurn, c.Image(), response.Topics)
		why := c.AwaitDelete(f, topics)
		for i := 0; why != nil && i < len(response.Topics); i++ {
			refuseDeletion(&response.Topics[i], why.Code, why.Message)
		}
		for i := 0; why == nil && i < len(topics); i++ {
			op.changed("deleted the topic %q", topics[i].Name)
			f.AwaitTurn()
		}
	})
	return response
}

// deletionsIn lists each name and each id once.
func deletionsIn(q *kmsg.DeleteTopicsRequest) []deletion {
	for _, name := range q.TopicNames {
		q.Topics = append(q.Topics, kmsg.DeleteTopicsRequestTopic{Topic: &name})
	}
	type mention struct {
		name string
		id   cluster.ID
	}
	var deletions []deletion
	positions := map[mention]int{}
	for _, asked := range q.Topics {
		d, key := deletion{Topic: asked.Topic, TopicID: asked.TopicID}, mention{id: asked.TopicID}
		if asked.Topic != nil {
			key.name = *asked.Topic
		}
		if (asked.Topic == nil) == (asked.TopicID == cluster.ID{}) {
			refuseDeletion(&d, kerr.InvalidRequest, "Give either a topic's name or its id.")
		} else if at, seen := positions[key]; seen {
			refuseDeletion(&deletions[at], kerr.InvalidRequest, "The topic is in the request twice.")
			continue
		} else {
			positions[key] = len(deletions)
		}
		deletions = append(deletions, d)
	}
	return deletions
}

// resolveDeletions completes the deletions' names and ids, and returns the topics to delete.
func (op *controlOp) resolveDeletions(pause func(), image *cluster.Image, deletions []deletion) ([]deletion, []*cluster.Topic) {
	first := map[*cluster.Topic]*deletion{}
	for i := range deletions {
		d := &deletions[i]
		if pause(); d.ErrorCode == 0 && d.Topic != nil && !op.mayOnAll(toDelete) && !op.permit.Demand(toDescribe, aTopic, *d.Topic) {
			refuseDeletion(d, topicDenied.Code, topicDenied.Message)
		}
		if d.ErrorCode != 0 {
			continue
		}
		topic, unknown := image.ByID(d.TopicID), kerr.UnknownTopicID
		if d.Topic != nil {
			topic, unknown = image.ByName(*d.Topic), kerr.UnknownTopicOrPartition
		}
		if topic == nil {
			refuseDeletion(d, unknown, unknown.Description)
			continue
		}
		if !op.mayOnAll(toDelete) && !op.permit.Demand(toDelete, aTopic, topic.Name) {
			if refuseDeletion(d, topicDenied.Code, topicDenied.Message); op.permit.May(toDescribe, aTopic, topic.Name) {
				d.Topic = &topic.Name
			}
			continue
		}
		d.Topic, d.TopicID = &topic.Name, topic.ID
		if first[topic] == nil {
			first[topic] = d
			continue
		}
		refuseDeletion(first[topic], kerr.InvalidRequest, "The topic is in the request by name and by id.")
		*d = deletion{} // answered once
	}
	deletions = slices.DeleteFunc(deletions, func(d deletion) bool { return d.Topic == nil && d.ErrorCode == 0 })
	var topics []*cluster.Topic
	for _, d := range deletions {
		if d.ErrorCode == 0 {
			topics = append(topics, image.ByID(d.TopicID))
		}
	}
	return deletions, topics
}
