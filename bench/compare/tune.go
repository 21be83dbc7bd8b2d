package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"
	"time"

	"pandad/bench/load"
	"pandad/bench/report"
)

// tuningPlan is one run of a few scenarios, on the CPUs of the throughput
// section or, if --only names it, of the shared one.
func (o *options) tuningPlan(planned []plannedSection) plannedSection {
	name := report.Throughput
	if slices.Contains(o.only, report.Shared) {
		name = report.Shared
	}
	var named, usual []job
	for _, p := range planned {
		for _, j := range p.jobs {
			if j.label == report.Start || j.label == relativeLatency || slices.ContainsFunc(slices.Concat(named, usual), func(seen job) bool { return seen.label == j.label }) {
				continue
			}
			if j.custom || slices.Contains(o.only, j.label) {
				named = append(named, j)
			} else if slices.Contains(tuningScenarios, j.label) {
				usual = append(usual, j)
			}
		}
	}
	if len(named) == 0 {
		slices.SortFunc(usual, func(a, b job) int {
			return slices.Index(tuningScenarios, a.label) - slices.Index(tuningScenarios, b.label)
		})
		named = usual
	}
	return plannedSection{name, pace{runs: 1}, named}
}

// tune prints Kafka's figures under each candidate's settings, as many as fit in tuningLimit.
func (s *stage) tune(ctx context.Context, jobs []job) error {
	ctx, cancel := context.WithDeadline(ctx, s.results.Started.Add(tuningLimit-5*time.Second))
	defer cancel()
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\nKafka as shipped with")
	for _, j := range jobs {
		fmt.Fprint(table, "\t", j.label)
	}
	var err error
	for _, settings := range tuningCandidates[s.section.Name] {
		fmt.Fprint(table, "\n", settings)
		for _, j := range jobs {
			var figure string
			if j.kafka = settings; err == nil {
				figure, err = s.tryKafka(ctx, j)
			}
			fmt.Fprint(table, "\t", figure)
		}
	}
	fmt.Fprintln(table)
	if errors.Is(err, context.DeadlineExceeded) {
		fmt.Fprintln(table, "Time ran out; name fewer scenarios with --only.")
		err = nil
	}
	return errors.Join(err, table.Flush())
}

func (s *stage) tryKafka(ctx context.Context, j job) (string, error) {
	kafka := contender{name: report.Kafka}
	if err := s.warm(ctx, kafka, j); err != nil {
		return "", err
	}
	run, err := s.play(ctx, kafka, j)
	if err != nil {
		return "", err
	}
	s.print(run, j.kafka.String())
	switch {
	case run.Load == nil:
		return "failed", nil
	case j.scenario.Headline == load.EndToEndLatency:
		return "p99 " + report.Quantity(run.Load.Figure()), nil
	}
	return report.Quantity(run.Load.Figure()), nil
}
