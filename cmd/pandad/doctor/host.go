package doctor

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/docker/go-units"
	"golang.org/x/sys/unix"

	"pandad/broker"
	"pandad/reactor/linux"
	"pandad/reactor/uring"
	"pandad/shard/host"
)

const (
	ampleFiles        = 65536
	ampleShardMemory  = 256 << 20
	lockedForEachRing = 128 << 10
)

// machine is what system calls say of the host, and the root under which /proc and /sys say the rest.
type machine struct {
	root string
	// plan is what a broker would use by default.
	plan          broker.Info
	affinity      []int
	memory        int64
	uringDenied   error
	files, locked uint64
	nice          int // of a thread that has asked for a shard's priority
}

func probe(plan broker.Info) (machine, error) {
	affinity, affinityErr := host.Affinity()
	memory, memoryErr := host.Memory()
	var files, locked unix.Rlimit
	err := cmp.Or(affinityErr, memoryErr, unix.Getrlimit(unix.RLIMIT_NOFILE, &files), unix.Getrlimit(unix.RLIMIT_MEMLOCK, &locked))
	return machine{
		root: "/", plan: plan, affinity: affinity, memory: memory,
		uringDenied: uring.Probe(), files: files.Cur, locked: locked.Cur, nice: favouredNice(),
	}, err
}

// favouredNice tries, since a capability held in a user namespace shows in /proc and grants nothing.
func favouredNice() int {
	nice := make(chan int32)
	go func() {
		runtime.LockOSThread() // the thread and its priority end with the goroutine
		linux.FavourThread()
		attr, _ := unix.SchedGetAttr(0, 0) // where this fails, so did the request
		nice <- cmp.Or(attr, new(unix.SchedAttr)).Nice
	}()
	return int(<-nice)
}

// read returns the text of a file under the root, or nothing.
func (m machine) read(format string, args ...any) string {
	text, _ := os.ReadFile(filepath.Join(m.root, fmt.Sprintf(format, args...)))
	return strings.TrimSpace(string(text))
}

func bytesSize[N int64 | uint64](n N) string { return units.BytesSize(float64(n)) }

func (m machine) checkHost() []finding {
	return []finding{
		m.checkUring(), m.checkOpenFiles(), m.checkLockedMemory(), m.checkQuota(),
		m.checkMemory(), m.checkPriority(), m.checkHugePages(), m.checkGovernor(),
	}
}

func (m machine) checkUring() finding {
	const c check = "io_uring"
	if m.uringDenied == nil {
		return c.ok("available")
	}
	remedy := "The broker falls back to epoll, which takes more CPU.\n"
	if disabled := m.read("proc/sys/kernel/io_uring_disabled"); disabled != "" && disabled != "0" {
		remedy += "Run: sysctl kernel.io_uring_disabled=0"
	} else {
		remedy += "Use Linux 6.1 or later, and a seccomp profile that allows the io_uring calls."
	}
	return c.ok("%v", m.uringDenied).but(warn, remedy)
}

func (m machine) checkOpenFiles() finding {
	f := check("open files").ok("up to %d", m.files)
	if m.files < ampleFiles {
		return f.but(warn, fmt.Sprintf("This limits connections and open segments.\nRaise the hard limit to %d: ulimit -n, or LimitNOFILE= under systemd.", ampleFiles))
	}
	return f
}

func (m machine) checkLockedMemory() finding {
	const c check = "locked memory"
	if m.locked == unix.RLIM_INFINITY {
		return c.ok("unlimited")
	}
	f := c.ok("up to %s", bytesSize(m.locked))
	if need := uint64(len(m.plan.CPUs)) * lockedForEachRing; m.locked < need {
		return f.but(warn, fmt.Sprintf("Recent kernels count each shard's ring against it.\nRaise it to %s: ulimit -l, or LimitMEMLOCK= under systemd.", bytesSize(need)))
	}
	return f
}

func (m machine) checkQuota() finding {
	const c check = "CPU quota"
	t, err := host.ReadThrottling(m.root)
	const remedy = "A throttled shard stops for the rest of the period, up to 100 ms by default.\n" +
		"Give the broker whole CPUs (docker --cpuset-cpus, AllowedCPUs=) instead of a quota."
	switch {
	case err != nil:
		return c.ok("unknown: %v", err).but(note, "Look at cpu.max in the broker's cgroup.")
	case t.Quota == 0:
		return c.ok("none; shards on CPUs %s", host.FormatCPUList(m.plan.CPUs))
	case t.Throttled > 0:
		return c.ok("%d of %d CPUs; throttled in %d of %d periods", t.Quota, len(m.affinity), t.Throttled, t.Periods).but(warn, remedy)
	case t.Quota < int64(len(m.affinity)):
		return c.ok("%d of %d CPUs; never throttled", t.Quota, len(m.affinity)).but(note, remedy)
	}
	return c.ok("%d CPUs; never throttled", t.Quota)
}

func (m machine) checkMemory() finding {
	each := m.plan.Memory / int64(len(m.plan.CPUs))
	f := check("memory").ok("%s; by default %s for each shard", bytesSize(m.memory), bytesSize(each))
	if each < ampleShardMemory {
		return f.but(warn, fmt.Sprintf("Below %s a shard has a short journal and a small cache.\nAdd memory, raise --memory or use fewer --shards.", bytesSize(int64(ampleShardMemory))))
	}
	return f
}

func (m machine) checkPriority() finding {
	f := check("priority").ok("shards run at nice %d", m.nice)
	if m.nice >= 0 {
		return f.but(warn, "A busy neighbour on a shard's CPU delays about 1% of flushes by 4 ms. Allow nice -10:\n"+
			"CAP_SYS_NICE (docker --cap-add SYS_NICE), ulimit -e 30, or LimitNICE=-10 under systemd.")
	}
	return f
}

func (m machine) checkHugePages() finding {
	const c check = "huge pages"
	const setting = "/sys/kernel/mm/transparent_hugepage/enabled"
	_, rest, found := strings.Cut(m.read(setting), "[")
	mode, _, _ := strings.Cut(rest, "]")
	switch {
	case !found:
		return c.ok("not offered").but(note, "Large writes take less CPU on a kernel with transparent huge pages.")
	case mode == "never":
		return c.ok("never").but(warn, "Large writes take more CPU without them.\nRun: echo madvise > "+setting)
	}
	return c.ok("%s", mode)
}

func (m machine) checkGovernor() finding {
	const c check = "CPU governor"
	var slow []int
	var governors []string
	for _, cpu := range m.plan.CPUs {
		governor := m.read("sys/devices/system/cpu/cpu%d/cpufreq/scaling_governor", cpu)
		if governor != "" && !slices.Contains(governors, governor) {
			governors = append(governors, governor)
		}
		if governor != "" && governor != "performance" {
			slow = append(slow, cpu)
		}
	}
	if len(governors) == 0 {
		return c.ok("none; the firmware or hypervisor sets the frequency")
	}
	f := c.ok("%s", strings.Join(governors, ", "))
	if len(slow) > 0 {
		return f.but(warn, "A shard that wakes on a slowed CPU answers late.\nRun: cpupower -c "+host.FormatCPUList(slow)+" frequency-set -g performance")
	}
	return f
}
