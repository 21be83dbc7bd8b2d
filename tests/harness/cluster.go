package harness

import (
	"slices"
	"testing"
)

// Cluster is several brokers on loopback. Each keeps its Kafka and peer ports over restarts.
type Cluster struct {
	Brokers []*Broker // in the order of starting, which need not be that of their ids

	t     testing.TB
	seeds []string
}

// StartCluster returns a ready cluster of n like brokers. Leave DataDir and the ports in opts unset.
func StartCluster(t testing.TB, n int, opts Options) *Cluster {
	t.Helper()
	return StartClusterOf(t, slices.Repeat([]Options{opts}, n)...)
}

// StartClusterOf returns a ready cluster with a seed for each of the options.
func StartClusterOf(t testing.TB, each ...Options) *Cluster {
	t.Helper()
	PandadOnly(t)
	c := &Cluster{t: t}
	for _, opts := range each {
		c.admit(&Broker{Options: opts, t: t})
	}
	c.found()
	return c
}

// Grow restarts a lone broker as the first seed of a cluster, with a new seed for each of the options.
func (b *Broker) Grow(each ...Options) *Cluster {
	b.t.Helper()
	b.Stop()
	c := &Cluster{t: b.t}
	c.admit(b)
	for _, opts := range each {
		c.admit(&Broker{Options: opts, t: b.t})
	}
	c.found()
	return c
}

func (c *Cluster) admit(b *Broker) {
	c.t.Helper()
	if b.Port == 0 {
		b.Port = ReservePorts(c.t, 1)
	}
	if b.PeerPort == 0 {
		b.PeerPort = ReservePorts(c.t, 1)
	}
	b.Seeds = c.seeds
	c.Brokers = append(c.Brokers, b)
}

func (c *Cluster) found() {
	c.t.Helper()
	for _, b := range c.Brokers {
		c.seeds = append(c.seeds, b.PeerAddr())
	}
	for _, b := range c.Brokers {
		b.Seeds = c.seeds
	}
	StartTogether(c.Brokers...)
}

// Add joins a new broker, which is no seed, and returns it ready.
func (c *Cluster) Add(opts Options) *Broker {
	c.t.Helper()
	b := &Broker{Options: opts, t: c.t}
	c.admit(b)
	b.Start()
	return b
}

// StartTogether starts stopped brokers, of which one alone might wait for a majority.
func StartTogether(brokers ...*Broker) {
	for _, b := range brokers {
		b.Launch()
	}
	for _, b := range brokers {
		b.AwaitReady()
	}
}

// Addrs returns every broker's Kafka address.
func (c *Cluster) Addrs() []string {
	var addrs []string
	for _, b := range c.Brokers {
		addrs = append(addrs, b.Addr)
	}
	return addrs
}

// Broker returns the broker with an id.
func (c *Cluster) Broker(id int32) *Broker {
	c.t.Helper()
	i := slices.IndexFunc(c.Brokers, func(b *Broker) bool { return b.ID == id })
	if i < 0 {
		c.t.Fatalf("no broker has the id %d", id)
	}
	return c.Brokers[i]
}

// PeerAddr returns where the other brokers of its cluster reach b.
func (b *Broker) PeerAddr() string { return loopback(b.PeerPort) }
