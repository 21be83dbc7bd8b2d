package report

import (
	"slices"

	"pandad/bench/load"
)

// The depths of validation that are set against none.
const (
	DepthID      = "id"
	DepthPayload = "payload"
)

// leastWithID is the share of its throughput that pandad must keep when it checks ids.
const leastWithID = 0.95

// Validating names the pandad whose topic is validated to a depth.
func Validating(depth string) string { return Pandad + " " + load.ValidationSetting + "=" + depth }

// validationRatios sets each depth against the same broker without validation.
func (s *Section) validationRatios() (rows []ratio) {
	for _, scenario := range s.scenarios() {
		throughput, plain := s.measures(scenario)[0], s.cell(scenario, Pandad)
		figures := func(contender string) []ratio {
			return []ratio{s.compare(scenario, contender, throughput), s.compare(scenario, contender, cpuPerRecord)}
		}
		rows = append(rows, figures(Pandad)...)
		for _, depth := range []string{DepthID, DepthPayload} {
			contender := Validating(depth)
			runs := s.cell(scenario, contender)
			if len(runs) == 0 {
				continue
			}
			row := ratio{Scenario: scenario, Measure: depth + " over none", Contender: Pandad, Ours: throughput.advantage(throughput.over(runs), throughput.over(plain))}
			if depth == DepthID {
				row.floor = leastWithID
			}
			row.Verdict = row.verdict(slices.Concat(plain, runs))
			row.bound = slices.DeleteFunc([]string{Pandad, contender}, func(name string) bool { return !mostlyGeneratorBound(s.cell(scenario, name)) })
			rows = append(append(rows, figures(contender)...), row)
		}
	}
	return rows
}
