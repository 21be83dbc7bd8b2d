package main

import (
	"testing"

	"pandad/tests/harness/check"
)

const (
	wholeRun    = "300000 records sent, 61000.250000 records/sec (59.57 MB/sec), 9.10 ms avg latency\n"
	steadyState = "180000 steady state records sent, 152542,372881 records/sec (148,97 MB/sec), 3,20 ms avg latency\n"
)

func TestSteadyRateIgnoresTheWarmUp(t *testing.T) {
	rate, err := steadyRate([]byte(wholeRun + steadyState))
	check.NoError(t, err)
	check.Equal(t, "rate", rate, 152542)
	_, err = steadyRate([]byte(wholeRun))
	check.Equal(t, "refused without a steady state", err != nil, true)
}

func FuzzSteadyRate(f *testing.F) {
	f.Add([]byte(wholeRun + steadyState))
	f.Fuzz(func(t *testing.T, output []byte) {
		rate, _ := steadyRate(output)
		check.Equal(t, "in range", rate >= 0 && rate < 1e15, true)
	})
}
