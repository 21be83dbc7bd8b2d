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

func TestShareGroupsHaveNoCoordinator(t *testing.T) {
	harness.PandadOnly(t)
	const shareCoordinator = 2
	eachVersionFrom(t, kmsg.FindCoordinator, 6, func(t *testing.T, c *harness.Client, version int16) {
		for _, got := range findCoordinators(t, c, version, shareCoordinator) {
			check.Equal(t, "coordinator", got, kmsg.FindCoordinatorResponseCoordinator{NodeID: -1, Port: -1, ErrorCode: kerr.CoordinatorNotAvailable.Code})
		}
	})
}

func TestTransactionsHaveACoordinator(t *testing.T) {
	eachVersionFrom(t, kmsg.FindCoordinator, 1, func(t *testing.T, c *harness.Client, version int16) {
		c.Settle("the coordinators exist", func() bool { return findCoordinators(t, c, version, raw.TransactionCoordinator)[0].ErrorCode == 0 })
		broker := check.One(t, c.Call[*kmsg.MetadataResponse](raw.Metadata(raw.MetadataVersion, absent.Name)).Brokers)
		for _, got := range findCoordinators(t, c, version, raw.TransactionCoordinator) {
			check.Equal(t, "coordinator", got, kmsg.FindCoordinatorResponseCoordinator{NodeID: nodeID, Host: broker.Host, Port: broker.Port})
		}
	})
}
