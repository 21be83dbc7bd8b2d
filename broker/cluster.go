package broker

import (
	"errors"
	"net"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"pandad/cluster"
	"pandad/net/admin/status"
)

var errNotServing = errors.New("the broker is starting or stopping; its log says what it waits for")

// Cluster describes all brokers and partitions, as far as this broker knows them.
func (b *Broker) Cluster() (status.Cluster, error) {
	if !b.ready.Load() {
		return status.Cluster{}, errNotServing
	}
	answer := make(chan cluster.Map, 1)
	b.gateway.Post(0, func() { answer <- b.assembly.nodes[0].Map() })
	select {
	case m := <-answer:
		described := describeCluster(m)
		var volume unix.Statfs_t
		err := unix.Statfs(b.info.DataDir, &volume)
		described.FreeDisk = int64(volume.Bavail) * volume.Bsize
		return described, err
	case <-time.After(answerPatience):
		return status.Cluster{}, errors.New("the first shard is too busy to answer")
	}
}

func describeCluster(m cluster.Map) status.Cluster {
	h := m.Health()
	described := status.Cluster{
		ID: m.ClusterID(), Self: m.Self().ID, Controller: m.MetadataLeader(), Partitions: m.Partitions,
		Leaderless: h.Leaderless, UnderReplicated: h.UnderReplicated, Reassigning: h.Reassigning, SingleRack: h.SingleRack,
	}
	for _, b := range m.Brokers() {
		described.Brokers = append(described.Brokers, status.Member{
			ID: b.ID, Address: net.JoinHostPort(b.Host, strconv.Itoa(int(b.Port))), PeerAddress: b.PeerAddress, Rack: b.Rack,
			Alive: m.Alive(b.ID), Draining: b.Draining, Replicas: h.Replicas[b.ID], Leaders: h.Leaders[b.ID],
		})
	}
	return described
}

// Recover gives up on brokers that are gone for good, and on the records that only they held.
func (b *Broker) Recover(order status.Recovery) error {
	if !b.ready.Load() {
		return errNotServing
	}
	outcome := make(chan error, 1)
	b.gateway.Post(0, func() { b.assembly.Recover(order, func(err error) { outcome <- err }) })
	select {
	case err := <-outcome:
		return err
	case <-b.done:
		return errNotServing
	}
}
