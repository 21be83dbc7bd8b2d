package clients

import (
	"os"
	"slices"
	"strconv"
	"testing"

	"pandad/tests/harness"
)

// brokerCount is the size of a deployment, and so the replicas of its topics, unless its test needs a cluster.
var brokerCount = func() int {
	count, _ := strconv.Atoi(os.Getenv("PANDADTEST_BROKERS")) // scripts/compat has checked it
	return max(count, 1)
}()

// A deployment is a lone broker or a cluster. Clients are given the address of its first broker only.
type deployment struct {
	*harness.Broker
	brokers []*harness.Broker
}

func lone(b *harness.Broker) deployment { return deployment{b, []*harness.Broker{b}} }

func deploy(t *testing.T, opts harness.Options) deployment {
	t.Helper()
	return deployOn(t, brokerCount, opts)
}

// deployOn starts brokers whose groups rebalance without the usual waits.
func deployOn(t *testing.T, count int, opts harness.Options, properties ...string) deployment {
	t.Helper()
	opts.Set = append([]string{
		"group.initial.rebalance.delay.ms=0",
		"group.consumer.min.heartbeat.interval.ms=100",
		"group.consumer.heartbeat.interval.ms=100",
		"group.consumer.assignment.interval.ms=0",
	}, properties...)
	if count == 1 {
		return lone(harness.Start(t, opts))
	}
	brokers := harness.StartCluster(t, count, opts).Brokers
	return deployment{brokers[0], brokers}
}

func (d deployment) replicas() int { return len(d.brokers) }

func (d deployment) isCluster() bool { return len(d.brokers) > 1 }

// crash kills all the brokers, and then starts them again.
func (d deployment) crash() {
	for _, b := range d.brokers {
		b.Kill()
	}
	harness.StartTogether(d.brokers...)
}

// addrs are in the order of the brokers' ids, which count from 1.
func (d deployment) addrs() (addrs []string) {
	for _, b := range slices.SortedFunc(slices.Values(d.brokers), func(a, b *harness.Broker) int { return int(a.ID - b.ID) }) {
		addrs = append(addrs, b.Addr)
	}
	return addrs
}
