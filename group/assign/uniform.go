package assign

import (
	"cmp"
	"container/heap"
	"slices"
)

// maxPasses bounds the balancing. Only a long chain of barely overlapping subscriptions needs more than a few.
const maxPasses = 64

// Uniform evens out the members' numbers of partitions, until no partition has another subscriber with two fewer.
// Members keep what they had where they can: with one subscription for all, the fewest possible partitions move.
func Uniform(g *Group) [][]Partition {
	u := newUniform(g)
	u.place(u.keepPrevious())
	for pass := 0; pass < maxPasses && u.balance(); {
		pass++
	}
	result := make([][]Partition, len(u.seats))
	for m := range u.seats {
		result[m] = append(u.seats[m].untried, u.seats[m].tried...)
	}
	return result
}

// seat is a member's share. A pass of the balancing tries once to give each partition away.
type seat struct {
	member         int
	untried, tried []Partition
	// positions are in the heaps of takers and of givers.
	positions [2]int
}

func (s *seat) load() int { return len(s.untried) + len(s.tried) }

func lighter(a, b *seat) bool { return cmp.Or(a.load()-b.load(), a.member-b.member) < 0 }

func givesSooner(a, b *seat) bool {
	if (len(a.untried) == 0) != (len(b.untried) == 0) {
		return len(b.untried) == 0
	}
	return lighter(b, a)
}

type uniform struct {
	*Group
	subscriptions [][]int
	seats         []seat
	// takers has a heap for each subscription.
	takers []seatHeap
	givers seatHeap
}

func newUniform(g *Group) *uniform {
	u := &uniform{
		Group: g, subscriptions: g.subscriptionsByTopic(), seats: make([]seat, len(g.Members)),
		takers: slices.Repeat([]seatHeap{{before: lighter}}, len(g.Subscriptions)), givers: seatHeap{before: givesSooner, role: 1},
	}
	for m, member := range g.Members {
		u.seats[m].member = m
		u.takers[member.Subscription].Push(&u.seats[m])
		u.givers.Push(&u.seats[m])
	}
	return u
}

// keepPrevious returns which partitions of each topic have stayed where they were.
func (u *uniform) keepPrevious() (kept [][]bool) {
	for _, count := range u.Topics {
		kept = append(kept, make([]bool, count))
	}
	for m, member := range u.Members {
		for _, p := range member.Previous {
			_, subscribed := slices.BinarySearch(u.Subscriptions[member.Subscription], p.Topic)
			if subscribed && p.Index >= 0 && p.Index < u.Topics[p.Topic] && !kept[p.Topic][p.Index] {
				kept[p.Topic][p.Index] = true
				u.seats[m].untried = append(u.seats[m].untried, p)
			}
		}
	}
	for s := range u.takers {
		heap.Init(&u.takers[s])
	}
	return kept
}

// place deals out the other partitions, starting with the topics that leave the least choice.
func (u *uniform) place(kept [][]bool) {
	var order []int32
	for topic, subscriptions := range u.subscriptions {
		if len(subscriptions) > 0 {
			order = append(order, int32(topic))
		}
	}
	slices.SortStableFunc(order, func(a, b int32) int { return len(u.subscriptions[a]) - len(u.subscriptions[b]) })
	for _, topic := range order {
		for index, taken := range kept[topic] {
			if !taken {
				taker := u.lightestSubscriber(topic)
				taker.untried = append(taker.untried, Partition{topic, int32(index)})
				u.takersOf(taker).fix(taker)
			}
		}
	}
}

// balance makes one pass, from the heaviest member down, and reports whether it moved anything.
func (u *uniform) balance() (moved bool) {
	for m := range u.seats {
		s := &u.seats[m]
		slices.Reverse(s.tried)
		s.untried, s.tried = append(s.untried, s.tried...), s.tried[:0]
	}
	heap.Init(&u.givers)
	for u.givers.Len() > 0 && len(u.givers.seats[0].untried) > 0 {
		giver := u.givers.seats[0]
		last := len(giver.untried) - 1 // the newest, whose move costs a consumer least
		p := giver.untried[last]
		taker := u.lightestSubscriber(p.Topic)
		gains := giver.load()-taker.load() >= 2
		if giver.untried = giver.untried[:last]; !gains {
			giver.tried = append(giver.tried, p)
			u.givers.fix(giver)
			continue
		}
		u.reorder(giver)
		taker.untried, moved = append(taker.untried, p), true
		u.reorder(taker)
	}
	return moved
}

func (u *uniform) reorder(s *seat) {
	u.takersOf(s).fix(s)
	u.givers.fix(s)
}

func (u *uniform) takersOf(s *seat) *seatHeap { return &u.takers[u.Members[s.member].Subscription] }

func (u *uniform) lightestSubscriber(topic int32) (lightest *seat) {
	for _, s := range u.subscriptions[topic] {
		if candidate := u.takers[s].seats[0]; lightest == nil || lighter(candidate, lightest) {
			lightest = candidate
		}
	}
	return lightest
}

// seatHeap is a heap.Interface that never shrinks.
type seatHeap struct {
	seats  []*seat
	before func(a, b *seat) bool
	role   int
}

func (h *seatHeap) fix(s *seat)        { heap.Fix(h, s.positions[h.role]) }
func (h *seatHeap) Len() int           { return len(h.seats) }
func (h *seatHeap) Less(i, j int) bool { return h.before(h.seats[i], h.seats[j]) }
func (h *seatHeap) Pop() any           { panic("assign: a seat never leaves its heap") }

func (h *seatHeap) Swap(i, j int) {
	h.seats[i], h.seats[j] = h.seats[j], h.seats[i]
	h.seats[i].positions[h.role], h.seats[j].positions[h.role] = i, j
}

func (h *seatHeap) Push(s any) {
	s.(*seat).positions[h.role] = len(h.seats)
	h.seats = append(h.seats, s.(*seat))
}
