package partition

import (
	"pandad/reactor/meter"
	"pandad/storage"
)

// Traffic is what a host's partitions have taken and given.
type Traffic struct {
	// Produced and Fetched count bytes since the start.
	Produced, Fetched int64
	// Busiest and Total are of the last second.
	Busiest []meter.Source[storage.Key]
	Total   meter.Rate
}

// Traffic returns a copy of the host's counters.
func (h *Host) Traffic() Traffic {
	busiest, total := h.traffic.Busiest(h.shard.Now())
	t := Traffic{Produced: h.produced, Fetched: h.fetched, Total: total}
	for _, ranked := range busiest {
		t.Busiest = append(t.Busiest, meter.Source[storage.Key]{Owner: ranked.Item.Owner.log.Key(), Rate: ranked.Item.Rate})
	}
	return t
}

func (p *Partition) count(total *int64, bytes int) {
	*total += int64(bytes)
	p.host.traffic.Add(p.host.shard.Now(), p, &p.usage, bytes)
}

// CountFetched counts bytes that Fetch gave. Its caller does so, because a waiting fetch reads the same bytes again.
func (p *Partition) CountFetched(bytes int) { p.count(&p.host.fetched, bytes) }
