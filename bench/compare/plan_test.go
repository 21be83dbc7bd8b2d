package main

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/spf13/pflag"

	"pandad/tests/harness/check"
)

func planned(t *testing.T, arguments string) (*options, []plannedSection, error) {
	var o options
	flags := pflag.NewFlagSet("", pflag.ContinueOnError)
	o.declare(flags)
	check.NoError(t, flags.Parse(strings.Fields(arguments)))
	if err := o.resolve([]int{0, 1, 2, 3}, 16<<30); err != nil {
		return nil, nil, err
	}
	plan, err := o.plan()
	return &o, plan, err
}

func outline(plan ...plannedSection) string {
	var sections []string
	for _, p := range plan {
		var labels []string
		for _, j := range p.jobs {
			labels = append(labels, j.label)
		}
		slices.Sort(labels)
		sections = append(sections, fmt.Sprintf("%s×%d%v", p.name, p.pace.runs, labels))
	}
	return strings.Join(sections, " ")
}

func TestOnlyChoosesSectionsAndScenarios(t *testing.T) {
	for arguments, want := range map[string]string{
		"--only bulk,keyed --runs 2":            "throughput×2[bulk keyed]",
		"--only transactions --runs 3":          "transactions×3[import txn-concurrent txn-import txn-large txn-single txn-wide]",
		"--only cluster-transactions,txn-wide":  "cluster-transactions×5[txn-wide]",
		"--only secure --runs 3":                "secure×3[bulk default-batches fan-out keyed latency-1000 latency-10000 many-producers small]",
		"--only validation":                     "validation×5[default-batches-avro default-batches-json-schema default-batches-protobuf small-avro]",
		"--only shared,bulk":                    "shared×5[bulk]",
		"--only cluster --runs 3":               "cluster×3[bulk keyed latency-1000]",
		"--only start,java,latency-100":         "latency×5[latency-100] clients×5[java] start×5[start]",
		"--only slow-flush --quick":             "slow-flush×1[latency-100 latency-1000 latency-10000 latency-70%]",
		"--only throughput,shared,lz4,java,lz4": "throughput×5[lz4] clients×5[java] shared×5[lz4]",
	} {
		_, plan, err := planned(t, arguments)
		check.NoError(t, err)
		check.Equal(t, arguments, outline(plan...), want)
	}
}

func TestOperationsNeedTwoJVMsAndKeepTopicsOnlyAtTheEnd(t *testing.T) {
	_, plan, err := planned(t, "--only operations")
	check.NoError(t, err)
	var jobs []string
	for _, j := range check.One(t, plan).jobs {
		rehearsal, _ := j.rehearsal(1)
		check.NoError(t, rehearsal.scenario.Validate())
		jobs = append(jobs, fmt.Sprint(j.label, " ", j.kafka.properties == promptCleanup, j.last))
	}
	check.Equal(t, "label, prompt clean-up, last", jobs, []string{
		"compaction true false", "beside-compaction true false", "beside-retention true false",
		"offset-commits false false", "rebalance false false", "create-partitions false false", "metadata false true",
	})
	_, plan, err = planned(t, "--quick")
	check.NoError(t, err)
	check.Equal(t, "in --quick", strings.Contains(outline(plan...), "operations"), false)
}

func TestDefaults(t *testing.T) {
	o, plan, err := planned(t, "")
	check.NoError(t, err)
	check.Equal(t, "broker and load CPUs", fmt.Sprint(o.brokerCPUs, o.loadCPUs), "[3] [0]")
	check.Len(t, plan, len(sectionOrder))
	check.Equal(t, "sections with settings for Kafka", len(kafkaDefaults), len(sectionOrder)-1) // all but validation
}

func TestKafkaStartsOnlyWhenItPlays(t *testing.T) {
	for arguments, want := range map[string]bool{
		"": true, "--only validation": false, "--only validation,start": true,
		"--contenders kafka-flush": true, "--contenders pandad,x --variant x=--poll": false, "--kafka-brokers kafka.invalid:9092": false,
	} {
		o, _, err := planned(t, arguments)
		check.NoError(t, err)
		check.Equal(t, arguments, o.startsKafka(), want)
	}
}

func TestScenarioFileKeepsItsDurationAndHasNoTarget(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bulk.yaml")
	check.NoError(t, os.WriteFile(path, []byte("duration: 9s"), 0o600))
	_, plan, err := planned(t, "--kafka-heap 3g --scenario "+path)
	check.NoError(t, err)
	j := check.One(t, check.One(t, plan).jobs)
	check.Equal(t, "label", j.label, "./bulk.yaml")
	check.Equal(t, "duration", j.scenario.Duration, 9*time.Second)
	check.Equal(t, "heap", j.kafka.heap, "3g")
}

func TestBadFlagsAreRefused(t *testing.T) {
	for arguments, want := range map[string]string{
		"--only blk": `"blk" is none of`, "--contenders x": `"x" is none of`, "--variant --poll": "label", "--broker-cpus 7": "not within 0-3",
		"--memory 9g": "half", "--kafka-heap big": "such as", "--runs -1": "negative", "--pandad-brokers pandad.invalid:9092 --only shared": "own brokers",
	} {
		_, _, err := planned(t, arguments)
		check.Equal(t, fmt.Sprint(arguments, " gives ", err), strings.Contains(fmt.Sprint(err), want), true)
	}
}

func TestKafkasHeapFitsTheMemoryLimit(t *testing.T) {
	for arguments, want := range map[string]string{"--memory 4GiB": "2048m", "--memory 8GiB": "6g", "--memory 4GiB --kafka-heap 3g": "3g"} {
		_, plan, err := planned(t, "--only latency "+arguments)
		check.NoError(t, err)
		check.Equal(t, arguments, plan[0].jobs[0].kafka.heap, want)
	}
}
