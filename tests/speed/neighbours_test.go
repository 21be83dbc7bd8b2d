package speed

import (
	"bufio"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/bench/compare/machine"
	"pandad/bench/load"
	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

var (
	neighbourMemory = flag.Int("memory", 512, "the broker's --memory beside neighbours, in MiB")
	byteQuota       = flag.Float64("byte-quota", 10e6, "a flooding neighbour's bytes a second")
	connectionQuota = flag.Float64("connection-quota", 100, "a reconnecting neighbour's connections a second")
)

// BenchmarkNeighbours times durable produces at 1,000 a second, through TLS and a login, in quiet windows and in
// others beside a neighbour. Latencies are medians over the windows, and slowdown is the ratio of those of p99.
//
// The neighbour is a process on the client's core that runs only while the client sleeps. Nothing spins there,
// since a host may pause a virtual machine whose cores are all busy. Such pauses show as the client's lateness.
func BenchmarkNeighbours(b *testing.B) {
	for _, c := range []struct {
		name string
		orders
	}{
		{"idle", orders{Habit: idling, Connections: 10_000}},
		{"reconnect", orders{Habit: reconnecting}},
		{"produce-1KiB", orders{Habit: producing, Records: 1}},
		{"produce-1MB", orders{Habit: producing, Records: 1000}},
		{"fetch-1KiB", orders{Habit: fetching, Records: 1}},
		{"fetch-1MB", orders{Habit: fetching, Records: 1000}},
	} {
		b.Run(c.name, func(b *testing.B) {
			s := newStreet(b, c.orders)
			visits, windows := 5, 1
			if c.Habit == idling { // it takes long to arrive
				visits, windows = 2, 3
			}
			if testing.Short() {
				visits, windows = 1, 1
			}
			s.measure(1) // a warm-up, which makes the topic's files
			var quiet, disturbed []load.Result
			var achieved []achievement
			for b.Loop() {
				for range visits {
					quiet = append(quiet, s.measure(windows)...)
					dismiss := s.invite()
					disturbed = append(disturbed, s.measure(windows)...)
					achieved = append(achieved, dismiss())
				}
			}
			s.report(quiet, disturbed)
			s.reportNeighbour(achieved)
		})
	}
}

// street is a broker with two users: the measured client, and a neighbour under quotas.
type street struct {
	b         *testing.B
	broker    *harness.Broker
	client    load.Options
	clientCPU int
	orders    orders
}

func newStreet(b *testing.B, o orders) *street {
	b.Helper()
	harness.RequireTool(b, "chrt")
	brokerCPU, clientCPU := cores(b)
	certificates := harness.NewCertificates(b)
	broker := harness.Start(b, harness.Options{CPUs: strconv.Itoa(brokerCPU), Memory: fmt.Sprint(*neighbourMemory, "MiB"), TLS: certificates, Login: true})
	admin := broker.Dial(b)
	client := admin.AddUser("client")
	o.Addr, o.CA, o.User = broker.Addr, certificates.CA, admin.AddUser("neighbour")

	const clientTopic = "measured"
	admin.Allow(client, kmsg.ACLResourceTypeTopic, clientTopic, kmsg.ACLOperationAll)
	created := admin.Call[*kmsg.CreateTopicsResponse](raw.CreateTopics(raw.CreateTopicsVersion, raw.NewTopic("flooded", loops))).Topics[0]
	o.Topic = raw.Topic{Name: created.Topic, ID: created.TopicID}
	admin.Allow(o.User, kmsg.ACLResourceTypeTopic, o.Topic.Name, kmsg.ACLOperationRead, kmsg.ACLOperationWrite)
	switch o.Habit {
	case reconnecting:
		admin.SetQuota("connection_creation_rate", *connectionQuota, "ip", neighbourHost)
	case producing:
		admin.SetQuota("producer_byte_rate", *byteQuota, "user", o.User.Name)
	case fetching:
		admin.SetQuota("consumer_byte_rate", *byteQuota, "user", o.User.Name)
		for i := range loops {
			admin.Change(raw.Produce(raw.ProduceVersion, -1, o.Topic.Partition(i).With(batchOf(o.Records))))
		}
	}

	restoreProcs(b)
	must(b, machine.Pin([]int{clientCPU}))
	runtime.GOMAXPROCS(2) // so that the client does not wait for the goroutine that reads the broker's log
	b.Cleanup(func() { must(b, machine.Pin(cpus)) })
	return &street{b, broker, load.Options{
		Brokers: []string{broker.Addr}, Security: load.Security{TLS: certificates.Config(b, client), Login: client.SASL()},
		KeptTopics: clientTopic, Sleep: true,
	}, clientCPU, o}
}

func (s *street) measure(windows int) (results []load.Result) {
	all := load.Builtin()
	scenario := all[slices.IndexFunc(all, func(s load.Scenario) bool { return s.Name == "latency" })]
	scenario.Headline, scenario.Consumers, scenario.Rate = load.ProducedRecords, 0, 1000
	scenario.Warmup, scenario.Duration = 100*time.Millisecond, 2*time.Second
	for range windows {
		result, err := load.Run(s.b.Context(), scenario, s.client)
		must(s.b, err)
		results = append(results, result)
	}
	return results
}

// invite returns once the neighbour is at full strength.
func (s *street) invite() (dismiss func() achievement) {
	encoded, err := json.Marshal(s.orders)
	must(s.b, err)
	self, err := os.Executable()
	must(s.b, err)
	cmd := exec.CommandContext(s.b.Context(), "chrt", "--idle", "0", "taskset", "-c", strconv.Itoa(s.clientCPU), self)
	cmd.Env, cmd.Stderr = append(os.Environ(), neighbourVariable+"="+string(encoded)), os.Stderr
	input, err := cmd.StdinPipe()
	must(s.b, err)
	pipe, err := cmd.StdoutPipe()
	must(s.b, err)
	must(s.b, cmd.Start())
	output := bufio.NewReader(pipe)
	if _, err := output.ReadString('\n'); err != nil {
		s.b.Fatal("the neighbour did not arrive:", cmd.Wait())
	}
	return func() (a achievement) {
		must(s.b, input.Close())
		err := json.NewDecoder(output).Decode(&a)
		must(s.b, cmd.Wait())
		must(s.b, err)
		return a
	}
}

func (s *street) report(quiet, disturbed []load.Result) {
	// each returns a figure of every window in µs, in order of size.
	each := func(windows []load.Result, percentile float64, of func(load.Result) load.Histogram) (figures []float64) {
		for _, r := range windows {
			figures = append(figures, float64(of(r).Percentile(percentile).Microseconds()))
		}
		slices.Sort(figures)
		return figures
	}
	median := func(sorted []float64) float64 { return (sorted[(len(sorted)-1)/2] + sorted[len(sorted)/2]) / 2 }
	latency := func(r load.Result) load.Histogram { return r.AckLatency }
	lateness := func(r load.Result) load.Histogram { return r.Generator.Lateness }
	for prefix, windows := range map[string][]load.Result{"quiet-": quiet, "": disturbed} {
		s.b.ReportMetric(median(each(windows, 50, latency)), prefix+"p50-µs")
		s.b.ReportMetric(median(each(windows, 99, latency)), prefix+"p99-µs")
		s.b.ReportMetric(median(each(windows, 99, lateness)), prefix+"late-p99-µs")
	}
	before, after := each(quiet, 99, latency), each(disturbed, 99, latency)
	s.b.Logf("p99 of each window in µs: quiet %v, disturbed %v", before, after)
	s.b.ReportMetric(median(after)/median(before), "slowdown")
	s.b.ReportMetric(float64(s.broker.PeakRSS())/(1<<20), "peak-MiB")
	s.b.ReportMetric(float64(*neighbourMemory), "memory-MiB")
	s.b.ReportMetric(0, "ns/op")
}

func (s *street) reportNeighbour(visits []achievement) {
	var done, refused, seconds float64
	for _, a := range visits {
		done, refused, seconds = done+float64(a.Done), refused+float64(a.Refused), seconds+a.Elapsed.Seconds()
	}
	if done == 0 {
		s.b.Fatal("the neighbour achieved nothing")
	}
	switch s.orders.Habit {
	case idling:
		s.b.ReportMetric(done/float64(len(visits)), "connections")
	case reconnecting:
		s.b.ReportMetric(done/seconds, "logins/s")
		s.b.ReportMetric(refused/seconds, "refusals/s")
		s.b.ReportMetric(*connectionQuota, "quota/s")
	default:
		s.b.ReportMetric(done/seconds/1e6, "neighbour-MB/s")
		s.b.ReportMetric(*byteQuota/1e6, "quota-MB/s")
	}
}
