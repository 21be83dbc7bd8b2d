package main

import (
	"cmp"
	"fmt"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"pandad/bench/load"
	"pandad/bench/report"
)

// The sections after Operations start their own brokers, and so do not meet the topics that it keeps.
var sectionOrder = []string{
	report.Throughput, report.Latency, report.SlowFlush, report.Clients, report.Transactions, report.Operations,
	report.Shared, report.Cluster, report.ClusterTransactions, report.Secure, report.Validation, report.Start,
}

// needsOwnBrokers says that a section starts its brokers in a way of its own.
func needsOwnBrokers(section string) bool {
	return section == report.SlowFlush || section == report.Shared || isCluster(section) || section == report.Secure || section == report.Validation || section == report.Start
}

// relativeLatency is the latency scenario whose rate follows from Kafka's saturation.
const relativeLatency = "latency-70%"

// job is a scenario as one section runs it.
type job struct {
	label    string
	scenario load.Scenario
	kafka    kafkaSettings
	custom   bool
	// last says that its brokers serve no other job afterwards.
	last bool
	// warmRound is set in the cluster section.
	warmRound time.Duration
	// depths are set against none in the validation section.
	depths []string
}

type plannedSection struct {
	name string
	pace pace
	jobs []job
}

// catalogue lists what each section can run.
func catalogue() map[string][]job {
	jobs := map[string][]job{report.Start: {{label: report.Start}}}
	for _, scenario := range load.Builtin() {
		switch {
		case scenario.Headline.IsOperation():
			jobs[report.Operations] = append(jobs[report.Operations], job{label: scenario.Name, scenario: scenario})
		case slices.Contains(transactionOrder, scenario.Name):
			jobs[report.Transactions] = append(jobs[report.Transactions], job{label: scenario.Name, scenario: scenario})
		case scenario.Client != load.ClientGenerator:
			jobs[report.Clients] = append(jobs[report.Clients], job{label: scenario.Name, scenario: scenario})
		case scenario.Headline == load.EndToEndLatency:
			for _, rate := range []float64{100, 1000, 10_000} {
				scenario.Rate = rate
				jobs[report.Latency] = append(jobs[report.Latency], job{label: fmt.Sprint("latency-", rate), scenario: scenario})
			}
			jobs[report.Latency] = append(jobs[report.Latency], job{label: relativeLatency, scenario: scenario})
		default:
			jobs[report.Throughput] = append(jobs[report.Throughput], job{label: scenario.Name, scenario: scenario})
		}
	}
	// Small requests warm a JVM soonest. A backlog restarts pandad, so it goes late.
	slices.SortStableFunc(jobs[report.Throughput], func(a, b job) int {
		return cmp.Or(cmp.Compare(a.scenario.BacklogBytes, b.scenario.BacklogBytes), cmp.Compare(a.requestBytes(), b.requestBytes()))
	})
	jobs[report.Clients] = append(jobs[report.Clients], job{label: javaLabel, scenario: javaScenario})
	jobs[report.Shared], jobs[report.SlowFlush] = jobs[report.Throughput], jobs[report.Latency]
	jobs[report.Cluster] = clusterJobs(slices.Concat(jobs[report.Throughput], jobs[report.Latency]))
	jobs[report.Secure] = secureJobs(slices.Concat(jobs[report.Throughput], jobs[report.Latency]))
	jobs[report.Validation] = validationJobs(jobs[report.Throughput])
	jobs[report.Transactions] = transactionJobs(jobs[report.Transactions], 1)
	jobs[report.ClusterTransactions] = transactionJobs(jobs[report.Transactions], clusterNodes)
	return jobs
}

func (j job) timesRecords() bool { return j.scenario.Rate > 0 && j.scenario.BacklogBytes == 0 }

// timesTransactions says that they are small, so that a delay of the load's own would show.
func (j job) timesTransactions() bool {
	return j.scenario.ProducesPerTransaction == 1 && j.scenario.RecordsPerBatch == 1
}

func (j job) requestBytes() int {
	return j.scenario.BatchesPerRequest * j.scenario.RecordsPerBatch * j.scenario.RecordBytes
}

