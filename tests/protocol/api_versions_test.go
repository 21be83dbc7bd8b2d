package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func apiVersions(version int16) *kmsg.ApiVersionsRequest {
	req := kmsg.NewPtrApiVersionsRequest()
	req.Version, req.ClientSoftwareName, req.ClientSoftwareVersion = version, "protocol-test", "1.0"
	return req
}

func advertised(resp *kmsg.ApiVersionsResponse) map[kmsg.Key][2]int16 {
	ranges := map[kmsg.Key][2]int16{}
	for _, api := range resp.ApiKeys {
		ranges[kmsg.Key(api.ApiKey)] = [2]int16{api.MinVersion, api.MaxVersion}
	}
	return ranges
}

func TestAdvertisedRangesAreKafkas(t *testing.T) {
	eachVersion(t, kmsg.ApiVersions, func(t *testing.T, c *harness.Client, version int16) {
		resp := c.Call[*kmsg.ApiVersionsResponse](apiVersions(version))
		check.Code(t, "ApiVersions", resp.ErrorCode, nil)
		ranges := advertised(resp)
		check.Len(t, resp.ApiKeys, len(ranges))
		for key, want := range served {
			if key == kmsg.Produce {
				want.oldest = 0 // or librdkafka stops compressing
			}
			check.Equal(t, key.Name(), ranges[key], [2]int16{want.oldest, want.newest})
		}
	})
}

func TestClientFromTheFutureIsToldWhichVersionsToUse(t *testing.T) {
	_, c := start(t)
	check.NoError(t, c.Conn.SendBytes(raw.AppendRequest(nil, apiVersions(99), 7)))
	frame, err := c.Conn.ReceiveFrame()
	check.NoError(t, err)
	resp, err := raw.ParseResponse(frame, apiVersions(0), 7)
	check.NoError(t, err)
	refusal := resp.(*kmsg.ApiVersionsResponse)
	check.Code(t, "v99", refusal.ErrorCode, kerr.UnsupportedVersion)
	check.Equal(t, "range", advertised(refusal)[kmsg.ApiVersions], [2]int16{0, 5})

	check.Code(t, "retry", c.Call[*kmsg.ApiVersionsResponse](apiVersions(5)).ErrorCode, nil)
}

func TestIllegalClientSoftwareNameIsRefused(t *testing.T) {
	eachVersionFrom(t, kmsg.ApiVersions, 3, func(t *testing.T, c *harness.Client, version int16) {
		for _, name := range []string{"", "two words", "-dash"} {
			req := apiVersions(version)
			req.ClientSoftwareName = name
			check.Code(t, "name "+name, c.Call[*kmsg.ApiVersionsResponse](req).ErrorCode, kerr.InvalidRequest)
		}
	})
}

func TestClientThatMeantAnotherBrokerIsToldToBootstrapAgain(t *testing.T) {
	b, c := start(t)
	cluster := c.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion)).ClusterID
	for name, tc := range map[string]struct {
		cluster *string
		node    int32
		want    *kerr.Error
	}{
		"this broker":     {cluster, nodeID, nil},
		"another node":    {cluster, nodeID + 1, kerr.RebootstrapRequired},
		"another cluster": {new("elsewhere"), nodeID, kerr.RebootstrapRequired},
		"only a cluster":  {cluster, -1, kerr.InvalidRequest},
		"only a node":     {nil, nodeID, kerr.InvalidRequest},
	} {
		req := apiVersions(5)
		req.ClusterID, req.NodeID = tc.cluster, tc.node
		check.Code(t, name, b.Dial(t).Call[*kmsg.ApiVersionsResponse](req).ErrorCode, tc.want)
	}
}
