package protocol

import (
	"maps"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// session is a client's side of a fetch session on one topic.
type session struct {
	t         *testing.T
	c         *harness.Client
	version   int16
	id, epoch int32
}

// changes has the values of each partition that a reply mentions.
type changes map[int32][]string

func openSession(t *testing.T, c *harness.Client, version int16, positions ...raw.Position) *session {
	t.Helper()
	s := &session{t: t, c: c, version: version}
	check.Equal(t, "partitions in the full reply", len(s.send(s.request(positions...))), len(positions))
	if s.id == 0 {
		t.Fatal("the broker made no session")
	}
	return s
}

// request returns the session's next fetch, which adds or moves positions.
func (s *session) request(positions ...raw.Position) *kmsg.FetchRequest {
	req := raw.Fetch(s.version, positions...)
	req.SessionID, req.SessionEpoch = s.id, s.epoch
	return req
}

func (s *session) send(req *kmsg.FetchRequest) changes {
	s.t.Helper()
	s.c.Send(req)
	return s.receive()
}

func (s *session) receive() changes {
	s.t.Helper()
	resp := s.c.Receive[*kmsg.FetchResponse]()
	check.Code(s.t, "fetch", resp.ErrorCode, nil)
	if s.epoch > 0 {
		check.Equal(s.t, "session id", resp.SessionID, s.id)
	}
	s.id = resp.SessionID
	s.epoch++
	got := changes{}
	for _, topic := range resp.Topics {
		for _, answer := range topic.Partitions {
			got[answer.Partition] = fetchedValues(s.t, answer)
		}
	}
	return got
}

func (s *session) expectRefused(what string, req *kmsg.FetchRequest, want *kerr.Error) {
	s.t.Helper()
	resp := s.c.Call[*kmsg.FetchResponse](req)
	check.Code(s.t, what, resp.ErrorCode, want)
	check.Equal(s.t, "session id", resp.SessionID, 0)
	check.Len(s.t, resp.Topics, 0)
}

func TestSessionReportsOnlyWhatChanged(t *testing.T) {
	eachVersionFrom(t, kmsg.Fetch, 7, func(t *testing.T, c *harness.Client, version int16) {
		topic := c.CreateTopic(4)
		s := openSession(t, c, version, fromStart(topic, 3)...)
		check.Equal(t, "idle", s.send(s.request()), changes{})

		c.Produce(topic.Partition(1), batch("a"))
		check.Equal(t, "after a produce", s.send(s.request()), changes{1: {"a"}})
		check.Equal(t, "offset not moved", s.send(s.request()), changes{1: {"a"}})
		check.Equal(t, "offset moved", s.send(s.request(topic.Partition(1).At(1))), changes{})
		check.Equal(t, "partition added", s.send(s.request(topic.Partition(3).At(0))), changes{3: nil})

		c.Produce(topic.Partition(0), batch("b"))
		c.Produce(topic.Partition(3), batch("c"))
		req := s.request()
		req.ForgottenTopics = []kmsg.FetchRequestForgottenTopic{{Topic: topic.Name, TopicID: topic.ID, Partitions: []int32{0}}}
		check.Equal(t, "partition forgotten", s.send(req), changes{3: {"c"}})
		check.Equal(t, "added again", s.send(s.request(topic.Partition(0).At(0), topic.Partition(3).At(1))), changes{0: {"b"}})
	})
}

func TestSessionRefusesWrongEpochsAndIDs(t *testing.T) {
	eachVersionFrom(t, kmsg.Fetch, 7, func(t *testing.T, c *harness.Client, version int16) {
		s := openSession(t, c, version, fromStart(c.CreateTopic(1), 1)...)
		stale := s.request()
		s.send(stale)
		s.expectRefused("repeated epoch", stale, kerr.InvalidFetchSessionEpoch)
		ahead := s.request()
		ahead.SessionEpoch++
		s.expectRefused("skipped epoch", ahead, kerr.InvalidFetchSessionEpoch)
		unknown := s.request()
		unknown.SessionID ^= 0x5555_5555
		s.expectRefused("unknown id", unknown, kerr.FetchSessionIDNotFound)
		check.Equal(t, "the session lives on", s.send(s.request()), changes{})
	})
}

func TestFullFetchEndsItsSession(t *testing.T) {
	_, c := start(t)
	positions := fromStart(c.CreateTopic(2), 2)
	for epoch, opensAnother := range map[int32]bool{-1: false, 0: true} {
		s := openSession(t, c, raw.FetchVersion, positions...)
		s.send(s.request())
		req := s.request(positions...)
		req.SessionEpoch = epoch
		resp := c.Call[*kmsg.FetchResponse](req)
		check.Len(t, check.One(t, resp.Topics).Partitions, 2)
		check.Equal(t, "has a session", resp.SessionID != 0, opensAnother)
		s.expectRefused("closed session", s.request(), kerr.FetchSessionIDNotFound)
	}
}

func TestSessionCannotSwitchBetweenNamesAndIDs(t *testing.T) {
	_, c := start(t)
	positions := fromStart(c.CreateTopic(1), 1)
	for opened, continued := range map[int16]int16{12: 13, 13: 12} {
		s := openSession(t, c, opened, positions...)
		s.version = continued
		s.expectRefused("switch", s.request(), kerr.FetchSessionTopicIDError)
	}
}

func TestSessionWaitsOnPartitionsThatTheRequestOmits(t *testing.T) {
	b, c := start(t)
	topic := c.CreateTopic(2)
	s := openSession(t, b.Dial(t), raw.FetchVersion, fromStart(topic, 2)...)
	req := s.request()
	req.MinBytes, req.MaxWaitMillis = 1, forever
	s.c.Send(req)
	c.Produce(topic.Partition(1), batch("wake"))
	check.Equal(t, "reply", s.receive(), changes{1: {"wake"}})
}

func TestSessionKeepsReportingAnError(t *testing.T) {
	_, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	s := openSession(t, c, raw.FetchVersion, p.At(0))
	for _, moved := range [][]raw.Position{{p.At(9)}, nil} {
		check.Code(t, "fetch", check.One(t, c.Fetch(s.request(moved...))).ErrorCode, kerr.OffsetOutOfRange)
		s.epoch++
	}
}

func TestSessionServesPartitionsInTurnUnderMaxBytes(t *testing.T) {
	const partitions, rounds = 4, 3
	_, c := start(t)
	topic := c.CreateTopic(partitions)
	positions := fromStart(topic, partitions)
	s := openSession(t, c, raw.FetchVersion, positions...)
	for _, at := range slices.Repeat(positions, rounds) {
		c.Produce(at.Partition, batch(filler(1000)))
	}
	var moved []raw.Position
	for range rounds {
		turns := map[int32]int{}
		for range partitions {
			req := s.request(moved...)
			req.MaxBytes = 1
			got := s.send(req)
			maps.DeleteFunc(got, func(_ int32, values []string) bool { return values == nil })
			index := check.One(t, slices.Collect(maps.Keys(got)))
			turns[index] += len(got[index])
			positions[index].Offset++
			moved = positions[index : index+1]
		}
		check.Equal(t, "batches served in a round", turns, map[int32]int{0: 1, 1: 1, 2: 1, 3: 1})
	}
}
