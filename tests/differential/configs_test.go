package differential

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// configuredGroups have no members, so their settings may be anything.
var configuredGroups = []string{prefix + "c0", prefix + "c1"}

var resourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

const deadLetterSetting = "errors.deadletterqueue.group.enable"

type resource struct {
	kind kmsg.ConfigResourceType
	name string
}

func (s *sequence) someResources() []resource {
	resources := mapped(s.someTopics(), func(t raw.Topic) resource { return resource{kmsg.ConfigResourceTypeTopic, t.Name} })
	add := func(kind kmsg.ConfigResourceType, names ...string) func() {
		return func() { resources = append(resources[:min(1, len(resources))], resource{kind, s.pick(names...)}) }
	}
	s.spoil(40,
		add(kmsg.ConfigResourceTypeGroupConfig, configuredGroups...),
		add(kmsg.ConfigResourceTypeGroupConfig, configuredGroups[0], ""),
		add(kmsg.ConfigResourceTypeBroker, nodeName, ""),
		add(kmsg.ConfigResourceTypeBroker, nodeName, "", "2", "-1", "one"),
		add(s.pick[kmsg.ConfigResourceType](0, 1, 99), nodeName))
	return resources
}

// reachesOthers reports whether a change would affect other sequences, and so may only be validated.
func reachesOthers(r resource) bool { return r.kind == kmsg.ConfigResourceTypeBroker }

func (s *sequence) describeConfigs() {
	q := s.request[*kmsg.DescribeConfigsRequest](kmsg.DescribeConfigs)
	q.IncludeSynonyms, q.IncludeDocumentation = s.chance(50), s.chance(20)
	resources := append(s.repeating(s.someResources()), s.mostly(nil,
		[]resource{{kmsg.ConfigResourceTypeTopic, offsetsTopic}},
		[]resource{{s.pick(kmsg.ConfigResourceTypeBrokerLogger, kmsg.ConfigResourceTypeClientMetrics), nodeName}})...)
	s.describe(q, resources)
}

func (s *sequence) describe(q *kmsg.DescribeConfigsRequest, resources []resource) {
	q.Resources = mapped(resources, func(r resource) kmsg.DescribeConfigsRequestResource {
		names := s.pick(nil, nil, mapped(s.someSettings(r.kind), func(c setting) string { return c.name }))
		return kmsg.DescribeConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, ConfigNames: names}
	})
	s.send(q)
}

func (s *sequence) alter(q kmsg.Request, resources []resource, validateOnly bool) {
	if s.change(q, validateOnly) {
		s.describe(s.request[*kmsg.DescribeConfigsRequest](kmsg.DescribeConfigs), resources)
	}
}

// alterConfigs repeats no resource, because Kafka would never answer.
func (s *sequence) alterConfigs() {
	q, resources := s.request[*kmsg.AlterConfigsRequest](kmsg.AlterConfigs), s.someResources()
	q.ValidateOnly = s.chance(40) || slices.ContainsFunc(resources, reachesOthers)
	q.Resources = mapped(resources, func(r resource) kmsg.AlterConfigsRequestResource {
		configs := mapped(s.someSettings(r.kind), func(c setting) kmsg.AlterConfigsRequestResourceConfig {
			return kmsg.AlterConfigsRequestResourceConfig{Name: c.name, Value: c.value}
		})
		return kmsg.AlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, Configs: configs}
	})
	s.alter(q, resources, q.ValidateOnly)
}

func (s *sequence) incrementalAlterConfigs() {
	q, resources := s.request[*kmsg.IncrementalAlterConfigsRequest](kmsg.IncrementalAlterConfigs), s.repeating(s.someResources())
	q.ValidateOnly = s.chance(40) || slices.ContainsFunc(resources, reachesOthers)
	q.Resources = mapped(resources, func(r resource) kmsg.IncrementalAlterConfigsRequestResource {
		configs := mapped(s.someSettings(r.kind), func(c setting) kmsg.IncrementalAlterConfigsRequestResourceConfig {
			op := s.mostly(s.pick[kmsg.IncrementalAlterConfigOp](0, 0, 0, 1), 2, 3)
			if c.name == "cleanup.policy" || c.name == "follower.replication.throttled.replicas" {
				op = kmsg.IncrementalAlterConfigOp(s.IntN(4))
			}
			return kmsg.IncrementalAlterConfigsRequestResourceConfig{Name: c.name, Op: op, Value: c.value}
		})
		if len(resources) == 1 && len(configs) == 1 && s.chance(10) {
			configs[0].Op = 4 // alone, since Kafka then fails the whole request
		}
		return kmsg.IncrementalAlterConfigsRequestResource{ResourceType: r.kind, ResourceName: r.name, Configs: configs}
	})
	s.alter(q, resources, q.ValidateOnly)
}

func setConfig(kind kmsg.ConfigResourceType, name, value string, resources ...string) *kmsg.IncrementalAlterConfigsRequest {
	return &kmsg.IncrementalAlterConfigsRequest{Version: 1, Resources: mapped(resources, func(resource string) kmsg.IncrementalAlterConfigsRequestResource {
		return kmsg.IncrementalAlterConfigsRequestResource{
			ResourceType: kind, ResourceName: resource, Configs: []kmsg.IncrementalAlterConfigsRequestResourceConfig{{Name: name, Value: &value}},
		}
	})}
}

func (s *sequence) listConfigResources() {
	q := s.request[*kmsg.ListConfigResourcesRequest](kmsg.ListConfigResources)
	q.ResourceTypes = append(s.pick(nil, s.repeating(mapped(s.some(3, resourceTypes...), func(t kmsg.ConfigResourceType) int8 { return int8(t) }))), s.mostly(nil, []int8{0}, []int8{99})...)
	s.send(q)
}
