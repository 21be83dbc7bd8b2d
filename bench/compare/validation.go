package main

import (
	"context"
	"slices"

	"pandad/bench/load"
	"pandad/bench/report"
)

// validationJobs give two of the throughput jobs orders for values.
func validationJobs(throughput []job) []job {
	with := func(label, payload string, depths ...string) job {
		j := throughput[slices.IndexFunc(throughput, func(j job) bool { return j.label == label })]
		j.label, j.scenario.Payload, j.depths = label+"-"+payload, payload, depths
		return j
	}
	return []job{
		with("small", load.PayloadAvro, report.DepthID),
		with("default-batches", load.PayloadAvro, report.DepthID, report.DepthPayload),
		with("default-batches", load.PayloadProtobuf, report.DepthPayload),
		with("default-batches", load.PayloadJSONSchema, report.DepthPayload),
	}
}

// runValidation sets one pandad against itself.
func (s *stage) runValidation(ctx context.Context, jobs []job) error {
	plain := contender{name: report.Pandad}
	if !slices.ContainsFunc(s.players, func(c contender) bool { return c.name == plain.name }) {
		s.note("Left out: only pandad plays in this section.")
		return nil
	}
	s.section.Notes = append(s.section.Notes, validationMethod...)
	for _, j := range jobs {
		players := []contender{plain}
		for _, depth := range j.depths {
			players = append(players, contender{name: report.Validating(depth), depth: depth})
		}
		if err := s.warm(ctx, plain, j); err != nil {
			return err
		}
		if err := s.alternate(ctx, j, players); err != nil {
			return err
		}
	}
	return nil
}
