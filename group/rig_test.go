package group

import (
	"bytes"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
	"go.uber.org/zap/zaptest/observer"

	"pandad/cluster"
	"pandad/cluster/settings"
	"pandad/reactor"
	"pandad/reactor/sim"
	"pandad/shard"
	"pandad/storage"
	"pandad/storage/record"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// rig is a simulated broker of two shards, without a network, whose offsets topic has one partition.
type rig struct {
	*sim.World
	t        *testing.T
	config   settings.Broker
	disk     *sim.Disk
	process  *sim.Process
	nodes    []*cluster.Node
	services []*Service
	logs     *observer.ObservedLogs
	calls    int
}

func newRig(t *testing.T, seed uint64, adjust ...func(*settings.Broker)) *rig {
	r := &rig{World: sim.NewWorld(seed), t: t, config: settings.Default()}
	r.config.Group.OffsetsPartitions, r.config.Group.InitialRebalanceDelay, r.config.Group.ConsumerAssignmentInterval = 1, 0, 0
	for _, change := range adjust {
		change(&r.config)
	}
	r.disk = r.NewDisk()
	r.start()
	t.Cleanup(func() { r.process.Kill() })
	r.create(OffsetsTopic(&r.config.Group))
	return r
}

func (r *rig) start() {
	const memory = 16 << 20
	r.process = r.disk.Start(2)
	shards := shard.Connect(r.process.Reactors, memory, 8)
	var core zapcore.Core
	core, r.logs = observer.New(zapcore.InfoLevel)
	for _, s := range shards {
		s.Log = zap.New(core)
	}
	r.nodes = cluster.NewNodes(shards, &r.config, storage.DefaultTuning(memory, 64<<20, 16), cluster.Membership{}, func(_ *shard.Shard, err error) { r.t.Error(err) })
	r.services = NewServices(r.nodes)
	r.run(0, func(f *reactor.Flow) { check.NoError(r.t, cluster.AwaitStart(f, r.nodes)) })
	for _, s := range r.services {
		s.Start()
	}
}

func (r *rig) losePower() {
	r.disk.PowerLoss(sim.KeepNone)
	r.start()
}

func (r *rig) run(shard int, body func(*reactor.Flow)) {
	r.t.Helper()
	if !r.process.RunFlow(shard, body) {
		r.t.Fatal("the flow did not return")
	}
}

func (r *rig) control(work func(*cluster.Controller, *reactor.Flow)) {
	r.run(0, func(f *reactor.Flow) { r.nodes[0].AwaitController(f, work) })
}

func (r *rig) create(request cluster.NewTopic) raw.Topic {
	requests := []cluster.NewTopic{request}
	r.control(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreate(f, requests, false) })
	if why := requests[0].Refusal; why != nil {
		r.t.Fatal(why.Message)
	}
	return raw.Topic{Name: request.Name, ID: requests[0].Topic.ID}
}

func (r *rig) topic(name string, partitions int32) raw.Topic {
	return r.create(cluster.NewTopic{Name: name, Partitions: partitions, Replicas: 1})
}

func (r *rig) deleteTopic(name string) {
	r.control(func(c *cluster.Controller, f *reactor.Flow) {
		c.AwaitDelete(f, []*cluster.Topic{c.Image().ByName(name)})
	})
}

func (r *rig) coordinator() *coordinator {
	return r.services[r.services[0].topic.ShardOf(0, 2)].coordinators[0]
}

func (r *rig) move() { r.nodes[0].Move(r.services[0].topic.ID, 0, 1-r.coordinator().shard.ID) }

func (r *rig) logged(text string) (count int) {
	for _, line := range r.logs.All() {
		if reason, _ := line.ContextMap()["reason"].(string); strings.Contains(line.Message+reason, text) {
			count++
		}
	}
	return count
}

// pending is a call in progress.
type pending struct {
	Call
	rig  *rig
	done bool
	then func()
}

func (p *pending) OnAnswered() {
	if p.done {
		p.rig.t.Errorf("a %T was answered twice", p.Operation)
	}
	if p.done = true; p.then != nil {
		p.then()
	}
}

// submit alternates between the shards.
func (r *rig) submit(op Operation) *pending {
	p := &pending{rig: r}
	p.Call = Call{Operation: op, ClientID: []byte("test"), ClientHost: "/host", Waiter: p}
	r.calls++
	r.services[r.calls%2].Submit(&p.Call)
	return p
}

