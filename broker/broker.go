// Package broker puts a broker together. Start is what the command line, tests and embedding programs call;
// it runs on ordinary goroutines. An Assembly is the part that runs on shards, under any back end.
package broker

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"strconv"
	"sync/atomic"

	"golang.org/x/sys/unix"

	"pandad/net/admin"
	"pandad/reactor"
	"pandad/shard"
	"pandad/shard/stall"
	"pandad/storage"
)

// Info describes a running broker.
type Info struct {
	DataDir                              string
	KafkaAddr, AdvertisedAddr, AdminAddr string
	AdminTLS                             bool
	// Listeners starts with the one at KafkaAddr, which has no name.
	Listeners []ListenerInfo
	// RegistryAddr is empty if there is none. It has TLS if the admin port does.
	RegistryAddr string
	// PeerAddr is empty for a broker without seeds.
	PeerAddr string
	NodeID   int32
	// CPUs has one element for each shard.
	CPUs []int
	// Backend is "io_uring" or "epoll".
	Backend  string
	DirectIO bool
	Memory   int64
}

// ListenerInfo describes a port for Kafka clients.
type ListenerInfo struct{ Name, Protocol, Addr, AdvertisedAddr string }

// Broker is a running broker.
type Broker struct {
	info     Info
	assembly *Assembly
	gateway  *shard.Gateway
	// ready ends when a stop begins, and reachable when the shards have stopped.
	ready, reachable atomic.Bool
	looks            looks
	guards           guards
	// cause is why the broker stopped by itself. It is set before done is closed.
	cause error
	done  chan struct{}
	// cleanups undo the start, last first.
	cleanups []func()
}

// ErrInterrupted ends a Start whose Interrupt was closed.
var ErrInterrupted = errors.New("stopped before it was ready")

// Start starts a broker, and returns once it has recovered its data and serves clients.
func Start(config Config) (*Broker, error) {
	r, err := config.resolve()
	if err != nil {
		return nil, err
	}
	b := &Broker{done: make(chan struct{})}
	serving := make(chan struct{})
	threads, err := b.prepare(&r, serving)
	if err != nil {
		b.cleanUp()
		return nil, err
	}
	go func() {
		threads.Run()
		b.reachable.Store(false)
		b.ready.Store(false)
		b.cleanUp()
		close(b.done)
	}()
	select {
	case <-serving:
		return b, nil
	case <-config.Interrupt:
		b.gateway.Post(0, b.assembly.Drain)
		<-b.done
	case <-b.done:
	}
	return nil, cmp.Or(b.cause, ErrInterrupted)
}

func (b *Broker) prepare(r *resolved, serving chan<- struct{}) (*shard.Threads, error) {
	if err := b.guards.open(r, shard.NewLogger(r.log), b.onStop); err != nil {
		return nil, err
	}
	lock, err := lockDataDir(r.dataDir)
	if err != nil {
		return nil, err
	}
	b.onStop(lock.unlock)
	if err := r.keepGuarded(); err != nil {
		return nil, err
	}
	bound, err := r.listen()
	if err != nil {
		return nil, err
	}
	b.onStop(bound.closeShardSockets)
	source := admin.Source{Ready: b.ready.Load, Status: b.Status, Cluster: b.Cluster, Recover: b.Recover}
	b.guards.secureAdmin(&source, r)
	adminServer := admin.Start(bound.admin, source)
	b.onStop(func() { _ = adminServer.Close() })

	backend, err := chooseBackend(r, lock, shard.NewLogger(r.log))
	if err != nil {
		return nil, err
	}
	b.info = r.info(&bound, backend)
	plan, err := r.plan(&bound, &b.guards)
	if err != nil {
		return nil, err
	}
	if plan.Registry, err = b.startRegistry(r, plan.PeerTLS); err != nil {
		return nil, err
	}
	plan.Ready = func() {
		b.info.NodeID = b.assembly.NodeID()
		b.reachable.Store(true)
		b.ready.Store(true)
		close(serving)
	}
	plan.Stopped = func(cause error) { b.cause = explain(cause, r.dataDir, len(r.seeds) > 0) }

	threads, err := shard.StartThreads(r.cpus, backend.open)
	if err != nil {
		return nil, fmt.Errorf("cannot start the shards: %w; try fewer --shards, other --cpus or --io epoll", err)
	}
	b.assembly = Assemble(plan, threads.Reactors)
	b.onStop(b.closeSockets)
	b.onStop(threads.Close)
	if b.gateway, err = shard.NewGateway(b.assembly.Shards, r.log, b.guards.audit); err != nil {
		return nil, err
	}
	b.onStop(b.gateway.Close)

	var loops []stall.Loop
	for _, s := range b.assembly.Shards {
		s.Observe(strconv.Itoa(s.ID), r.stallThreshold)
		loops = append(loops, s.Reactor)
		if r.poll {
			s.NeverSleep()
			s.Memory.Pool.Prefault()
		}
	}
	b.onStop(stall.Watch(loops, r.stallThreshold, shard.NewLogger(r.log)))
	return threads, nil
}

func (b *Broker) onStop(cleanup func()) { b.cleanups = append(b.cleanups, cleanup) }

func (b *Broker) cleanUp() {
	for _, cleanup := range slices.Backward(b.cleanups) {
		cleanup()
	}
}

func (b *Broker) closeSockets() {
	closeSocket := func(fd reactor.FD) { _ = unix.Close(int(fd)) }
	if b.assembly.doorman != nil {
		b.assembly.doorman.CloseSockets(closeSocket)
	}
	for _, server := range b.assembly.servers {
		server.CloseSockets(closeSocket)
	}
	for _, server := range b.assembly.peers {
		server.CloseSockets(closeSocket)
	}
}

// explain adds the data directory, to which the cause's paths are relative, and a remedy where the cause has none.
func explain(cause error, dataDir string, clustered bool) error {
	var remedy string
	_, damaged := errors.AsType[*storage.Damage](cause)
	_, failed := errors.AsType[*fs.PathError](cause)
	switch {
	case cause == nil:
		return nil
	case damaged && clustered:
		remedy = "; if the other brokers are healthy, empty the directory and start again: it will copy its replicas from them"
	case damaged:
		remedy = "; nothing was cut, so restore the directory from a backup or choose another --data-dir"
	case errors.Is(cause, unix.ENOSPC):
		remedy = "; free some disk space and start again"
	case failed:
		remedy = "; check the disk and start again: all acknowledged data was flushed"
	}
	return fmt.Errorf("data directory %q: %w%s", dataDir, cause, remedy)
}

// Info describes the broker.
func (b *Broker) Info() Info { return b.info }

// Done is closed when the broker has stopped, also by itself after a failed write.
func (b *Broker) Done() <-chan struct{} { return b.done }

// Stop answers the requests in progress, flushes, and frees everything. It returns the cause if the broker had failed.
func (b *Broker) Stop() error {
	if b.ready.Swap(false) {
		b.gateway.Post(0, b.assembly.Drain)
	}
	<-b.done
	return b.cause
}
