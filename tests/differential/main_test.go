// Package differential sends the same seeded sequences of requests to pandad and to Apache Kafka, and compares the
// replies field by field. docs/compatibility.md says how to run it.
package differential

import (
	"flag"
	"fmt"
	"net/netip"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/bench/apache"
	"pandad/cluster/settings"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

const (
	defaultSeeds = 16
	// workers keep the cores busy while a sequence waits for Kafka's controller.
	workers = 4
)

var (
	seeds       = flag.Uint64("seeds", defaultSeeds, "run seeds 1 to `N`")
	replay      = flag.Uint64("seed", 0, "run only seed `N`, and list its steps")
	maxFailures = flag.Int("failures", 1, "end a sequence at its `N`th step that differs")
	kafkaTwice  = flag.Bool("kafka-twice", false, "put Kafka in pandad's place, to show that the sequences leave nothing to chance")
	update      = flag.Bool("update", false, "write the table of APIs in docs/compatibility.md")
)

func TestMain(m *testing.M) { harness.Main(m) }

func TestAgainstKafka(t *testing.T) {
	if testing.Short() {
		t.Skip("needs Kafka")
	}
	r, complete := compareWith(t, startKafka(t), startPandad)
	if !complete {
		return
	}
	r.mustHaveReached(t, slices.Concat(groupStates, transactionStates)...)
	for key, versions := range r.versions {
		r.mustHaveReached(t, mapped(versions, func(version int16) string { return versionName(key, version) })...)
	}
	if !*kafkaTwice {
		r.mustHaveReached(t, mapped(exemptions, exemption.String)...)
	}
}

// compareWith runs the sequences, and reports whether enough of them passed to reach everything.
func compareWith(t *testing.T, kafka broker, start func(*testing.T, ...string) broker) (r *rig, complete bool) {
	pandad := kafka
	if !*kafkaTwice {
		pandad = start(t, staticSettings(t, kafka)...)
	}
	r = newRig(t, pandad, kafka)
	first, last := uint64(1), *seeds
	if *replay != 0 {
		first, last = *replay, *replay
	}
	r.runSeeds(t, first, last)
	t.Logf("compared the replies to %d requests in %d sequences", r.requests, last-first+1)
	return r, last-first+1 >= defaultSeeds && !t.Failed()
}

func (r *rig) mustHaveReached(t *testing.T, wanted ...string) {
	for _, what := range wanted {
		if !r.reached[what] {
			t.Errorf("no sequence reached %s", what)
		}
	}
}

// loginAPIs have no generator, because what they mean depends on the connection.
var loginAPIs = []kmsg.Key{kmsg.SASLHandshake, kmsg.SASLAuthenticate}

func newRig(t *testing.T, pandad, kafka broker) *rig {
	r := &rig{pandad: pandad, kafka: kafka, versions: map[kmsg.Key][]int16{}, reached: map[string]bool{}}
	for _, api := range advertised(t, pandad) {
		key := kmsg.Key(api.ApiKey)
		if generators[key].step == nil && pandad.isKafka || slices.Contains(loginAPIs, key) {
			continue
		}
		for version := api.MinVersion; version <= api.MaxVersion; version++ {
			r.versions[key] = append(r.versions[key], version)
		}
	}
	for key := range r.versions {
		if generators[key].step == nil {
			t.Fatalf("pandad advertises %s, which has no generator", key.Name())
		}
	}
	check.Equal(t, "the number of advertised APIs", len(r.versions), len(generators))
	return r
}

func (r *rig) runSeeds(t *testing.T, first, last uint64) {
	var taken atomic.Uint64
	var running sync.WaitGroup
	for range workers {
		running.Go(func() {
			for seed := first + taken.Add(1) - 1; seed <= last; seed = first + taken.Add(1) - 1 {
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) { r.run(t, seed) })
			}
		})
	}
	running.Wait()
}

