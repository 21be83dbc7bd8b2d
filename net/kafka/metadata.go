package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/group"
	"pandad/reactor"
	"pandad/txn"
)

// Metadata, versions 0 to 13. Unlike Kafka's, the reply that creates a topic automatically already describes it.

// largeImage is the number of partitions above which a reply that may list them all is built off the shard.
const largeImage = 500

// askedTopics is what a request asks for, each once. As in Kafka, names are ignored if there are ids.
type askedTopics struct {
	all     bool
	ids     []cluster.ID
	names   []string
	invalid bool
	// denied are the names that the caller may not describe, and uncreatable those that it may not create.
	denied, uncreatable []string
}

func askedIn(q *kmsg.MetadataRequest) askedTopics {
	asked := askedTopics{all: q.Topics == nil || q.Version == 0 && len(q.Topics) == 0}
	seenIDs, seenNames := map[cluster.ID]bool{}, map[string]bool{}
	for _, t := range q.Topics {
		hasID := t.TopicID != cluster.ID{}
		switch {
		case q.Version < 12 && (hasID || t.Topic == nil), !hasID && t.Topic == nil:
			asked.invalid = true
		case hasID && !seenIDs[t.TopicID]:
			seenIDs[t.TopicID], asked.ids = true, append(asked.ids, t.TopicID)
		case !hasID && !seenNames[*t.Topic]:
			seenNames[*t.Topic], asked.names = true, append(asked.names, *t.Topic)
		}
	}
	if len(asked.ids) > 0 {
		asked.names = nil
	}
	return asked
}

func (s *Server) metadata(op *controlOp, q *kmsg.MetadataRequest) kmsg.Response {
	// The registry takes a missing topic for an empty one, so that answer must not be old.
	if op.client.inside() && len(q.Topics) > 0 && s.node.Image().ByName(cluster.SchemasTopic) == nil && !s.node.AwaitCurrent(op.Flow) {
		return refusedMetadata(q, kerr.LeaderNotAvailable)
	}
	image := s.node.Image()
	var asked askedTopics
	var missing []cluster.NewTopic
	creates := (s.node.Settings.AutoCreateTopics || op.client.inside()) && (q.Version < 4 || q.AllowAutoTopicCreation)
	op.compute(func() {
		asked = askedIn(q)
		asked.names = slices.DeleteFunc(asked.names, func(name string) bool {
			switch {
			case !op.permit.Demand(toDescribe, aTopic, name):
				asked.denied = append(asked.denied, name)
			case image.ByName(name) != nil:
				return false
			case creates && !op.mayOnAll(toCreate) && !op.permit.Demand(toCreate, aTopic, name):
				asked.uncreatable = append(asked.uncreatable, name)
			default:
				missing = append(missing, s.automaticTopic(name))
				return false
			}
			return true
		})
	})
	if asked.invalid {
		return refusedMetadata(q, kerr.InvalidRequest)
	}
	if creates && slices.ContainsFunc(missing, func(t cluster.NewTopic) bool { return t.Refusal == nil }) {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreate(f, missing, false) })
		s.awaitCreated(op, missing)
		image = s.node.Image()
	}

	listed := image.Partitions
	if !asked.all && !op.large {
		listed = asked.partitionsIn(image)
	}
	op.large = op.large || listed > largeImage
	response := kmsg.NewPtrMetadataResponse()
	m := s.node.Map()
	op.compute(func() { op.describe(response, q, m, &asked, missing) })
	return response
}

func (s *Server) automaticTopic(name string) cluster.NewTopic {
	switch name {
	case cluster.OffsetsTopic:
		return group.OffsetsTopic(&s.node.Settings.Group)
	case cluster.SchemasTopic:
		return cluster.SchemasRequest()
	case cluster.TransactionsTopic:
		return txn.Topic(&s.node.Settings.Transactions)
	}
	return cluster.NewTopic{Name: name, Partitions: -1, Replicas: -1, Refusal: cluster.CheckName(name)}
}

// topicsIn returns the asked topics that exist.
func (a *askedTopics) topicsIn(image *cluster.Image) []*cluster.Topic {
	if a.all {
		return image.Topics
	}
	var topics []*cluster.Topic
	for _, id := range a.ids {
		topics = append(topics, image.ByID(id))
	}
	for _, name := range a.names {
		topics = append(topics, image.ByName(name))
	}
	return slices.DeleteFunc(topics, func(t *cluster.Topic) bool { return t == nil })
}

