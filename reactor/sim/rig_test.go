package sim_test

import (
	"bytes"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"pandad/reactor"
	"pandad/reactor/sim"
)

const block = reactor.BlockSize

// rig is a world with one disk and a process of two shards, on which tests run operations one by one.
type rig struct {
	*testing.T
	world   *sim.World
	disk    *sim.Disk
	process *sim.Process
}

func newRig(t *testing.T, seed uint64) *rig {
	r := &rig{T: t, world: sim.NewWorld(seed)}
	r.disk = r.world.NewDisk()
	r.process = r.disk.Start(2)
	t.Cleanup(func() { r.process.Kill() })
	return r
}

// call is an Op that knows whether it has completed.
type call struct {
	reactor.Op
	done bool
}

func (c *call) OnComplete(*reactor.Op) { c.done = true }

func (r *rig) submitOn(shard int, op reactor.Op) *call {
	c := &call{Op: op}
	c.Handler = c
	r.process.Reactors[shard].Submit(&c.Op)
	return c
}

func (r *rig) submit(op reactor.Op) *call { return r.submitOn(0, op) }

func (r *rig) await(c *call) *call {
	r.Helper()
	if !r.world.RunUntil(time.Minute, func() bool { return c.done }) {
		r.Fatalf("an operation of kind %d never completed", c.Kind)
	}
	return c
}

func (r *rig) try(op reactor.Op) error { return r.await(r.submit(op)).Err }

func (r *rig) do(op reactor.Op) *call {
	r.Helper()
	c := r.await(r.submit(op))
	if c.Err != nil {
		r.Fatalf("operation of kind %d: %v", op.Kind, c.Err)
	}
	return c
}

func (r *rig) onPath(kind reactor.Kind, path string) *call {
	r.Helper()
	return r.do(reactor.Op{Kind: kind, Path: path})
}

// create makes a file whose name is durable.
func (r *rig) create(path string) reactor.FD {
	fd := reactor.FD(r.onPath(reactor.Create, path).N)
	r.onPath(reactor.SyncDir, ".")
	return fd
}

func (r *rig) filled(size int, fill byte) []byte {
	buffer := r.process.Reactors[0].Backend().Map(size)
	copy(buffer, bytes.Repeat([]byte{fill}, size))
	return buffer
}

// write describes a write of blocks blocks of fill, from the block first.
func (r *rig) write(kind reactor.Kind, fd reactor.FD, first, blocks int, fill byte) reactor.Op {
	return reactor.Op{Kind: kind, FD: fd, Offset: int64(first * block), Vec: [][]byte{r.filled(blocks*block, fill)}}
}

func (r *rig) restart() {
	r.process.Kill()
	r.process = r.disk.Start(2)
}

// sectors returns a letter for each sector of a file, with runs of one letter shortened to it.
func (r *rig) sectors(path string) string {
	var letters []byte
	for sector := range slices.Chunk(r.disk.ReadFile(path), 512) {
		if bytes.Count(sector, sector[:1]) != len(sector) {
			r.Fatalf("a sector of %s is torn", path)
		}
		letters = append(letters, max(sector[0], '0'))
	}
	return string(slices.Compact(letters))
}

// outcomes returns the distinct results of scenario over many seeds, in order.
func outcomes(t *testing.T, scenario func(*rig) string) []string {
	seen := map[string]bool{}
	for seed := range uint64(300) {
		seen[scenario(newRig(t, seed))] = true
	}
	return slices.Sorted(maps.Keys(seen))
}

func wantOutcomes(t *testing.T, want []string, scenario func(*rig) string) {
	t.Helper()
	if got := outcomes(t, scenario); !slices.Equal(got, want) {
		t.Errorf("outcomes are %q, want %q", got, want)
	}
}

func wantPanic(t *testing.T, want string, run func()) {
	t.Helper()
	defer func() {
		if got := fmt.Sprint(recover()); !strings.Contains(got, want) {
			t.Errorf("the panic is %q, want one with %q", got, want)
		}
	}()
	run()
}
