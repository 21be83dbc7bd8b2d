package machine

import (
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/procfs"
	"golang.org/x/sys/unix"

	"pandad/bench/report"
)

// Describe lists what it can find out of the hardware and of the file system at an absolute path.
func Describe(dir string) (facts []report.Fact) {
	add := func(name, value string) { facts = append(facts, report.Fact{Name: name, Value: value}) }
	proc, err := procfs.NewDefaultFS()
	if err != nil {
		return nil
	}
	if cpus, err := proc.CPUInfo(); err == nil && len(cpus) > 0 {
		kind := "CPUs"
		if slices.Contains(cpus[0].Flags, "hypervisor") {
			kind = "virtual CPUs"
		}
		add("Processor", fmt.Sprintf("%s, %d %s", cpus[0].ModelName, len(cpus), kind))
	}
	if memory, err := proc.Meminfo(); err == nil && memory.MemTotalBytes != nil {
		add("Memory", report.Quantity(float64(*memory.MemTotalBytes), "B"))
	}
	var name unix.Utsname
	if unix.Uname(&name) == nil {
		add("Kernel", "Linux "+unix.ByteSliceToString(name.Release[:]))
	}
	mounts, _ := procfs.GetMounts() // leaves the line out
	for _, mount := range slices.Backward(mounts) {
		if strings.HasPrefix(dir+"/", strings.TrimSuffix(mount.MountPoint, "/")+"/") {
			add("File system", mount.FSType+" on "+mount.Source)
			break
		}
	}
	return facts
}
