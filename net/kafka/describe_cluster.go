package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"

	"pandad/cluster"
)

// DescribeCluster, versions 0 to 2.

func (s *Server) describeCluster(op *controlOp, q *kmsg.DescribeClusterRequest) kmsg.Response {
	const brokerEndpoint, controllerEndpoint = 1, 2
	response, self := kmsg.NewPtrDescribeClusterResponse(), s.node.Settings.NodeID
	if q.Version > 0 && q.EndpointType != brokerEndpoint {
		code := kerr.UnsupportedEndpointType
		if q.EndpointType == controllerEndpoint {
			code = kerr.MismatchedEndpointType
		}
		response.ErrorCode, response.ErrorMessage = errorOf(cluster.Refuse(code, "This is a broker's endpoint, not one of type %d.", q.EndpointType))
		return response
	}
	response.ClusterID, response.ControllerID = s.node.Image().ClusterID(), self
	m := s.node.Map()
	for _, b := range m.Brokers() {
		if at, listens := b.At(op.client.listener.Name); listens && (m.Alive(b.ID) || q.IncludeFencedBrokers) {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: at.Host, Port: at.Port, Rack: rackOf(b), IsFenced: !m.Alive(b.ID)})
		}
	}
	if q.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = op.clusterOperations()
	}
	return response
}

func (op *controlOp) clusterOperations() int32 {
	if !op.mayOnAll(toDescribe) {
		return 0
	}
	return op.permit.Operations(theCluster, access.ClusterName)
}
