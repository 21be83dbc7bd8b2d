package host

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

const unlimited = math.MaxInt64

// cpuQuota returns the tightest quota in whole CPUs, at least 1. Like
// memoryLimit, it finds /proc and the cgroup mounts under root.
func cpuQuota(root string) (int64, error) {
	return tightest(root, "cpu", func(dir string) (int64, error) {
		// Either version's files give the quota, then the period.
		n, err := readLimits(dir, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
		if err != nil || len(n) < 2 || n[0] == unlimited || n[1] == 0 {
			return unlimited, err
		}
		return max(n[0]/n[1], 1), nil
	})
}

// memoryLimit returns the tightest limit in bytes. memory.high counts, since
// the kernel throttles a process above it, and so does version 1's summary of
// the ancestors that a container cannot see.
func memoryLimit(root string) (int64, error) {
	return tightest(root, "memory", func(dir string) (int64, error) {
		n, err := readLimits(dir, "memory.max", "memory.high", "memory.limit_in_bytes")
		if err != nil {
			return 0, err
		}
		return slices.Min(append(n, inheritedMemoryLimit(dir))), nil
	})
}

func inheritedMemoryLimit(dir string) int64 {
	stat, _ := os.ReadFile(filepath.Join(dir, "memory.stat")) // without it there is no summary
	for line := range strings.Lines(string(stat)) {
		var limit int64
		if _, err := fmt.Sscanf(line, "hierarchical_memory_limit %d", &limit); err == nil {
			return limit
		}
	}
	return unlimited
}

// tightest returns the least that limit says of the process's cgroup for a
// controller and of its ancestors.
func tightest(root, controller string, limit func(dir string) (int64, error)) (int64, error) {
	dirs, err := cgroupDirs(root, controller)
	if hidden(err) {
		return unlimited, nil
	}
	if err != nil {
		return 0, err
	}
	least := int64(unlimited)
	for _, dir := range dirs {
		n, err := limit(dir)
		if err != nil {
			return 0, err
		}
		least = min(least, n)
	}
	return least, nil
}

// hidden reports whether a sandbox or the other cgroup version explains err.
func hidden(err error) bool {
	return errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
}

// mountinfo writes these bytes of a path in octal.
var unescapeMount = strings.NewReplacer(`\040`, " ", `\011`, "\t", `\012`, "\n", `\134`, `\`)

// cgroupDirs lists the directories of the process's cgroup and its visible
// ancestors, in every mounted hierarchy that may hold the controller.
func cgroupDirs(root, controller string) ([]string, error) {
	proc, err := procfs.NewFS(filepath.Join(root, "proc"))
	if err != nil {
		return nil, err
	}
	self, err := proc.Self()
	if err != nil {
		return nil, err
	}
	groups, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	mounts, err := self.MountInfo()
	if err != nil {
		return nil, err
	}
	var dirs []string
	for _, group := range groups {
		for _, mount := range mounts {
			if !holds(mount, group, controller) {
				continue
			}
			// A container's mount shows only the subtree at mount.Root.
			path, err := filepath.Rel(unescapeMount.Replace(mount.Root), group.Path)
			if err != nil || !filepath.IsLocal(path) {
				continue
			}
			top := filepath.Join(root, unescapeMount.Replace(mount.MountPoint))
			for ; path != "."; path = filepath.Dir(path) {
				dirs = append(dirs, filepath.Join(top, path))
			}
			dirs = append(dirs, top)
		}
	}
	return dirs, nil
}

func holds(mount *procfs.MountInfo, group procfs.Cgroup, controller string) bool {
	if group.HierarchyID == 0 {
		return mount.FSType == "cgroup2"
	}
	_, mounted := mount.SuperOptions[controller]
	return mount.FSType == "cgroup" && mounted && slices.Contains(group.Controllers, controller)
}

// readLimits returns the numbers in those of the named files that exist.
func readLimits(dir string, names ...string) ([]int64, error) {
	var limits []int64
	for _, name := range names {
		path := filepath.Join(dir, name)
		text, err := os.ReadFile(path)
		if err != nil && !hidden(err) {
			return nil, err
		}
		for field := range strings.FieldsSeq(string(text)) {
			n, err := strconv.ParseUint(field, 10, 64)
			if field == "max" || field == "-1" {
				n = unlimited
			} else if err != nil {
				return nil, fmt.Errorf("%s: %w", path, err)
			}
			limits = append(limits, int64(min(n, unlimited)))
		}
	}
	return limits, nil
}
