package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestNoCoordinatorIsAvailable(t *testing.T) {
	harness.PandadOnly(t)
	eachVersion(t, kmsg.FindCoordinator, func(t *testing.T, c *harness.Client, version int16) {
		for groupOrTransaction := range int8(2) {
			keys := []string{"one", "two"}
			resp := c.Call[*kmsg.FindCoordinatorResponse](&kmsg.FindCoordinatorRequest{
				Version: version, CoordinatorType: groupOrTransaction, CoordinatorKey: keys[0], CoordinatorKeys: keys,
			})
			answers := resp.Coordinators
			if version < 4 {
				keys = keys[:1]
				answers = []kmsg.FindCoordinatorResponseCoordinator{
					{Key: keys[0], NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode},
				}
			}
			for i, got := range check.Len(t, answers, len(keys)) {
				got.ErrorMessage = nil
				check.Equal(t, "coordinator", got, kmsg.FindCoordinatorResponseCoordinator{
					Key: keys[i], NodeID: -1, Port: -1, ErrorCode: kerr.CoordinatorNotAvailable.Code,
				})
			}
		}
	})
}

func TestTransactionalProducerFindsNoCoordinator(t *testing.T) {
	harness.PandadOnly(t)
	eachVersion(t, kmsg.InitProducerID, func(t *testing.T, c *harness.Client, version int16) {
		req := raw.InitProducerID(version)
		req.TransactionalID = new("orders")
		resp := c.Call[*kmsg.InitProducerIDResponse](req)
		check.Code(t, "InitProducerId", resp.ErrorCode, kerr.CoordinatorNotAvailable)
		check.Equal(t, "id", resp.ProducerID, -1)
		check.Equal(t, "epoch", resp.ProducerEpoch, -1)
	})
}
