package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/settings"
)

// DescribeConfigs, versions 1 to 4. No setting comes with documentation.

// A description is a thousand times the size of its question. So a request may name only spareResources besides
// one for each topic, and its reply ends after maxEntries settings.
const (
	spareResources = 2000
	maxEntries     = 1_000_000
)

func (s *Server) describeConfigs(op *controlOp, q *kmsg.DescribeConfigsRequest) kmsg.Response {
	response, image := kmsg.NewPtrDescribeConfigsResponse(), s.node.Image()
	op.large = op.large || len(q.Resources) > 1
	op.compute(func() {
		var tooMany *cluster.Refusal
		if len(q.Resources) > len(image.Topics)+spareResources {
			tooMany = cluster.Refuse(kerr.PolicyViolation, "At most %d resources at a time, besides one for each topic.", spareResources)
		}
		entries := 0
		for _, asked := range q.Resources {
			answer, refusal := kmsg.DescribeConfigsResponseResource{ResourceType: asked.ResourceType, ResourceName: asked.ResourceName},
				cmp.Or(op.mayOnConfig(toDescribeConfigs, asked.ResourceType, asked.ResourceName), tooMany)
			if refusal == nil {
				answer.Configs, refusal = describeResource(image, asked.ResourceType, asked.ResourceName)
			}
			answer.ErrorCode, answer.ErrorMessage = errorOf(refusal)
			answer.Configs = selectEntries(answer.Configs, asked.ConfigNames, q.IncludeSynonyms)
			response.Resources = append(response.Resources, answer)
			if entries += len(answer.Configs); entries > maxEntries && tooMany == nil {
				tooMany = cluster.Refuse(kerr.PolicyViolation, "At most %d settings at a time.", maxEntries)
			}
		}
	})
	return response
}

func describeResource(image *cluster.Image, kind kmsg.ConfigResourceType, name string) ([]settings.Entry, *cluster.Refusal) {
	switch kind {
	case kmsg.ConfigResourceTypeTopic:
		if t := image.ByName(name); t != nil {
			return image.Settings.DescribeTopic(t.Settings), nil
		}
		return nil, cmp.Or(cluster.CheckName(name), cluster.UnknownTopic(name))
	case kmsg.ConfigResourceTypeBroker:
		if refusal := cluster.CheckBrokerName(name, image.Settings.NodeID); refusal != nil {
			return nil, refusal
		} else if name == "" {
			return image.Settings.DescribeCluster(), nil
		}
		return image.Settings.Describe(), nil
	case kmsg.ConfigResourceTypeGroupConfig:
		if name == "" {
			return nil, cluster.Refuse(kerr.InvalidRequest, "The group id is empty.")
		}
		return image.Settings.DescribeGroup(image.GroupOverrides(name)), nil
	}
	return nil, cluster.RefuseResource(kind)
}

// selectEntries keeps the named entries, or all if none is named.
func selectEntries(entries []settings.Entry, names []string, withSynonyms bool) []settings.Entry {
	if len(names) > 0 {
		entries = slices.Clone(slices.DeleteFunc(entries, func(e settings.Entry) bool { return !slices.Contains(names, e.Name) }))
	}
	for i := range entries {
		if !withSynonyms {
			entries[i].ConfigSynonyms = nil
		}
	}
	return entries
}
