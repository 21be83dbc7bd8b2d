package apache

import (
	"errors"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"testing"

	"pandad/tests/harness/check"
)

func TestInstallersTakeTurnsAndLeaveNothingHalfDone(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "kafka")
	broken := errors.New("broken")
	check.Equal(t, "error", createOnce(t.Context(), dir, func(string) error { return broken }), broken)

	var installers sync.WaitGroup
	var fills atomic.Int32
	for range 4 {
		installers.Go(func() {
			err := createOnce(t.Context(), dir, func(staging string) error {
				fills.Add(1)
				return os.WriteFile(filepath.Join(staging, "jar"), nil, 0o600)
			})
			_, missing := os.Stat(filepath.Join(dir, "jar"))
			check.Equal(t, "error", errors.Join(err, missing), nil)
		})
	}
	installers.Wait()
	check.Equal(t, "installations", fills.Load(), 1)
	left, err := os.ReadDir(filepath.Dir(dir))
	check.NoError(t, err)
	check.Len(t, left, 1)
}
