package kafka

import (
	"cmp"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/access"
)

// DescribeClientQuotas, versions 0 and 1.

func (s *Server) describeClientQuotas(op *controlOp, q *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	response := kmsg.NewPtrDescribeClientQuotasResponse()
	refusal := cmp.Or(op.refuseOnCluster(kmsg.ACLOperationDescribeConfigs), checkQuotaFilter(q.Components))
	if response.ErrorCode, response.ErrorMessage = errorOf(refusal); refusal != nil {
		return response
	}
	quotas := s.node.Image().Access.Quotas
	response.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	op.awaitLargeTurn()
	op.compute(func() {
		for quota := range quotas.All() {
			if !matchesQuotaFilter(&quota.Entity, q.Components) {
				continue
			}
			if entry := describeQuota(quota); !q.Strict || len(entry.Entity) == len(q.Components) {
				response.Entries = append(response.Entries, entry)
			}
		}
	})
	return response
}

func matchesQuotaFilter(e *access.Entity, components []kmsg.DescribeClientQuotasRequestComponent) bool {
	return !slices.ContainsFunc(components, func(c kmsg.DescribeClientQuotasRequestComponent) bool {
		switch part := partOf(e, c.EntityType); c.MatchType {
		case kmsg.QuotasMatchTypeExact:
			return *part != access.Part{Scope: access.Named, Name: *c.Match}
		case kmsg.QuotasMatchTypeDefault:
			return part.Scope != access.Default
		default:
			return part.Scope == access.Absent
		}
	})
}

func describeQuota(quota *access.Quota) (entry kmsg.DescribeClientQuotasResponseEntry) {
	for _, kind := range entityTypes {
		switch part := kind.of(&quota.Entity); part.Scope {
		case access.Named:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind.name, Name: &part.Name})
		case access.Default:
			entry.Entity = append(entry.Entity, kmsg.DescribeClientQuotasResponseEntryEntity{Type: kind.name})
		case access.Absent:
		}
	}
	for _, key := range quotaKeys {
		if rate := *key.of(quota); rate != 0 {
			entry.Values = append(entry.Values, kmsg.DescribeClientQuotasResponseEntryValue{Key: key.name, Value: rate})
		}
	}
	return entry
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) *cluster.Refusal {
	var types []string
	for _, c := range components {
		switch {
		case c.EntityType == "" || slices.Contains(types, c.EntityType):
			return cluster.Refuse(kerr.InvalidRequest, "The entity type %q is empty, or in the filter twice.", c.EntityType)
		case partOf(new(access.Entity), c.EntityType) == nil:
			return cluster.Refuse(kerr.UnsupportedVersion, "The entity type %.100q is not user, client-id or ip.", c.EntityType)
		case c.MatchType < kmsg.QuotasMatchTypeExact || c.MatchType > kmsg.QuotasMatchTypeAny:
			return cluster.Refuse(kerr.InvalidRequest, "The match type %d is unknown.", c.MatchType)
		case (c.MatchType == kmsg.QuotasMatchTypeExact) != (c.Match != nil):
			return cluster.Refuse(kerr.InvalidRequest, "An exact match of %s needs a name, and no other takes one.", c.EntityType)
		}
		types = append(types, c.EntityType)
	}
	if len(types) > 1 && slices.Contains(types, "ip") {
		return cluster.Refuse(kerr.InvalidRequest, "A filter by ip cannot also be by user or client-id.")
	}
	return nil
}
