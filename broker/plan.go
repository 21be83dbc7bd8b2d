package broker

import (
	"fmt"
	"net"
	"net/netip"
	"strconv"

	"go.uber.org/zap"
	"golang.org/x/sys/unix"

	"pandad/reactor"
	"pandad/reactor/epoll"
	"pandad/reactor/linux"
	"pandad/reactor/uring"
	"pandad/shard"
	"pandad/storage"
)

// backend is the chosen way of doing IO.
type backend struct {
	name     string
	directIO bool
	open     func() (reactor.Backend, error)
}

func chooseBackend(r *resolved, lock *dirLock, log *zap.Logger) (backend, error) {
	direct, err := linux.SupportsDirectIO(r.dataDir)
	if err != nil {
		return backend{}, fmt.Errorf("cannot use the data directory %q: %w; choose another --data-dir", r.dataDir, err)
	}
	if !direct {
		log.Info("using buffered IO, with the same flushes, because the file system refuses direct IO")
	}
	if r.io != "epoll" {
		denied := uring.Probe()
		if denied == nil {
			return backend{"io_uring", direct, func() (reactor.Backend, error) { return openUring(r.dataDir, lock) }}, nil
		}
		if r.io == "uring" {
			return backend{}, fmt.Errorf("--io uring: %w; use --io auto or --io epoll", denied)
		}
		log.Info("using epoll, because io_uring is not available", zap.String("reason", denied.Error()))
	}
	return backend{"epoll", direct, func() (reactor.Backend, error) { return epoll.New(r.dataDir) }}, nil
}

func openUring(dataDir string, lock *dirLock) (reactor.Backend, error) {
	ring, err := uring.New(dataDir)
	if err != nil {
		return nil, err
	}
	if err := ring.Hold(lock.fd()); err != nil {
		ring.Close()
		return nil, fmt.Errorf("register the data directory's lock with io_uring: %w", err)
	}
	return ring, nil
}

// plan divides the process's memory, disk and file descriptors among the shards.
func (r *resolved) plan(bound *listeners, g *guards) (Plan, error) {
	var volume unix.Statfs_t
	if err := unix.Statfs(r.dataDir, &volume); err != nil {
		return Plan{}, fmt.Errorf("cannot use the data directory %q: %w; choose another --data-dir", r.dataDir, err)
	}
	var limit unix.Rlimit
	if err := unix.Getrlimit(unix.RLIMIT_NOFILE, &limit); err != nil {
		return Plan{}, fmt.Errorf("cannot read the limit on open files: %w", err)
	}
	// A quarter of the descriptors is for idle segments and a quarter for journals and files in use.
	shards, files := len(r.cpus), int(min(limit.Cur, 1<<20))
	memory, disk := int(r.memory)/shards, int(volume.Bavail)*int(volume.Bsize)/shards
	r.settings.DataDir, r.settings.DiskBytes = r.dataDir, int64(volume.Blocks*uint64(volume.Bsize))
	plan := Plan{
		Settings: r.settings, Tuning: storage.DefaultTuning(memory, disk, max(1, files/4/shards)),
		Memory: memory, QueueLength: shard.QueueLength, Connections: min(max(files/2, files*3/4-128*shards), shards*r.connectionsIn(memory)),
		Seeds: r.seeds, Rack: r.rack, PeerAddress: r.peerAddress, PeerListener: reactor.FD(bound.peerFD), PeerTLS: g.forPeers(r),
		Insecure: r.insecure, Published: g.image.Store,
	}
	for _, b := range bound.kafka {
		l := Listener{FD: reactor.FD(b.fd), Name: b.name, Host: b.advertisedHost, Port: int32(b.advertisedPort)}
		g.secure(&l, r, b.protocol)
		plan.Listeners = append(plan.Listeners, l)
	}
	return plan, nil
}

// connectionsIn returns how many idle connections fit half of a shard's memory.
func (r *resolved) connectionsIn(memory int) int {
	const fewest, plainBytes, tlsBytes = 1024, 8 << 10, 24 << 10
	if r.hasTLS() {
		return max(fewest, memory/2/tlsBytes)
	}
	return max(fewest, memory/2/plainBytes)
}

func (r *resolved) info(bound *listeners, chosen backend) Info {
	info := Info{
		DataDir: r.dataDir, PeerAddr: r.peerAddress, AdminAddr: bound.admin.Addr().String(), AdminTLS: r.hasTLS(),
		CPUs: r.cpus, Backend: chosen.name, DirectIO: chosen.directIO, Memory: r.memory,
	}
	for _, b := range bound.kafka {
		info.Listeners = append(info.Listeners, ListenerInfo{
			Name: b.name, Protocol: string(b.protocol), Addr: netip.AddrPortFrom(b.bindIP, uint16(b.kafkaPort)).String(),
			AdvertisedAddr: net.JoinHostPort(b.advertisedHost, strconv.Itoa(b.advertisedPort)),
		})
	}
	info.KafkaAddr, info.AdvertisedAddr = info.Listeners[0].Addr, info.Listeners[0].AdvertisedAddr
	return info
}
