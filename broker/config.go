package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/docker/go-units"

	"pandad/cluster/settings"
	"pandad/shard/host"
)

// Config says how to run a broker. The zero value is a broker on free loopback
// ports. Errors name each field by its flag in "pandad start".
type Config struct {
	DataDir        string   // default $XDG_DATA_HOME/pandad
	Host           string   // IP address or name for every listener; default 127.0.0.1
	AdvertisedAddr string   // HOST[:PORT] that clients are told; default Host and the Kafka port
	KafkaPort      int      // 0 picks a free port
	AdminPort      int      // 0 picks a free port
	Seeds          []string // HOST[:PORT] of the peer ports of the cluster's first brokers; none for a lone broker
	PeerPort       int      // default 33145
	Rack           string
	Interrupt      <-chan struct{}   // closing it ends a Start that has not returned
	CPUs           []int             // default: those that the affinity mask and cgroup quota allow
	Shards         int               // default: one per CPU; more than that share the CPUs
	Memory         int64             // bytes for all shards; default half of what the process may use, up to 2 GiB a shard
	IO             string            // "auto" (default), "uring" or "epoll"
	Poll           bool              // shards never sleep, and touch all their memory at the start
	StallThreshold time.Duration     // a longer loop turn is logged with its stack; default 20 ms
	Insecure       bool              // allows unauthenticated listeners off loopback
	Protocol       string            // Kafka's security protocol of the Kafka port; default the safest that Security allows
	Listeners      []string          // further ones, each NAME=PROTOCOL://HOST:PORT[/ADVERTISED]
	Properties     map[string]string // by Kafka's broker property names
	Log            io.Writer         // default os.Stderr
	Registry       Registry
	Security
}

// DefaultStallThreshold is the length of a loop turn that counts as a stall.
const DefaultStallThreshold = 20 * time.Millisecond

const (
	maxShards             = 256
	minShardMemory        = 16 << 20
	maxDefaultShardMemory = 2 << 30
)

// resolved is a valid Config with its defaults filled in.
type resolved struct {
	dataDir        string // absolute
	cpus           []int  // one per shard
	memory         int64  // for all shards
	io             string // "auto", "uring" or "epoll"
	poll           bool
	stallThreshold time.Duration
	settings       settings.Broker
	registry       Registry
	security       Security
	insecure       bool
	host           string
	endpoint
	further           []endpoint
	adminPort         int
	seeds             []string
	peerPort          int
	peerAddress, rack string
	log               io.Writer
}

// machine is what the process may use.
type machine struct {
	affinity []int
	cpus     []int // affinity, cut to the quota
	memory   int64
}

func (c Config) resolve() (resolved, error) {
	affinity, affinityErr := host.Affinity()
	cpus, cpusErr := host.CPUs()
	memory, memoryErr := host.Memory()
	if err := cmp.Or(affinityErr, cpusErr, memoryErr); err != nil {
		return resolved{}, err
	}
	return c.resolveOn(machine{affinity, cpus, memory})
}

func (c Config) resolveOn(m machine) (resolved, error) {
	r := resolved{io: cmp.Or(c.IO, "auto"), settings: settings.Default(), registry: c.Registry, log: c.Log}
	if r.log == nil {
		r.log = os.Stderr
	}
	if r.io == "io_uring" { // as the start prints it
		r.io = "uring"
	}
	if !slices.Contains([]string{"auto", "uring", "epoll"}, r.io) {
		return r, fmt.Errorf("--io %q is not a back end; use auto, uring or epoll", c.IO)
	}
	if r.poll, r.stallThreshold = c.Poll, cmp.Or(c.StallThreshold, DefaultStallThreshold); r.stallThreshold < time.Millisecond {
		return r, fmt.Errorf("--stall-threshold %v is too short; use 1ms or more", c.StallThreshold)
	}
	for _, name := range slices.Sorted(maps.Keys(c.Properties)) {
		if err := r.settings.Set(name, c.Properties[name]); err != nil {
			return r, err
		}
	}
	err := cmp.Or(r.settings.Check(), r.setDataDir(c), r.setShards(c, m), r.setSecurity(c), r.setListeners(c), r.setPeers(c))
	return r, err
}

func (r *resolved) setDataDir(c Config) error {
	dir := c.DataDir
	if dir == "" {
		// The XDG specification has a relative path ignored.
		dir = "~/.local/share/pandad"
		if base := os.Getenv("XDG_DATA_HOME"); filepath.IsAbs(base) {
			dir = filepath.Join(base, "pandad")
		}
	}
	// No shell expands the tilde in a file or in --data-dir=~/x.
	if dir == "~" || strings.HasPrefix(dir, "~/") {
		home, err := os.UserHomeDir()
		if err != nil {
			return fmt.Errorf("cannot place the data directory %s: %w; pass an absolute --data-dir", dir, err)
		}
		dir = filepath.Join(home, dir[1:])
	}
	var err error
	if r.dataDir, err = filepath.Abs(dir); err != nil {
		return fmt.Errorf("cannot place the data directory %q: %w; pass an absolute --data-dir", dir, err)
	}
	return nil
}

func (r *resolved) setShards(c Config, m machine) error {
	cpus := c.CPUs
	for _, cpu := range cpus {
		if !slices.Contains(m.affinity, cpu) {
			return fmt.Errorf("this process may not run on CPU %d; choose --cpus from %s", cpu, host.FormatCPUList(m.affinity))
		}
	}
	if len(cpus) == 0 {
		cpus = m.cpus
	}
	if c.Shards < 0 || c.Shards > maxShards {
		return fmt.Errorf("--shards %d is out of range; use 1 to %d", c.Shards, maxShards)
	}
	if c.Memory > m.memory {
		return fmt.Errorf("--memory %s is more than the %s that RAM and the cgroup limit allow; lower it", byteSize(c.Memory), byteSize(m.memory))
	}

	memory := cmp.Or(c.Memory, m.memory/2)
	shards := cmp.Or(c.Shards, min(len(cpus), maxShards))
	if c.Shards == 0 && len(c.CPUs) == 0 {
		shards = int(max(1, min(int64(shards), memory/minShardMemory)))
	}
	if need := int64(shards) * minShardMemory; memory < need {
		remedy := "raise --memory to " + byteSize(need)
		if shards > 1 {
			remedy += fmt.Sprintf(" or use fewer --shards than %d", shards)
		}
		return fmt.Errorf("a memory budget of %s is too small, as each shard needs %s; %s", byteSize(memory), byteSize(minShardMemory), remedy)
	}
	r.memory = cmp.Or(c.Memory, min(memory, int64(shards)*maxDefaultShardMemory))
	for shard := range shards {
		r.cpus = append(r.cpus, cpus[shard%len(cpus)])
	}
	if c.Poll && len(slices.Compact(slices.Sorted(slices.Values(r.cpus)))) < shards {
		return errors.New("--poll needs a CPU of its own for each shard; use fewer --shards or more --cpus")
	}
	return nil
}

func byteSize(bytes int64) string { return units.BytesSize(float64(bytes)) }