// plan works out what the flags ask for. A scenario named without any of its
// sections runs in the first that has it.
func (o *options) plan() (plan []plannedSection, err error) {
	jobs := catalogue()
	wanted := slices.Clone(o.only)
	for _, path := range o.scenarioFiles {
		scenario, err := load.ReadScenario(path)
		if err != nil {
			return nil, err
		}
		// The file's name keeps an edited copy apart from the original and its target.
		j := job{label: "./" + filepath.Base(path), scenario: scenario, custom: true}
		home := report.Throughput
		if scenario.Headline.IsOperation() {
			home = report.Operations
		} else if scenario.Transactional() {
			home = report.Transactions
		}
		jobs[home] = append(slices.Clip(jobs[home]), j)
		jobs[report.Shared] = jobs[report.Throughput]
		wanted = append(wanted, j.label)
	}
	sections, err := o.chooseSections(wanted, jobs)
	if err != nil {
		return nil, err
	}
	if slices.Equal(sections, []string{report.Validation}) {
		o.contenders = slices.DeleteFunc(o.contenders, contender.isKafka) // so that no JVM is installed or started
	}
	for _, name := range sections {
		if o.external() && needsOwnBrokers(name) {
			if slices.Contains(wanted, name) {
				return nil, fmt.Errorf("the %s section starts its own brokers, so it cannot use running ones", name)
			}
			continue
		}
		chosen := slices.DeleteFunc(slices.Clone(jobs[name]), func(j job) bool { return !slices.Contains(wanted, j.label) })
		if len(chosen) == 0 {
			chosen = jobs[name]
		}
		plan = append(plan, o.planSection(name, chosen))
	}
	return plan, nil
}

func (o *options) chooseSections(wanted []string, jobs map[string][]job) ([]string, error) {
	switch {
	case len(wanted) == 0 && o.quick:
		return quickSections, nil
	case len(wanted) == 0:
		return sectionOrder, nil
	}
	homes := map[string][]string{}
	for _, section := range sectionOrder {
		homes[section] = []string{section}
		for _, j := range jobs[section] {
			homes[j.label] = append(homes[j.label], section)
		}
	}
	sections := slices.Clone(wanted)
	for _, name := range wanted {
		if homes[name] == nil {
			return nil, fmt.Errorf("--only: %q is none of %s", name, strings.Join(slices.Sorted(maps.Keys(homes)), ", "))
		}
		if !slices.ContainsFunc(homes[name], func(home string) bool { return slices.Contains(wanted, home) }) {
			sections = append(sections, homes[name][0])
		}
	}
	return slices.DeleteFunc(slices.Clone(sectionOrder), func(name string) bool { return !slices.Contains(sections, name) }), nil
}

func (o *options) planSection(name string, jobs []job) plannedSection {
	p := plannedSection{name, paces[name], slices.Clone(jobs)}
	if o.quick {
		p.pace = quickPace
	}
	p.pace = pace{cmp.Or(o.runs, p.pace.runs), cmp.Or(o.window, p.pace.window)}
	memory := o.memory / int64(nodesIn(name))
	for i := range p.jobs {
		j := &p.jobs[i]
		if !j.custom && j.label != javaLabel {
			if j.scenario.Warmup < time.Second { // a longer one is there for a reason
				j.scenario.Warmup = leadIn
			}
			j.scenario.Duration = p.pace.window
		}
		s := kafkaDefaults[name]
		if name == report.Secure && j.timesRecords() {
			s = kafkaDefaults[report.Latency]
		}
		if o.quick && !needsOwnBrokers(name) && name != report.Operations {
			s = kafkaDefaults[report.Throughput] // one JVM serves all
		}
		if heap, _ := units.RAMInBytes(s.heap); heap > memory/4*3 {
			s.heap = fmt.Sprint(memory/2>>20, "m") // a small machine
		}
		j.kafka = kafkaSettings{cmp.Or(o.kafka.heap, s.heap), cmp.Or(o.kafka.networkThreads, s.networkThreads), cmp.Or(o.kafka.ioThreads, s.ioThreads), s.properties}
		if j.cleansUp() {
			j.kafka.properties = promptCleanup
		}
	}
	if name == report.Operations {
		slices.SortStableFunc(p.jobs, func(a, b job) int {
			return slices.Index(operationOrder, a.scenario.Headline) - slices.Index(operationOrder, b.scenario.Headline)
		})
		p.jobs[len(p.jobs)-1].last = !o.external()
	}
	return p
}
