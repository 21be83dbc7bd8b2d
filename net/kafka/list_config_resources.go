package kafka

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// ListConfigResources, versions 0 and 1. Version 0 lists only subscriptions to client metrics, of which there are none.

var resourceTypes = []kmsg.ConfigResourceType{
	kmsg.ConfigResourceTypeTopic, kmsg.ConfigResourceTypeBroker, kmsg.ConfigResourceTypeBrokerLogger,
	kmsg.ConfigResourceTypeClientMetrics, kmsg.ConfigResourceTypeGroupConfig,
}

func (s *Server) listConfigResources(op *controlOp, q *kmsg.ListConfigResourcesRequest) kmsg.Response {
	response, image := kmsg.NewPtrListConfigResourcesResponse(), s.node.Image()
	if !op.mayOnCluster(toDescribeConfigs) {
		response.ErrorCode = clusterDenied.Code.Code
		return response
	}
	if slices.ContainsFunc(q.ResourceTypes, func(kind int8) bool { return !slices.Contains(resourceTypes, kmsg.ConfigResourceType(kind)) }) {
		response.ErrorCode = kerr.UnsupportedVersion.Code
		return response
	}
	list := func(kind kmsg.ConfigResourceType, names ...string) {
		if q.Version > 0 && (len(q.ResourceTypes) == 0 || slices.Contains(q.ResourceTypes, int8(kind))) {
			for _, name := range names {
				response.ConfigResources = append(response.ConfigResources, kmsg.ListConfigResourcesResponseConfigResource{Name: name, Type: int8(kind)})
			}
		}
	}
	op.large = true
	op.compute(func() {
		names := make([]string, len(image.Topics))
		for i, t := range image.Topics {
			names[i] = t.Name
		}
		list(kmsg.ConfigResourceTypeGroupConfig, image.ConfiguredGroups()...)
		for _, b := range image.Brokers() {
			list(kmsg.ConfigResourceTypeBroker, strconv.Itoa(int(b.ID)))
		}
		list(kmsg.ConfigResourceTypeTopic, names...)
	})
	return response
}
