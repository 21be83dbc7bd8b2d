package report

import (
	"slices"
	"strings"
)

// The verdicts on a ratio.
const (
	met            = "met"
	missed         = "missed"
	failed         = "failed"          // a run of pandad's has no figure
	generatorBound = "generator-bound" // the next row stands in
	behind         = "behind"          // a loss where no target is set
)

// Saturation labels the closed loop that finds the limit of the latency scenarios.
const Saturation = "saturation"

const (
	bulk = "bulk"
	// diskShare of the disk's durable rate is enough for bulk throughput.
	diskShare = 0.9
	// coldCompiling is the percentage of a core from which its compilers mark Kafka as not warmed up.
	coldCompiling = 15
	// mostDisturbance is how many times its quiet p99 pandad may take beside a clean-up.
	mostDisturbance = 1.5
)

// targets are the advantages over Kafka as shipped that pandad aims for. In
// the shared section it aims to be ahead everywhere. The secure section has one for all throughput and one for each p99.
var targets = map[[3]string]float64{
	{Throughput, "keyed", throughputName}:             5,
	{Throughput, "small", throughputName}:             3,
	{Throughput, "default-batches", throughputName}:   3,
	{Throughput, bulk, throughputName}:                2,
	{Throughput, bulk, cpuPerGB.name}:                 2,
	{Throughput, "many-producers", throughputName}:    2,
	{Throughput, "fan-out", throughputName}:           2,
	{Throughput, "hot-partition", throughputName}:     2,
	{Throughput, "acks-1", throughputName}:            2,
	{Throughput, "cold-backlog", throughputName}:      2,
	{Throughput, "lz4", throughputName}:               1.5,
	{Latency, "latency-10000", p50.name}:              1,
	{Latency, "latency-10000", p99.name}:              4,
	{Latency, "latency-10000", p999.name}:             4,
	{Latency, "latency-1000", p50.name}:               1,
	{Latency, "latency-1000", p99.name}:               1,
	{Latency, "latency-1000", p999.name}:              1,
	{Transactions, "txn-single", throughputName}:      2,
	{Transactions, "txn-single", visibleP99.name}:     2,
	{Transactions, "txn-concurrent", throughputName}:  2,
	{Transactions, "txn-concurrent", visibleP99.name}: 2,
	{Transactions, "txn-wide", throughputName}:        2,
	{Transactions, "txn-wide", visibleP99.name}:       2,
	{Transactions, "txn-large", throughputName}:       2,
	{Transactions, "txn-large", visibleP99.name}:      2,
	{Operations, "offset-commits", throughputName}:    2,
	{Operations, "rebalance", timeName}:               2,
	{Operations, "compaction", throughputName}:        2,
	{Operations, "create-partitions", timeName}:       2,
	{Operations, "metadata", timeName}:                2,
	{Cluster, bulk, throughputName}:                   2,
	{Cluster, bulk, cpuPerGB.name}:                    2,
	{Cluster, "keyed", throughputName}:                2,
	{Cluster, "keyed", cpuPerGB.name}:                 2,
	{Start, Start, startTime.name}:                    20,
	{Start, Start, idleMemory.name}:                   10,
}

// target is the advantage aimed for, or 0. Transactions have theirs in the default mode, and on three brokers as on one.
func (s *Section) target(scenario, contender string, m measure) float64 {
	switch {
	case contender == PandadDeferring:
		return 0
	case s.Name == Shared && m.name == throughputName:
		return 1
	case s.Name == Secure && m.name == throughputName && scenario != Saturation:
		return 1.5
	case s.Name == Secure && m.name == p99.name:
		return 2
	case s.Name == ClusterTransactions:
		return targets[[3]string{Transactions, scenario, m.name}]
	}
	return targets[[3]string{s.Name, scenario, m.name}]
}

// ratio sets one pandad against both Kafkas in one measure of one scenario.
type ratio struct {
	Scenario, Measure, Contender string
	Ours, Kafka, Flushing        summary
	Advantage, OverFlushing      summary
	target                       float64
	targetNote                   string
	ceiling                      float64 // a target for Ours alone, in the place of one for Advantage
	floor                        float64 // the same, where more is better
	Verdict                      string
	// bound are the brokers whose figures are those of the generator.
	bound []string
	// compiling is the percentage of a core that Kafka's compilers took.
	compiling summary
}

// Remark says what, other than the brokers, shaped the figures.
func (r ratio) Remark() string {
	var remarks []string
	if len(r.bound) > 0 {
		remarks = append(remarks, "the generator limited "+strings.Join(r.bound, " and "))
	}
	if r.compiling.median >= coldCompiling {
		remarks = append(remarks, "Kafka was not warm: compiling took "+r.compiling.String()+" of a core")
	}
	if remarks == nil {
		return ""
	}
	return "(" + strings.Join(remarks, "; ") + ")"
}

