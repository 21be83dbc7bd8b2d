package cluster

import (
	"cmp"
	"maps"
	"slices"

	"github.com/twmb/franz-go/pkg/kadm"
)

// placement chooses the replicas of partitions whose replication factor changes.
type placement struct {
	racks map[int32]string // of the live brokers
	load  map[int32]int    // replicas on each broker, with the choices so far
}

func newPlacement(cluster kadm.Metadata) placement {
	p := placement{map[int32]string{}, map[int32]int{}}
	for _, b := range cluster.Brokers {
		p.racks[b.NodeID] = ""
		if b.Rack != nil {
			p.racks[b.NodeID] = *b.Rack
		}
	}
	cluster.Topics.EachPartition(func(d kadm.PartitionDetail) {
		for _, id := range d.Replicas {
			p.load[id]++
		}
	})
	return p
}

// resize returns factor replicas, or fewer if the live brokers do not suffice. It copies as little as
// it can, and keeps the order of present, whose first is the preferred leader.
func (p placement) resize(present []int32, factor int) []int32 {
	chosen := slices.Clone(present)
	for len(chosen) > factor {
		id := p.mostDispensable(chosen)
		chosen = slices.DeleteFunc(chosen, func(other int32) bool { return other == id })
		p.load[id]--
	}
	for len(chosen) < factor {
		free := slices.DeleteFunc(slices.Sorted(maps.Keys(p.racks)), func(id int32) bool { return slices.Contains(chosen, id) })
		if len(free) == 0 {
			break
		}
		id := slices.MinFunc(free, func(a, b int32) int {
			return cmp.Or(p.rackMates(a, chosen)-p.rackMates(b, chosen), p.load[a]-p.load[b])
		})
		chosen = append(chosen, id)
		p.load[id]++
	}
	return chosen
}

// mostDispensable is a replica that is down, or else the follower in the fullest rack and on the fullest broker.
func (p placement) mostDispensable(replicas []int32) int32 {
	for _, id := range slices.Backward(replicas) {
		if _, live := p.racks[id]; !live {
			return id
		}
	}
	return slices.MaxFunc(replicas[1:], func(a, b int32) int {
		return cmp.Or(p.rackMates(a, replicas)-p.rackMates(b, replicas), p.load[a]-p.load[b])
	})
}

// rackMates counts the other replicas in a broker's rack. A broker without a rack shares none.
func (p placement) rackMates(id int32, replicas []int32) (count int) {
	for _, other := range replicas {
		if other != id && p.racks[id] != "" && p.racks[other] == p.racks[id] {
			count++
		}
	}
	return count
}
