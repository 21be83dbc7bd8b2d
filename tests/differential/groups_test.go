package differential

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// Kafka takes some decisions in the order of a hash table of random ids: the next leader of a classic group, and which
// of equal members gets a partition from the uniform assignor. Sequences keep to states where there is only one choice.

const (
	preparing  = "PreparingRebalance"
	completing = "CompletingRebalance"

	absentGroup      = prefix + "absent"
	regexGroup       = prefix + "regex"
	nobody           = "nobody"
	shareCoordinator = 2
	// longTimeout does not end during a sequence.
	longTimeout = 120_000
)

var groupNames = []string{prefix + "g0", prefix + "g1", prefix + "g2", regexGroup}

// groupStates must each be reached.
var groupStates = []string{
	"classic Empty", "classic " + preparing, "classic " + completing, "classic Stable",
	"consumer Empty", "consumer Assigning", "consumer Reconciling", "consumer Stable", "classic to consumer", "consumer to classic",
}

type group struct {
	name string
	// disjoint gives each client a topic of its own. Otherwise they share topics, and ask for the range assignor.
	disjoint bool
	clients  []*client
	leader   *client
	parked   []*parked
	// resubscribed says that the members of a classic group may read other topics than in its last generation.
	resubscribed bool
	groupView
}

// groupView is what describing a group shows.
type groupView struct {
	// kind is "classic", "consumer", or "" if there is no such group.
	kind, state string
	members     []string
}

func (v groupView) has(member string) bool { return slices.Contains(v.members, member) }

// client is at most one member at a time.
type client struct {
	slot int
	// modern is the protocol of KIP-848.
	modern   bool
	instance *string
	id       string
	epoch    int32
	topics   []string

	joined   *kmsg.JoinGroupRequest
	protocol *string
	assigned []kmsg.ConsumerGroupHeartbeatRequestTopic
}

func (s *sequence) createGroups() {
	protocols := [][]bool{{false, false, false}, {true, true, true}, {false, true, s.chance(50)}}
	for i, order := range s.Perm(len(protocols)) {
		g := &group{name: groupNames[i], disjoint: s.chance(40)}
		mixed := slices.Contains(protocols[order], true) && slices.Contains(protocols[order], false)
		for slot, modern := range protocols[order] {
			c := &client{slot: slot, modern: modern}
			// The range assignor orders members by instance id, or else by member id, which is random in classic members.
			if s.chance(30) || mixed && !modern && slot > 0 {
				c.instance = new(fmt.Sprint("instance", slot))
			}
			s.subscribe(g, c)
			g.clients = append(g.clients, c)
		}
		s.groups = append(s.groups, g)
	}
	// By default an assignment waits until a second after the last.
	s.change(setConfig(kmsg.ConfigResourceTypeGroupConfig, "consumer.assignment.interval.ms", "0", groupNames...), false)
}

func (s *sequence) subscribe(g *group, c *client) {
	c.topics = s.some(3, plainTopics...)
	if g.disjoint {
		c.topics = s.some(1, plainTopics[c.slot])
	}
	// Beside a member that subscribes to nothing, Kafka may assign nothing to the others.
	if len(c.topics) == 0 || s.chance(10) {
		c.topics = append(c.topics, absentTopic.Name)
	}
}

// someClient prefers the first group that has a suitable client, so that one group gets far.
func (s *sequence) someClient(suits func(*group, *client) bool) (*group, *client) {
	for {
		for _, g := range s.groups {
			if c := s.pick(g.clients...); s.chance(70) && suits(g, c) {
				return g, c
			}
		}
		if s.chance(5) {
			return nil, nil
		}
	}
}

func (s *sequence) anyClient() (*group, *client) {
	g := s.pick(s.groups[0], s.pick(s.groups...))
	return g, s.pick(g.clients...)
}

// mayLeave reports whether it is certain who would lead the group afterwards.
func (g *group) mayLeave(c *client) bool {
	if !g.has(c.id) || len(g.members) <= 2 {
		return true
	}
	if g.kind == "classic" {
		return c != g.leader
	}
	return slices.ContainsFunc(g.clients, func(other *client) bool { return other != c && other.modern && g.has(other.id) })
}

