package cluster

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

const (
	// MaxPartitions bounds the partitions of all topics together. A topic that would exceed it is refused.
	MaxPartitions = 200_000
	// MaxNameLength is that of a topic.
	MaxNameLength = 249
	// maxNewTopics bounds one request, during which no other change is made. Kafka takes no more either.
	maxNewTopics = 10_000
	// maxCommand leaves room for a batch's and a record's framing.
	maxCommand = storage.MaxEssentialBatch - 2*record.HeaderSize
)

// Refusal is why the controller did not do something.
type Refusal struct {
	Code    *kerr.Error
	Message string
}

func refuse(code *kerr.Error, format string, args ...any) *Refusal {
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
	Partitions  int32
	Replicas    int16
	Assignments []Assignment
	Settings    []Setting

	// Either Topic or Refusal is set on return. A request that already has a Refusal is skipped.
	Topic   *Topic
	Refusal *Refusal
}

var legalName = regexp.MustCompile(`^[a-zA-Z0-9._-]+$`)

// CheckName refuses a name that Kafka does not allow for a topic.
func CheckName(name string) *Refusal {
	switch {
	case len(name) > MaxNameLength:
		return refuse(kerr.InvalidTopicException, "Topic name is invalid: it is longer than %d characters.", MaxNameLength)
	case name == "" || name == "." || name == "..":
		return refuse(kerr.InvalidTopicException, "Topic name is invalid: %q is not allowed.", name)
	case !legalName.MatchString(name):
		return refuse(kerr.InvalidTopicException, "Topic name is invalid: %q may have only ASCII letters, digits, '.', '_' and '-'.", name)
	}
	return nil
}

// AwaitCreate creates the topics that it does not refuse, or with dryRun only checks them.
// When it returns, every shard can serve them.
func (c *Controller) AwaitCreate(f *reactor.Flow, requests []NewTopic, dryRun bool) {
	var commands [][]byte
	accepted := newState(c.state.defaults)
	if len(requests) > maxNewTopics {
		tooMany := refuse(kerr.PolicyViolation, "One request may create at most %d topics.", maxNewTopics)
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
			commands = append(commands, createCommand(t))
		}
		f.AwaitTurn()
	}
	if !dryRun && len(commands) > 0 {
		c.awaitCommit(f, commands...)
		c.awaitPublish(f, nil)
	}
}

// check makes Kafka's checks in Kafka's order, and fills in t's configuration and partition count.
func (c *Controller) check(request *NewTopic, t *Topic, accepted *state) *Refusal {
	if refusal := CheckName(t.Name); refusal != nil {
		return refusal
	}
	if t.Name == "__cluster_metadata" {
		return refuse(kerr.InvalidRequest, "Creation of internal topic %s is prohibited.", t.Name)
	}
	for _, known := range []*state{c.state, accepted} {
		if other := known.byFoldedName[foldName(t.Name)]; other != nil && other.Name == t.Name {
			return refuse(kerr.TopicAlreadyExists, "Topic '%s' already exists.", t.Name)
		} else if other != nil {
			return refuse(kerr.InvalidTopicException, "Topic '%s' collides with existing topic: %s", t.Name, other.Name)
		}
	}
	var err error
	if t.config, err = configure(c.state.defaults, t.Settings); err != nil {
		return refuse(kerr.InvalidConfig, "%v", err)
	}
	if len(createCommand(t)) > maxCommand {
		return refuse(kerr.InvalidConfig, "The topic's settings are longer than %d bytes.", maxCommand)
	}

	var refusal *Refusal
	if len(request.Assignments) > 0 {
		t.Partitions, refusal = int32(len(request.Assignments)), c.checkAssignments(request)
	} else {
		t.Partitions, refusal = c.checkCounts(request)
	}
	if total := c.state.partitions + accepted.partitions + int(t.Partitions); refusal == nil && total > MaxPartitions {
		return refuse(kerr.PolicyViolation, "%d more partitions would pass this broker's limit of %d.", t.Partitions, MaxPartitions)
	}
	return refusal
}

func (c *Controller) checkCounts(request *NewTopic) (partitions int32, refusal *Refusal) {
	partitions, replicas := request.Partitions, request.Replicas
	if partitions == -1 {
		partitions = c.node.Settings.NumPartitions
	}
	if replicas == -1 {
		replicas = c.node.Settings.DefaultReplicationFactor
	}
	switch {
	case replicas < 1:
		refusal = refuse(kerr.InvalidReplicationFactor, "The replication factor is %d; it must be positive, or -1 for the default.", replicas)
	case partitions < 1:
		refusal = refuse(kerr.InvalidPartitions, "The number of partitions is %d; it must be positive, or -1 for the default.", partitions)
	case replicas > 1:
		refusal = refuse(kerr.InvalidReplicationFactor, "The replication factor is %d, but there is only 1 broker.", replicas)
	}
	return partitions, refusal
}

func (c *Controller) checkAssignments(request *NewTopic) *Refusal {
	if request.Partitions != -1 || request.Replicas != -1 {
		return refuse(kerr.InvalidRequest, "With a manual assignment, the number of partitions and the replication factor must be -1.")
	}
	seen := make([]bool, len(request.Assignments))
	for _, a := range request.Assignments {
		if a.Partition < 0 || int(a.Partition) >= len(seen) || seen[a.Partition] {
			return refuse(kerr.InvalidReplicaAssignment, "Partition %d breaks the sequence 0 to %d.", a.Partition, len(seen)-1)
		}
		seen[a.Partition] = true
		if self := c.node.Settings.NodeID; !slices.Equal(a.Replicas, []int32{self}) {
			return refuse(kerr.InvalidReplicaAssignment, "Partition %d must be assigned to broker %d alone, the only one.", a.Partition, self)
		}
	}
	return nil
}
