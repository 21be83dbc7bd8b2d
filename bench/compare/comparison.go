package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/bench/apache"
	"pandad/bench/child"
	"pandad/bench/compare/machine"
	"pandad/bench/load"
	"pandad/bench/report"
)

// comparison is what all sections share.
type comparison struct {
	*options
	results report.Results
	kafka   apache.Installation
	workDir string
	ownNice int
	// warmMemory is for the page cache of a Kafka that is started here.
	warmMemory machine.WarmMemory
	// brokers start on first use. Both Kafka contenders use the one named Kafka.
	brokers map[string]*broker
	// limited says that cgroups can limit the brokers' memory.
	limited bool
}

func compare(ctx context.Context, o *options) (err error) {
	plan, err := o.plan()
	if err != nil {
		return err
	}
	c := &comparison{options: o, results: report.Results{Started: time.Now()}, ownNice: machine.Nice(), brokers: map[string]*broker{}}
	if c.workDir, err = o.makeWorkDir(); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, c.removeBrokers(), os.RemoveAll(c.workDir)) }()
	if err := c.prepare(ctx, plan); err != nil {
		return err
	}
	if err := os.MkdirAll(o.out, 0o755); err != nil {
		return err
	}
	for _, p := range plan {
		if err = c.runSection(ctx, p); err != nil {
			break
		}
	}
	c.results.Complete, c.results.Elapsed = err == nil, time.Since(c.results.Started)
	err = errors.Join(err, c.results.Save(o.out), render(&c.results, o.out))
	if err == nil && c.hasFailures() {
		return errors.New("some runs failed")
	}
	return err
}

func (c *comparison) hasFailures() bool {
	return slices.ContainsFunc(c.results.Sections, func(s *report.Section) bool {
		return slices.ContainsFunc(s.Runs, report.Run.Failed)
	})
}

func render(results *report.Results, dir string) error {
	if err := errors.Join(os.MkdirAll(dir, 0o755), results.Render(dir)); err != nil {
		return err
	}
	fmt.Println()
	defer fmt.Println("\nThe report is", filepath.Join(dir, "report.html"))
	return results.WriteMarkdown(os.Stdout)
}

// makeWorkDir defaults to the user's cache, since the temporary directory is often not on a disk.
func (o *options) makeWorkDir() (_ string, err error) {
	parent := o.dataDir
	if parent == "" {
		if parent, err = apache.CacheDir(); err != nil {
			return "", err
		}
	}
	if parent, err = filepath.Abs(parent); err != nil {
		return "", err
	}
	if err := os.MkdirAll(parent, 0o755); err != nil {
		return "", err
	}
	if free := machine.FreeSpace(parent); free < load.MaxRunBytes && !o.external() {
		return "", fmt.Errorf("%s has %s free, and a run may write %s; choose another --data-dir",
			parent, report.Quantity(float64(free), "B"), report.Quantity(load.MaxRunBytes, "B"))
	}
	return os.MkdirTemp(parent, "compare-")
}

// prepare installs and warms what the plan needs, and describes it for the report.
func (c *comparison) prepare(ctx context.Context, plan []plannedSection) (err error) {
	c.results.Facts = machine.Describe(c.workDir)
	c.results.Method = slices.Clone(loadMethod)
	usesJava := slices.ContainsFunc(plan, func(p plannedSection) bool {
		return slices.ContainsFunc(p.jobs, func(j job) bool { return j.label == javaLabel })
	})
	if c.startsKafka() || usesJava {
		if c.kafka, err = apache.Install(ctx); err != nil {
			return err
		}
		if err := c.addVersion(ctx, "Java", "java", "--version"); err != nil {
			return err
		}
	}
	if c.external() {
		c.results.Method = append(c.results.Method, externalMethod)
		c.results.RunningKafka = strings.Join(c.kafkaAddresses, ",")
		return c.reachRunning(ctx)
	}
	if err := c.addVersion(ctx, report.Pandad, c.pandad, "version"); err != nil {
		return err
	}
	for _, contender := range c.contenders {
		if contender.flags != nil {
			c.addFact(contender.name, "pandad start "+strings.Join(contender.flags, " "))
		}
	}
	c.results.Method = append(c.results.Method, processMethod...)
	c.probeLimits()
	if !c.startsKafka() {
		return nil
	}
	c.addFact("Kafka", "Apache Kafka "+apache.Version+" from Maven, each node both broker and controller, logging only errors")
	c.addFact("Kafka's JVM", strings.Join(shippedJVMFlags, " ")+", with a pre-touched heap; each section gives its size")
	c.addFact("Kafka's properties", strings.Join(slices.Concat(apache.LoneProperties, changedProperties), ", ")+"; each section gives the threads; the rest as shipped")
	c.results.Method = append(c.results.Method, kafkaMethod...)
	if c.warmMemory, err = machine.NewWarmMemory(min(c.memory/3, largePageCache)); err != nil {
		return err
	}
	return c.warmMemory.Refill()
}

// reachRunning names the brokers that are already running, and fails unless all of them answer.
func (c *comparison) reachRunning(ctx context.Context) error {
	for _, contender := range c.contenders {
		at, b := strings.Join(contender.addresses, ","), broker{addresses: contender.addresses}
		if err := b.withClient(func(client *kgo.Client) error { return client.Ping(ctx) }); err != nil {
			return fmt.Errorf("%s at %s does not answer: %w", contender.name, at, err)
		}
		c.addFact(contender.name, "already running at "+at)
	}
	return nil
}

// probeLimits finds out whether cgroups and priorities are permitted.
func (c *comparison) probeLimits() {
	cgroup, err := machine.NewCgroup(c.memory)
	if c.limited = cmp.Or(err, cgroup.Remove()) == nil; c.limited {
		c.addFact("Memory limit", report.Quantity(float64(c.memory), "B")+" for each broker, page cache included, by cgroup")
	} else {
		c.addFact("Memory limit", "none: this machine does not permit a memory cgroup for each broker")
	}
	if cmp.Or(machine.SetNice(brokerNice), machine.SetNice(c.ownNice)) == nil {
		c.addFact("Priority", fmt.Sprintf("nice %d for pandad's shards and for all of Kafka", brokerNice))
	} else {
		c.addFact("Priority", "unchanged for both brokers: raising it is not permitted")
	}
}

func (c *comparison) addFact(name, value string) {
	c.results.Facts = append(c.results.Facts, report.Fact{Name: name, Value: value})
}

func (c *comparison) addVersion(ctx context.Context, name string, command ...string) error {
	text, err := child.Output(ctx, command...)
	first, _, _ := strings.Cut(text, "\n")
	c.addFact(name, first)
	return err
}
