package kafka

import (
	"cmp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/cluster/access"
	"pandad/reactor"
)

// DescribeAcls, CreateAcls and DeleteAcls, versions 1 to 3. Without login they answer as a Kafka without an authorizer
// does, which tools rely on. A type or an operation of 0 gets an error, where Kafka closes the connection.

var (
	noAuthorizer  = cluster.Refuse(kerr.SecurityDisabled, "No authorizer is configured on the broker.")
	unknownFilter = cluster.Refuse(kerr.InvalidRequest, "The filter's resource type, pattern type, operation or permission is unknown.")
)

func (op *controlOp) refuseOnCluster(needed kmsg.ACLOperation) *cluster.Refusal {
	if op.mayOnCluster(needed) {
		return nil
	}
	return clusterDenied
}

func (s *Server) refuseACLs(op *controlOp, needed kmsg.ACLOperation) *cluster.Refusal {
	if !s.node.Settings.LoginOn {
		return noAuthorizer
	}
	return op.refuseOnCluster(needed)
}

func checkFilter(filter *access.Filter) *cluster.Refusal {
	if !filter.Known() {
		return unknownFilter
	}
	return nil
}

func (s *Server) describeACLs(op *controlOp, q *kmsg.DescribeACLsRequest) kmsg.Response {
	filter := &access.Filter{
		Type: q.ResourceType, Name: q.ResourceName, Pattern: q.ResourcePatternType,
		Principal: q.Principal, Host: q.Host, Operation: q.Operation, Permission: q.PermissionType,
	}
	response, refusal := kmsg.NewPtrDescribeACLsResponse(), cmp.Or(s.refuseACLs(op, kmsg.ACLOperationDescribe), checkFilter(filter))
	if response.ErrorCode, response.ErrorMessage = errorOf(refusal); refusal != nil {
		return response
	}
	acls := s.node.Image().Access.ACLs
	op.awaitLargeTurn()
	op.compute(func() {
		var last *kmsg.DescribeACLsResponseResource
		for a := range acls.Candidates(filter) {
			if !filter.Matches(a) {
				continue
			}
			if last == nil || last.ResourceType != a.Type || last.ResourceName != a.Name || last.ResourcePatternType != a.Pattern {
				response.Resources = append(response.Resources, kmsg.DescribeACLsResponseResource{ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern})
				last = &response.Resources[len(response.Resources)-1]
			}
			last.ACLs = append(last.ACLs, kmsg.DescribeACLsResponseResourceACL{Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission})
		}
	})
	return response
}

func (s *Server) createACLs(op *controlOp, q *kmsg.CreateACLsRequest) kmsg.Response {
	refusal := s.refuseACLs(op, kmsg.ACLOperationAlter)
	var requests []cluster.NewACL
	op.compute(func() {
		for _, c := range q.Creations {
			requests = append(requests, cluster.NewACL{
				Type: c.ResourceType, Name: c.ResourceName, Pattern: c.ResourcePatternType,
				Principal: c.Principal, Host: c.Host, Operation: c.Operation, Permission: c.PermissionType, Refusal: refusal,
			})
		}
	})
	if refusal == nil {
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitCreateACLs(f, requests) })
	}
	response := kmsg.NewPtrCreateACLsResponse()
	op.compute(func() {
		response.Results = make([]kmsg.CreateACLsResponseResult, len(requests))
		for i := range requests {
			r, result := &requests[i], &response.Results[i]
			if result.ErrorCode, result.ErrorMessage = errorOf(r.Refusal); r.Refusal == nil {
				op.changed("created the ACL %v", &r.ACL)
			}
		}
	})
	return response
}

func (s *Server) deleteACLs(op *controlOp, q *kmsg.DeleteACLsRequest) kmsg.Response {
	refusal := s.refuseACLs(op, kmsg.ACLOperationAlter)
	var requests []cluster.ACLDeletion
	op.compute(func() {
		for _, f := range q.Filters {
			filter := access.Filter{
				Type: f.ResourceType, Name: f.ResourceName, Pattern: f.ResourcePatternType,
				Principal: f.Principal, Host: f.Host, Operation: f.Operation, Permission: f.PermissionType,
			}
			requests = append(requests, cluster.ACLDeletion{Filter: filter, Refusal: cmp.Or(refusal, checkFilter(&filter))})
		}
	})
	if refusal == nil {
		op.awaitLargeTurn() // a short filter may match thousands
		op.awaitController(func(c *cluster.Controller, f *reactor.Flow) { c.AwaitDeleteACLs(f, requests) })
	}
	response := kmsg.NewPtrDeleteACLsResponse()
	op.compute(func() {
		response.Results = make([]kmsg.DeleteACLsResponseResult, len(requests))
		for i, r := range requests {
			result := &response.Results[i]
			if result.ErrorCode, result.ErrorMessage = errorOf(r.Refusal); r.Refusal != nil {
				continue
			}
			for _, a := range r.Found {
				op.changed("deleted the ACL %v", a)
				result.MatchingACLs = append(result.MatchingACLs, kmsg.DeleteACLsResponseResultMatchingACL{
					ResourceType: a.Type, ResourceName: a.Name, ResourcePatternType: a.Pattern,
					Principal: a.Principal, Host: a.Host, Operation: a.Operation, PermissionType: a.Permission,
				})
			}
		}
	})
	return response
}
