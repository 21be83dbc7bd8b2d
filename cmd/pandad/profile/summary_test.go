package profile

import (
	"strings"
	"testing"

	pprof "github.com/google/pprof/profile"
)

func sample(millis int64, group string, stack ...string) *pprof.Sample {
	s := &pprof.Sample{Value: []int64{1, millis * 1e6}, Label: map[string][]string{"group": {group}}}
	for _, name := range stack {
		s.Location = append(s.Location, &pprof.Location{Line: []pprof.Line{{Function: &pprof.Function{Name: name}}}})
	}
	return s
}

func TestSummaryCountsRecursionOnce(t *testing.T) {
	taken := &pprof.Profile{DurationNanos: 1e9, Sample: []*pprof.Sample{
		sample(100, "requests", "turn"), sample(300, "validate", "inflate[go.shape.[]uint8]", "inflate[go.shape.int]", "turn"),
	}}
	const want = `shard 3 used 400ms of CPU in 1s

 SHARE  GROUP
 75.0%  validate
 25.0%  requests

  SELF   TOTAL  FUNCTION
 75.0%   75.0%  inflate[...]
 25.0%  100.0%  turn
`
	var got strings.Builder
	if err := summarize(&got, 3, taken); err != nil || got.String() != want {
		t.Errorf("%v\n%s", err, &got)
	}
}
