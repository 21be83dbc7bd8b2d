package protocol

import (
	"math"
	"slices"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	loopback = "/127.0.0.1"
	// groupOperations are Read, Delete, Describe, DescribeConfigs and AlterConfigs.
	groupOperations = 1<<3 | 1<<6 | 1<<8 | 1<<10 | 1<<11
)

func TestThisBrokerCoordinatesEveryGroup(t *testing.T) {
	eachGroupVersion(t, kmsg.FindCoordinator, func(t *testing.T, g groupClient, version int16) {
		self := check.One(t, g.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, absent.Name)).Brokers)
		for _, got := range findCoordinators(t, g.Client, version, 0) {
			check.Equal(t, "coordinator", got, kmsg.FindCoordinatorResponseCoordinator{NodeID: nodeID, Host: self.Host, Port: self.Port})
		}
		for _, got := range findCoordinators(t, g.Client, max(1, version), 7) {
			check.Code(t, "unknown type", got.ErrorCode, kerr.InvalidRequest)
		}
	})
}

func TestConsumerProtocolIsAFinalizedFeature(t *testing.T) {
	eachVersionFrom(t, kmsg.ApiVersions, 3, func(t *testing.T, c *harness.Client, version int16) {
		resp := c.Call[*kmsg.ApiVersionsResponse](apiVersions(version))
		check.Equal(t, "finalized", resp.FinalizedFeaturesEpoch >= 0 && slices.ContainsFunc(resp.FinalizedFeatures,
			func(f kmsg.ApiVersionsResponseFinalizedFeature) bool {
				return f.Name == "group.version" && f.MaxVersionLevel == 1
			}), true)
		check.Equal(t, "supported", slices.ContainsFunc(resp.SupportedFeatures,
			func(f kmsg.ApiVersionsResponseSupportedFeature) bool {
				return f.Name == "group.version" && f.MaxVersion == 1
			}), version >= 4)
	})
}

func TestClassicGroupIsDescribed(t *testing.T) {
	eachGroupVersion(t, kmsg.DescribeGroups, func(t *testing.T, g groupClient, version int16) {
		describe := func() kmsg.DescribeGroupsResponseGroup {
			req := &kmsg.DescribeGroupsRequest{Version: version, Groups: []string{g.id, g.id}, IncludeAuthorizedOperations: true}
			return check.Len(t, g.Call[*kmsg.DescribeGroupsResponse](req).Groups, 2)[1]
		}
		dead := describe()
		check.Code(t, "absent", dead.ErrorCode, since(version, 6, kerr.GroupIDNotFound, nil))
		check.Equal(t, "state", dead.State, "Dead")
		m := g.lead(g.static("one"), []byte("metadata"), []byte("share"))
		check.Equal(t, "group", describe(), kmsg.DescribeGroupsResponseGroup{
			Group: g.id, State: "Stable", ProtocolType: raw.ConsumerType, Protocol: raw.Assignor,
			AuthorizedOperations: since[int32](version, 3, groupOperations, math.MinInt32),
			Members: []kmsg.DescribeGroupsResponseGroupMember{{
				MemberID: m.ID, InstanceID: since(version, 4, m.Instance, nil), ClientID: "raw", ClientHost: loopback,
				ProtocolMetadata: []byte("metadata"), MemberAssignment: []byte("share"),
			}},
		})
	})
}

func TestGroupsAreListedAndFiltered(t *testing.T) {
	eachGroupVersion(t, kmsg.ListGroups, func(t *testing.T, g groupClient, version int16) {
		g.lead(g.member(""), nil, nil)
		found := func(states, types []string) bool {
			return g.listed(&kmsg.ListGroupsRequest{Version: version, StatesFilter: states, TypesFilter: types}).Group == g.id
		}
		check.Equal(t, "listed", g.listed(&kmsg.ListGroupsRequest{Version: version}), kmsg.ListGroupsResponseGroup{
			Group: g.id, ProtocolType: raw.ConsumerType, GroupState: since(version, 4, "Stable", ""), GroupType: since(version, 5, "classic", ""),
		})
		check.Equal(t, "by its state and type", found([]string{"Empty", " STABLE "}, []string{"Classic"}), true)
		check.Equal(t, "by another state", found([]string{"Empty"}, nil), version < 4)
		check.Equal(t, "by another type", found(nil, []string{"consumer", "nonsense"}), version < 5)
	})
}

func TestOnlyAnEmptyGroupIsDeleted(t *testing.T) {
	eachGroupVersion(t, kmsg.DeleteGroups, func(t *testing.T, g groupClient, version int16) {
		expect := func(want *kerr.Error) {
			t.Helper()
			resp := g.Call[*kmsg.DeleteGroupsResponse](&kmsg.DeleteGroupsRequest{Version: version, Groups: []string{g.id, g.id}})
			check.Code(t, "delete", check.One(t, resp.Groups).ErrorCode, want)
		}
		expect(kerr.GroupIDNotFound)
		topic, m := g.CreateTopic(1), g.member("m")
		g.awaitShare(&m, 1, []string{topic.Name})
		g.commit(m, topic.Partition(0).At(1))
		expect(kerr.NonEmptyGroup)
		g.leaveConsumers(m, -1)
		expect(nil)
		check.Len(t, g.offsets(), 0)
		check.Equal(t, "state", g.state(), " ")
	})
}
