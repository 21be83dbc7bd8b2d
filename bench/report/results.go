// Package report owns the results of a comparison: their JSON form, the
// statistics and verdicts drawn from them, and the HTML, Markdown and SVG
// that show them. It measures nothing, so stored results can be rendered again.
package report

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"time"

	"pandad/bench/load"
)

// The contenders. Any other name is a pandad with extra flags.
const (
	Pandad          = "pandad"
	PandadDeferring = "pandad flush=commit"
	Kafka           = "Kafka"
	KafkaFlushing   = "Kafka flush.messages=1"
)

// The names of the sections.
const (
	Throughput          = "throughput"
	Latency             = "latency"
	SlowFlush           = "slow-flush"
	Clients             = "clients"
	Transactions        = "transactions"
	Operations          = "operations"
	Shared              = "shared"
	Cluster             = "cluster"
	ClusterTransactions = "cluster-transactions"
	Secure              = "secure"
	Validation          = "validation"
	Start               = "start"
)

// Results is everything that a comparison measured.
type Results struct {
	Started time.Time     `json:"started"`
	Elapsed time.Duration `json:"elapsed_ns"`
	// Complete is false while the comparison runs, and after an interruption.
	Complete bool `json:"complete"`
	// RunningKafka is the address of a Kafka that was already running, whose settings are unknown.
	RunningKafka string     `json:"running_kafka,omitempty"`
	Facts        []Fact     `json:"facts"`
	Method       []string   `json:"method"`
	Sections     []*Section `json:"sections"`
}

// Baseline names the Kafka that the targets are against.
func (r *Results) Baseline() string {
	if r.RunningKafka != "" {
		return "Kafka at " + r.RunningKafka
	}
	return "Kafka as shipped"
}

// Fact is a line about the hardware, a version or a setting.
type Fact struct {
	Name  string `json:"name"`
	Value string `json:"value"`
}

// Section is a group of runs made under the same conditions.
type Section struct {
	Name  string   `json:"name"`
	Title string   `json:"title"`
	Notes []string `json:"notes"`
	// FlushTime is the median time of a durable 4 KiB write; 0 if unknown.
	FlushTime time.Duration `json:"flush_ns"`
	Runs      []Run         `json:"runs"`
}

// Run is one contender's turn at one scenario.
type Run struct {
	Scenario  string `json:"scenario"`
	Contender string `json:"contender"`
	// Failure says why the run has no figures. Overloaded marks a run that was
	// left out because its rate is beyond the contender's saturation.
	Failure    string       `json:"failure,omitempty"`
	Overloaded bool         `json:"overloaded,omitempty"`
	Load       *load.Result `json:"load,omitempty"`
	Usage      *Usage       `json:"usage,omitempty"`
	Startup    *Startup     `json:"startup,omitempty"`
	// Flushes are those of a pandad's journals, for the transactions that began within the window.
	Flushes int64 `json:"flushes,omitempty"`
	// DiskRate is the disk's durable bytes a second, measured beside this run.
	DiskRate float64 `json:"disk_bytes_per_second,omitempty"`
}

// Failed says that the run was made and went wrong.
func (r Run) Failed() bool { return r.Failure != "" && !r.Overloaded }

// Compiling is the share of a core that the broker's compilers took within the window.
func (r Run) Compiling() float64 {
	if r.Usage == nil || r.Load == nil {
		return 0
	}
	return r.Usage.CompilerCPU.Seconds() / r.Load.Window.Seconds()
}

// Usage is what a broker consumed within the measured window.
type Usage struct {
	// ProcessCPU covers all of its threads, io_uring's workers included.
	ProcessCPU time.Duration `json:"process_cpu_ns"`
	// CompilerCPU is the part of it that a JVM spent compiling.
	CompilerCPU time.Duration `json:"compiler_cpu_ns"`
	// KernelCPU covers the kernel's own threads, on any CPU.
	KernelCPU time.Duration `json:"kernel_cpu_ns"`
	// BusyCPU is how long its CPUs were not idle; 0 if it shares them with the load.
	BusyCPU time.Duration `json:"busy_cpu_ns"`
	// PeakMemory is its largest resident set.
	PeakMemory int64 `json:"peak_memory_bytes"`
	// ChargedMemory includes its page cache; 0 without a cgroup.
	ChargedMemory int64 `json:"charged_memory_bytes"`
	// DiskBytes went to the disk; DeferredBytes is the growth of dirty page cache.
	DiskBytes     int64 `json:"disk_bytes"`
	DeferredBytes int64 `json:"deferred_bytes"`
}

// CPU is the larger of two accounts. The threads' clocks miss interrupts on an
// idle CPU, and the idle clock misses kernel workers on other CPUs.
func (u Usage) CPU() time.Duration { return max(u.ProcessCPU+u.KernelCPU, u.BusyCPU) }

// Startup is a start on an empty data directory.
type Startup struct {
	Ready      time.Duration `json:"ready_ns"`
	IdleMemory int64         `json:"idle_memory_bytes"`
}

// cell returns one contender's runs of one scenario.
func (s *Section) cell(scenario, contender string) []Run {
	return slices.DeleteFunc(slices.Clone(s.Runs), func(r Run) bool {
		return r.Scenario != scenario || r.Contender != contender
	})
}

func (s *Section) scenarios() []string {
	return distinct(s.Runs, func(r Run) string { return r.Scenario })
}

func (s *Section) contenders() []string {
	return distinct(s.Runs, func(r Run) string { return r.Contender })
}

// distinct keeps the order of first appearance.
func distinct(runs []Run, key func(Run) string) (keys []string) {
	for _, run := range runs {
		if !slices.Contains(keys, key(run)) {
			keys = append(keys, key(run))
		}
	}
	return keys
}

// Read loads results that Save wrote.
func Read(path string) (*Results, error) {
	text, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	results, err := parse(text)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return results, nil
}

func parse(text []byte) (*Results, error) {
	var results Results
	if err := json.Unmarshal(text, &results); err != nil {
		return nil, err
	}
	if len(results.Sections) == 0 || slices.Contains(results.Sections, nil) {
		return nil, errors.New("these are not the results of a comparison")
	}
	return &results, nil
}

// Save replaces results.json in a directory.
func (r *Results) Save(dir string) error {
	return replace(filepath.Join(dir, "results.json"), func(w io.Writer) error { return json.NewEncoder(w).Encode(r) })
}

// Render writes report.html, table.md and ratios.svg to a directory.
func (r *Results) Render(dir string) error {
	return errors.Join(
		replace(filepath.Join(dir, "report.html"), r.writeHTML),
		replace(filepath.Join(dir, "table.md"), r.WriteMarkdown),
		replace(filepath.Join(dir, "ratios.svg"), r.writeSVG),
	)
}

// replace leaves either the old file or the whole new one.
func replace(path string, write func(io.Writer) error) error {
	var content bytes.Buffer
	if err := write(&content); err != nil {
		return err
	}
	if err := os.WriteFile(path+".tmp", content.Bytes(), 0o644); err != nil {
		return err
	}
	return os.Rename(path+".tmp", path)
}
