package kafka

import (
	"cmp"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// ElectLeaders, versions 0 to 2. An unclean election never takes place: only an operator gives up a majority.

const (
	preferredElection = iota
	uncleanElection
	// electionPatience bounds the wait for leaders to hand over.
	electionPatience = 3 * time.Second
)

type election struct {
	topic  *cluster.Topic
	answer *kmsg.ElectLeadersResponseTopicPartition
}

func (s *Server) electLeaders(op *controlOp, q *kmsg.ElectLeadersRequest) kmsg.Response {
	response, m := kmsg.NewPtrElectLeadersResponse(), s.node.Map()
	var denied *kerr.Error
	if !op.mayOnCluster(toAlter) {
		denied, response.ErrorCode = clusterDenied.Code, clusterDenied.Code.Code
	} else if q.ElectionType != preferredElection && q.ElectionType != uncleanElection {
		response.ErrorCode = kerr.InvalidRequest.Code
	}
	op.large = op.large || q.Topics == nil && m.Partitions > largeImage
	var elections []election
	op.compute(func() {
		if q.Topics == nil && response.ErrorCode == 0 {
			q.Topics = neededElections(m, q.ElectionType)
		}
		for _, asked := range q.Topics {
			topic, answers := m.ByName(asked.Topic), make([]kmsg.ElectLeadersResponseTopicPartition, len(asked.Partitions))
			for i, index := range asked.Partitions {
				answers[i].Partition = index
				if err := cmp.Or(denied, checkElection(m, q.ElectionType, topic, index)); err != nil {
					answers[i].ErrorCode, answers[i].ErrorMessage = err.Code, &err.Message
				} else {
					elections = append(elections, election{topic, &answers[i]})
				}
			}
			response.Topics = append(response.Topics, kmsg.ElectLeadersResponseTopic{Topic: asked.Topic, Partitions: answers})
		}
	})
	for _, e := range elections {
		op.changed("asked for the preferred leader of partition %d of the topic %q", e.answer.Partition, e.topic.Name)
		s.node.Prefer(e.topic, e.answer.Partition)
		op.AwaitTurn()
	}
	deadline := s.shard.Now() + electionPatience
	for _, e := range elections {
		for s.node.Map().Standing(e.topic, e.answer.Partition).Leader != m.Placement(e.topic, e.answer.Partition).Preferred() {
			if s.shard.Now() > deadline {
				e.answer.ErrorCode, e.answer.ErrorMessage = kerr.RequestTimedOut.Code, &kerr.RequestTimedOut.Message
				break
			}
			op.AwaitDelay(time.Millisecond)
		}
	}
	return response
}

// neededElections lists every topic, with those partitions that do not have the leader that is asked for.
func neededElections(m cluster.Map, kind int8) (topics []kmsg.ElectLeadersRequestTopic) {
	for _, t := range m.Topics {
		needed := kmsg.ElectLeadersRequestTopic{Topic: t.Name}
		for index := range t.Partitions {
			if checkElection(m, kind, t, index) != kerr.ElectionNotNeeded {
				needed.Partitions = append(needed.Partitions, index)
			}
		}
		topics = append(topics, needed)
	}
	return topics
}

func checkElection(m cluster.Map, kind int8, t *cluster.Topic, index int32) *kerr.Error {
	switch {
	case kind != preferredElection && kind != uncleanElection:
		return kerr.InvalidRequest
	case !t.Has(index):
		return kerr.UnknownTopicOrPartition
	}
	switch now, preferred := m.Standing(t, index), m.Placement(t, index).Preferred(); {
	case now.Leader == preferred || kind == uncleanElection && now.Leader >= 0:
		return kerr.ElectionNotNeeded
	case kind == uncleanElection:
		return kerr.EligibleLeadersNotAvailable
	case !slices.Contains(now.InSync, preferred):
		return kerr.PreferredLeaderNotAvailable
	}
	return nil
}
