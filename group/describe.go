package group

import (
	"slices"
	"strings"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

const firstDescribeWithNotFound = 6

// Describe is one group of a DescribeGroups, which knows only classic ones.
type Describe struct {
	Version  int16
	Group    string
	Response kmsg.DescribeGroupsResponseGroup
}

// Refuse makes Describe an Operation.
func (d *Describe) Refuse(why *Refusal) {
	r := &d.Response
	*r = kmsg.NewDescribeGroupsResponseGroup()
	r.Group, r.ErrorCode, r.ErrorMessage = d.Group, why.Code.Code, &why.Message
	if why.Code == kerr.GroupIDNotFound {
		if r.State = "Dead"; d.Version < firstDescribeWithNotFound {
			r.ErrorCode = 0
		}
	}
}

func (d *Describe) partition(partitions int32) int32 { return cluster.PartitionOf(d.Group, partitions) }

func (d *Describe) run(c *coordinator, call *Call) *Refusal {
	g := c.groups.get(d.Group)
	if g == nil {
		return groupNotFound(d.Group)
	}
	cg, r := g.classic, &d.Response
	if cg == nil {
		return notOfType(d.Group, "classic")
	}
	*r = kmsg.NewDescribeGroupsResponseGroup()
	if r.Group, r.State, r.ProtocolType = g.id, string(cg.state), cg.protocolType; cg.state == stable {
		r.Protocol = *cg.protocol
	}
	call.AnswerBytes = len(r.ProtocolType) + len(r.Protocol)
	for _, m := range cg.members.all() {
		described := kmsg.DescribeGroupsResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID, ClientID: m.clientID, ClientHost: m.clientHost, MemberAssignment: m.assignment,
		}
		if cg.state == stable {
			described.ProtocolMetadata = cg.chosenBy(m).metadata
		}
		r.Members = append(r.Members, described)
		call.AnswerBytes += m.weight - memberBytes + answerRowBytes
	}
	return nil
}

// DescribeConsumers is one group of a ConsumerGroupDescribe.
type DescribeConsumers struct {
	Group    string
	Response kmsg.ConsumerGroupDescribeResponseGroup
}

// Refuse makes DescribeConsumers an Operation.
func (d *DescribeConsumers) Refuse(why *Refusal) {
	r := &d.Response
	*r = kmsg.NewConsumerGroupDescribeResponseGroup()
	if r.Group, r.ErrorCode = d.Group, why.Code.Code; why.Code != kerr.InvalidGroupID {
		r.ErrorMessage = &why.Message
	}
}

func (d *DescribeConsumers) partition(partitions int32) int32 {
	return cluster.PartitionOf(d.Group, partitions)
}

func (d *DescribeConsumers) run(c *coordinator, call *Call) *Refusal {
	g := c.groups.get(d.Group)
	switch {
	case !c.node.Settings.Group.ConsumerProtocol:
		return protocolDisabled()
	case d.Group == "":
		return plainly(kerr.InvalidGroupID)
	case g == nil:
		return groupNotFound(d.Group)
	case g.classic != nil:
		return notOfType(d.Group, "consumer")
	}
	cg, r := g.consumer, &d.Response
	*r = kmsg.NewConsumerGroupDescribeResponseGroup()
	r.Group, r.State, r.Epoch, r.AssignmentEpoch, r.AssignorName = g.id, cg.state(), cg.epoch.epoch, cg.targetEpoch.epoch, c.assignorOf(g)
	for _, m := range cg.members.all() {
		described := kmsg.ConsumerGroupDescribeResponseGroupMember{
			MemberID: m.id, InstanceID: m.instanceID, RackID: m.rackID, MemberEpoch: m.epoch, ClientID: m.clientID, ClientHost: m.clientHost,
			SubscribedTopics: m.topics, SubscribedTopicRegex: new(m.regex),
			Assignment: m.assigned.union(m.revoking).described(c.image()), TargetAssignment: m.target.partitions.described(c.image()),
		}
		for _, t := range slices.Concat(described.Assignment.TopicPartitions, described.TargetAssignment.TopicPartitions) {
			if !call.mayUse(kmsg.ACLOperationDescribe, nil, t.Topic) {
				return cluster.Refuse(kerr.TopicAuthorizationFailed, "The group is assigned a topic that this client may not describe.")
			}
		}
		if !m.classic() {
			described.MemberType = 1
		}
		r.Members = append(r.Members, described)
		if call.AnswerBytes += m.weight - memberBytes + answerRowBytes; m.subscription != nil {
			call.AnswerBytes += len(m.subscription.key)
		}
	}
	return nil
}

func (set partitions) described(image *cluster.Image) (described kmsg.Assignment) {
	for t, indexes := range set.named(image) {
		described.TopicPartitions = append(described.TopicPartitions, kmsg.AssignmentTopicPartition{TopicID: t.ID, Topic: t.Name, Partitions: indexes})
	}
	return described
}

// Filter chooses the groups of a ListGroups.
type Filter struct {
	states, types []string
}

// NewFilter takes time in proportion to the request, but using the result does not.
func NewFilter(q *kmsg.ListGroupsRequest) *Filter {
	f := new(Filter)
	for _, state := range q.StatesFilter {
		f.states = append(f.states, strings.ToLower(strings.TrimSpace(state)))
	}
	for _, groupType := range q.TypesFilter {
		f.types = append(f.types, strings.ToLower(groupType))
	}
	slices.Sort(f.states)
	slices.Sort(f.types)
	return f
}

func (f *Filter) accepts(listed *kmsg.ListGroupsResponseGroup) bool {
	return (f.states == nil || hasName(f.states, strings.ToLower(listed.GroupState))) && (f.types == nil || hasName(f.types, listed.GroupType))
}

// List is one coordinator's part of a ListGroups.
type List struct {
	Partition int32
	Filter    *Filter
	Groups    []kmsg.ListGroupsResponseGroup
	Err       *kerr.Error
}

// Refuse makes List an Operation.
func (l *List) Refuse(why *Refusal) { l.Groups, l.Err = nil, why.Code }

// partition stays in range even if the topic was made anew meanwhile.
func (l *List) partition(partitions int32) int32 { return l.Partition % partitions }

func (l *List) run(c *coordinator, call *Call) *Refusal {
	l.Groups, l.Err = nil, nil
	for _, g := range c.groups.all() {
		listed := kmsg.ListGroupsResponseGroup{Group: g.id, GroupType: "consumer", ProtocolType: consumerType}
		if g.classic != nil {
			listed.GroupType, listed.ProtocolType, listed.GroupState = "classic", g.classic.protocolType, string(g.classic.state)
		} else {
			listed.GroupState = g.consumer.state()
		}
		if l.Filter.accepts(&listed) {
			l.Groups = append(l.Groups, listed)
			call.AnswerBytes += answerRowBytes + len(g.id) + len(listed.ProtocolType)
		}
	}
	return nil
}
