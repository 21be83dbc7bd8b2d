package chaos

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"pandad/tests/history"
)

// summary adds up the rounds of a run.
type summary struct {
	history.Counts
	rounds     int
	faults     map[string]int
	forgotten  int
	recoveries []time.Duration
}

func newSummary() *summary { return &summary{faults: map[string]int{}} }

func (s *summary) add(histories ...*history.History) {
	s.rounds++
	for _, h := range histories {
		h.AddTo(&s.Counts)
	}
}

func (s *summary) String() string {
	var out strings.Builder
	fmt.Fprintf(&out, "summary\nrounds: %d\nfaults:\n", s.rounds)
	for _, f := range faults {
		fmt.Fprintf(&out, "%6d  %s\n", s.faults[f.name], f.name)
	}
	fmt.Fprintf(&out, "unflushed sectors and entries forgotten: %d\n", s.forgotten)
	fmt.Fprintf(&out, "records written: %v, of which %d landed\n", s.Writes, s.Landed)
	fmt.Fprintf(&out, "transactions: %v\n", s.Transactions)
	fmt.Fprintf(&out, "records read: %d\n", s.Reads)
	fmt.Fprintf(&out, "topics created and offsets committed: %v", s.Changes)
	if times := slices.Sorted(slices.Values(s.recoveries)); len(times) > 0 {
		fmt.Fprintf(&out, "\nfrom healing until every partition took a new client's write: median %v, longest %v",
			times[len(times)/2].Round(time.Millisecond), times[len(times)-1].Round(time.Millisecond))
	}
	return out.String()
}
