package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func deleteTopics(c *harness.Client, version int16, topics ...raw.Topic) []kmsg.DeleteTopicsResponseTopic {
	return c.Call[*kmsg.DeleteTopicsResponse](raw.DeleteTopics(version, topics...)).Topics
}

func TestDeleteTopicsByName(t *testing.T) {
	eachVersion(t, kmsg.DeleteTopics, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(2)
		c.Produce(topic.Partition(0), batch("a"))
		codes := map[string]int16{}
		for _, got := range deleteTopics(c, version, raw.Topic{Name: absent.Name}, raw.Topic{Name: topic.Name}) {
			codes[*got.Topic] = got.ErrorCode
			if got.ErrorCode == 0 {
				check.Equal(t, "id", got.TopicID, since(version, 6, topic.ID, [16]byte{}))
			}
		}
		check.Equal(t, "codes", codes, map[string]int16{topic.Name: 0, absent.Name: kerr.UnknownTopicOrPartition.Code})
		c.Settle("the topic is gone", func() bool { return describe(t, c, topic.Name).ErrorCode != 0 })
		expectNoTopic(t, c, topic.Name)
	})
}

func TestDeleteTopicsByID(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(1)
	got := check.One(t, deleteTopics(c, raw.DeleteTopicsVersion, raw.Topic{ID: topic.ID}))
	check.Code(t, "delete", got.ErrorCode, nil)
	check.Equal(t, "name", got.Topic, &topic.Name)
	check.Equal(t, "id", got.TopicID, topic.ID)

	got = check.One(t, deleteTopics(c, raw.DeleteTopicsVersion, raw.Topic{ID: topic.ID}))
	check.Code(t, "again", got.ErrorCode, kerr.UnknownTopicID)
	check.Equal(t, "id", got.TopicID, topic.ID)
}

func TestAmbiguousDeletionDeletesNothing(t *testing.T) {
	_, c := start(t)
	topic := c.CreateTopic(1)
	byName, byID := raw.Topic{Name: topic.Name}, raw.Topic{ID: topic.ID}
	for name, topics := range map[string][]raw.Topic{
		"neither name nor id": {{}},
		"both name and id":    {topic},
		"name twice":          {byName, byName},
		"id twice":            {byID, byID},
		"by name and by id":   {byName, byID},
	} {
		check.Code(t, name, check.One(t, deleteTopics(c, raw.DeleteTopicsVersion, topics...)).ErrorCode, kerr.InvalidRequest)
	}
	check.Equal(t, "offset", c.Produce(topic.Partition(0), batch("still here")), 0)
}

func TestRecreatedTopicStartsAfresh(t *testing.T) {
	b, c := start(t)
	old := c.CreateTopic(2)
	producer := c.NewProducer()
	c.Produce(old.Partition(0), batch("old", "older").From(producer))
	c.DeleteTopic(old)

	fresh := c.Create(raw.NewTopic(old.Name, 1))
	check.Equal(t, "id reused", fresh.ID == old.ID, false)
	check.Equal(t, "values", c.Values(fresh.Partition(0)), nil)
	check.Code(t, "produce to the old id", c.TryProduce(old.Partition(0).With(batch("late"))).ErrorCode, kerr.UnknownTopicID)
	// The same sequence numbers are no duplicate here.
	check.Equal(t, "offset", c.Produce(fresh.Partition(0), batch("new", "newer").From(producer)), 0)
	check.Equal(t, "values", c.Values(fresh.Partition(0)), []string{"new", "newer"})

	c = restart(t, b, b.Kill)
	check.Equal(t, "values after a crash", c.Values(fresh.Partition(0)), []string{"new", "newer"})
}

func TestDeletionEndsAWaitingFetch(t *testing.T) {
	b, c := start(t)
	topic := c.CreateTopic(1)
	waiter := b.Dial(t)
	waiter.Send(longPoll(1, forever, topic.Partition(0).At(0)))
	c.DeleteTopic(topic)
	// The code depends on how far the fetch had come.
	switch code := check.One(t, waiter.Fetched()).ErrorCode; code {
	case kerr.UnknownTopicID.Code, kerr.UnknownTopicOrPartition.Code, kerr.NotLeaderForPartition.Code:
	default:
		t.Errorf("fetch answered %v", kerr.ErrorForCode(code))
	}
}
