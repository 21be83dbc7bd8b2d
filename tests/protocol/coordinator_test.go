package protocol

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// findCoordinators asks about as many keys as version allows. The answers come without their keys and messages.
func findCoordinators(t *testing.T, c *harness.Client, version int16, kind int8) []kmsg.FindCoordinatorResponseCoordinator {
	t.Helper()
	keys := []string{"one", "two"}
	resp := c.Call[*kmsg.FindCoordinatorResponse](&kmsg.FindCoordinatorRequest{
		Version: version, CoordinatorType: kind, CoordinatorKey: keys[0], CoordinatorKeys: keys,
	})
	if version < 4 {
		return []kmsg.FindCoordinatorResponseCoordinator{{NodeID: resp.NodeID, Host: resp.Host, Port: resp.Port, ErrorCode: resp.ErrorCode}}
	}
	for i, key := range keys {
		answer := &check.Len(t, resp.Coordinators, len(keys))[i]
		check.Equal(t, "key", answer.Key, key)
		answer.Key, answer.ErrorMessage = "", nil
	}
	return resp.Coordinators
}

func TestTransactionsAndShareGroupsHaveNoCoordinator(t *testing.T) {
	harness.PandadOnly(t)
	eachVersionFrom(t, kmsg.FindCoordinator, 1, func(t *testing.T, c *harness.Client, version int16) {
		for _, kind := range since(version, 6, []int8{1, 2}, []int8{1}) {
			for _, got := range findCoordinators(t, c, version, kind) {
				check.Equal(t, "coordinator", got, kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: kerr.CoordinatorNotAvailable.Code})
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
