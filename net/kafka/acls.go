package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// DescribeAcls, CreateAcls and DeleteAcls, versions 1 to 3. They answer as a Kafka without an authorizer does,
// which tools rely on.

var noAuthorizer = new("No authorizer is configured on the broker.")

func (*Server) describeACLs(*controlOp, *kmsg.DescribeACLsRequest) kmsg.Response {
	return &kmsg.DescribeACLsResponse{ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: noAuthorizer}
}

func (*Server) createACLs(_ *controlOp, q *kmsg.CreateACLsRequest) kmsg.Response {
	refused := []kmsg.CreateACLsResponseResult{{ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: noAuthorizer}}
	return &kmsg.CreateACLsResponse{Results: slices.Repeat(refused, len(q.Creations))}
}

func (*Server) deleteACLs(_ *controlOp, q *kmsg.DeleteACLsRequest) kmsg.Response {
	refused := []kmsg.DeleteACLsResponseResult{{ErrorCode: kerr.SecurityDisabled.Code, ErrorMessage: noAuthorizer}}
	return &kmsg.DeleteACLsResponse{Results: slices.Repeat(refused, len(q.Filters))}
}
