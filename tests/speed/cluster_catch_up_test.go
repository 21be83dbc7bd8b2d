package speed

import (
	"io/fs"
	"path/filepath"
	"syscall"
	"testing"
	"time"
)

// maxClusterBytes leaves a margin below 20 GB for what is written between two looks.
const maxClusterBytes = 19e9

// BenchmarkClusterCatchUp stops a broker, writes 5 GB, and starts it again beside a load that writes as fast as it can.
// It reports that load's rate from the broker's start until all its replicas are in sync, against the rate before and
// after with all three. The target is 70%. backlog-s is until it has the 5 GB, and catch-up-s until it has the live topic too.
func BenchmarkClusterCatchUp(b *testing.B) {
	for b.Loop() {
		c := startCluster(b)
		disk := diskWatch{cluster: c}
		backlog, live := c.create(6), c.create(6, "segment.bytes=16777216", "retention.bytes=67108864")
		away, conn := c.Brokers[0], c.Brokers[1].Dial(b)
		rate := func(load *writers, done func(time.Duration) bool) (float64, time.Duration) {
			start, before := time.Now(), load.tally().bytes
			disk.await("the window ends", func() bool { return done(time.Since(start)) })
			return float64(load.tally().bytes-before) / time.Since(start).Seconds(), time.Since(start)
		}
		steadyRate := func(load *writers) float64 {
			const leadIn = time.Second
			rate(load, func(took time.Duration) bool { return took > leadIn })
			steady, _ := rate(load, func(took time.Duration) bool { return took > time.Duration(scaled(5e9)) })
			return steady
		}

		first := live.write(bulkRound, promptClient)
		before := steadyRate(first)
		live.expectRecords(first.stop())

		away.Stop()
		filling := backlog.write(bulkRound, promptClient)
		disk.await("the backlog is written", func() bool { return filling.tally().bytes >= int64(scaled(5e9)) })
		filled := filling.stop()
		backlog.awaitInSync(conn, clusterSize-1)

		load := live.write(bulkRound, promptClient)
		live.awaitInSync(conn, clusterSize-1)
		away.Start()
		var copied time.Duration
		during, caughtUp := rate(load, func(took time.Duration) bool {
			if copied == 0 && backlog.isInSync(conn, clusterSize) {
				copied = took
			}
			return copied > 0 && live.isInSync(conn, clusterSize)
		})
		steady := (before + steadyRate(load)) / 2
		seen := load.stop()
		seen.records += first.seen.records
		live.expectRecords(seen)
		backlog.expectRecords(filled)

		b.ReportMetric(100*during/steady, "%of-steady")
		b.ReportMetric(steady/1e6, "steady-MB/s")
		b.ReportMetric(float64(filled.bytes)/1e9, "backlog-GB")
		b.ReportMetric(copied.Seconds(), "backlog-s")
		b.ReportMetric(caughtUp.Seconds(), "catch-up-s")
		b.ReportMetric(float64(seen.errors), "errors")
		b.ReportMetric(float64(disk.peak)/1e9, "peak-disk-GB")
		for _, broker := range c.Brokers {
			broker.Stop()
			broker.Wipe()
		}
	}
	b.ReportMetric(0, "ns/op")
}

// diskWatch ends a benchmark whose brokers take too much of the disk.
type diskWatch struct {
	cluster
	peak   int64
	looked time.Time
}

func (d *diskWatch) await(what string, done func() bool) {
	d.b.Helper()
	d.cluster.await(what, func() bool {
		if time.Since(d.looked) > 250*time.Millisecond {
			d.looked, d.peak = time.Now(), max(d.peak, d.used())
		}
		if d.peak > maxClusterBytes {
			d.b.Fatalf("the brokers hold %d bytes", d.peak)
		}
		return done()
	})
}

func (d *diskWatch) used() (bytes int64) {
	for _, broker := range d.Brokers {
		// Retention deletes files during the walk, so errors are passed over.
		_ = filepath.WalkDir(broker.DataDir, func(path string, _ fs.DirEntry, _ error) error {
			var stat syscall.Stat_t
			if syscall.Lstat(path, &stat) == nil {
				bytes += stat.Blocks * 512
			}
			return nil
		})
	}
	return bytes
}
