package durability

import (
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// expectRefusal expects the start to fail with one line that has all of words.
func expectRefusal(t *testing.T, opts harness.Options, words ...string) {
	t.Helper()
	stderr := harness.FailToStart(t, opts)
	check.Equal(t, "lines on stderr", strings.Count(stderr, "\n"), 1)
	for _, word := range words {
		if !strings.Contains(stderr, word) {
			t.Errorf("the message does not mention %q", word)
		}
	}
}

// startWithRecord returns a broker that has acknowledged one record.
func startWithRecord(t *testing.T) (*harness.Broker, *ledger) {
	t.Helper()
	harness.PandadOnly(t)
	b := harness.Start(t, harness.Options{Shards: 2})
	c := b.Dial(t)
	l := newLedgers(c, 1)[0]
	l.produce(t, c, []byte("kept"))
	return b, l
}

func TestNewerDataFormatStopsTheStart(t *testing.T) {
	b, l := startWithRecord(t)
	b.Stop()
	path := filepath.Join(b.DataDir, "format")
	format, err := os.ReadFile(path)
	check.NoError(t, err)
	check.Equal(t, "format file", string(format), "pandad data format 4\n")

	check.NoError(t, os.WriteFile(path, []byte("pandad data format 99\n"), 0o600))
	expectRefusal(t, b.Options, b.DataDir, "format 99")

	check.NoError(t, os.WriteFile(path, format, 0o600))
	b.Start()
	verify(t, b.Dial(t), l)
}

func TestLockedDataDirectoryStopsTheStart(t *testing.T) {
	b, l := startWithRecord(t)
	expectRefusal(t, harness.Options{DataDir: b.DataDir}, b.DataDir)

	b.Kill()
	b.Start()
	verify(t, b.Dial(t), l)
}

func TestPortInUseStopsTheStart(t *testing.T) {
	b, l := startWithRecord(t)
	expectRefusal(t, harness.Options{Port: b.Port}, strconv.Itoa(b.Port), "in use")
	verify(t, b.Dial(t), l)
}
