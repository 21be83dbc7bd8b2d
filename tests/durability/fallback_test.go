package durability

import (
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// expectFallback expects one log line with notice, and records of both write paths to survive a kill.
func expectFallback(t *testing.T, opts harness.Options, notice string) {
	t.Helper()
	b := harness.Start(t, opts)
	check.Equal(t, "lines that say "+notice, strings.Count(b.Stderr(), notice), 1)
	c, noise := b.Dial(t), newNoise(1)
	ledgers := newLedgers(c, 2)
	for _, l := range ledgers {
		l.produce(t, c, noise.bytes(bulkSize))
		l.produce(t, c, noise.bytes(100))
	}
	b.Kill()
	b.Start()
	verify(t, b.Dial(t), ledgers...)
}

func TestDeniedUringFallsBackToEpoll(t *testing.T) {
	harness.PandadOnly(t)
	expectFallback(t, harness.Options{Shards: 2, DenyUring: true}, "using epoll")
}

func TestDeniedUringStopsAStartThatInsistsOnIt(t *testing.T) {
	expectRefusal(t, harness.Options{IO: harness.Uring, DenyUring: true}, "--io epoll")
}

func TestFileSystemWithoutDirectIOIsServedBuffered(t *testing.T) {
	harness.PandadOnly(t)
	dir := t.TempDir()
	harness.Require(t, "a ramfs mount", syscall.Mount("ramfs", dir, "ramfs", 0, ""))
	t.Cleanup(func() { check.NoError(t, syscall.Unmount(dir, syscall.MNT_DETACH)) })
	for _, io := range []string{harness.Uring, harness.Epoll} {
		t.Run(io, func(t *testing.T) {
			expectFallback(t, harness.Options{DataDir: filepath.Join(dir, io), Shards: 2, IO: io}, "using buffered IO")
		})
	}
}
