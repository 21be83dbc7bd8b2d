package kafka

import (
	"regexp"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/net/wire"
)

// ApiVersions, versions 0 to 5.

var softwareName = regexp.MustCompile(`^[a-zA-Z0-9]([a-zA-Z0-9.-]*[a-zA-Z0-9])?$`)

func (a *api) advertised() kmsg.ApiVersionsResponseApiKey {
	key := kmsg.ApiVersionsResponseApiKey{ApiKey: a.key.Int16(), MinVersion: a.minVersion, MaxVersion: a.maxVersion}
	if a.key == kmsg.Produce {
		// Like Kafka: older librdkafka stops compressing unless it sees version 0, which it never sends.
		key.MinVersion = 0
	}
	return key
}

func (s *Server) apiVersions(_ *controlOp, q *kmsg.ApiVersionsRequest) kmsg.Response {
	response := kmsg.NewPtrApiVersionsResponse()
	switch {
	case q.Version >= 3 && (!softwareName.MatchString(q.ClientSoftwareName) || !softwareName.MatchString(q.ClientSoftwareVersion)),
		q.Version >= 5 && (q.ClusterID == nil) != (q.NodeID == -1):
		response.ErrorCode = kerr.InvalidRequest.Code
	case q.Version >= 5 && q.ClusterID != nil && (*q.ClusterID != s.node.Image().ClusterID() || q.NodeID != s.node.Settings.NodeID):
		response.ErrorCode = kerr.RebootstrapRequired.Code
	default:
		for i := range s.apis {
			response.ApiKeys = append(response.ApiKeys, s.apis[i].advertised())
		}
		addFeatures(response, q.Version)
	}
	return response
}

// addFeatures says that the protocols of KIP-848 and KIP-890 are on.
func addFeatures(response *kmsg.ApiVersionsResponse, version int16) {
	const firstWithLevelZero = 4 // older clients fail on a range that starts at 0
	response.FinalizedFeaturesEpoch = 0
	for i, name := range []string{"group.version", "transaction.version"} {
		level := [...]int16{1, 2}[i]
		if version >= firstWithLevelZero {
			response.SupportedFeatures = append(response.SupportedFeatures, kmsg.ApiVersionsResponseSupportedFeature{Name: name, MaxVersion: level})
		}
		response.FinalizedFeatures = append(response.FinalizedFeatures, kmsg.ApiVersionsResponseFinalizedFeature{Name: name, MinVersionLevel: level, MaxVersionLevel: level})
	}
}

// refuseAPIVersions answers a version from the future in the layout of version 0, which every client can read.
func (s *Server) refuseAPIVersions(c *client, header *wire.Header, self *api) {
	header.Version = 0
	s.beginControl(c, header).respond(&kmsg.ApiVersionsResponse{
		ErrorCode: kerr.UnsupportedVersion.Code, ApiKeys: []kmsg.ApiVersionsResponseApiKey{self.advertised()},
	})
}
