package host

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// Throttling is what a CPU quota does to the process.
type Throttling struct {
	// Quota is in whole CPUs, and 0 where there is none.
	Quota int64
	// Throttled counts those of the quota's Periods in which it ran out, in the cgroup where that happened most.
	Periods, Throttled int64
}

// ReadThrottling finds /proc and the cgroup mounts under root.
func ReadThrottling(root string) (Throttling, error) {
	var t Throttling
	quota, err := cpuQuota(root)
	if err != nil || quota == unlimited {
		return t, err
	}
	t.Quota = quota
	dirs, err := cgroupDirs(root, "cpu")
	for _, dir := range dirs {
		stat, _ := os.ReadFile(filepath.Join(dir, "cpu.stat")) // without it nothing was counted
		var periods, throttled int64
		for line := range strings.Lines(string(stat)) {
			_, _ = fmt.Sscanf(line, "nr_periods %d", &periods)
			_, _ = fmt.Sscanf(line, "nr_throttled %d", &throttled)
		}
		if throttled > t.Throttled {
			t.Periods, t.Throttled = periods, throttled
		}
	}
	return t, err
}
