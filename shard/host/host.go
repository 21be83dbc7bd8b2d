// Package host finds out which CPUs and how much memory the process may use.
// It reads files and runs on an ordinary goroutine, before the shards start.
package host

import (
	"fmt"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// maxCPUs is the number of CPUs that a unix.CPUSet holds.
const maxCPUs = 1024

// Affinity returns the CPUs that the calling thread may run on, in order.
func Affinity() ([]int, error) {
	var mask unix.CPUSet
	if err := unix.SchedGetaffinity(0, &mask); err != nil {
		return nil, fmt.Errorf("read the CPU affinity mask: %w", err)
	}
	return members(&mask), nil
}

// CPUs returns as many of Affinity's CPUs as the cgroup's quota can keep busy,
// and at least one. It rounds down because a throttled shard stalls for the
// rest of the quota's period.
func CPUs() ([]int, error) {
	cpus, err := Affinity()
	if err != nil {
		return nil, err
	}
	quota, err := cpuQuota("/")
	if err != nil {
		return nil, fmt.Errorf("read the cgroup's CPU quota: %w", err)
	}
	return cpus[:min(int64(len(cpus)), quota)], nil
}

// Memory returns the smaller of the machine's RAM and the cgroup's limit.
func Memory() (int64, error) {
	var info unix.Sysinfo_t
	if err := unix.Sysinfo(&info); err != nil {
		return 0, fmt.Errorf("read the size of RAM: %w", err)
	}
	limit, err := memoryLimit("/")
	if err != nil {
		return 0, fmt.Errorf("read the cgroup's memory limit: %w", err)
	}
	return min(int64(info.Totalram)*int64(info.Unit), limit), nil
}

// ParseCPUList parses a list such as "0-3,6" into distinct CPUs, in order.
func ParseCPUList(list string) ([]int, error) {
	var mask unix.CPUSet
	for item := range strings.SplitSeq(list, ",") {
		from, to, isRange := strings.Cut(item, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.Atoi(strings.TrimSpace(from))
		last, lastErr := strconv.Atoi(strings.TrimSpace(to))
		if firstErr != nil || lastErr != nil || first > last || last >= maxCPUs {
			return nil, fmt.Errorf("%q is not a CPU or a rising range of CPUs below %d; write a list such as 0-3,6", item, maxCPUs)
		}
		for cpu := first; cpu <= last; cpu++ {
			mask.Set(cpu)
		}
	}
	return members(&mask), nil
}

func members(mask *unix.CPUSet) []int {
	var cpus []int
	for cpu := range maxCPUs {
		if mask.IsSet(cpu) {
			cpus = append(cpus, cpu)
		}
	}
	return cpus
}

// FormatCPUList writes cpus in their own order, with runs as ranges.
func FormatCPUList(cpus []int) string {
	var items []string
	for len(cpus) > 0 {
		run := 1
		for run < len(cpus) && cpus[run] == cpus[0]+run {
			run++
		}
		item := strconv.Itoa(cpus[0])
		if run > 1 {
			item += "-" + strconv.Itoa(cpus[run-1])
		}
		items, cpus = append(items, item), cpus[run:]
	}
	return strings.Join(items, ",")
}
