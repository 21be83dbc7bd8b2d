package load

import (
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// measureCreation times the run's topic from its CreateTopics until every partition answers ListOffsets.
func (e *engine) measureCreation() error {
	return e.inWindow(func() error {
		start := e.now()
		err := e.createTopic()
		e.meter.operated(start, e.now())
		return err
	})
}

// measureMetadata asks one broker again and again about all of the run's topics.
func (e *engine) measureMetadata() error {
	topics, err := e.createMany()
	if err != nil {
		return err
	}
	// A broker that serves the last topic has heard of all.
	c, err := e.connectCaller(topics[len(topics)-1].leaders[0].addr)
	if err != nil {
		return err
	}
	request := metadataRequest(topics...)
	check := checkOnce(request, func(reply *kmsg.MetadataResponse) error { return checkMetadata(reply, topics) })
	frame := appendRequest(nil, request)
	return e.repeat(func(time.Duration) error {
		start := e.now()
		if err := c.send(func(body []byte, now time.Duration) error {
			e.meter.operated(start, now)
			return check(body)
		}, frame); err != nil {
			return c.blame(err)
		}
		return e.runUntil(never, e.callersAnswered)
	})
}

func (e *engine) createMany() ([]*topic, error) {
	s := e.scenario
	topics := make([]*topic, s.Topics)
	for i := range topics {
		topics[i] = e.cluster.topic(fmt.Sprint(e.topic.name, "-", i), s.Partitions)
		if err := topics[i].create(e.ctx, nil); err != nil {
			return nil, err
		}
		if err := e.tend(e.now()); err != nil {
			return nil, err
		}
	}
	for _, t := range topics {
		if err := t.awaitLeaders(e.ctx); err != nil {
			return nil, err
		}
	}
	return topics, nil
}

func checkMetadata(reply *kmsg.MetadataResponse, topics []*topic) error {
	described := map[string]kmsg.MetadataResponseTopic{}
	for _, t := range reply.Topics {
		if t.Topic != nil {
			described[*t.Topic] = t
		}
	}
	for _, t := range topics {
		if err := t.takeLeaders(described[t.name], reply.Brokers); err != nil {
			return fmt.Errorf("%w in the metadata of topic %s: %w", ErrVerification, t.name, err)
		}
	}
	return nil
}