// Target is the advantage aimed for, in words.
func (r ratio) Target() string {
	if r.ceiling > 0 {
		return "pandad at most " + Quantity(r.ceiling, "×")
	}
	if r.floor > 0 {
		return "pandad above " + Quantity(r.floor, "×")
	}
	if r.target == 0 {
		return ""
	}
	return Quantity(r.target, "×") + r.targetNote
}

// Label tells the row from the others of its section.
func (r ratio) Label() string {
	label := r.Scenario
	if r.Measure != throughputName {
		label += ", " + r.Measure
	}
	if r.Contender != Pandad {
		label += " (" + r.Contender + ")"
	}
	return label
}

func (s *Section) ratios() (rows []ratio) {
	if s.Name == Validation {
		return s.validationRatios()
	}
	ours := slices.DeleteFunc(s.contenders(), func(name string) bool { return name == Kafka || name == KafkaFlushing })
	if len(ours) == 0 {
		ours = []string{Pandad}
	}
	for _, scenario := range s.scenarios() {
		for _, contender := range ours {
			if contender == PandadDeferring && len(s.cell(scenario, contender)) == 0 {
				continue
			}
			for _, m := range s.measures(scenario) {
				rows = append(rows, s.judge(scenario, contender, m)...)
				if scenario == TransactionalImport {
					rows = append(rows, s.importGain(contender, m)...)
				}
			}
		}
	}
	return rows
}

func (s *Section) measures(scenario string) []measure {
	for _, run := range s.Runs {
		if run.Scenario != scenario || run.Failure != "" {
			continue
		}
		if run.Usage != nil && targets[[3]string{s.Name, scenario, cpuPerGB.name}] > 0 {
			return append(headlines(run), cpuPerGB)
		}
		return headlines(run)
	}
	return []measure{{name: throughputName, of: func(Run) float64 { return 0 }}}
}

// judge returns a measure's row and, where the generator limited pandad's throughput,
// the row of CPU per record, which takes over a target that the first missed.
func (s *Section) judge(scenario, contender string, m measure) []ratio {
	runs := s.cell(scenario, contender)
	row := s.compare(scenario, contender, m)
	row.target = s.target(scenario, contender, m)
	if m.name == disturbanceName {
		row.ceiling, row.Advantage = mostDisturbance, summary{}
	}
	standIn := s.compare(scenario, contender, cpuPerRecord)
	standIn.Measure += ", standing in"
	standIn.target = row.target
	if disk := diskRate.over(s.Runs); s.Name == Throughput && scenario == bulk && m.name == throughputName && row.Kafka.runs > 0 && disk.runs > 0 {
		if limit := diskShare * disk.median / row.Kafka.median; limit < row.target {
			row.target, row.targetNote = limit, " (90% of the disk's "+disk.String()+")"
		}
	}
	row.Verdict = row.verdict(runs)
	row.bound = slices.DeleteFunc([]string{contender, Kafka}, func(name string) bool { return !mostlyGeneratorBound(s.cell(scenario, name)) })
	if s.Name != Throughput && s.Name != Secure || m.name != throughputName || !mostlyGeneratorBound(runs) || standIn.Advantage.runs == 0 {
		return []ratio{row}
	}
	if row.Verdict == missed {
		row.Verdict = generatorBound
	} else {
		standIn.target = 0
	}
	standIn.Verdict = standIn.verdict(runs)
	return []ratio{row, standIn}
}

func (s *Section) compare(scenario, contender string, m measure) ratio {
	r := ratio{
		Scenario: scenario, Measure: m.name, Contender: contender,
		Ours: m.over(s.cell(scenario, contender)), Kafka: m.over(s.cell(scenario, Kafka)), Flushing: m.over(s.cell(scenario, KafkaFlushing)),
	}
	r.compiling = compiling.over(s.cell(scenario, Kafka))
	r.Advantage, r.OverFlushing = m.advantage(r.Ours, r.Kafka), m.advantage(r.Ours, r.Flushing)
	return r
}

func (r ratio) verdict(ours []Run) string {
	switch {
	case slices.ContainsFunc(ours, Run.Failed):
		return failed
	case r.ceiling > 0 && r.Ours.median > r.ceiling, r.floor > 0 && r.Ours.median <= r.floor:
		return missed
	case r.ceiling > 0 && r.Ours.runs > 0, r.floor > 0:
		return met
	case r.Advantage.runs == 0 && r.target == 0, r.Kafka.runs == 0, len(ours) == 0:
		return ""
	case r.Advantage.median < r.target:
		return missed
	case r.target > 0:
		return met
	case r.Advantage.median < 1:
		return behind
	}
	return ""
}

func mostlyGeneratorBound(runs []Run) bool {
	bound := 0
	for _, run := range runs {
		if run.Load != nil && run.Load.Generator.Bottleneck {
			bound++
		}
	}
	return 2*bound > len(runs)
}
