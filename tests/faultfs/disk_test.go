package faultfs

import (
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pandad/tests/harness/check"
)

const missing = "(missing)"

type rig struct {
	*Disk
	t *testing.T
}

// newRig returns a disk whose one file, "file", durably holds "old".
func newRig(t *testing.T) rig {
	r := rig{Mount(t), t}
	r.write("file", "old")
	check.NoError(t, errors.Join(r.sync("file"), r.sync(".")))
	return r
}

func (r rig) path(name string) string { return filepath.Join(r.Dir, name) }

func (r rig) write(name, text string) {
	file, err := os.OpenFile(r.path(name), os.O_CREATE|os.O_WRONLY|syscall.O_DIRECT, 0o600)
	check.NoError(r.t, err)
	_, err = file.WriteString(text)
	check.NoError(r.t, errors.Join(err, file.Close()))
}

func (r rig) sync(name string) error {
	file, err := os.Open(r.path(name))
	check.NoError(r.t, err)
	return errors.Join(file.Sync(), file.Close())
}

func (r rig) read(name string) string {
	data, err := os.ReadFile(r.path(name))
	if errors.Is(err, os.ErrNotExist) {
		return missing
	}
	check.NoError(r.t, err)
	return string(data)
}

func (r rig) losePower(survival float64) {
	r.PowerOff()
	r.PowerOn(rand.New(rand.NewPCG(1, 2)), survival)
}

func TestWhatAPowerLossLeaves(t *testing.T) {
	replace := func(r rig) {
		r.write("other", "new")
		check.NoError(r.t, errors.Join(r.sync("other"), os.Rename(r.path("other"), r.path("file"))))
	}
	remove := func(r rig) { check.NoError(r.t, os.Remove(r.path("file"))) }
	cut := func(r rig) { check.NoError(r.t, os.Truncate(r.path("file"), 1)) }
	overwrite := func(r rig) { r.write("file", "newer") }

	for name, tc := range map[string]struct {
		change       func(rig)
		flush, after string
	}{
		"write":    {overwrite, "file", "newer"},
		"truncate": {cut, "file", "o"},
		"rename":   {replace, ".", "new"},
		"remove":   {remove, ".", missing},
	} {
		t.Run(name, func(t *testing.T) {
			r := newRig(t)
			tc.change(r)
			check.Equal(t, "before the loss", r.read("file"), tc.after)
			r.losePower(0)
			check.Equal(t, "without a flush", r.read("file"), "old")

			r.Lie()
			tc.change(r)
			check.NoError(t, r.sync(tc.flush))
			r.losePower(0)
			check.Equal(t, "after a lying flush", r.read("file"), "old")

			tc.change(r)
			check.NoError(t, r.sync(tc.flush))
			r.losePower(0)
			check.Equal(t, "after a flush", r.read("file"), tc.after)
		})
	}
}

func TestWritesTearAtSectors(t *testing.T) {
	r := newRig(t)
	const sectors = 64
	r.write("file", strings.Repeat("a", sectors*sectorSize))
	check.NoError(t, r.sync("file"))
	r.write("file", strings.Repeat("b", sectors*sectorSize))
	r.losePower(0.5)
	kinds := map[string]int{}
	pieces([]byte(r.read("file")), 0, sectorSize, func(sector []byte, _ int64) { kinds[string(sector)]++ })
	check.Equal(t, "kinds of sector", len(kinds), 2)
	check.Equal(t, "whole sectors", kinds[strings.Repeat("a", sectorSize)]+kinds[strings.Repeat("b", sectorSize)], sectors)
}

func TestFailedFlushLosesItsWrites(t *testing.T) {
	r := newRig(t)
	r.write("file", "new")
	r.FailFlushes(syscall.EIO)
	check.Equal(t, "failed", errors.Is(r.sync("file"), syscall.EIO), true)
	r.FailFlushes(0)
	check.NoError(t, r.sync("file"))
	check.Equal(t, "after a retry", r.read("file"), "old")
	check.Equal(t, "failures", r.FailedFlushes(), 1)
}

func TestFlushUnderWayAtAPowerLossDoesNotCount(t *testing.T) {
	r := newRig(t)
	r.write("file", "new")
	r.Gate(func(string) { r.PowerOff() })
	check.Equal(t, "failed", r.sync("file") != nil, true)
	r.losePower(0)
	check.Equal(t, "file", r.read("file"), "old")
}