func askOnce[R kmsg.Response](t *testing.T, b broker, q kmsg.Request) R {
	conn := b.dialAs(t, superuser)
	defer conn.Close()
	check.NoError(t, conn.Send(q))
	reply, err := conn.Receive()
	check.NoError(t, err)
	return reply.(R)
}

func advertised(t *testing.T, b broker) []kmsg.ApiVersionsResponseApiKey {
	return askOnce[*kmsg.ApiVersionsResponse](t, b, kmsg.NewPtrApiVersionsRequest()).ApiKeys
}

// ready returns a broker that has its internal topics, its coordinators and its producer ids, which Kafka gets on first use.
func ready(t *testing.T, address string, b broker) broker {
	resolved, err := netip.ParseAddrPort(strings.Replace(address, "localhost", "127.0.0.1", 1))
	check.NoError(t, err)
	b.address = resolved
	b.clusterID = *askOnce[*kmsg.MetadataResponse](t, b, raw.Metadata(raw.MetadataVersion, absentTopic.Name)).ClusterID
	everyCoordinator := &kmsg.OffsetFetchRequest{Version: 8}
	everyTransactor := kmsg.NewPtrDescribeTransactionsRequest()
	for i := range 500 {
		everyTransactor.TransactionalIDs = append(everyTransactor.TransactionalIDs, fmt.Sprint("absent-", i))
		everyCoordinator.Groups = append(everyCoordinator.Groups, kmsg.OffsetFetchRequestGroup{Group: fmt.Sprint("absent-", i)})
	}
	for _, q := range []kmsg.Request{kmsg.NewPtrFindCoordinatorRequest(), everyCoordinator, raw.InitProducerID(0), raw.NewTransactor("any").FindCoordinator(1)} {
		harness.Eventually(t, "the broker serves "+kmsg.NameForKey(q.Key()), func() bool {
			return slices.Equal(slices.Compact(harness.ErrorCodes(askOnce[kmsg.Response](t, b, q))), []int16{0})
		})
	}
	harness.Eventually(t, "the broker has loaded all transactions", func() bool {
		return slices.Equal(slices.Compact(harness.ErrorCodes(askOnce[kmsg.Response](t, b, everyTransactor))), []int16{kerr.TransactionalIDNotFound.Code})
	})
	return b
}

const noRebalanceDelay = "group.initial.rebalance.delay.ms=0"

func installKafka(t *testing.T) apache.Installation {
	harness.RequireTool(t, "java")
	installation, err := apache.Install(t.Context())
	harness.Require(t, "Kafka", err)
	return installation
}

func startKafka(t *testing.T) broker {
	if harness.OnKafka() {
		return ready(t, os.Getenv("PANDADTEST_KAFKA"), broker{isKafka: true})
	}
	kafka, err := installKafka(t).Start(t.Context(), t.TempDir(), noRebalanceDelay)
	check.NoError(t, err)
	t.Cleanup(kafka.Stop)
	return ready(t, kafka.Addr, broker{isKafka: true})
}

// staticSettings returns those of Kafka's properties that pandad has too.
func staticSettings(t *testing.T, kafka broker) (properties []string) {
	q := &kmsg.DescribeConfigsRequest{Version: 4, Resources: []kmsg.DescribeConfigsRequestResource{
		{ResourceType: kmsg.ConfigResourceTypeBroker, ResourceName: nodeName, ConfigNames: settings.BrokerNames()},
	}}
	for _, c := range askOnce[*kmsg.DescribeConfigsResponse](t, kafka, q).Resources[0].Configs {
		if c.Source == kmsg.ConfigSourceStaticBrokerConfig && c.Value != nil {
			properties = append(properties, c.Name+"="+*c.Value)
		}
	}
	return properties
}

func startPandad(t *testing.T, properties ...string) broker {
	pandad := harness.Start(t, harness.Options{Shards: 2, Set: properties})
	if harness.OnKafka() {
		pandad.Start() // the harness took Kafka to stand in for it
	}
	return ready(t, pandad.Addr, broker{})
}
