// Package clients runs unchanged Kafka clients and tools against the broker.
// scripts/compat installs them and runs these tests; see README.md.
package clients

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

func TestMain(m *testing.M) { harness.Main(m) }

var installDir = os.Getenv("PANDADTEST_CLIENTS")

// installed returns a path in the directory that scripts/compat fills.
func installed(path string) string { return filepath.Join(installDir, path) }

func needClients(t *testing.T) {
	t.Helper()
	if installDir == "" {
		t.Skip("scripts/compat runs this test")
	}
}

func needFullRun(t *testing.T) {
	t.Helper()
	needClients(t)
	if testing.Short() {
		t.Skip("scripts/compat runs this test without --quick")
	}
}

var brokerKinds = []harness.Options{{Shards: 2, IO: harness.Uring}, {Shards: 2, IO: harness.Epoll}, {Shards: 8, IO: "auto"}}

var anyBroker = harness.Options{Shards: 2}

func text(lines []string) string { return strings.Join(lines, "\n") + "\n" }

// writeLines returns the path of a new file.
func writeLines(t *testing.T, lines ...string) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "lines")
	check.NoError(t, os.WriteFile(path, []byte(text(lines)), 0o600))
	return path
}

// difference describes the first way in which two lists differ, order apart.
func difference(got, want []string) string {
	got, want = slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))
	for i := range max(len(got), len(want)) {
		switch {
		case i == len(got) || i < len(want) && want[i] < got[i]:
			return fmt.Sprintf("%.100q is missing", want[i])
		case i == len(want) || got[i] < want[i]:
			return fmt.Sprintf("%.100q is extra", got[i])
		}
	}
	return ""
}

func expectSame(t *testing.T, what string, got, want []string) {
	t.Helper()
	if d := difference(got, want); d != "" {
		t.Fatalf("%s: got %d lines, want %d: %s", what, len(got), len(want), d)
	}
}

func TestDifferenceFindsLostRepeatedAndChangedLines(t *testing.T) {
	for got, want := range map[string]string{
		"c a b":   "",
		"a c":     `"b" is missing`,
		"a b":     `"c" is missing`,
		"a b b c": `"b" is extra`,
		"a b c d": `"d" is extra`,
		"a B c":   `"B" is extra`,
	} {
		check.Equal(t, got, difference(strings.Fields(got), []string{"a", "b", "c"}), want)
	}
}
