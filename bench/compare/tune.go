package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"slices"
	"text/tabwriter"

	"pandad/bench/report"
)

// tuningPlan is a few runs of a few scenarios, on the CPUs of the throughput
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
	return plannedSection{name, pace{runs: cmp.Or(o.runs, 3)}, named}
}

// tune lets Kafkas with each candidate's settings take turns, and prints their medians.
func (s *stage) tune(ctx context.Context, jobs []job) error {
	s.players = nil
	for _, settings := range tuningCandidates[s.section.Name] {
		s.players = append(s.players, contender{name: settings.String(), tuning: &settings})
	}
	if err := s.runInTurn(ctx, jobs); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 3, ' ', 0)
	fmt.Fprint(table, "\nKafka as shipped with")
	for _, j := range jobs {
		fmt.Fprint(table, "\t", j.label)
	}
	for _, c := range s.players {
		fmt.Fprint(table, "\n", c.name)
		for _, j := range jobs {
			fmt.Fprint(table, "\t", s.section.Headline(j.label, c.name))
		}
	}
	fmt.Fprintln(table)
	return table.Flush()
}
