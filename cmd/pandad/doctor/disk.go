package doctor

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"pandad/reactor/linux"
)

const (
	cpusMeasured = 4
	ampleSpace   = 1 << 30
	slowFlush    = 2 * time.Millisecond
	slowRate     = 200e6
)

func (m machine) checkDisk() []finding {
	const c check = "data directory"
	dir := nearestExisting(m.plan.DataDir)
	var file unix.Stat_t
	var volume unix.Statfs_t
	direct, err := linux.SupportsDirectIO(dir)
	if err := cmp.Or(err, unix.Stat(dir, &file), unix.Statfs(dir, &volume)); err != nil {
		return []finding{c.ok("%v", err).but(fatal, "Choose a --data-dir that this user can write to.")}
	}
	free := int64(volume.Bavail) * volume.Bsize
	findings := []finding{c.ok("%s", m.plan.DataDir), checkFileSystem(volume.Type, direct), checkSpace(free), m.checkInterrupts(file.Dev)}
	if free < 2*scratchBytes {
		return append(findings, check("disk speed").ok("not measured").but(note, "Free "+bytesSize(int64(2*scratchBytes))+" and run this again."))
	}
	for i, cpu := range spread(m.plan.CPUs, cpusMeasured) {
		speed, err := measure(dir, cpu, m.uringDenied == nil, i == 0)
		if err != nil {
			return append(findings, check("disk speed").ok("%v", err).but(fatal, "Check the disk and the kernel's log, or choose another --data-dir."))
		}
		if i == 0 {
			findings = append(findings, checkRate(speed.rate))
		}
		findings = append(findings, checkFlushes(cpu, speed.flushes))
	}
	return findings
}

// nearestExisting returns dir, or the ancestor in which a broker would make it.
func nearestExisting(dir string) string {
	for {
		if _, err := os.Lstat(dir); !errors.Is(err, fs.ErrNotExist) {
			return dir
		}
		dir = filepath.Dir(dir)
	}
}

// spread picks up to n of cpus, far apart, so that each socket of a large machine has one.
func spread(cpus []int, n int) []int {
	picked := make([]int, min(n, len(cpus)))
	for i := range picked {
		picked[i] = cpus[i*len(cpus)/len(picked)]
	}
	return picked
}

func checkFileSystem(magic int64, direct bool) finding {
	const c check = "direct IO"
	switch {
	case magic == unix.TMPFS_MAGIC:
		return c.ok("the file system is in memory").but(warn, "A reboot loses every record. Put --data-dir on a disk.")
	case !direct:
		return c.ok("refused by the file system").but(warn, "The broker falls back to buffered IO, which is as durable but slower.\nPut --data-dir on ext4 or XFS.")
	}
	return c.ok("available")
}

func checkSpace(free int64) finding {
	f := check("free space").ok("%s", bytesSize(free))
	if free < ampleSpace {
		return f.but(warn, "A full disk refuses produces. Free some space or choose another --data-dir.")
	}
	return f
}

func checkRate(bytesPerSecond float64) finding {
	f := check("1 MiB writes").ok("%.0f MB/s durable, %d in flight", bytesPerSecond/1e6, bulkWriters)
	if bytesPerSecond < slowRate {
		return f.but(warn, "The broker cannot take records faster. Use a local NVMe disk, or provision more throughput.")
	}
	return f
}

func checkFlushes(cpu int, flushes []time.Duration) finding {
	slices.Sort(flushes)
	p50, p99 := flushes[len(flushes)/2], flushes[len(flushes)*99/100]
	f := check(fmt.Sprintf("4 KiB, CPU %d", cpu)).ok("durable in %s (p50), %s (p99), over %d writes",
		p50.Round(time.Microsecond), p99.Round(time.Microsecond), len(flushes))
	switch {
	case p50 > slowFlush:
		return f.but(warn, "Every acknowledgement waits this long. Use an SSD with power-loss protection.")
	case p99 > slowFlush && p99 > 10*p50:
		return f.but(warn, "Some flushes are far slower than most. Move other users off this CPU, the disk,\nand the CPU that takes its interrupts.")
	}
	return f
}
