package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster/settings"
	"pandad/reactor"
)

const (
	// MaxPartitions bounds the partitions of all topics together. A topic that would exceed it is refused.
	MaxPartitions = 200_000
	// MaxNameLength is that of a topic.
	MaxNameLength = 249
	// maxChanges bounds one request, during which no other change is made. Kafka takes no more either.
	maxChanges = 10_000
)

// Refusal is why the controller did not do something.
type Refusal struct {
	Code    *kerr.Error
	Message string
}

// Refuse words a Refusal.
func Refuse(code *kerr.Error, format string, args ...any) *Refusal {
	return &Refusal{Code: code, Message: fmt.Sprintf(format, args...)}
}

// Assignment names the brokers of one partition.
type Assignment struct {
	Partition int32
	Replicas  []int32
}

// NewTopic is a request for a topic, and its outcome.
type NewTopic struct {
	Name string
	// Partitions and Replicas are -1 for the broker's default, and must be when there are Assignments.
	// On return Replicas is the real number.
	Partitions  int32
	Replicas    int16
	Assignments []Assignment
	Settings    settings.Overrides
	// BadSettings is what the caller found wrong with them. It counts only if the name is free.
	BadSettings *Refusal

	// Either Topic or Refusal is set on return. A request that already has a Refusal is skipped.
	Topic   *Topic
	Refusal *Refusal
}

