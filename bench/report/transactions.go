package report

import (
	"pandad/bench/load"
)

// The same load, outside a transaction and inside one.
const (
	PlainImport         = "import"
	TransactionalImport = "txn-import"
)

var (
	visibleP50 = loadMeasure("p50 to visible", "s", true, func(l *load.Result) float64 { return l.EndToEnd.Percentile(50).Seconds() })
	visibleP99 = loadMeasure("p99 to visible", "s", true, func(l *load.Result) float64 { return l.EndToEnd.Percentile(99).Seconds() })
	commitP50  = transactionMeasure("p50 to commit", "s", func(r Run) float64 { return r.Load.Operations.Percentile(50).Seconds() })
	commitP99  = transactionMeasure("p99 to commit", "s", func(r Run) float64 { return r.Load.Operations.Percentile(99).Seconds() })

	transactionCount = transactionMeasure("transactions a run", "", func(r Run) float64 { return float64(r.Load.Operations.Count()) })
	transactionRetry = transactionMeasure("retries per transaction", "", func(r Run) float64 { return float64(r.Load.Retries) / float64(r.Load.Operations.Count()) })
	transactionFlush = transactionMeasure("flushes per transaction", "", func(r Run) float64 { return float64(r.Flushes) / float64(r.Load.Operations.Count()) })
)

func transactionMeasure(name, unit string, of func(Run) float64) measure {
	return measure{name, unit, true, func(r Run) float64 {
		if r.Load == nil || !r.Load.Scenario.Transactional() {
			return 0
		}
		return of(r)
	}}
}

// importGain sets each broker's import inside a transaction against its own outside one.
func (s *Section) importGain(contender string, m measure) []ratio {
	gain := func(inside, outside string) summary {
		return m.advantage(m.over(s.cell(TransactionalImport, inside)), m.over(s.cell(PlainImport, outside)))
	}
	row := ratio{Scenario: TransactionalImport, Measure: "over " + PlainImport, Contender: contender, Ours: gain(contender, contender), Kafka: gain(Kafka, Kafka)}
	if contender == PandadDeferring {
		row.Ours, row.floor = gain(contender, Pandad), 1
	}
	if row.Ours.runs == 0 {
		return nil
	}
	row.Verdict = row.verdict(s.cell(TransactionalImport, contender))
	return []ratio{row}
}

func (s *Section) transactionTable() table {
	return s.medians("Transactions from their beginning, medians", transactionCount,
		transactionCount, transactionFlush, commitP50, commitP99, visibleP50, visibleP99, transactionRetry)
}
