package main

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/pflag"

	"pandad/bench/report"
	"pandad/shard/host"
)

// contender is a column of the report.
type contender struct {
	name      string
	flags     []string // for a pandad that is started here
	addresses []string // of a broker that is already running
	depth     string   // of the validation on its topics
}

func (c contender) isKafka() bool {
	return c.name == report.Kafka || c.name == report.KafkaFlushing
}

// options are the flags and, after resolve, what follows from them.
type options struct {
	quick                                   bool
	only, scenarioFiles, chosen, variants   []string
	pandadAddresses, kafkaAddresses         []string
	runs, warmRounds                        int
	window                                  time.Duration
	out, dataDir, pandad, renderFrom        string
	brokerCPUList, loadCPUList, memoryLimit string
	kafka                                   kafkaSettings

	contenders           []contender
	brokerCPUs, loadCPUs []int
	memory               int64
}

func (o *options) declare(flags *pflag.FlagSet) {
	flags.SortFlags = false
	flags.BoolVar(&o.quick, "quick", false, "one short run of each scenario, without kafka-flush and the slow-flush, operations, shared, cluster, transactions, secure and validation sections")
	flags.StringSliceVar(&o.only, "only", nil, "scenarios, and sections: "+strings.Join(sectionOrder, ", "))
	flags.StringArrayVar(&o.scenarioFiles, "scenario", nil, "run this scenario `FILE`, with its own durations; repeatable")
	flags.StringSliceVar(&o.chosen, "contenders", nil, "some of pandad, kafka, kafka-flush and the variants' labels (default all)")
	flags.StringArrayVar(&o.variants, "variant", nil, "add a pandad with extra flags, as `LABEL=FLAGS`; repeatable")
	flags.IntVar(&o.runs, "runs", 0, "runs of each contender (default 5)")
	flags.IntVar(&o.warmRounds, "warm-rounds", 0, "the most rounds in which Kafka warms up for a scenario (default by section)")
	flags.DurationVar(&o.window, "window", 0, "the measured time of a run (default 1.2s to 2s, by section)")
	flags.StringVar(&o.out, "out", "compare-results", "the directory for results.json, report.html, table.md and ratios.svg")
	flags.StringVar(&o.dataDir, "data-dir", "", "a directory on the disk to measure (default the user's cache)")
	flags.StringVar(&o.brokerCPUList, "broker-cpus", "", "a list such as 2-3 (default the last CPU)")
	flags.StringVar(&o.loadCPUList, "load-cpus", "", "the same for the load (default the first CPU that the broker leaves)")
	flags.StringVar(&o.memoryLimit, "memory", "", "each broker's limit, page cache included (default 3/8 of the machine's, at most 16GiB)")
	flags.StringVar(&o.kafka.heap, "kafka-heap", "", "such as 4g, for all sections")
	flags.IntVar(&o.kafka.networkThreads, "kafka-network-threads", 0, "for all sections")
	flags.IntVar(&o.kafka.ioThreads, "kafka-io-threads", 0, "for all sections")
	flags.StringSliceVar(&o.pandadAddresses, "pandad-brokers", nil, "the `HOST:PORT` of a running pandad; nothing is started")
	flags.StringSliceVar(&o.kafkaAddresses, "kafka-brokers", nil, "the `HOST:PORT` of a running Kafka; nothing is started")
	flags.StringVar(&o.pandad, "pandad", "pandad", "the binary to start")
	flags.StringVar(&o.renderFrom, "render", "", "write the report of this results.json `FILE` again, beside it or to --out")
}

func (o *options) external() bool { return len(o.pandadAddresses)+len(o.kafkaAddresses) > 0 }

func (o *options) startsKafka() bool {
	return !o.external() && slices.ContainsFunc(o.contenders, contender.isKafka)
}

var heapSize = regexp.MustCompile(`^([1-9]\d*[mMgG])?$`)

// resolve checks the flags against a machine's CPUs and memory.
func (o *options) resolve(cpus []int, memory int64) (err error) {
	switch {
	case o.runs < 0 || o.warmRounds < 0 || o.window < 0 || o.kafka.networkThreads < 0 || o.kafka.ioThreads < 0:
		return errors.New("runs, rounds, windows and thread counts cannot be negative")
	case !heapSize.MatchString(o.kafka.heap):
		return fmt.Errorf("--kafka-heap is %q; use a size such as 512m or 4g", o.kafka.heap)
	case o.external() && len(o.variants) > 0:
		return errors.New("--variant starts a broker, so it cannot use running ones")
	}
	o.memory = min(memory/8*3, 16<<30)
	if o.memoryLimit != "" {
		if o.memory, err = units.RAMInBytes(o.memoryLimit); err != nil || o.memory <= 0 || o.memory > memory/2 {
			return fmt.Errorf("--memory is %q; use a size such as 4GiB, at most half of the machine's", o.memoryLimit)
		}
	}
	if o.brokerCPUs, err = chooseCPUs(o.brokerCPUList, cpus, cpus[len(cpus)-1:]); err != nil {
		return fmt.Errorf("--broker-cpus: %w", err)
	}
	forLoad := cpus
	if i := slices.IndexFunc(cpus, func(cpu int) bool { return !slices.Contains(o.brokerCPUs, cpu) }); i >= 0 && !o.external() {
		forLoad = cpus[i : i+1]
	}
	if o.loadCPUs, err = chooseCPUs(o.loadCPUList, cpus, forLoad); err != nil {
		return fmt.Errorf("--load-cpus: %w", err)
	}
	return o.chooseContenders()
}

func chooseCPUs(list string, allowed, otherwise []int) ([]int, error) {
	if list == "" {
		return otherwise, nil
	}
	cpus, err := host.ParseCPUList(list)
	if err == nil && slices.ContainsFunc(cpus, func(cpu int) bool { return !slices.Contains(allowed, cpu) }) {
		err = fmt.Errorf("%s is not within %s", list, host.FormatCPUList(allowed))
	}
	return cpus, err
}

func (o *options) chooseContenders() error {
	labels := []string{"pandad"}
	all := []contender{{name: report.Pandad, addresses: o.pandadAddresses}}
	for _, variant := range o.variants {
		label, flags, _ := strings.Cut(variant, "=")
		if label == "" || label[0] == '-' || strings.TrimSpace(flags) == "" || slices.Contains(labels, label) || strings.HasPrefix(label, "kafka") {
			return fmt.Errorf("--variant is %q; use a new label and flags, such as small='--memory 256m'", variant)
		}
		labels, all = append(labels, label), append(all, contender{name: "pandad " + label, flags: strings.Fields(flags)})
	}
	labels = append(labels, "kafka", "kafka-flush")
	all = append(all, contender{name: report.Kafka, addresses: o.kafkaAddresses}, contender{name: report.KafkaFlushing, addresses: o.kafkaAddresses})
	if o.quick && len(o.chosen) == 0 {
		o.chosen = labels[:len(labels)-1]
	}
	for _, label := range o.chosen {
		if !slices.Contains(labels, label) {
			return fmt.Errorf("--contenders: %q is none of %s", label, strings.Join(labels, ", "))
		}
	}
	for i, c := range all {
		if (len(o.chosen) == 0 || slices.Contains(o.chosen, labels[i])) && (!o.external() || c.addresses != nil) {
			o.contenders = append(o.contenders, c)
		}
	}
	if len(o.contenders) == 0 {
		return errors.New("--contenders names none of the running brokers")
	}
	return nil
}