// view describes a group through send.
func view(name string, send func(kmsg.Request) kmsg.Response) groupView {
	if d := send(&kmsg.DescribeGroupsRequest{Version: 6, Groups: []string{name}}).(*kmsg.DescribeGroupsResponse).Groups[0]; d.ErrorCode == 0 {
		return groupView{"classic", d.State, mapped(d.Members, func(m kmsg.DescribeGroupsResponseGroupMember) string { return m.MemberID })}
	}
	if d := send(&kmsg.ConsumerGroupDescribeRequest{Version: 1, Groups: []string{name}}).(*kmsg.ConsumerGroupDescribeResponse).Groups[0]; d.ErrorCode == 0 {
		return groupView{"consumer", d.State, mapped(d.Members, func(m kmsg.ConsumerGroupDescribeResponseGroupMember) string { return m.MemberID })}
	}
	return groupView{}
}

// observe follows a request that may have changed a group. It compares the replies that were waiting for the change,
// and then the group.
func (s *sequence) observe(g *group) {
	defer s.as(false)()
	if len(g.parked) > 0 {
		s.kafka.settleGroup(g.name)
		s.releaseParked(g, view(g.name, s.kafka.ask[kmsg.Response]))
	}
	s.pandad.settleGroup(g.name)
	s.kafka.settleGroup(g.name)
	now := view(g.name, s.send)
	s.rig.reach(now.kind + " " + now.state)
	if len(g.members) > 0 && len(now.members) > 0 {
		s.rig.reach(g.kind + " to " + now.kind)
	}
	g.groupView = now
	g.resubscribed = now.state == preparing || g.resubscribed && now.kind == "classic" && now.state == "Stable"
	for _, c := range g.clients {
		if len(g.members) == 1 && g.has(c.id) {
			g.leader = c
		}
	}
}

func (s *sequence) someGroupNames() []string {
	return s.repeating(s.some(3, append([]string{absentGroup}, groupNames...)...))
}

func (s *sequence) findCoordinator() {
	q := s.request[*kmsg.FindCoordinatorRequest](kmsg.FindCoordinator)
	q.CoordinatorKey, q.CoordinatorKeys = s.pick(absentGroup, groupNames[0], ""), append(s.someGroupNames(), s.mostly(nil, []string{""})...)
	q.CoordinatorType = s.pick[int8](0, 0, 0, raw.TransactionCoordinator, shareCoordinator, 9)
	s.send(q)
}

func (s *sequence) describeGroups() {
	q := s.request[*kmsg.DescribeGroupsRequest](kmsg.DescribeGroups)
	q.Groups, q.IncludeAuthorizedOperations = s.someGroupNames(), s.chance(50)
	s.send(q)
}

func (s *sequence) consumerGroupDescribe() {
	q := s.request[*kmsg.ConsumerGroupDescribeRequest](kmsg.ConsumerGroupDescribe)
	q.Groups, q.IncludeAuthorizedOperations = append(s.someGroupNames(), s.mostly(nil, []string{""})...), s.chance(50)
	s.send(q)
}

func (s *sequence) listGroups() {
	q := s.request[*kmsg.ListGroupsRequest](kmsg.ListGroups)
	q.StatesFilter = s.pick(nil, s.some(4, "Empty", "stable", " Stable ", preparing, completing, "Assigning", "RECONCILING", "Dead", "asleep"))
	q.TypesFilter = s.pick(nil, s.some(2, "classic", "Consumer", "share", "other"))
	s.send(q)
}

func (s *sequence) deleteGroups() {
	q := s.request[*kmsg.DeleteGroupsRequest](kmsg.DeleteGroups)
	q.Groups = s.someGroupNames()
	s.send(q)
	for _, g := range s.groups {
		if slices.Contains(q.Groups, g.name) {
			s.observe(g)
		}
	}
}

func (s *sequence) deleteGroupsOn(on *side) {
	for _, name := range groupNames {
		members := mapped(view(name, on.ask[kmsg.Response]).members, func(id string) kmsg.LeaveGroupRequestMember {
			return kmsg.LeaveGroupRequestMember{MemberID: id}
		})
		on.ask[kmsg.Response](&kmsg.LeaveGroupRequest{Version: 5, Group: name, Members: members})
	}
	on.ask[kmsg.Response](&kmsg.DeleteGroupsRequest{Groups: groupNames})
	reset := mapped(slices.Concat(groupNames, configuredGroups, []string{on.markGroup()}), func(name string) kmsg.AlterConfigsRequestResource {
		return kmsg.AlterConfigsRequestResource{ResourceType: kmsg.ConfigResourceTypeGroupConfig, ResourceName: name}
	})
	on.ask[kmsg.Response](&kmsg.AlterConfigsRequest{Resources: reset})
}
