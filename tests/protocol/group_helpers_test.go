package protocol

import (
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// groupClient is a connection, and a group of its own whose coordinator is ready.
type groupClient struct {
	*harness.Client
	t  *testing.T
	id string
}

func newGroup(t *testing.T, c *harness.Client) groupClient {
	t.Helper()
	g := groupClient{c, t, "g" + harness.TopicName()}
	find := func() int16 { return c.Call[*kmsg.FindCoordinatorResponse](raw.FindCoordinator(3, g.id)).ErrorCode }
	c.Settle("the coordinator is loaded", func() bool {
		return find() == 0 && c.Call[*kmsg.OffsetFetchResponse](raw.FetchOffsets(7, g.id)).ErrorCode == 0
	})
	check.Code(t, "FindCoordinator", find(), nil)
	return g
}

func startGroup(t *testing.T) (*harness.Broker, groupClient) {
	t.Helper()
	b, c := start(t)
	return b, newGroup(t, c)
}

func eachGroupVersion(t *testing.T, key kmsg.Key, test func(t *testing.T, g groupClient, version int16)) {
	t.Helper()
	eachVersion(t, key, func(t *testing.T, c *harness.Client, version int16) { test(t, newGroup(t, c), version) })
}

// another returns the same group on a new connection, since a join blocks its own.
func (g groupClient) another(b *harness.Broker) groupClient {
	return groupClient{b.Dial(g.t), g.t, g.id}
}

func (g groupClient) member(id string) raw.Member { return raw.Member{Group: g.id, ID: id} }

func (g groupClient) static(instance string) raw.Member {
	return raw.Member{Group: g.id, Instance: &instance}
}

// sendJoin gets m an id first if it needs one.
func (g groupClient) sendJoin(m *raw.Member, metadata []byte) {
	g.t.Helper()
	if m.ID == "" && m.Instance == nil {
		invitation := g.Call[*kmsg.JoinGroupResponse](m.Join(raw.JoinGroupVersion, metadata))
		check.Code(g.t, "first join", invitation.ErrorCode, kerr.MemberIDRequired)
		m.ID = invitation.MemberID
	}
	g.Send(m.Join(raw.JoinGroupVersion, metadata))
}

func (g groupClient) joined(m *raw.Member) *kmsg.JoinGroupResponse {
	g.t.Helper()
	resp := g.Receive[*kmsg.JoinGroupResponse]()
	check.Code(g.t, "join", resp.ErrorCode, nil)
	m.ID, m.Generation = resp.MemberID, resp.Generation
	return resp
}

func (g groupClient) join(m *raw.Member, metadata []byte) *kmsg.JoinGroupResponse {
	g.t.Helper()
	g.sendJoin(m, metadata)
	return g.joined(m)
}

func (g groupClient) sync(m raw.Member, given ...raw.Given) []byte {
	g.t.Helper()
	resp := g.Call[*kmsg.SyncGroupResponse](m.Sync(raw.SyncGroupVersion, given...))
	check.Code(g.t, "sync", resp.ErrorCode, nil)
	return resp.MemberAssignment
}

// lead makes m the only member of a stable classic group.
func (g groupClient) lead(m raw.Member, metadata, assignment []byte) raw.Member {
	g.t.Helper()
	g.join(&m, metadata)
	g.sync(m, raw.Given{MemberID: m.ID, MemberAssignment: assignment})
	return m
}

func (g groupClient) heartbeat(m raw.Member) int16 {
	g.t.Helper()
	return g.Call[*kmsg.HeartbeatResponse](m.Heartbeat(raw.HeartbeatVersion)).ErrorCode
}

func (g groupClient) awaitRebalance(m raw.Member) {
	g.t.Helper()
	harness.Eventually(g.t, "a rebalance starts", func() bool { return g.heartbeat(m) == kerr.RebalanceInProgress.Code })
}

func (g groupClient) leave(m raw.Member) {
	g.t.Helper()
	check.Code(g.t, "leave", g.Call[*kmsg.LeaveGroupResponse](m.Leave(2)).ErrorCode, nil)
}

func (g groupClient) tryBeat(req *kmsg.ConsumerGroupHeartbeatRequest) *kmsg.ConsumerGroupHeartbeatResponse {
	g.t.Helper()
	return g.Call[*kmsg.ConsumerGroupHeartbeatResponse](req)
}

// beat sends req, which says all about m, and returns m's partitions.
func (g groupClient) beat(m *raw.Member, req *kmsg.ConsumerGroupHeartbeatRequest) []raw.Partition {
	g.t.Helper()
	resp := g.tryBeat(req)
	check.Code(g.t, "heartbeat", resp.ErrorCode, nil)
	m.Generation = resp.MemberEpoch
	return raw.Assigned(resp.Assignment)
}

// awaitShare sends heartbeats that claim owned until m is given count partitions.
func (g groupClient) awaitShare(m *raw.Member, count int, topics []string, owned ...raw.Partition) (given []raw.Partition) {
	g.t.Helper()
	harness.Eventually(g.t, "the member has its share", func() bool {
		given = g.beat(m, m.FullBeat(topics, owned...))
		return len(given) == count
	})
	return given
}

func (g groupClient) tryCommit(req *kmsg.OffsetCommitRequest) int16 {
	g.t.Helper()
	return check.One(g.t, check.One(g.t, g.Call[*kmsg.OffsetCommitResponse](req).Topics).Partitions).ErrorCode
}

func (g groupClient) commit(m raw.Member, at raw.Position) {
	g.t.Helper()
	check.Code(g.t, "commit", g.tryCommit(m.Commit(raw.OffsetsVersion, at)), nil)
}

// offsets returns the group's for partitions, or else all that it has, sorted.
func (g groupClient) offsets(partitions ...raw.Partition) (offsets []int64) {
	g.t.Helper()
	code, answers := raw.FetchedOffsets(g.Call[*kmsg.OffsetFetchResponse](raw.FetchOffsets(9, g.id, partitions...)))
	check.Code(g.t, "OffsetFetch", code, nil)
	for _, answer := range answers {
		offsets = append(offsets, answer.Offset)
	}
	if len(partitions) == 0 {
		slices.Sort(offsets)
	}
	return offsets
}

func (g groupClient) listed(req *kmsg.ListGroupsRequest) (listed kmsg.ListGroupsResponseGroup) {
	g.t.Helper()
	var resp *kmsg.ListGroupsResponse
	g.Settle("all coordinators are loaded", func() bool { return g.Call[*kmsg.ListGroupsResponse](req).ErrorCode == 0 })
	resp = g.Call[*kmsg.ListGroupsResponse](req)
	check.Code(g.t, "ListGroups", resp.ErrorCode, nil)
	if at := slices.IndexFunc(resp.Groups, func(l kmsg.ListGroupsResponseGroup) bool { return l.Group == g.id }); at >= 0 {
		listed = resp.Groups[at]
	}
	return listed
}

// state returns the group's type and state, or " " if it does not exist.
func (g groupClient) state() string {
	g.t.Helper()
	listed := g.listed(&kmsg.ListGroupsRequest{Version: 5})
	return listed.GroupType + " " + listed.GroupState
}
