package kafka

import (
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/net/wire"
	"pandad/partition"
)

// leaderHint returns the leader to name with an error (KIP-951), if any, and adds its address to endpoints.
// hint is what the partition knew, which may be newer than what this shard has heard.
func (c *client) leaderHint(err *kerr.Error, hint partition.Hint, t *cluster.Topic, index int32, endpoints *[]wire.Endpoint) *wire.Leader {
	if err != kerr.NotLeaderForPartition && err != kerr.FencedLeaderEpoch || t == nil {
		return nil
	}
	m := c.server.node.Map()
	if heard := m.Standing(t, index); hint.Leader < 0 || heard.Leader >= 0 && heard.Epoch > hint.Epoch {
		hint = partition.Hint{Leader: heard.Leader, Epoch: heard.Epoch}
	}
	b := m.Broker(hint.Leader)
	if b == nil || err == kerr.NotLeaderForPartition && b == m.Self() {
		return nil
	}
	at, listens := b.At(c.listener.Name)
	if !listens {
		return nil
	}
	if !slices.ContainsFunc(*endpoints, func(e wire.Endpoint) bool { return e.ID == b.ID }) {
		*endpoints = append(*endpoints, wire.Endpoint{ID: b.ID, Host: at.Host, Port: at.Port, Rack: b.Rack})
	}
	return &wire.Leader{ID: b.ID, Epoch: hint.Epoch}
}

// nearerReplica returns an in-sync follower in the client's rack (KIP-392), or -1 if the leader is as near as any.
func nearerReplica(image *cluster.Image, p *partition.Partition, rack []byte) int32 {
	inSync, _ := p.Replica().InSync()
	for i, id := range inSync {
		if b := image.Broker(id); b != nil && b.Rack == string(rack) {
			if i == 0 {
				break
			}
			return id
		}
	}
	return -1
}

func rackOf(b *cluster.Broker) *string {
	if b.Rack == "" {
		return nil
	}
	return &b.Rack
}
