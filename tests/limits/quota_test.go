package limits

import (
	"encoding/binary"
	"fmt"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	rate      = 100_000
	batchSize = 10_000
	span      = 20 * time.Second
)

func (s *simulated) topic() (raw.Partition, *kmsg.ProduceRequest) {
	created := s.admin.call(raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic("t", 1))).(*kmsg.CreateTopicsResponse)
	p := raw.Topic{Name: "t", ID: created.Topics[0].TopicID}.Partition(0)
	return p, raw.Produce(raw.ProduceVersion, -1, p.With(raw.NewBatch(1, make([]byte, batchSize))))
}

// flood counts what connections that ignore throttling get done.
type flood struct {
	bytes, throttled int
}

func (f *flood) run(s *simulated, clientID string, request kmsg.Request, reconnects bool) {
	c := s.dial(clientID)
	var again func(kmsg.Response)
	again = func(response kmsg.Response) {
		if millis, _ := response.(kmsg.ThrottleResponse).Throttle(); millis > 0 {
			f.throttled++
		}
		switch r := response.(type) {
		case *kmsg.ProduceResponse:
			check.Code(s.t, "produce", r.Topics[0].Partitions[0].ErrorCode, nil)
			f.bytes += batchSize
		case *kmsg.FetchResponse:
			f.bytes += len(r.Topics[0].Partitions[0].RecordBatches)
		}
		if reconnects {
			c.Close()
			c = s.dial(clientID)
		}
		c.send(request, again)
	}
	c.send(request, again)
}

// expect allows for a second of burst, and for slack bytes that were under way.
func (f *flood) expect(t *testing.T, shares, slack int) {
	t.Helper()
	earned := shares * rate * int(span/time.Second)
	if f.bytes < earned*95/100 || f.bytes > earned+shares*rate+slack || f.throttled == 0 {
		t.Errorf("%d bytes and %d throttled replies, want about %d bytes and some", f.bytes, f.throttled, earned)
	}
}

func TestAProduceQuotaHoldsOverAllShardsAndConnections(t *testing.T) {
	for _, c := range []struct {
		kind, name             string
		connections, clientIDs int
		reconnects             bool
		shares                 int
	}{
		{"client-id", "c0", 1, 1, false, 1},
		{"client-id", "c0", 8, 1, false, 1},
		{"client-id", "c0", 8, 1, true, 1},
		{"client-id", "", 6, 3, false, 3},
		{"user", "", 6, 3, false, 1},
		{"user", "ANONYMOUS", 6, 3, true, 1},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			s := simulate(t)
			_, produce := s.topic()
			s.setQuota("producer_byte_rate", rate, c.kind, c.name)
			var f flood
			for i := range c.connections {
				f.run(s, fmt.Sprint("c", i%c.clientIDs), produce, c.reconnects)
			}
			s.pass(span)
			f.expect(t, c.shares, c.connections*batchSize)
		})
	}
}

func TestAFetchQuotaHoldsAndSparesOthers(t *testing.T) {
	s := simulate(t)
	p, produce := s.topic()
	s.setQuota("consumer_byte_rate", rate, "client-id", "greedy")
	for range 50 {
		s.admin.call(produce)
	}
	fetch := raw.Fetch(raw.FetchVersion, p.At(0))
	var f flood
	for range 4 {
		f.run(s, "greedy", fetch, false)
	}
	s.pass(span)
	f.expect(t, 1, 4*64<<10)

	reply := s.admin.call(fetch).(*kmsg.FetchResponse)
	if got := len(reply.Topics[0].Partitions[0].RecordBatches); got < 2*rate || reply.ThrottleMillis != 0 {
		t.Errorf("another client got %d bytes and a pause of %d ms", got, reply.ThrottleMillis)
	}
}

