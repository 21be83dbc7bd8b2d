package doctor

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"pandad/broker"
)

// tree maps paths to their text, or to "-> TARGET" for a link.
type tree map[string]string

func (files tree) plant(t *testing.T, root string) {
	t.Helper()
	for name, text := range files {
		path := filepath.Join(root, name)
		err := os.MkdirAll(filepath.Dir(path), 0o700)
		if target, link := strings.CutPrefix(text, "-> "); link {
			err = errors.Join(err, os.Symlink(target, path))
		} else {
			err = errors.Join(err, os.WriteFile(path, []byte(text+"\n"), 0o600))
		}
		if err != nil {
			t.Fatal(err)
		}
	}
}

const (
	hugePages = "sys/kernel/mm/transparent_hugepage/enabled"
	governor  = "sys/devices/system/cpu/cpu1/cpufreq/scaling_governor"
)

func healthy(t *testing.T, changes tree) machine {
	m := machine{
		root: t.TempDir(), plan: broker.Info{CPUs: []int{0, 1}, Memory: 4 << 30},
		affinity: []int{0, 1, 2, 3}, memory: 8 << 30, files: 1 << 20, locked: 8 << 20, nice: -10,
	}
	tree{
		"proc/self": "-> 7", "proc/7/cgroup": "0::/a", "proc/7/mountinfo": "30 25 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw",
		hugePages: "always [madvise] never", governor: "performance",
	}.plant(t, m.root)
	changes.plant(t, m.root)
	return m
}

func expect(t *testing.T, f finding, v verdict, text string) {
	t.Helper()
	if f.verdict != v || !strings.Contains(f.fact+"\n"+f.remedy, text) || (f.remedy == "") != (v == good) {
		t.Errorf("got %+v, want %s with %q", f, v, text)
	}
}

func TestEachFaultOfTheHostIsFoundAlone(t *testing.T) {
	deny := func(m *machine) { m.uringDenied = unix.EPERM }
	for _, c := range []struct {
		files   tree
		change  func(*machine)
		verdict verdict
		text    string
	}{
		{nil, deny, warn, "seccomp"},
		{tree{"proc/sys/kernel/io_uring_disabled": "2"}, deny, warn, "sysctl"},
		{nil, func(m *machine) { m.files = 1024 }, warn, "ulimit -n"},
		{nil, func(m *machine) { m.locked = 64 << 10 }, warn, "256KiB: ulimit -l"},
		{nil, func(m *machine) { m.plan.Memory = 64 << 20 }, warn, "32MiB for each shard"},
		{nil, func(m *machine) { m.nice = 0 }, warn, "CAP_SYS_NICE"},
		{tree{"cg/a/cpu.max": "200000 100000"}, nil, note, "2 of 4 CPUs; never"},
		{tree{"cg/cpu.max": "200000 100000", "cg/cpu.stat": "nr_periods 90\nnr_throttled 7"}, nil, warn, "7 of 90"},
		{tree{"cg/a/cpu.max": "lots"}, nil, note, "unknown"},
		{tree{hugePages: "always madvise [never]"}, nil, warn, "echo madvise"},
		{tree{hugePages: ""}, nil, note, "not offered"},
		{tree{governor: "powersave"}, nil, warn, "cpupower -c 1 "},
	} {
		m := healthy(t, c.files)
		if c.change != nil {
			c.change(&m)
		}
		faults := slices.DeleteFunc(m.checkHost(), func(f finding) bool { return f.verdict == good })
		if len(faults) != 1 {
			t.Fatalf("want only %q, got %+v", c.text, faults)
		}
		expect(t, faults[0], c.verdict, c.text)
	}
}

const interrupts = `      CPU0  CPU1  CPU3
 11:     0     0    70  IO-APIC  ahci
 35:     1     0     0  PCI-MSIX  virtio1-config
 36:     0  9000     0  PCI-MSIX  virtio1-req.0
 40:   500     0     0  PCI-MSIX  nvme0q1
 41:     0     0   600  PCI-MSIX  nvme0q2
ERR:     0`

