package broker

import (
	"context"
	"net"
	"time"

	"go.uber.org/zap"

	"pandad/cluster"
	"pandad/net/inside"
	"pandad/net/registry"
	"pandad/net/rpc"
	"pandad/partition"
	"pandad/reactor"
	"pandad/schema/catalog"
	"pandad/shard"
)

// DefaultRegistryPort is Confluent's, and Flink's too.
const DefaultRegistryPort = 8081

// Registry says where the schema registry's API is served. The zero value serves none; topics are validated all the same.
type Registry struct {
	Serve    bool
	Port     int  // 0 picks a free port
	Optional bool // a port that is taken is only logged
}

// syncPatience bounds the wait of a produce for a schema that this broker has not heard of.
const syncPatience = 5 * time.Second

// schemas is the catalog as partitions see it.
type schemas struct{ *catalog.Catalog }

func (s schemas) Has(subject string, id int32) bool { return s.View().Has(subject, id) }

func (s schemas) Sync() error {
	ctx, cancel := context.WithTimeout(context.Background(), syncPatience)
	defer cancel()
	return s.Catalog.Sync(ctx)
}

func (s schemas) Checker(id int32) func([]byte) string {
	compiled, err := s.Compiled(id)
	return func(payload []byte) string {
		if err != nil {
			return err.Error()
		}
		if problem := compiled.Check(payload); problem != nil {
			return problem.String()
		}
		return ""
	}
}

// startRegistry opens the catalog, which reaches the shards only once they serve, and its API.
func (b *Broker) startRegistry(r *resolved, peers *rpc.TLS) (partition.Registry, error) {
	log := shard.NewLogger(r.log)
	way := &inside.Way{Own: r.peerAddress, TLS: peers, Greeting: func() []byte { return b.assembly.nodes[0].ClientGreeting() }, Adopt: b.adoptInside}
	topic := inside.NewSchemaLog(way, func() *cluster.Image {
		if !b.reachable.Load() {
			return nil
		}
		return b.guards.image.Load()
	})
	opened := catalog.Open(topic, log)
	b.onStop(topic.Close)
	b.onStop(opened.Close)
	listener, err := r.listenForRegistry(log)
	if listener != nil {
		server := registry.Start(listener, opened, b.guards.forHTTP(r))
		b.onStop(func() { _ = server.Close() })
		b.info.RegistryAddr = listener.Addr().String()
	}
	return schemas{opened}, err
}

func (b *Broker) adoptInside(fd reactor.FD) error {
	if !b.reachable.Load() {
		return errNotServing
	}
	b.gateway.Post(0, func() { b.assembly.AdoptInside(fd) })
	return nil
}

// listenForRegistry returns nil if there is to be none.
func (r *resolved) listenForRegistry(log *zap.Logger) (net.Listener, error) {
	want := r.registry
	if !want.Serve {
		return nil, nil
	}
	if err := checkPort("--registry-port", want.Port); err != nil {
		return nil, err
	}
	listen := listenTCP
	if want.Optional {
		listen = listenAtOnce
	}
	listener, err := listen(r.bindIP, want.Port, "--registry-port")
	switch {
	case err == nil:
		return listener, nil
	case want.Optional:
		log.Warn("starting without the schema registry", zap.Error(err))
		return nil, nil
	}
	return nil, err
}
