package machine

import (
	"context"
	"errors"
	"os"
	"runtime"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"
)

// Pin moves every thread of this process to some CPUs.
func Pin(cpus []int) error {
	defer runtime.SetDefaultGOMAXPROCS()
	return eachThread(func(tid int) error { return unix.SchedSetaffinity(tid, cpuSet(cpus)) })
}

// MoveCompilers gives the compiler threads of JVMs other CPUs and, where that is permitted, another priority.
func MoveCompilers(pids, cpus []int, nice int) {
	for _, thread := range compilers(pids) {
		_ = unix.SchedSetaffinity(thread.PID, cpuSet(cpus)) // fails if the thread has ended
		_ = unix.Setpriority(unix.PRIO_PROCESS, thread.PID, nice)
	}
}

func cpuSet(cpus []int) *unix.CPUSet {
	var set unix.CPUSet
	for _, cpu := range cpus {
		set.Set(cpu)
	}
	return &set
}

// SetNice sets the priority of every thread of this process.
func SetNice(nice int) error {
	return eachThread(func(tid int) error { return unix.Setpriority(unix.PRIO_PROCESS, tid, nice) })
}

// Nice is the priority that a child process inherits.
func Nice() int {
	inverted, _ := unix.Getpriority(unix.PRIO_PROCESS, 0) // cannot fail for the caller
	return 20 - inverted
}

// eachThread goes round twice, for threads that started during the first round.
func eachThread(apply func(tid int) error) error {
	for range 2 {
		threads, err := procfs.AllThreads(os.Getpid())
		if err != nil {
			return err
		}
		for _, thread := range threads {
			if err := apply(thread.PID); err != nil && !errors.Is(err, unix.ESRCH) {
				return err
			}
		}
	}
	return nil
}

// Await polls until done says so, and reports false if patience ran out first
// or the context ended.
func Await(ctx context.Context, interval, patience time.Duration, done func() bool) bool {
	for start := time.Now(); ctx.Err() == nil && time.Since(start) < patience; {
		time.Sleep(interval)
		if done() {
			return true
		}
	}
	return false
}

// AwaitQuiet waits for the pauses to end with which a virtual machine hands
// freed memory to its host, one every two seconds. It reports whether they did.
func AwaitQuiet(ctx context.Context, patience time.Duration) bool {
	const pause, quiet = 10 * time.Millisecond, 2200 * time.Millisecond
	since, last := time.Now(), time.Now()
	return Await(ctx, time.Millisecond, patience, func() bool {
		if time.Since(last) > pause {
			since = time.Now()
		}
		last = time.Now()
		return last.Sub(since) > quiet
	})
}
