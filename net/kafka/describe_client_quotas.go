package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// DescribeClientQuotas, versions 0 and 1. No client has a quota.

func (*Server) describeClientQuotas(_ *controlOp, q *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	response, refusal := kmsg.NewPtrDescribeClientQuotasResponse(), checkQuotaFilter(q.Components)
	if response.ErrorCode, response.ErrorMessage = errorOf(refusal); refusal == nil {
		response.Entries = []kmsg.DescribeClientQuotasResponseEntry{}
	}
	return response
}

func checkQuotaFilter(components []kmsg.DescribeClientQuotasRequestComponent) *cluster.Refusal {
	var types []string
	for _, c := range components {
		switch {
		case c.EntityType == "" || slices.Contains(types, c.EntityType):
			return cluster.Refuse(kerr.InvalidRequest, "The entity type %q is empty, or in the filter twice.", c.EntityType)
		case c.EntityType != "user" && c.EntityType != "client-id" && c.EntityType != "ip":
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
