package simulation

import (
	"slices"
	"time"
)

// groupHistory is the checker's knowledge of groups. Each group's offsets have one committer, who counts upwards.
type groupHistory struct {
	lastOffset int64
	offsets    map[groupPartition]*offsetHistory
	// plans has the assignment that each classic generation was seen to have, and holders each member's partitions.
	plans   map[int32]string
	holders []*holder
}

type groupPartition struct {
	group string
	*partition
}

type offsetHistory struct {
	sent []int64
	// vouched is the highest offset that was acknowledged or fetched.
	vouched int64
	// abandoned has those whose request got no reply from a broker that may yet read it, after later ones.
	abandoned []int64
}

// holder is a member of the consumer group.
type holder struct {
	name  string
	owned []*partition
	// safeUntil is the earliest time at which its session may end.
	safeUntil time.Duration
}

func (h *history) offsetsOf(group string, p *partition) *offsetHistory {
	if h.offsets == nil {
		h.offsets = map[groupPartition]*offsetHistory{}
	}
	if h.offsets[groupPartition{group, p}] == nil {
		h.offsets[groupPartition{group, p}] = &offsetHistory{vouched: nowhere}
	}
	return h.offsets[groupPartition{group, p}]
}

// newOffset returns one to commit, which no other partition is ever sent.
func (h *history) newOffset(group string, p *partition) int64 {
	h.lastOffset++
	known := h.offsetsOf(group, p)
	known.sent = append(known.sent, h.lastOffset)
	return h.lastOffset
}

// offsetShown checks an acknowledgement or a fetch. floor is what had been vouched for when the request was sent.
func (h *history) offsetShown(group string, p *partition, floor, offset int64) {
	switch known := h.offsetsOf(group, p); {
	case offset != nowhere && !slices.Contains(known.sent, offset):
		h.failf("%s has offset %d for %s, which was never committed there", group, offset, p)
	case offset < floor && !slices.Contains(known.abandoned, offset):
		h.failf("a committed offset was lost: %s has %d for %s, but had %d", group, offset, p, floor)
	default:
		known.vouched = max(known.vouched, offset)
	}
}

// synced checks a classic member's assignment, which names the leader's plan.
func (h *history) synced(generation int32, plan string) {
	if h.plans == nil {
		h.plans = map[int32]string{}
	}
	if earlier, seen := h.plans[generation]; seen && earlier != plan {
		h.failf("an assignment was lost: generation %d had %q and has %q", generation, earlier, plan)
	}
	h.plans[generation] = plan
}

// given checks that nobody else has the partitions that m was just given.
func (h *history) given(m *holder, owned []*partition, now time.Duration) {
	m.owned = owned
	for _, other := range h.holders {
		for _, p := range owned {
			if other != m && now < min(m.safeUntil, other.safeUntil) && slices.Contains(other.owned, p) {
				h.failf("%s has two owners: %s and %s", p, other.name, m.name)
			}
		}
	}
}
