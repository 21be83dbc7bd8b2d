package host

import (
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"
)

const (
	mountV2       = "30 25 0:26 / /cg rw shared:4 - cgroup2 cgroup2 rw\n"
	mountV1CPU    = "31 25 0:27 / /cg/cpu rw - cgroup cgroup rw,cpu,cpuacct\n"
	mountV1Memory = "32 25 0:28 / /cg/memory rw - cgroup cgroup rw,memory\n"
)

func fakeRoot(t *testing.T, cgroup, mountinfo string, files map[string]string) string {
	t.Helper()
	root := t.TempDir()
	write := func(name, text string) {
		path := filepath.Join(root, name)
		if err := os.MkdirAll(filepath.Dir(path), 0o700); err != nil {
			t.Fatal(err)
		}
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	write("proc/7/cgroup", cgroup)
	write("proc/7/mountinfo", mountinfo)
	for name, text := range files {
		write(name, text+"\n")
	}
	if err := os.Symlink("7", filepath.Join(root, "proc/self")); err != nil {
		t.Fatal(err)
	}
	return root
}

func TestCgroupLimits(t *testing.T) {
	for _, c := range []struct {
		name, cgroup, mountinfo string
		files                   map[string]string
		cpus, memory            int64
	}{
		{"v2 without limits", "0::/a\n", mountV2, map[string]string{"cg/a/cpu.max": "max 100000", "cg/a/memory.max": "max"}, unlimited, unlimited},
		{"v2 rounds down", "0::/a\n", mountV2, map[string]string{"cg/a/cpu.max": "290000 100000", "cg/a/memory.max": "4096"}, 2, 4096},
		{"v2 under one CPU, in a namespace", "0::/\n", mountV2, map[string]string{"cg/cpu.max": "5000 100000", "cg/memory.max": "9", "cg/memory.high": "8"}, 1, 8},
		{"v2 ancestor is tighter", "0::/a/b/c\n", mountV2, map[string]string{
			"cg/a/cpu.max": "150000 50000", "cg/a/b/c/cpu.max": "800000 100000", "cg/other/cpu.max": "100000 100000",
			"cg/a/b/memory.max": "100", "cg/a/b/c/memory.max": "200",
		}, 3, 100},
		{"v1 beside an empty v2", "3:cpu,cpuacct:/a/b\n2:memory:/m\n1:cpuset:/x\n0::/\n", mountV2 + mountV1CPU + mountV1Memory, map[string]string{
			"cg/cpu/a/b/cpu.cfs_quota_us": "-1", "cg/cpu/a/b/cpu.cfs_period_us": "100000",
			"cg/cpu/a/cpu.cfs_quota_us": "400000", "cg/cpu/a/cpu.cfs_period_us": "100000",
			"cg/cpu/x/cpu.cfs_quota_us": "100000", "cg/cpu/x/cpu.cfs_period_us": "100000",
			"cg/memory/memory.limit_in_bytes": "18446744073709551615", "cg/memory/m/memory.limit_in_bytes": "500",
		}, 4, 500},
		{"v1 container sees a subtree", "2:memory:/pod/one\n", `32 25 0:28 /pod/one /my\040cg rw - cgroup cgroup rw,memory` + "\n", map[string]string{
			"my cg/memory.limit_in_bytes": "900", "my cg/memory.stat": "cache 1\nhierarchical_memory_limit 700\nrss 2",
		}, unlimited, 700},
		{"mount of somebody else's subtree", "0::/a\n", "30 25 0:26 /b /cg rw - cgroup2 cgroup2 rw\n", map[string]string{"cg/memory.max": "1"}, unlimited, unlimited},
		{"not mounted", "0::/a\n", "", nil, unlimited, unlimited},
	} {
		t.Run(c.name, func(t *testing.T) {
			root := fakeRoot(t, c.cgroup, c.mountinfo, c.files)
			if got, err := cpuQuota(root); got != c.cpus || err != nil {
				t.Errorf("cpuQuota = %d, %v; want %d", got, err, c.cpus)
			}
			if got, err := memoryLimit(root); got != c.memory || err != nil {
				t.Errorf("memoryLimit = %d, %v; want %d", got, err, c.memory)
			}
		})
	}
}

func TestNoProcMeansNoLimit(t *testing.T) {
	if got, err := memoryLimit(t.TempDir()); got != unlimited || err != nil {
		t.Errorf("memoryLimit = %d, %v", got, err)
	}
}

func TestUnreadableLimitNamesItsFile(t *testing.T) {
	_, err := memoryLimit(fakeRoot(t, "0::/\n", mountV2, map[string]string{"cg/memory.max": "plenty"}))
	if err == nil || !strings.Contains(err.Error(), "cg/memory.max") {
		t.Errorf("error = %v", err)
	}
}

func TestThisMachine(t *testing.T) {
	if cpus, err := Affinity(); err != nil || len(cpus) != runtime.NumCPU() {
		t.Errorf("Affinity = %v, %v; the runtime counts %d", cpus, err, runtime.NumCPU())
	}
	if cpus, err := CPUs(); err != nil || len(cpus) == 0 || len(cpus) > runtime.NumCPU() {
		t.Errorf("CPUs = %v, %v", cpus, err)
	}
	if n, err := Memory(); err != nil || n <= 0 || n == unlimited {
		t.Errorf("Memory = %d, %v", n, err)
	}
}

func TestParseCPUList(t *testing.T) {
	for list, want := range map[string][]int{
		"0-3,6": {0, 1, 2, 3, 6}, "5, 1 - 2 ,2": {1, 2, 5}, "1023": {1023},
		"": nil, "1,": nil, "-1": nil, "0--1": nil, "3-1": nil, "1-2-3": nil, "0-1024": nil, "all": nil,
	} {
		if got, err := ParseCPUList(list); !slices.Equal(got, want) || (err != nil) != (want == nil) {
			t.Errorf("ParseCPUList(%q) = %v, %v; want %v", list, got, err, want)
		}
	}
}

func FuzzParseCPUList(f *testing.F) {
	f.Add("0-3,6")
	f.Add("9,1-99999999999")
	f.Fuzz(func(t *testing.T, list string) {
		cpus, err := ParseCPUList(list)
		if err != nil {
			return
		}
		if again, err := ParseCPUList(FormatCPUList(cpus)); err != nil || !slices.Equal(again, cpus) {
			t.Errorf("%v came back as %v, %v", cpus, again, err)
		}
	})
}
