package simulation

import (
	"fmt"
	"slices"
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
	for {
		if c.topicChanges == 0 {
			c.sleep(50 * time.Millisecond)
			continue
		}
		name := fmt.Sprint("changing-", c.between(0, 1))
		if at := slices.IndexFunc(c.topics, func(t *topic) bool { return t.name == name && t.stage == live }); at >= 0 {
			c.deleteTopic(c.topics[at])
		} else {
			c.createTopic(name, false)
		}
		c.topicChanges--
		c.sleep(c.spread(time.Millisecond, 300*time.Millisecond))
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
	if !transient(code) && !c.peer.diskTrouble() {
		c.unexpected(api, subject, code)
	}
	c.backOff()
}

func (c *client) createTopic(name string, permanent bool) {
	partitions := c.spread[int32](1, 8)
	t := c.topicCreated(name, c.awaitCreation(name, partitions), partitions, permanent)
	c.logf("%s: created %s of %d partitions", c.name, t, partitions)
}

// awaitCreation returns the new topic's id, which only the list of topics tells if the reply was lost.
func (c *client) awaitCreation(name string, partitions int32) [16]byte {
	request := raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic(name, int(partitions)))
	for {
		for _, t := range c.listTopics(name) {
			if *t.Topic == name {
				return t.TopicID
			}
		}
		switch reply := call[*kmsg.CreateTopicsResponse](c, request); {
		case reply == nil:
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
