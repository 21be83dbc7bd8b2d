package kafka

import (
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
)

// DescribeCluster, versions 0 to 2.

func (s *Server) describeCluster(_ *controlOp, q *kmsg.DescribeClusterRequest) kmsg.Response {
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
		if m.Alive(b.ID) || q.IncludeFencedBrokers {
			response.Brokers = append(response.Brokers, kmsg.DescribeClusterResponseBroker{NodeID: b.ID, Host: b.Host, Port: b.Port, Rack: rackOf(b), IsFenced: !m.Alive(b.ID)})
		}
	}
	if q.IncludeClusterAuthorizedOperations {
		response.ClusterAuthorizedOperations = clusterOperations
	}
	return response
}