// ReservedName refuses the name of Kafka's metadata log.
var ReservedName = Refuse(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", "__cluster_metadata")

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// CheckName refuses a name that Kafka does not allow for a topic.
func CheckName(name string) *Refusal {
	switch {
	case len(name) > MaxNameLength:
		return Refuse(kerr.InvalidTopicException, "Topic name is invalid: it is longer than %d characters.", MaxNameLength)
	case name == "" || name == "." || name == "..":
		return Refuse(kerr.InvalidTopicException, "Topic name is invalid: %q is not allowed.", name)
	case !legalName.MatchString(name):
		return Refuse(kerr.InvalidTopicException, "Topic name is invalid: %q may have only ASCII letters, digits, '.', '_' and '-'.", name)
	}
	return nil
}

// AwaitCreate creates the topics that it does not refuse, or with dryRun only checks them.
// When it returns, every shard can serve them.
func (c *Controller) AwaitCreate(f *reactor.Flow, requests []NewTopic, dryRun bool) {
	var commands [][]byte
	accepted := newState(c.state.settings)
	if len(requests) > maxChanges {
		tooMany := Refuse(kerr.PolicyViolation, "One request may create at most %d topics.", maxChanges)
		for i := range requests {
			requests[i].Refusal = cmp.Or(requests[i].Refusal, tooMany)
		}
		return
	}
	for i := range requests {
		request := &requests[i]
		if request.Refusal != nil {
			continue
		}
		t := &Topic{
			Name: request.Name, ID: c.newID(), Settings: request.Settings,
			slot: max(c.state.nextSlot, accepted.nextSlot), firstBoot: c.boot,
		}
		if request.Refusal = c.check(request, t, accepted); request.Refusal == nil {
			request.Topic = t
			accepted.add(t)
			commands = append(commands, placedCommand(commandCreate, t, 0))
		}
		f.AwaitTurn()
	}
	if !dryRun {
		c.awaitChange(f, commands...)
	}
	for i := range requests {
		requests[i].Refusal = c.outcome(requests[i].Refusal)
	}
}

// check makes Kafka's checks in Kafka's order, and fills in t's partition count.
func (c *Controller) check(request *NewTopic, t *Topic, accepted *state) *Refusal {
	if refusal := CheckName(t.Name); refusal != nil {
		return refusal
	}
	if t.Name == "__cluster_metadata" {
		return ReservedName
	}
	for _, known := range []*state{c.state, accepted} {
		if other := known.byFoldedName[foldName(t.Name)]; other != nil && other.Name == t.Name {
			return Refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", t.Name)
		} else if other != nil {
			return Refuse(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", t.Name, other.Name)
		}
	}
	refusal := cmp.Or(request.BadSettings, c.checkTopicSettings(t.Settings))
	if refusal != nil {
		return refusal
	}
	if len(request.Assignments) > 0 {
		t.Partitions, refusal = int32(len(request.Assignments)), c.checkAssignments(request)
	} else {
		t.Partitions, refusal = c.checkCounts(request)
	}
	if refusal = cmp.Or(refusal, c.checkRoom(accepted.partitions, t.Partitions)); refusal != nil {
		return refusal
	}
	given := make([][]int32, len(request.Assignments))
	for _, a := range request.Assignments {
		given[a.Partition], request.Replicas = a.Replicas, int16(len(a.Replicas))
	}
	t.stride = int32(len(c.Image().roster.staying()))
	c.deal(t, 0, int(request.Replicas), given)
	return nil
}

// deal places the partitions from one on: as given, or else with so many replicas, on live brokers if there are enough.
func (c *Controller) deal(t *Topic, from int32, replicas int, given [][]int32) {
	m := c.node.Map()
	if !m.clustered {
		t.stride = 0
		return
	}
	brokers := m.roster.staying()
	if live := slices.DeleteFunc(slices.Clone(brokers), func(b *Broker) bool { return !m.Alive(b.ID) }); len(live) >= replicas {
		brokers = live
	}
	dealer := newDealer(brokers)
	t.placements = make([]*Placement, t.Partitions)
	for index := from; index < t.Partitions; index++ {
		if len(given) == 0 {
			t.placements[index] = dealer.deal(t.slot+int64(index), replicas)
			continue
		}
		var chosen []*Broker
		for _, id := range given[index-from] {
			chosen = append(chosen, m.roster.broker(id))
		}
		t.placements[index] = firstPlacement(chosen)
	}
}

// placedCommand is topicCommand with the placements from one partition on.
func placedCommand(kind commandKind, t *Topic, from int32) []byte {
	if t.placements == nil {
		return topicCommand(kind, t)
	}
	return togetherCommand(topicCommand(kind, t), placeCommand(t, t.placed(from)))
}

// checkRoom refuses more partitions if they pass the limit, beside those that the same request has added.
func (c *Controller) checkRoom(added int, more int32) *Refusal {
	if c.state.partitions+added+int(more) > MaxPartitions {
		return Refuse(kerr.PolicyViolation, "%d more partitions would pass this broker's limit of %d.", more, MaxPartitions)
	}
	return nil
}

func (c *Controller) checkCounts(request *NewTopic) (partitions int32, refusal *Refusal) {
	partitions, replicas := request.Partitions, request.Replicas
	if partitions == -1 {
		partitions = c.node.Settings.NumPartitions
	}
	brokers := int16(len(c.Image().roster.staying()))
	switch {
	case replicas != -1:
	case IsInternal(request.Name), request.Name == SchemasTopic:
		replicas = min(brokers, usualReplicas)
	case brokers >= usualReplicas && !c.node.Settings.Given("default.replication.factor"):
		replicas = usualReplicas
	default:
		replicas = c.node.Settings.DefaultReplicationFactor
	}
	switch request.Replicas = replicas; {
	case replicas < 1:
		refusal = Refuse(kerr.InvalidReplicationFactor, "The replication factor is %d; it must be positive, or -1 for the default.", replicas)
	case partitions < 1:
		refusal = Refuse(kerr.InvalidPartitions, "The number of partitions is %d; it must be positive, or -1 for the default.", partitions)
	case replicas > brokers && brokers > 1:
		refusal = Refuse(kerr.InvalidReplicationFactor, "The replication factor is %d, but there are only %d brokers.", replicas, brokers)
	case replicas > brokers:
		refusal = Refuse(kerr.InvalidReplicationFactor, "The replication factor is %d, but there is only 1 broker.", replicas)
	}
	return partitions, refusal
}

func (c *Controller) checkAssignments(request *NewTopic) *Refusal {
	if request.Partitions != -1 || request.Replicas != -1 {
		return Refuse(kerr.InvalidRequest, "With a manual assignment, the number of partitions and the replication factor must be -1.")
	}
	seen := make([]bool, len(request.Assignments))
	for _, a := range request.Assignments {
		if a.Partition < 0 || int(a.Partition) >= len(seen) || seen[a.Partition] {
			return Refuse(kerr.InvalidReplicaAssignment, "Partition %d breaks the sequence 0 to %d.", a.Partition, len(seen)-1)
		}
		seen[a.Partition] = true
		if refusal := cmp.Or(c.checkReplicas(a), checkCount(a, len(request.Assignments[0].Replicas))); refusal != nil {
			return refusal
		}
	}
	return nil
}

func (c *Controller) checkReplicas(a Assignment) *Refusal {
	refuse := func(why string, args ...any) *Refusal {
		return Refuse(kerr.InvalidReplicaAssignment, "Partition %d is assigned to %v, but %s.", a.Partition, a.Replicas[:min(len(a.Replicas), 10)], fmt.Sprintf(why, args...))
	}
	if len(a.Replicas) == 0 {
		return refuse("it needs a broker")
	}
	for i, id := range a.Replicas {
		switch b := c.Image().roster.broker(id); {
		case b == nil:
			return refuse("there is no broker %d", id)
		case b.Draining:
			return refuse("broker %d is being decommissioned", id)
		case slices.Contains(a.Replicas[:i], id):
			return refuse("broker %d can hold only one replica", id)
		}
	}
	return nil
}

func checkCount(a Assignment, replicas int) *Refusal {
	if len(a.Replicas) != replicas {
		return Refuse(kerr.InvalidReplicaAssignment, "Partition %d has %d replicas, but the others have %d.", a.Partition, len(a.Replicas), replicas)
	}
	return nil
}
