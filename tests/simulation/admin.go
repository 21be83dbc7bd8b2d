package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const firstMetadataWithIDs = 10

// administer creates the permanent topics, and then makes the changes that the scenario asks for.
// It is the only client that changes topics, and settles each change before the next.
func administer(c *client) {
	for i := range c.permanentTopics {
		c.createTopic(fmt.Sprint("permanent-", i), true)
	}
	changeTopics(c)
}

func changeTopics(c *client) {
	for {
		if c.topicChanges == 0 {
			c.sleep(c.stretch(50 * time.Millisecond))
			continue
		}
		name := fmt.Sprint("changing-", c.between(0, 1))
		switch at := slices.IndexFunc(c.topics, func(t *topic) bool { return strings.HasPrefix(t.name, name) && t.stage == live }); {
		case at >= 0:
			c.deleteTopic(c.topics[at])
		case c.clustered: // a lagging broker would take a name that is used again for the old topic
			c.createTopic(fmt.Sprint(name, "-", len(c.topics)), false)
		default:
			c.createTopic(name, false)
		}
		c.topicChanges--
		c.rest(time.Millisecond, 300*time.Millisecond)
	}
}

// listTopics fetches and checks the list of all topics. No topic may change meanwhile.
func (c *client) listTopics(creating string) []kmsg.MetadataResponseTopic {
	for {
		request := raw.Metadata(c.between[int16](firstMetadataWithIDs, raw.MetadataVersion))
		if reply := call[*kmsg.MetadataResponse](c, request); reply != nil {
			c.listed(reply.Topics, creating)
			return reply.Topics
		}
	}
}

// retryChange judges an error in reply to a change of metadata, and backs off.
func (c *client) retryChange(api string, subject any, code int16) {
	c.logf("%s: %s of %v: %s", c.name, api, subject, codeName(code))
	if !c.transient(code) && !c.peer.diskTrouble() && !c.troubled(code) {
		c.unexpected(api, subject, code)
	}
	c.backOff()
}

func (c *client) createTopic(name string, permanent bool) {
	partitions := c.spread[int32](1, 8)
	if c.clustered {
		partitions = (partitions + 1) / 2
	}
	t := c.topicCreated(name, c.awaitCreation(name, partitions), partitions, permanent)
	c.logf("%s: created %s of %d partitions", c.name, t, partitions)
}

func (c *client) newTopic(name string, partitions int32) kmsg.CreateTopicsRequestTopic {
	var configs []string
	if c.clustered && !c.thin && c.oneIn(3) {
		configs = append(configs, "min.insync.replicas=2")
	}
	t := raw.NewTopic(name, int(partitions), configs...)
	t.ReplicationFactor = -1
	return t
}

// awaitCreation returns the new topic's id, which only the list of topics tells if the reply was lost.
func (c *client) awaitCreation(name string, partitions int32) [16]byte {
	request := raw.CreateTopics(raw.CreateTopicsVersion, c.newTopic(name, partitions))
	for retry := false; ; retry = true {
		if retry && c.clustered {
			c.mayReturn = append(c.mayReturn, name)
		}
		for _, t := range c.listTopics(name) {
			if *t.Topic == name {
				return t.TopicID
			}
		}
		switch reply := call[*kmsg.CreateTopicsResponse](c, request); {
		case reply == nil:
		case reply.Topics[0].ErrorCode == kerr.TopicAlreadyExists.Code && retry && c.stale:
			c.backOff()
		case reply.Topics[0].ErrorCode != 0:
			c.retryChange("CreateTopics", name, reply.Topics[0].ErrorCode)
		default:
			return reply.Topics[0].TopicID
		}
	}
}

func (c *client) deleteTopic(t *topic) {
	request := raw.DeleteTopics(raw.DeleteTopicsVersion, raw.Topic{ID: t.id})
	c.logf("%s: deleting %s", c.name, t)
	t.stage = deleting
	for retry := false; ; retry = true {
		reply := call[*kmsg.DeleteTopicsResponse](c, request)
		if reply == nil {
			continue
		}
		code := reply.Topics[0].ErrorCode
		if code == 0 || retry && code == kerr.UnknownTopicID.Code {
			c.logf("%s: deleted %s", c.name, t)
			c.seen[topicDeleted]++
			t.stage = deleted
			return
		}
		c.retryChange("DeleteTopics", t, code)
	}
}

// configure changes settings of a topic. Each is "name=value".
func (c *client) configure(name string, settings []string) {
	alter := kmsg.IncrementalAlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeTopic, ResourceName: name}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		alter.Configs = append(alter.Configs, kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: key, Value: &value})
	}
	insist(c, &kmsg.IncrementalAlterConfigsRequest{Resources: []kmsg.IncrementalAlterConfigsRequestResource{alter}},
		func(reply *kmsg.IncrementalAlterConfigsResponse) int16 { return reply.Resources[0].ErrorCode })
}
