package protocol

import (
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestFirstMemberLeadsTheFirstGeneration(t *testing.T) {
	eachGroupVersion(t, kmsg.JoinGroup, func(t *testing.T, g groupClient, version int16) {
		req := g.member("").Join(version, []byte("metadata"))
		req.ProtocolType = "connect"
		resp := g.Call[*kmsg.JoinGroupResponse](req)
		if version >= 4 {
			check.Code(t, "first join", resp.ErrorCode, kerr.MemberIDRequired)
			req.MemberID = resp.MemberID
			resp = g.Call[*kmsg.JoinGroupResponse](req)
		}
		check.Equal(t, "the id starts with the client's", strings.HasPrefix(resp.MemberID, "raw-"), true)
		check.Equal(t, "reply", resp, &kmsg.JoinGroupResponse{
			Version: version, Generation: 1, ProtocolType: since(version, 7, new("connect"), nil), Protocol: new(raw.Assignor),
			LeaderID: resp.MemberID, MemberID: resp.MemberID,
			Members: []kmsg.JoinGroupResponseMember{{MemberID: resp.MemberID, ProtocolMetadata: []byte("metadata")}},
		})
	})
}

func TestBadJoinIsRefusedAndDisturbsNobody(t *testing.T) {
	_, g := startGroup(t)
	leader := g.lead(g.static("one"), nil, nil)
	for name, tc := range map[string]struct {
		change func(*kmsg.JoinGroupRequest)
		want   *kerr.Error
	}{
		"no group":         {func(q *kmsg.JoinGroupRequest) { q.Group = "" }, kerr.InvalidGroupID},
		"short session":    {func(q *kmsg.JoinGroupRequest) { q.SessionTimeoutMillis = 5999 }, kerr.InvalidSessionTimeout},
		"long session":     {func(q *kmsg.JoinGroupRequest) { q.SessionTimeoutMillis = 1_800_001 }, kerr.InvalidSessionTimeout},
		"other type":       {func(q *kmsg.JoinGroupRequest) { q.ProtocolType = "connect" }, kerr.InconsistentGroupProtocol},
		"other protocol":   {func(q *kmsg.JoinGroupRequest) { q.Protocols[0].Name = "other" }, kerr.InconsistentGroupProtocol},
		"no protocol":      {func(q *kmsg.JoinGroupRequest) { q.Protocols = nil }, kerr.InconsistentGroupProtocol},
		"unknown member":   {func(q *kmsg.JoinGroupRequest) { q.MemberID = "stranger" }, kerr.UnknownMemberID},
		"unknown instance": {func(q *kmsg.JoinGroupRequest) { q.MemberID, q.InstanceID = leader.ID, new("two") }, kerr.UnknownMemberID},
		"fenced instance":  {func(q *kmsg.JoinGroupRequest) { q.MemberID, q.InstanceID = "stranger", new("one") }, kerr.FencedInstanceID},
	} {
		req := g.member("").Join(raw.JoinGroupVersion, nil)
		tc.change(req)
		resp := g.Call[*kmsg.JoinGroupResponse](req)
		check.Code(t, name, resp.ErrorCode, tc.want)
		check.Equal(t, name, resp, &kmsg.JoinGroupResponse{Version: req.Version, ErrorCode: tc.want.Code, Generation: -1, MemberID: req.MemberID})
	}
	check.Code(t, "heartbeat", g.heartbeat(leader), nil)
}

func TestSyncReturnsTheLeadersAssignment(t *testing.T) {
	eachGroupVersion(t, kmsg.SyncGroup, func(t *testing.T, g groupClient, version int16) {
		m := g.member("")
		g.join(&m, nil)
		stale := m
		stale.Generation++
		check.Code(t, "generation", g.Call[*kmsg.SyncGroupResponse](stale.Sync(version)).ErrorCode, kerr.IllegalGeneration)
		check.Code(t, "member", g.Call[*kmsg.SyncGroupResponse](g.member("stranger").Sync(version)).ErrorCode, kerr.UnknownMemberID)
		for _, protocol := range since(version, 5, []*string{nil, new("other")}, nil) {
			req := m.Sync(version)
			req.Protocol = protocol
			check.Code(t, "protocol", g.Call[*kmsg.SyncGroupResponse](req).ErrorCode, kerr.InconsistentGroupProtocol)
		}
		for _, assignment := range []string{"first", "ignored"} {
			check.Equal(t, "reply", g.Call[*kmsg.SyncGroupResponse](m.Sync(version, raw.Given{MemberID: m.ID, MemberAssignment: []byte(assignment)})),
				&kmsg.SyncGroupResponse{
					Version: version, MemberAssignment: []byte("first"),
					ProtocolType: since(version, 5, new(raw.ConsumerType), nil), Protocol: since(version, 5, new(raw.Assignor), nil),
				})
		}
	})
}

func TestHeartbeatChecksMemberAndGeneration(t *testing.T) {
	eachGroupVersion(t, kmsg.Heartbeat, func(t *testing.T, g groupClient, version int16) {
		expect := func(m raw.Member, want *kerr.Error) {
			t.Helper()
			check.Code(t, "heartbeat", g.Call[*kmsg.HeartbeatResponse](m.Heartbeat(version)).ErrorCode, want)
		}
		expect(raw.Member{}, kerr.InvalidGroupID)
		expect(g.member("stranger"), kerr.UnknownMemberID)
		m := g.lead(g.member(""), nil, nil)
		expect(m, nil)
		expect(g.member(m.ID), kerr.IllegalGeneration)
		expect(g.member("stranger"), kerr.UnknownMemberID)
	})
}

func TestLeaveEmptiesTheGroup(t *testing.T) {
	eachGroupVersion(t, kmsg.LeaveGroup, func(t *testing.T, g groupClient, version int16) {
		m := g.lead(g.member(""), nil, nil)
		for _, want := range []*kerr.Error{nil, kerr.UnknownMemberID} {
			resp := g.Call[*kmsg.LeaveGroupResponse](m.Leave(version))
			if version >= 3 {
				check.Code(t, "request", resp.ErrorCode, nil)
				resp.ErrorCode = check.One(t, resp.Members).ErrorCode
			}
			check.Code(t, "leave", resp.ErrorCode, want)
		}
		check.Equal(t, "state", g.state(), "classic Empty")
		check.Equal(t, "next generation", g.lead(g.member(""), nil, nil).Generation, 3)
	})
}

// The frames are large, because a parked one must not keep others from being decoded.
func TestRebalanceOfTwoMembers(t *testing.T) {
	b, g := startGroup(t)
	large, other := []byte(filler(100_000)), g.another(b)
	leader, follower := g.lead(g.member(""), large, nil), g.member("")
	other.sendJoin(&follower, large)
	g.awaitRebalance(leader)
	check.Code(t, "early sync", g.Call[*kmsg.SyncGroupResponse](leader.Sync(raw.SyncGroupVersion)).ErrorCode, kerr.RebalanceInProgress)
	for _, m := range check.Len(t, g.join(&leader, large).Members, 2) {
		check.Equal(t, "metadata is whole", slices.Equal(m.ProtocolMetadata, large), true)
	}
	followed := other.joined(&follower)
	check.Len(t, followed.Members, 0)
	check.Equal(t, "leader", followed.LeaderID, leader.ID)
	check.Equal(t, "state", g.state(), "classic CompletingRebalance")

	other.Send(follower.Sync(raw.SyncGroupVersion))
	check.Len(t, g.sync(leader, raw.Given{MemberID: follower.ID, MemberAssignment: large}), 0)
	check.Len(t, other.Receive[*kmsg.SyncGroupResponse]().MemberAssignment, len(large))
	check.Equal(t, "generation after a repeated join", other.join(&follower, large).Generation, 2)
	check.Code(t, "heartbeat", g.heartbeat(leader), nil)

	g.leave(leader)
	check.Code(t, "heartbeat", other.heartbeat(follower), kerr.RebalanceInProgress)
	check.Equal(t, "new leader", other.join(&follower, large).LeaderID, follower.ID)
}

func TestMembersElectAProtocolThatAllOffer(t *testing.T) {
	b, g := startGroup(t)
	offer := func(m raw.Member, names ...string) *kmsg.JoinGroupRequest {
		req := m.Join(3, nil)
		req.Protocols = nil
		for _, name := range names {
			req.Protocols = append(req.Protocols, kmsg.JoinGroupRequestProtocol{Name: name, Metadata: []byte(name)})
		}
		return req
	}
	first := g.member("")
	g.Send(offer(first, "own", "range", "roundrobin"))
	check.Equal(t, "protocol", *g.joined(&first).Protocol, "own")
	g.another(b).Send(offer(g.member(""), "roundrobin", "range"))
	g.awaitRebalance(first)
	g.Send(offer(first, "own", "range", "roundrobin"))
	resp := g.joined(&first)
	check.Equal(t, "protocol after a tie", *resp.Protocol, "range")
	check.Equal(t, "metadata", string(resp.Members[0].ProtocolMetadata), "range")
}

func TestStaticMemberReturnsWithoutARebalance(t *testing.T) {
	_, g := startGroup(t)
	old, again := g.lead(g.static("one"), nil, []byte("share")), g.static("one")
	resp := g.join(&again, nil)
	check.Equal(t, "generation", again.Generation, old.Generation)
	check.Equal(t, "skips the assignment", resp.SkipAssignment && resp.LeaderID == again.ID, true)
	check.Equal(t, "assignment", string(g.sync(again)), "share")
	check.Code(t, "old instance", g.heartbeat(old), kerr.FencedInstanceID)

	resp = g.Call[*kmsg.JoinGroupResponse](g.static("one").Join(8, nil))
	check.Equal(t, "leader, for a client that cannot skip", resp.LeaderID, again.ID)
	left := g.Call[*kmsg.LeaveGroupResponse](g.static("one").Leave(raw.LeaveGroupVersion))
	check.Code(t, "removal by instance", check.One(t, left.Members).ErrorCode, nil)
	check.Equal(t, "state", g.state(), "classic Empty")
}

func TestParkedJoinEndsWithItsConnectionOrTheBroker(t *testing.T) {
	harness.PandadOnly(t)
	b, g := startGroup(t)
	leader, leaver, stayer := g.lead(g.member(""), nil, nil), g.another(b), g.another(b)
	stayer.sendJoin(new(g.member("")), nil)
	g.awaitRebalance(leader)
	leaver.sendJoin(new(g.member("")), nil)
	check.NoError(t, leaver.Conn.Conn.(*net.TCPConn).CloseWrite())
	check.Code(t, "join at a close", leaver.Receive[*kmsg.JoinGroupResponse]().ErrorCode, kerr.NotCoordinator)
	leaver.ExpectClosed()
	b.Stop()
	check.Code(t, "join at a stop", stayer.Receive[*kmsg.JoinGroupResponse]().ErrorCode, kerr.NotCoordinator)
}

func TestOverlongStringClosesItsConnection(t *testing.T) {
	b, g := startGroup(t)
	for _, key := range []kmsg.Key{kmsg.Heartbeat, kmsg.DeleteGroups} {
		const version = 3 // Heartbeat's next, and DeleteGroups' own, are compact
		header, rest := requestHeader(key, version), []byte{0}
		if key == kmsg.Heartbeat {
			header, rest = append(requestHeader(key, version+1), 0), []byte{0, 0, 0, 1, 1, 0, 0}
		} else {
			header = append(header, 0, 2)
		}
		expectClosedBy(t, b, framed(header, []byte{0x81, 0x80, 0x02}, []byte(filler(1<<15)), rest))
	}
	check.Code(t, "the longest id", g.heartbeat(g.member(filler(1<<15-1))), kerr.UnknownMemberID)
}
