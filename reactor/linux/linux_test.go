package linux_test

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"sync"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/backendtest"
	"pandad/reactor/linux"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func newHost(t *testing.T, root string) *linux.Host {
	host := must(linux.NewHost(root))
	t.Cleanup(host.Close)
	return host
}

func TestSupportsDirectIO(t *testing.T) {
	for name, mount := range map[string][]string{
		"buffered only": {"ramfs"},
		"roomy":         {"tmpfs"},
		"no blocks":     {"tmpfs", "size", "4k"},
		"no inodes":     {"tmpfs", "nr_inodes", "2"},
	} {
		t.Run(name, func(t *testing.T) {
			dir := backendtest.Mount(t, mount[0], mount[1:]...)
			path := filepath.Join(dir, "file")
			if err := os.WriteFile(path, make([]byte, 4096), 0o600); err != nil {
				t.Fatal(err)
			}
			file, err := os.OpenFile(path, os.O_RDWR|unix.O_DIRECT, 0)
			want := err == nil
			if want {
				defer file.Close()
			}
			if got, err := linux.SupportsDirectIO(dir); got != want || err != nil {
				t.Errorf("got %v, %v; want %v", got, err, want)
			}
			if entries := must(os.ReadDir(dir)); len(entries) != 1 {
				t.Errorf("the directory holds %v", entries)
			}
		})
	}
	if _, err := linux.SupportsDirectIO(t.TempDir() + "/missing"); !errors.Is(err, unix.ENOENT) {
		t.Errorf("got %v for a missing directory", err)
	}
}

func threadCPUs() (cpus unix.CPUSet) {
	err := unix.SchedGetaffinity(0, &cpus)
	return must(cpus, err)
}

func TestPinThread(t *testing.T) {
	if want, got := backendtest.Pin(t, "a-name-that-is-too-long"), threadCPUs(); got != want {
		t.Errorf("the thread may run on %x, want %x", got, want)
	}
	want := "a-name-that-is-\n"
	if unix.Gettid() == unix.Getpid() {
		want = filepath.Base(os.Args[0]) + "\n"
	}
	if got := string(must(os.ReadFile("/proc/thread-self/comm"))); got != want {
		t.Errorf("the thread is named %q, want %q", got, want)
	}
	for _, cpu := range []int{-1, 1 << 20} {
		if err := linux.PinThread(cpu, "nowhere"); !errors.Is(err, unix.EINVAL) {
			t.Errorf("CPU %d: got %v, want EINVAL", cpu, err)
		}
	}
}

func TestNewThreadsDoNotInheritAPin(t *testing.T) {
	want := threadCPUs()
	backendtest.Pin(t, "pinned")

	// Each goroutine holds a thread until all have one, so the runtime has to start most of them.
	masks := make([]unix.CPUSet, 40)
	var holding, finished sync.WaitGroup
	holding.Add(len(masks))
	for i := range masks {
		finished.Go(func() {
			runtime.LockOSThread()
			defer runtime.UnlockOSThread()
			masks[i] = threadCPUs()
			holding.Done()
			holding.Wait()
		})
	}
	finished.Wait()
	for _, got := range masks {
		if got != want {
			t.Fatalf("a thread may run on %x, want %x", got, want)
		}
	}
}

func TestWorkersStartOnDemandUpToABound(t *testing.T) {
	host := newHost(t, t.TempDir())
	run := func(count int) (workers int) {
		for range count {
			host.Offload(&reactor.Op{Kind: reactor.FreeSpace})
		}
		for done := []*reactor.Op(nil); len(done) < count; runtime.Gosched() {
			done = host.Collect(done)
		}
		return host.StartedWorkers()
	}
	if got := [...]int{run(0), run(1), run(1), run(500)}; got != [...]int{0, 1, 1, linux.MaxWorkers} {
		t.Fatalf("workers after 0, 1, 1 and 500 operations: %v", got)
	}
}

func TestOnlyLargeMappingsAskForHugePages(t *testing.T) {
	if _, err := os.Stat("/sys/kernel/mm/transparent_hugepage"); err != nil {
		t.Skip("the kernel has no transparent huge pages")
	}
	host := newHost(t, t.TempDir())
	for size, want := range map[int]string{96 << 10: " nh", 128 << 10: " hg"} {
		flags := mappingFlags(uintptr(unsafe.Pointer(&host.Map(size)[0])))
		if !strings.Contains(flags, want) {
			t.Errorf("a mapping of %d bytes has flags %q, without %q", size, flags, want)
		}
	}
}

func mappingFlags(address uintptr) string {
	smaps := string(must(os.ReadFile("/proc/self/smaps")))
	for _, mapping := range regexp.MustCompile(`(?ms)^(\w+-\w+) .*?^VmFlags:(.*?)$`).FindAllStringSubmatch(smaps, -1) {
		var from, to uintptr
		must(fmt.Sscanf(mapping[1], "%x-%x", &from, &to))
		if from <= address && address < to {
			return mapping[2]
		}
	}
	return ""
}
