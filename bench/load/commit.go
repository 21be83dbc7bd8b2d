package load

import (
	"context"
	"encoding/binary"
	"fmt"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// An OffsetCommit ends in its partitions: each a number, an offset, a leader epoch and empty metadata.
const committedOffsetAt, committedPartitionBytes = 4, 18

// committer is a group's only consumer. It has assigned itself every partition, and waits for each commit.
type committer struct {
	*caller
	engine  *engine
	number  int
	check   func(body []byte) error
	replied answer
	sent    time.Duration
}

// offset differs between all groups, partitions and commits. Commits count from 1.
func (c *committer) offset(commit int64, partition int) int64 {
	s := &c.engine.scenario
	return (commit*int64(s.Groups)+int64(c.number))*int64(s.Partitions) + int64(partition)
}

func (c *committer) commit() error {
	count := c.engine.scenario.Partitions
	partitions := c.frame[len(c.frame)-count*committedPartitionBytes:]
	for p := range count {
		binary.BigEndian.PutUint64(partitions[p*committedPartitionBytes+committedOffsetAt:], uint64(c.offset(c.requests+1, p)))
	}
	c.sent = c.engine.now()
	return c.send(c.replied, c.frame)
}

func (c *committer) onCommitted(body []byte, now time.Duration) error {
	c.engine.meter.operated(c.sent, now)
	if err := c.check(body); err != nil || !c.engine.closedLoop {
		return err
	}
	return c.commit()
}

func (e *engine) connectCommitter(number int, coordinator string) (c *committer, err error) {
	committed := kmsg.OffsetCommitRequestTopic{Topic: e.topic.name}
	for p := range int32(e.scenario.Partitions) {
		committed.Partitions = append(committed.Partitions, kmsg.OffsetCommitRequestTopicPartition{Partition: p, LeaderEpoch: null, Metadata: new("")})
	}
	request := &kmsg.OffsetCommitRequest{
		Version: offsetCommitVersion, Group: e.cluster.groups[number], Generation: null, Topics: []kmsg.OffsetCommitRequestTopic{committed},
	}
	c = &committer{engine: e, number: number, check: checkOnce(request, func(reply *kmsg.OffsetCommitResponse) error {
		if len(reply.Topics) != 1 || len(reply.Topics[0].Partitions) != len(committed.Partitions) {
			return errMalformed
		}
		for _, p := range reply.Topics[0].Partitions {
			if p.ErrorCode != 0 {
				return refusal(kmsg.OffsetCommit, p.Partition, p.ErrorCode)
			}
		}
		return nil
	})}
	if c.caller, err = e.connectCaller(coordinator); err != nil {
		return nil, err
	}
	c.frame, c.replied = appendRequest(nil, request), c.onCommitted
	return c, nil
}

// measureCommits has every group commit as fast as it is answered, and reads the offsets back.
func (e *engine) measureCommits() error {
	coordinators, err := e.cluster.nameGroups(e.ctx, e.scenario.Groups)
	if err != nil {
		return err
	}
	committers := make([]*committer, len(coordinators))
	for i, addr := range coordinators {
		if committers[i], err = e.connectCommitter(i, addr); err != nil {
			return err
		}
	}
	e.closedLoop = true
	for _, c := range committers {
		if err := c.commit(); err != nil {
			return c.blame(err)
		}
	}
	if err := e.repeat(func(until time.Duration) error { return e.runUntil(until, unending) }); err != nil {
		return err
	}
	e.closedLoop = false
	if err := e.runUntil(never, e.callersAnswered); err != nil {
		return err
	}
	return e.verifyCommits(committers)
}

func (e *engine) verifyCommits(committers []*committer) error {
	e.enter("verifying")
	var fetched kadm.FetchOffsetsResponses
	if err := e.cluster.retry(e.ctx, func(ctx context.Context) error {
		fetched = e.cluster.admin.FetchManyOffsets(ctx, e.cluster.groups...)
		return fetched.Error()
	}); err != nil {
		return fmt.Errorf("read the offsets back: %w", err)
	}
	for _, c := range committers {
		group := e.cluster.groups[c.number]
		for p := range e.scenario.Partitions {
			got, _ := fetched[group].Fetched.Lookup(e.topic.name, int32(p))
			if want := c.offset(c.requests, p); got.At != want {
				return violation(int32(p), "group %s last committed offset %d, but has %d", group, want, got.At)
			}
		}
	}
	return nil
}
