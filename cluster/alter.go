package cluster

import (
	"cmp"
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/settings"
	"pandad/reactor"
	"pandad/storage"
)

const (
	// maxSettingsBytes leaves room in a command for a resource's name and the framing.
	maxSettingsBytes = storage.MaxEssentialBatch - 1<<10
	// MaxEdits bounds those of one Alteration. No resource has as many settings.
	MaxEdits = 200
	// maxConfiguredGroups bounds the groups that override a setting.
	maxConfiguredGroups = 10_000
)

// Edit changes one setting. Deleting takes no value.
type Edit struct {
	settings.Setting
	Op kmsg.IncrementalAlterConfigOp
}

// Alteration is a request to change the settings of a topic, a broker or a group, and its outcome.
type Alteration struct {
	Type  kmsg.ConfigResourceType
	Name  string
	Edits []Edit
	// FromScratch drops the overrides that Edits does not set.
	FromScratch bool
	// A request that already has a Refusal is skipped.
	Refusal *Refusal
}

// AwaitAlter makes the alterations that it does not refuse, each of another resource, or with dryRun only checks them.
// When it returns, every shard has the new settings.
func (c *Controller) AwaitAlter(f *reactor.Flow, requests []Alteration, dryRun bool) {
	var commands [][]byte
	groupRoom := maxConfiguredGroups - len(c.state.groups)
	for i := range requests {
		a := &requests[i]
		var command []byte
		switch {
		case a.Refusal != nil:
		case len(requests) > maxChanges:
			a.Refusal = Refuse(kerr.PolicyViolation, "One request may alter at most %d resources.", maxChanges)
		case a.Type == kmsg.ConfigResourceTypeTopic:
			command, a.Refusal = c.alterTopic(a)
		case a.Type == kmsg.ConfigResourceTypeBroker:
			command, a.Refusal = c.alterBroker(a)
		case a.Type == kmsg.ConfigResourceTypeGroupConfig:
			command, a.Refusal = c.alterGroup(a, &groupRoom)
		default:
			a.Refusal = RefuseResource(a.Type)
		}
		if a.Refusal == nil {
			commands = append(commands, command)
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

// RefuseResource refuses a type of resource that has no settings here.
func RefuseResource(kind kmsg.ConfigResourceType) *Refusal {
	return Refuse(kerr.InvalidRequest, "pandad has settings for topics, brokers and groups, not for the resource type %d (%v).", int8(kind), kind)
}

// CheckBrokerName refuses the name of a resource that is neither the broker self nor, when empty, all brokers.
func CheckBrokerName(name string, self int32) *Refusal {
	if name != "" && name != strconv.Itoa(int(self)) {
		return Refuse(kerr.InvalidRequest, "The broker id is %.50q; use %d, or none for all brokers.", name, self)
	}
	return nil
}

func (a *Alteration) applyTo(overrides settings.Overrides) (_ settings.Overrides, refusal *Refusal) {
	if a.FromScratch {
		overrides = nil
	}
	for _, edit := range a.Edits {
		var err error
		switch edit.Op {
		case kmsg.IncrementalAlterConfigOpSet:
			overrides = overrides.With(edit.Name, edit.Value)
		case kmsg.IncrementalAlterConfigOpDelete:
			overrides = overrides.Without(edit.Name)
		case kmsg.IncrementalAlterConfigOpAppend, kmsg.IncrementalAlterConfigOpSubtract:
			if refusal = checkLength(settings.Overrides{edit.Setting}); refusal == nil {
				overrides, err = overrides.WithItems(edit.Name, edit.Value, edit.Op == kmsg.IncrementalAlterConfigOpAppend)
			}
		default:
			refusal = Refuse(kerr.InvalidRequest, "The operation %d on %.100q is unknown.", edit.Op, edit.Name)
		}
		if refusal = cmp.Or(refusal, refuseSettings(kerr.InvalidConfig, err)); refusal != nil {
			return nil, refusal
		}
	}
	return overrides, checkLength(overrides)
}

func refuseSettings(code *kerr.Error, err error) *Refusal {
	if err == nil {
		return nil
	}
	return &Refusal{Code: code, Message: err.Error()}
}

func checkLength(overrides settings.Overrides) *Refusal {
	if size := len(appendOverrides(nil, overrides)); size > maxSettingsBytes {
		return Refuse(kerr.InvalidConfig, "The settings take %d bytes; the limit is %d.", size, maxSettingsBytes)
	}
	return nil
}

func (c *Controller) checkTopicSettings(overrides settings.Overrides) *Refusal {
	if refusal := checkLength(overrides); refusal != nil {
		return refusal
	}
	resolved, err := c.state.settings.ForTopic(overrides)
	return refuseSettings(kerr.InvalidConfig, cmp.Or(err, resolved.Check()))
}

// UnknownTopic refuses a name that no topic has.
func UnknownTopic(name string) *Refusal {
	return Refuse(kerr.UnknownTopicOrPartition, "The topic %.250q does not exist.", name)
}

func (c *Controller) alterTopic(a *Alteration) ([]byte, *Refusal) {
	var t Topic
	existing := c.state.byName[a.Name]
	if existing != nil {
		t = *existing
	}
	var refusal *Refusal
	if t.Settings, refusal = a.applyTo(t.Settings); refusal == nil && a.Name == "" {
		refusal = Refuse(kerr.InvalidRequest, "The topic's name is empty. Defaults for all topics are broker properties.")
	}
	if refusal = cmp.Or(refusal, CheckName(a.Name), c.checkTopicSettings(t.Settings)); refusal == nil && existing == nil {
		refusal = UnknownTopic(a.Name)
	}
	return topicCommand(commandChange, &t), refusal
}

func (c *Controller) alterBroker(a *Alteration) ([]byte, *Refusal) {
	other := slices.ContainsFunc(c.Image().Brokers(), func(b *Broker) bool { return strconv.Itoa(int(b.ID)) == a.Name })
	if refusal := CheckBrokerName(a.Name, c.node.Settings.NodeID); refusal != nil && !other {
		return nil, refusal
	}
	overrides, refusal := a.applyTo(c.state.brokers[a.Name])
	if refusal != nil {
		return nil, refusal
	}
	name := a.Name
	if other {
		name = c.state.ownName() // what this broker can take, any can
	}
	changed, err := c.state.brokerWith(name, overrides)
	if err == nil {
		err = changed.Check()
	}
	return configureCommand(commandConfigureBroker, a.Name, overrides), refuseSettings(kerr.InvalidRequest, err)
}

// alterGroup takes from room if the group had no overrides.
func (c *Controller) alterGroup(a *Alteration, room *int) ([]byte, *Refusal) {
	const maxID = 512
	before := c.state.groups[a.Name].given()
	overrides, refusal := a.applyTo(before)
	if refusal == nil && (a.Name == "" || len(a.Name) > maxID) {
		refusal = Refuse(kerr.InvalidRequest, "The group id %.100q must have 1 to %d bytes to take settings.", a.Name, maxID)
	}
	if refusal = cmp.Or(refusal, refuseSettings(kerr.InvalidConfig, c.node.Settings.CheckGroup(overrides))); refusal != nil {
		return nil, refusal
	}
	if len(before) == 0 && len(overrides) > 0 {
		if *room--; *room < 0 {
			return nil, Refuse(kerr.PolicyViolation, "At most %d groups may have settings of their own.", maxConfiguredGroups)
		}
	}
	return configureCommand(commandConfigureGroup, a.Name, overrides), nil
}