func TestDiskInterrupts(t *testing.T) {
	m := healthy(t, tree{
		"proc/interrupts": interrupts,

		"sys/dev/block/254:1":                         "-> ../../devices/pci/2/virtio1/block/vda/vda1",
		"sys/devices/pci/2/virtio1/block/vda/vda1/ro": "0",
		"sys/devices/pci/2/msi_irqs/35":               "msix",
		"sys/devices/pci/2/msi_irqs/36":               "msix",

		"sys/dev/block/253:0":                           "-> ../../devices/virtual/block/dm-0",
		"sys/devices/virtual/block/dm-0/slaves/nvme0n1": "-> ../../../../pci/3/nvme0n1",
		"sys/devices/pci/3/nvme0n1/ro":                  "0",
		"sys/devices/pci/3/msi_irqs/40":                 "msix",
		"sys/devices/pci/3/msi_irqs/41":                 "msix",

		"sys/dev/block/8:0":        "-> ../../devices/pci/4/sda",
		"sys/devices/pci/4/sda/ro": "0",
		"sys/devices/pci/4/irq":    "11",
	})
	expect(t, m.checkInterrupts(unix.Mkdev(254, 1)), note, "all on CPU 1 (IRQ 36)")
	expect(t, m.checkInterrupts(unix.Mkdev(253, 0)), good, "on CPUs 0,3")
	expect(t, m.checkInterrupts(unix.Mkdev(8, 0)), note, "all on CPU 3 (IRQ 11)")
	expect(t, m.checkInterrupts(unix.Mkdev(0, 40)), note, "not visible")
}

func FuzzInterruptedCPUs(f *testing.F) {
	f.Add(interrupts)
	f.Fuzz(func(t *testing.T, table string) {
		if cpus, busiest := interruptedCPUs(table, []string{"36"}); len(cpus) > 0 && busiest != "36" {
			t.Errorf("CPUs %v for interrupt %q", cpus, busiest)
		}
	})
}

func TestDiskVerdicts(t *testing.T) {
	fast := slices.Repeat([]time.Duration{100 * time.Microsecond}, 98)
	expect(t, checkFlushes(0, fast), good, "100µs (p99)")
	expect(t, checkFlushes(0, append(fast, 4*time.Millisecond, 4*time.Millisecond)), warn, "4ms (p99)")
	expect(t, checkFlushes(0, []time.Duration{8 * time.Millisecond}), warn, "SSD")
	expect(t, checkRate(125e6), warn, "125 MB/s")
	expect(t, checkSpace(1<<20), warn, "1MiB")
	expect(t, checkFileSystem(unix.TMPFS_MAGIC, true), warn, "reboot")
	expect(t, checkFileSystem(unix.EXT4_SUPER_MAGIC, false), warn, "buffered")
}

func TestMeasuresWithEitherBackEndAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	plan, err := broker.Config{DataDir: filepath.Join(dir, "not", "yet"), Shards: 1}.Preview()
	if err != nil {
		t.Fatal(err)
	}
	m, err := probe(plan)
	if err != nil {
		t.Fatal(err)
	}
	for _, m.uringDenied = range []error{m.uringDenied, unix.EPERM} {
		var out strings.Builder
		err := report(&out, m.checkHost(), m.checkDisk())
		if err != nil || !strings.Contains(out.String(), "MB/s durable") || !strings.Contains(out.String(), "(p99)") {
			t.Errorf("%v\n%s", err, &out)
		}
		if left := list(dir); len(left) > 0 {
			t.Errorf("left behind: %v", left)
		}
	}
}

func TestAnUnusableDirectoryFails(t *testing.T) {
	m := healthy(t, nil)
	m.plan.DataDir = filepath.Join(m.root, governor, "data")
	var out strings.Builder
	if err := report(&out, m.checkDisk()); err == nil || !strings.Contains(out.String(), "FAIL  data directory") {
		t.Errorf("%v\n%s", err, &out)
	}
}
