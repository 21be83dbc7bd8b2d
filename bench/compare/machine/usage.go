// Package machine measures and prepares the host of a comparison: CPU time,
// memory and the disk. Its calls block.
package machine

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"pandad/bench/report"
)

const kernelThreadFlag = 0x00200000 // PF_KTHREAD

// ProcessCPU is the scheduler's exact account of all threads that a process has or had.
func ProcessCPU(pid int) (time.Duration, error) {
	const schedulerClock = 2 // as clock_getcpuclockid(3) builds its result
	var now unix.Timespec
	err := unix.ClockGettime(int32(^pid<<3|schedulerClock), &now)
	return time.Duration(now.Nano()), err
}

// compilers returns the just-in-time compiler threads of JVMs; other processes have none.
func compilers(pids []int) (threads procfs.Procs) {
	for _, pid := range pids {
		some, _ := procfs.AllThreads(pid) // nor has a process that is gone
		threads = append(threads, some...)
	}
	return slices.DeleteFunc(threads, func(thread procfs.Proc) bool {
		name, _ := thread.Comm()
		return !strings.Contains(name, " Compiler")
	})
}

// ResidentMemory adds up the processes' resident sets, and their peaks.
func ResidentMemory(pids []int) (current, peak int64, err error) {
	for _, pid := range pids {
		process, err := procfs.NewProc(pid)
		if err != nil {
			return 0, 0, err
		}
		status, err := process.NewStatus()
		if err != nil {
			return 0, 0, err
		}
		current, peak = current+int64(status.VmRSS), peak+int64(status.VmHWM)
	}
	return current, peak, nil
}

// Meter measures what some processes consume together between Start and Stop, which are quick.
type Meter struct {
	pids          []int
	ownCPUs       []int
	cgroup        *Cgroup
	kernelThreads []int
	compilers     procfs.Procs
	start         sample
	// Usage is set by Stop.
	Usage report.Usage
}

type sample struct {
	at                       time.Time
	process, compilers, idle time.Duration
	kernel                   map[int]time.Duration
	written, dirty           int64
}

// NewMeter takes the CPUs that the processes have to themselves, if any, and their cgroup, if any.
func NewMeter(pids []int, ownCPUs []int, cgroup *Cgroup) (*Meter, error) {
	all, err := procfs.AllProcs()
	m := &Meter{pids: pids, ownCPUs: ownCPUs, cgroup: cgroup, compilers: compilers(pids)}
	for _, process := range all {
		if stat, err := process.Stat(); err == nil && stat.Flags&kernelThreadFlag != 0 {
			m.kernelThreads = append(m.kernelThreads, process.PID)
		}
	}
	return m, err
}

// Start opens the window.
func (m *Meter) Start() (err error) {
	const resetPeak = "5"
	m.start, err = m.sample()
	for _, pid := range m.pids {
		err = errors.Join(err, os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte(resetPeak), 0))
	}
	return err
}

// Stop closes the window.
func (m *Meter) Stop() error {
	end, err := m.sample()
	if err != nil {
		return err
	}
	m.Usage = end.since(m.start, len(m.ownCPUs))
	m.Usage.ChargedMemory = m.cgroup.charged()
	_, m.Usage.PeakMemory, err = ResidentMemory(m.pids)
	return err
}

func (s sample) since(start sample, cpus int) report.Usage {
	usage := report.Usage{
		ProcessCPU:  s.process - start.process,
		CompilerCPU: s.compilers - start.compilers,
		BusyCPU:     max(0, time.Duration(cpus)*s.at.Sub(start.at)-(s.idle-start.idle)),
		DiskBytes:   s.written - start.written, DeferredBytes: s.dirty - start.dirty,
	}
	for pid, used := range s.kernel {
		usage.KernelCPU += used - start.kernel[pid]
	}
	return usage
}

func (m *Meter) sample() (sample, error) {
	s := sample{kernel: make(map[int]time.Duration, len(m.kernelThreads))}
	for _, pid := range m.kernelThreads {
		if used, err := ProcessCPU(pid); err == nil { // idle workers exit
			s.kernel[pid] = used
		}
	}
	for _, thread := range m.compilers {
		if stat, err := thread.Stat(); err == nil { // and so do idle compilers
			s.compilers += time.Duration(stat.CPUTime() * float64(time.Second))
		}
	}
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return s, err
	}
	// A tickless kernel clocks idle time exactly; the other columns are sampled.
	stat, statErr := proc.Stat()
	s.at = time.Now()
	for _, cpu := range m.ownCPUs {
		times := stat.CPU[int64(cpu)]
		s.idle += time.Duration((times.Idle + times.Iowait) * float64(time.Second))
	}
	vmstat, vmErr := os.ReadFile("/proc/vmstat")
	s.written = counter(string(vmstat), "pgpgout") * 1024
	s.dirty = counter(string(vmstat), "nr_dirty") * int64(os.Getpagesize())
	for _, pid := range m.pids {
		used, clockErr := ProcessCPU(pid)
		s.process, err = s.process+used, errors.Join(err, clockErr)
	}
	return s, errors.Join(statErr, vmErr, err)
}

// counter finds a value among "name value" lines, or returns 0.
func counter(text, name string) int64 {
	words := append(strings.Fields(text), name, "0")
	value, _ := strconv.ParseInt(words[slices.Index(words, name)+1], 10, 64)
	return value
}
