// Package chaos runs three real brokers and real clients under faults, and checks what the clients saw.
package chaos

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"pandad/tests/harness"
	"pandad/tests/history"
)

var (
	duration  = flag.Duration("duration", 30*time.Second, "how long to inflict faults, in all rounds together")
	firstSeed = flag.Uint64("seed", 0, "the first round's seed; 0 picks one")
)

// roundLength bounds the memory of the disks and the history, and the time until a fault shows.
const roundLength = time.Minute

func TestMain(m *testing.M) {
	flag.Parse()
	if !testing.Short() {
		errNotIsolated = isolate()
	}
	harness.Main(m)
}

func TestChaos(t *testing.T) {
	requireIsolation(t)
	seed := *firstSeed
	if seed == 0 {
		seed = 1 + rand.Uint64N(1e9)
	}
	total := newSummary()
	defer func() { t.Log(total) }()
	for left := *duration; left > 0; left, seed = left-roundLength, seed+1 {
		length := min(left, roundLength)
		passed := t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			if err := play(t, seed, total, func(n *nemesis) { n.rampage(length) }); err != nil {
				t.Error(err)
			}
		})
		if !passed {
			t.Fatalf("to repeat these faults: scripts/chaos --seed %d --duration %v", seed, length)
		}
	}
}

func TestLyingDisksAreCaught(t *testing.T) {
	requireIsolation(t)
	err := play(t, 1, newSummary(), func(n *nemesis) {
		for _, node := range n.nodes {
			node.disk.Lie()
		}
		n.awaitProgress()
		n.losePower(n.nodes, 0)
	})
	if !errors.Is(err, history.ErrLost) {
		t.Fatalf("want lost records, got: %v", err)
	}
	t.Log(err)
}

// play runs a new cluster and its clients through faults, heals it, reads everything and returns what is wrong.
func play(t *testing.T, seed uint64, total *summary, faults func(*nemesis)) error {
	dice := rand.New(rand.NewPCG(seed, 0))
	c := startCluster(t, dice)
	defer c.kill()
	load := startWorkload(t, c, seed)
	defer total.add(load.history, load.bank.books)
	defer load.close()
	defer func() {
		if t.Failed() {
			t.Log("faults of the history so far:", load.faults())
		}
	}()

	load.awaitProgress()
	n := &nemesis{cluster: c, load: load, summary: total}
	faults(n)
	n.heal()
	n.awaitProgress()
	c.awaitHealth()
	err := load.audit()
	load.close()
	c.stop()
	return err
}
