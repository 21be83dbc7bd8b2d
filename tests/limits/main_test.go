// Package limits checks that one client cannot take more than its share: quotas on a simulated clock, and floods and
// bombs against a real broker with little memory.
package limits

import (
	"bytes"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/broker"
	"pandad/cluster/settings"
	"pandad/reactor/sim"
	"pandad/storage"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) { harness.Main(m) }

// simulated is a broker of four shards whose clock the test turns.
type simulated struct {
	*sim.World
	t       *testing.T
	process *sim.Process
	admin   *caller
}

func simulate(t *testing.T, properties ...string) *simulated {
	const memory = 8 << 20
	s := &simulated{World: sim.NewWorld(1), t: t}
	s.process = s.NewDisk().Start(4)
	t.Cleanup(s.process.Kill)
	plan := broker.Plan{
		Settings: settings.Default(), Tuning: storage.DefaultTuning(memory, 1<<30, 16), Memory: memory, QueueLength: 64,
		Listeners: []broker.Listener{{FD: s.process.Listener}}, Ready: func() {}, Stopped: func(err error) { t.Errorf("the broker stopped: %v", err) },
	}
	plan.Tuning.JournalFileBytes, plan.Tuning.JournalBytes = 256<<10, 1<<20
	for i := 0; i < len(properties); i += 2 {
		check.NoError(t, plan.Settings.Set(properties[i], properties[i+1]))
	}
	broker.Assemble(plan, s.process.Reactors)
	s.admin = s.dial("admin")
	s.admin.call(kmsg.NewPtrApiVersionsRequest())
	return s
}

func (s *simulated) pass(span time.Duration) { s.RunUntil(span, func() bool { return false }) }

// caller has one request at a time.
type caller struct {
	*sim.Conn
	world    *simulated
	format   *kmsg.RequestFormatter
	request  kmsg.Request
	onReply  func(kmsg.Response)
	received bytes.Buffer
	closed   bool
}

func (s *simulated) dial(clientID string) *caller {
	c := &caller{world: s, format: kmsg.NewRequestFormatter(kmsg.FormatterClientID(clientID))}
	c.Conn = s.process.Dial(c.onData, func() { c.closed = true })
	return c
}

func (c *caller) onData(data []byte) {
	c.received.Write(data)
	if frame, err := raw.ReadFrame(bytes.NewReader(c.received.Bytes()), nil); err == nil {
		c.received.Reset()
		response, err := raw.ParseResponse(frame, c.request, 1)
		check.NoError(c.world.t, err)
		c.onReply(response)
	}
}

func (c *caller) send(request kmsg.Request, onReply func(kmsg.Response)) {
	c.request, c.onReply = request, onReply
	c.Write(c.format.AppendRequest(nil, request, 1))
}

func (c *caller) call(request kmsg.Request) (response kmsg.Response) {
	c.world.t.Helper()
	c.send(request, func(r kmsg.Response) { response = r })
	if !c.world.RunUntil(time.Minute, func() bool { return response != nil }) {
		c.world.t.Fatalf("no reply to %s", kmsg.NameForKey(request.Key()))
	}
	return response
}

// setQuota takes an empty name for the default.
func (s *simulated) setQuota(key string, value float64, kind, name string) {
	entity := kmsg.AlterClientQuotasRequestEntryEntity{Type: kind}
	if name != "" {
		entity.Name = &name
	}
	reply := s.admin.call(&kmsg.AlterClientQuotasRequest{Version: 1, Entries: []kmsg.AlterClientQuotasRequestEntry{{
		Entity: []kmsg.AlterClientQuotasRequestEntryEntity{entity}, Ops: []kmsg.AlterClientQuotasRequestEntryOp{{Key: key, Value: value}},
	}}})
	check.Code(s.t, key, reply.(*kmsg.AlterClientQuotasResponse).Entries[0].ErrorCode, nil)
}
