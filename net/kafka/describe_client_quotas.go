package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// DescribeClientQuotas, versions 0 and 1. No client has a quota.

func (*Server) describeClientQuotas(*controlOp, *kmsg.DescribeClientQuotasRequest) kmsg.Response {
	return &kmsg.DescribeClientQuotasResponse{Entries: []kmsg.DescribeClientQuotasResponseEntry{}}
}