func (a *askedTopics) partitionsIn(image *cluster.Image) int {
	total := 0
	for _, t := range a.topicsIn(image) {
		total += int(t.Partitions)
	}
	return total
}

func (op *controlOp) describe(response *kmsg.MetadataResponse, q *kmsg.MetadataRequest, m cluster.Map, asked *askedTopics, missing []cluster.NewTopic) {
	image := m.Image
	listed := m.LiveBrokers()
	allAlive := len(listed) == len(m.Brokers())
	if len(listed) <= len(m.Brokers())/2 { // it may be this broker that is cut off, and clients forget those not listed
		listed = m.Brokers()
	}
	var unlisted []int32
	for _, b := range listed {
		if at, listens := b.At(op.client.listener.Name); listens {
			response.Brokers = append(response.Brokers, kmsg.MetadataResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port, Rack: rackOf(b)})
		} else {
			unlisted = append(unlisted, b.ID)
		}
	}
	response.ClusterID, response.ControllerID = new(image.ClusterID()), image.Self().ID // any broker takes admin requests
	if q.IncludeClusterAuthorizedOperations {
		response.AuthorizedOperations = op.clusterOperations()
	}
	add := func(name *string, id cluster.ID, err *kerr.Error) *kmsg.MetadataResponseTopic {
		described := topicMetadata(name, id, err)
		described.IsInternal = name != nil && cluster.IsInternal(*name)
		if q.IncludeTopicAuthorizedOperations && name != nil && err != kerr.TopicAuthorizationFailed {
			described.AuthorizedOperations = op.permit.Operations(aTopic, *name)
		}
		response.Topics = append(response.Topics, described)
		return &response.Topics[len(response.Topics)-1]
	}

	for _, id := range asked.ids {
		if t := image.ByID(id); t == nil {
			add(nil, id, kerr.UnknownTopicID)
		} else if !op.permit.Demand(toDescribe, aTopic, t.Name) {
			add(nil, id, kerr.TopicAuthorizationFailed)
		}
	}
	for _, t := range asked.topicsIn(image) {
		if !op.permit.May(toDescribe, aTopic, t.Name) {
			continue
		}
		partitions := make([]kmsg.MetadataResponseTopicPartition, t.Partitions)
		for i := range partitions {
			now, described := m.Standing(t, int32(i)), &partitions[i]
			described.Partition, described.Leader, described.LeaderEpoch, described.Replicas, described.ISR = int32(i), now.Leader, now.Epoch, now.Replicas, now.InSync
			if !allAlive {
				described.OfflineReplicas = m.Offline(now.Replicas)
			}
			if now.Leader < 0 {
				described.ErrorCode = kerr.LeaderNotAvailable.Code
			} else if slices.Contains(unlisted, now.Leader) {
				described.Leader, described.ErrorCode = -1, kerr.ListenerNotFound.Code
			}
		}
		add(&t.Name, t.ID, nil).Partitions = partitions
	}
	refusals := map[string]*kerr.Error{}
	for _, t := range missing {
		if t.Refusal != nil && t.Refusal.Code != kerr.TopicAlreadyExists && t.Refusal.Code != kerr.RequestTimedOut {
			refusals[t.Name] = t.Refusal.Code
		}
	}
	for _, name := range asked.names {
		if image.ByName(name) == nil {
			add(&name, cluster.ID{}, cmp.Or(refusals[name], kerr.UnknownTopicOrPartition))
		}
	}
	for _, name := range asked.uncreatable {
		add(&name, cluster.ID{}, kerr.TopicAuthorizationFailed)
	}
	for _, name := range asked.denied {
		add(&name, cluster.ID{}, kerr.TopicAuthorizationFailed).IsInternal = false
	}
}

func topicMetadata(name *string, id cluster.ID, err *kerr.Error) kmsg.MetadataResponseTopic {
	t := kmsg.NewMetadataResponseTopic()
	t.Topic, t.TopicID, t.ErrorCode = name, id, errorCode(err)
	return t
}

func refusedMetadata(q *kmsg.MetadataRequest, why *kerr.Error) kmsg.Response {
	response := kmsg.NewPtrMetadataResponse()
	response.ErrorCode = why.Code
	for _, t := range q.Topics {
		response.Topics = append(response.Topics, topicMetadata(cmp.Or(t.Topic, new("")), t.TopicID, why))
	}
	return response
}
