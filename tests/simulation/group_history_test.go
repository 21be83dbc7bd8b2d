package simulation

import (
	"strings"
	"testing"
	"time"

	"pandad/reactor/sim"
)

func TestCheckerCatchesFaultsOfGroups(t *testing.T) {
	for want, fault := range map[string]func(*doctored){
		"a committed offset was lost": func(d *doctored) { d.offsetShown("g", d.p, d.newOffset("g", d.p), nowhere) },
		"never committed there":       func(d *doctored) { d.offsetShown("g", d.p, nowhere, d.newOffset("g", &partition{topic: d.p.topic})) },
		"an assignment was lost":      func(d *doctored) { d.synced(1, "one"); d.synced(1, "another") },
		"two owners": func(d *doctored) {
			d.holders = []*holder{{safeUntil: time.Second}, {safeUntil: time.Second}}
			d.given(d.holders[0], []*partition{d.p}, 0)
			d.given(d.holders[1], []*partition{d.p}, 0)
		},
	} {
		d := newDoctored()
		if fault(d); d.err == nil || !strings.Contains(d.err.Error(), want) {
			t.Errorf("got %v, want %q", d.err, want)
		}
	}
}

func TestCommitOnALyingDiskIsCaught(t *testing.T) {
	for seed := range uint64(5) {
		err := play(seed, nil, func(s *scenario) {
			s.minIdle = patience
			s.workload(0)
			s.offsetGroups = []string{"g"}
			finder := s.spawn("finder", (*client).findCoordinator)
			s.await("the offsets topic", func() bool { return finder.finished })
			s.disk.FlushesLie = true
			before := s.seen[offsetCommitted]
			s.spawn("committer", func(c *client) {
				for {
					c.commitOffsets("g")
				}
			})
			s.await("a commit", func() bool { return s.seen[offsetCommitted] > before })
			s.dismissClients()
			s.disk.PowerLoss(sim.KeepNone)
			s.disk.FlushesLie = false
			s.start()
			s.auditOffsets()
		}).err
		if err == nil || !strings.Contains(err.Error(), "a committed offset was lost") {
			t.Errorf("seed %d: got %v", seed, err)
		}
	}
}