func TestNeitherSilenceNorManyConnectionsEscapeALongDebt(t *testing.T) {
	const slowRate, connections, seconds = 200, 20, 500
	s := simulate(t)
	p, produce := s.topic()
	s.setQuota("producer_byte_rate", slowRate, "client-id", "quiet")
	produce.Acks = 0
	for range connections {
		c := s.dial("quiet")
		for range 5 {
			c.send(produce, nil)
		}
	}
	s.pass(seconds * time.Second)
	listed := s.admin.call(raw.ListOffsets(raw.ListOffsetsVersion, p, raw.Latest)).(*kmsg.ListOffsetsResponse)
	const earned, booked = slowRate * seconds / batchSize, 12
	if stored := listed.Topics[0].Partitions[0].Offset; stored < earned || stored > earned+booked {
		t.Errorf("%d batches are stored, want %d and at most %d more", stored, earned, booked)
	}
}

func TestAClaimedSizeCostsASecondAtMost(t *testing.T) {
	s := simulate(t)
	_, produce := s.topic()
	s.setQuota("producer_byte_rate", rate, "user", "")
	frame := raw.AppendRequest(nil, produce, 1)
	binary.BigEndian.PutUint32(frame, 100<<20)
	s.dial("liar").Write(frame)
	s.pass(2 * time.Second)
	check.Equal(t, "pause", s.dial("honest").call(produce).(*kmsg.ProduceResponse).ThrottleMillis, 0)
}

func TestRaisingAQuotaForgivesTheDebt(t *testing.T) {
	s := simulate(t)
	_, produce := s.topic()
	s.setQuota("producer_byte_rate", 1, "client-id", "slow")
	c, answered := s.dial("slow"), false
	if millis := c.call(produce).(*kmsg.ProduceResponse).ThrottleMillis; millis < batchSize*1000 {
		t.Errorf("it was asked to pause for %d ms", millis)
	}
	c.send(produce, func(kmsg.Response) { answered = true })
	s.pass(time.Minute)
	check.Equal(t, "answered in debt", answered, false)
	s.setQuota("producer_byte_rate", rate, "client-id", "slow")
	s.pass(2 * time.Second)
	check.Equal(t, "answered", answered, true)
}

// connect opens count connections at once, and returns how many have been served and closed so far.
func (s *simulated) connect(count int) (callers []*caller, tally func() [2]int) {
	served := 0
	for range count {
		c := s.dial("c")
		c.send(kmsg.NewPtrApiVersionsRequest(), func(kmsg.Response) { served++ })
		callers = append(callers, c)
	}
	return callers, func() [2]int {
		closed := 0
		for _, c := range callers {
			if c.closed {
				closed++
			}
		}
		return [2]int{served, closed}
	}
}

func TestAnAddressOverItsRateWaitsASecondAtMost(t *testing.T) {
	s := simulate(t)
	s.setQuota("connection_creation_rate", 10, "ip", "127.0.0.1")
	_, tally := s.connect(50)
	s.pass(50 * time.Millisecond)
	check.Equal(t, "served and closed at once", tally(), [2]int{10, 0})
	s.pass(time.Second)
	check.Equal(t, "after a second", tally(), [2]int{20, 30})
}

func TestTheBrokersRateOnlyDelays(t *testing.T) {
	s := simulate(t, "max.connection.creation.rate", "10")
	s.pass(time.Second)
	_, tally := s.connect(50)
	s.pass(1050 * time.Millisecond)
	check.Equal(t, "served and closed after a second", tally(), [2]int{21, 0})
	s.pass(3 * time.Second)
	check.Equal(t, "in the end", tally(), [2]int{50, 0})
}

func TestConnectionsOfAnAddressAreCounted(t *testing.T) {
	for _, properties := range [][]string{
		{"max.connections.per.ip", "5"},
		{"max.connections.per.ip", "0", "max.connections.per.ip.overrides", "[::1]:1, 127.0.0.1:5"},
	} {
		s := simulate(t, properties...)
		callers, tally := s.connect(10)
		s.pass(time.Second)
		check.Equal(t, "served and closed", tally(), [2]int{4, 6})
		for _, c := range callers {
			c.Close()
		}
		s.pass(time.Second)
		_, tally = s.connect(10)
		s.pass(time.Second)
		check.Equal(t, "once those have gone", tally(), [2]int{4, 6})
	}
}