func (r *rig) begin(request kmsg.Request) *pending {
	for _, op := range []Exchange{new(Join), new(Sync), new(Heartbeat), new(Leave), new(ConsumerHeartbeat), new(Commit), new(DeleteOffsets)} {
		if place, _ := op.Messages(); place.Key() == request.Key() {
			reflect.ValueOf(place).Elem().Set(reflect.ValueOf(request).Elem())
			if h, ok := op.(*ConsumerHeartbeat); ok && h.HasRegex() {
				h.CheckRegex()
			}
			return r.submit(op)
		}
	}
	panic("no operation for the request")
}

func (p *pending) response() kmsg.Response {
	_, response := p.Operation.(Exchange).Messages()
	return response
}

func (p *pending) await() *pending {
	p.rig.t.Helper()
	if !p.rig.RunUntil(time.Hour, func() bool { return p.done }) {
		p.rig.t.Fatalf("a %T has no answer", p.Operation)
	}
	return p
}

func (r *rig) call[R kmsg.Response](request kmsg.Request) R {
	r.t.Helper()
	return r.begin(request).await().response().(R)
}

// join returns the leader and only member of a stable classic group.
func (r *rig) join(group string, topics ...string) raw.Member {
	r.t.Helper()
	joined := r.call[*kmsg.JoinGroupResponse](raw.Member{Group: group}.Join(3, raw.Subscription(topics)))
	check.Code(r.t, "join", joined.ErrorCode, nil)
	m := raw.Member{Group: group, ID: joined.MemberID, Generation: joined.Generation}
	check.Code(r.t, "sync", r.call[*kmsg.SyncGroupResponse](m.Sync(raw.SyncGroupVersion)).ErrorCode, nil)
	return m
}

func (r *rig) expectHeartbeat(m raw.Member, want *kerr.Error) {
	r.t.Helper()
	check.Code(r.t, "heartbeat", r.call[*kmsg.HeartbeatResponse](m.Heartbeat(raw.HeartbeatVersion)).ErrorCode, want)
}

// beat sends all about m, updates its epoch, and returns its partitions.
func (r *rig) beat(m *raw.Member, topics []string, owned ...raw.Partition) []raw.Partition {
	r.t.Helper()
	reply := r.call[*kmsg.ConsumerGroupHeartbeatResponse](m.FullBeat(topics, owned...))
	check.Code(r.t, "heartbeat", reply.ErrorCode, nil)
	m.Generation = reply.MemberEpoch
	return raw.Assigned(reply.Assignment)
}

func (r *rig) tryCommit(request *kmsg.OffsetCommitRequest) int16 {
	r.t.Helper()
	return r.call[*kmsg.OffsetCommitResponse](request).Topics[0].Partitions[0].ErrorCode
}

func (r *rig) commit(m raw.Member, positions ...raw.Position) {
	r.t.Helper()
	check.Code(r.t, "commit", r.tryCommit(m.Commit(9, positions...)), nil)
}

func (r *rig) committed(group string, p raw.Partition) int64 {
	r.t.Helper()
	fetch := &FetchOffsets{Version: 9, Request: raw.FetchOffsets(9, group, p).Groups[0]}
	r.submit(fetch).await()
	check.Code(r.t, "fetch", fetch.Response.ErrorCode, nil)
	return fetch.Response.Topics[0].Partitions[0].Offset
}

// states returns each group as "id type state".
func (r *rig) states() (states []string) {
	list := &List{Filter: new(Filter)}
	r.submit(list).await()
	for _, g := range list.Groups {
		states = append(states, g.Group+" "+g.GroupType+" "+g.GroupState)
	}
	slices.Sort(states)
	return states
}

// batches returns the records of each batch in the log.
func (r *rig) batches() (batches [][]record.Record) {
	c := r.coordinator()
	r.run(c.shard.ID, func(f *reactor.Flow) {
		base := int64(-1)
		_ = c.log.AwaitReplay(f, func() bool { return true }, func(batch record.Batch, next record.Record) {
			if batch.BaseOffset() != base {
				base, batches = batch.BaseOffset(), append(batches, nil)
			}
			next.Key, next.Value = bytes.Clone(next.Key), bytes.Clone(next.Value)
			batches[len(batches)-1] = append(batches[len(batches)-1], next)
		})
	})
	return batches
}

// idleShard is for coordinators that only replay.
var idleShard = &shard.Shard{Reactor: new(reactor.Reactor)}
