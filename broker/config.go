package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"math"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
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
	Properties     map[string]string // by Kafka's broker property names
	Log            io.Writer         // default os.Stderr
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
	dataDir           string // absolute
	cpus              []int  // one per shard
	memory            int64  // for all shards
	io                string // "auto", "uring" or "epoll"
	poll              bool
	stallThreshold    time.Duration
	settings          settings.Broker
	bindIP            netip.Addr
	kafkaPort         int
	adminPort         int
	seeds             []string
	peerPort          int
	peerAddress, rack string
	advertisedHost    string
	advertisedPort    int // 0 stands for the Kafka listener's real port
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
	r := resolved{io: cmp.Or(c.IO, "auto"), settings: settings.Default(), log: c.Log}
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
	err := cmp.Or(r.settings.Check(), r.setDataDir(c), r.setShards(c, m), r.setListeners(c), r.setAdvertised(c), r.setPeers(c))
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

func (r *resolved) setListeners(c Config) error {
	r.kafkaPort, r.adminPort = c.KafkaPort, c.AdminPort
	if err := cmp.Or(checkPort("--kafka-port", c.KafkaPort), checkPort("--admin-port", c.AdminPort)); err != nil {
		return err
	}
	if c.KafkaPort != 0 && c.KafkaPort == c.AdminPort {
		return fmt.Errorf("--kafka-port and --admin-port are both %d; give each its own port", c.KafkaPort)
	}
	var err error
	if r.bindIP, err = lookupIP(c.host()); err != nil {
		return err
	}
	if !r.bindIP.IsLoopback() && !c.Insecure {
		return fmt.Errorf("--host %s would let anyone who can reach it read and delete topics without authentication; use 127.0.0.1, or pass --insecure on a network that you trust", c.Host)
	}
	return nil
}

func checkPort(flag string, port int) error {
	if port < 0 || port > math.MaxUint16 {
		return fmt.Errorf("%s %d is out of range; use 1 to 65535, or 0 for a free port", flag, port)
	}
	return nil
}

func (c Config) host() string { return unbracket(cmp.Or(c.Host, "127.0.0.1")) }

func unbracket(name string) string {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		return name[1 : len(name)-1]
	}
	return name
}

// hostName requires a letter because resolvers read "0" and "0.0" as addresses.
var hostName = regexp.MustCompile(`^[\w.-]*[A-Za-z][\w.-]*$`)

// lookupIP prefers a name's IPv4 address, as Java and most clients do.
func lookupIP(name string) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.Unmap(), nil
	}
	if !hostName.MatchString(name) {
		return netip.Addr{}, fmt.Errorf("--host %q is not an IP address or a host name; a port goes in --kafka-port", name)
	}
	ips, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip", name)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("--host: %w; use one of this machine's IP addresses", err)
	}
	firstIPv4 := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
	return ips[max(firstIPv4, 0)].Unmap(), nil
}

// setAdvertised runs after setListeners.
func (r *resolved) setAdvertised(c Config) error {
	var err error
	switch {
	case c.AdvertisedAddr != "":
		if r.advertisedHost, r.advertisedPort, err = parseAdvertised(c.AdvertisedAddr); err != nil {
			return fmt.Errorf("--advertised-address %q %w; give the HOST or HOST:PORT at which clients reach this broker", c.AdvertisedAddr, err)
		}
	case r.bindIP.IsUnspecified():
		if r.advertisedHost, err = os.Hostname(); err != nil {
			return fmt.Errorf("no host name to advertise: %w; pass --advertised-address", err)
		}
	default:
		r.advertisedHost = c.host()
	}
	return nil
}

func parseAdvertised(address string) (name string, port int, err error) {
	name, portText, err := net.SplitHostPort(address)
	if err != nil {
		name = unbracket(address)
	} else if port, err = strconv.Atoi(portText); err != nil || port < 1 || port > math.MaxUint16 {
		return "", 0, errors.New("has no port between 1 and 65535")
	}
	ip, err := netip.ParseAddr(name)
	switch {
	case err == nil && ip.WithZone("").Unmap().IsUnspecified():
		return "", 0, errors.New("is a wildcard")
	case err != nil && (len(name) > 253 || !hostName.MatchString(name)):
		return "", 0, errors.New("names no host")
	}
	return name, port, nil
}

// DefaultPeerPort is where brokers of a cluster reach each other.
const DefaultPeerPort = 33145

// setPeers runs after setAdvertised.
func (r *resolved) setPeers(c Config) error {
	const maxRack = 255
	if r.rack = strings.TrimSpace(c.Rack); len(r.rack) > maxRack {
		return fmt.Errorf("--rack has %d bytes; use at most %d", len(r.rack), maxRack)
	}
	if r.peerPort = cmp.Or(c.PeerPort, DefaultPeerPort); len(c.Seeds) == 0 {
		return nil
	}
	if r.peerPort < 1 || r.peerPort > math.MaxUint16 || r.peerPort == c.KafkaPort || r.peerPort == c.AdminPort {
		return fmt.Errorf("--peer-port %d is out of range or in other use; give it its own port from 1 to 65535", r.peerPort)
	}
	for _, seed := range c.Seeds {
		name, port, err := parseAdvertised(strings.TrimSpace(seed))
		if err != nil {
			return fmt.Errorf("the seed %q %w; give --seeds the HOST or HOST:PORT of each broker's peer port", seed, err)
		}
		if ip, err := netip.ParseAddr(name); err == nil && !ip.IsLoopback() && r.bindIP.IsLoopback() {
			return fmt.Errorf("the seed %q could not reach a broker on loopback; pass --host with this machine's address", seed)
		}
		r.seeds = append(r.seeds, net.JoinHostPort(strings.ToLower(name), strconv.Itoa(cmp.Or(port, DefaultPeerPort))))
	}
	name := c.host()
	if r.bindIP.IsUnspecified() {
		name = r.advertisedHost
	}
	r.peerAddress = net.JoinHostPort(name, strconv.Itoa(r.peerPort))
	return nil
}
