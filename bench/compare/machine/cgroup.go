package machine

import (
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/prometheus/procfs"
)

// Cgroup limits the memory of the processes in it. A nil one limits nothing.
type Cgroup struct{ dir, usageFile string }

// NewCgroup makes a group below the caller's own, whose limits so stay in force.
func NewCgroup(limit int64) (*Cgroup, error) {
	self, err := procfs.Self()
	if err != nil {
		return nil, err
	}
	groups, err := self.Cgroups()
	if err != nil {
		return nil, err
	}
	var parent, limitFile, usageFile string
	for _, group := range groups {
		if slices.Contains(group.Controllers, "memory") {
			parent, limitFile, usageFile = "memory"+group.Path, "memory.limit_in_bytes", "memory.usage_in_bytes"
			break
		}
		if group.HierarchyID == 0 {
			parent, limitFile, usageFile = group.Path, "memory.max", "memory.current"
		}
	}
	dir, err := os.MkdirTemp(filepath.Join("/sys/fs/cgroup", parent), "pandad-compare-")
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(dir, limitFile), strconv.AppendInt(nil, limit, 10), 0); err != nil {
		return nil, errors.Join(err, os.Remove(dir))
	}
	return &Cgroup{dir, usageFile}, nil
}

// Wrap returns a command line that joins the group and then becomes the given one.
func (c *Cgroup) Wrap(command []string) []string {
	if c == nil {
		return command
	}
	return append([]string{"sh", "-c", `echo $$ > "$0" && exec "$@"`, filepath.Join(c.dir, "cgroup.procs")}, command...)
}

func (c *Cgroup) charged() int64 {
	if c == nil {
		return 0
	}
	text, _ := os.ReadFile(filepath.Join(c.dir, c.usageFile)) // 0 stands for unknown
	bytes, _ := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64)
	return bytes
}

// Remove deletes the group once its processes have ended.
func (c *Cgroup) Remove() error {
	if c == nil {
		return nil
	}
	return os.Remove(c.dir)
}
