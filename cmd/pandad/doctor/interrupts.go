package doctor

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"pandad/shard/host"
)

// checkInterrupts finds the CPUs on which the completions of a block device arrive.
func (m machine) checkInterrupts(device uint64) finding {
	const c check = "disk interrupts"
	irqs := deviceIRQs(filepath.Join(m.root, fmt.Sprintf("sys/dev/block/%d:%d", unix.Major(device), unix.Minor(device))))
	cpus, busiest := interruptedCPUs(m.read("proc/interrupts"), irqs)
	if len(cpus) == 0 {
		return c.ok("not visible for this file system").but(note, "Look for the disk in the host's /proc/interrupts.")
	}
	f := c.ok("on CPUs %s", host.FormatCPUList(cpus))
	if len(cpus) == 1 && len(m.plan.CPUs) > 1 {
		return c.ok("all on CPU %d (IRQ %s)", cpus[0], busiest).but(note, fmt.Sprintf(
			"Every shard's flushes finish there, so keep other busy processes off CPU %d.\nA disk with a queue for each CPU avoids this.", cpus[0]))
	}
	return f
}

// deviceIRQs returns the interrupts of a block device's controller, looking through RAID and device-mapper layers.
func deviceIRQs(link string) []string {
	dir, err := filepath.EvalSymlinks(link)
	if err != nil {
		return nil
	}
	for ; filepath.Base(dir) != "devices" && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		var irqs []string
		for _, layer := range []string{"slaves", "multipath"} {
			for _, name := range list(filepath.Join(dir, layer)) {
				irqs = append(irqs, deviceIRQs(filepath.Join(dir, layer, name))...)
			}
		}
		if irqs = append(irqs, list(filepath.Join(dir, "msi_irqs"))...); len(irqs) > 0 {
			return irqs
		}
		if irq, err := os.ReadFile(filepath.Join(dir, "irq")); err == nil {
			return strings.Fields(string(irq))
		}
	}
	return nil
}

func list(dir string) []string {
	entries, _ := os.ReadDir(dir) // most devices lack most directories
	var names []string
	for _, entry := range entries {
		names = append(names, entry.Name())
	}
	return names
}

// interruptedCPUs reads the text of /proc/interrupts. It returns the CPUs that took a share of irqs worth
// naming, and the interrupt that came most often on one CPU.
func interruptedCPUs(table string, irqs []string) (cpus []int, busiest string) {
	// The heading names the columns, and leaves out CPUs that are offline.
	heading, rows, _ := strings.Cut(table, "\n")
	columns := strings.Fields(heading)
	counts := make([]float64, len(columns))
	var most float64
	for row := range strings.Lines(rows) {
		irq, rest, _ := strings.Cut(row, ":")
		if irq = strings.TrimSpace(irq); !slices.Contains(irqs, irq) {
			continue
		}
		fields := strings.Fields(rest)
		for i, field := range fields[:min(len(fields), len(columns))] {
			count, _ := strconv.ParseUint(field, 10, 64) // anything else counts as none
			counts[i] += float64(count)
			if float64(count) > most {
				most, busiest = float64(count), irq
			}
		}
	}
	for i, column := range columns {
		if cpu, err := strconv.Atoi(strings.TrimPrefix(column, "CPU")); err == nil && counts[i] > most/100 {
			cpus = append(cpus, cpu)
		}
	}
	return cpus, busiest
}
