package reactor

import (
	"context"
	"time"
)

// Slice is how long background work may run before the loop looks for requests again.
const Slice = 50 * time.Microsecond

// Group is a class of background work. Groups with work share the background time by weight.
type Group struct {
	Name string

	reactor *Reactor
	weight  time.Duration
	used    time.Duration // CPU time divided by weight
	time    time.Duration
	tasks   Queue[Task]
	labels  context.Context
}

// NewGroup adds a group whose weight is between 1 and 100.
func (r *Reactor) NewGroup(name string, weight int) *Group {
	group := &Group{Name: name, reactor: r, weight: time.Duration(weight)}
	r.groups.all = append(r.groups.all, group)
	return group
}

// Schedule queues task, which should return within a Slice.
func (g *Group) Schedule(task Task) {
	groups := &g.reactor.groups
	if g.tasks.Len() == 0 {
		g.used = max(g.used, groups.floor) // idle time earns no credit
	}
	g.tasks.Push(task)
	groups.runnable++
}

type scheduler struct {
	all      []*Group
	runnable int
	floor    time.Duration // the used time of the group that ran last
	started  time.Duration // when the running task began
}

// runSlice gives the background one Slice, or half as long as this turn's requests took if that is more,
// so that a saturated shard still checkpoints.
func (s *scheduler) runSlice(r *Reactor) bool {
	if s.runnable == 0 {
		return false
	}
	now := r.backend.Now()
	end := now + max(Slice, (now-r.now)/2)
	for s.runnable > 0 && now < end {
		group := s.leastServed()
		s.runnable--
		s.floor, s.started = group.used, now
		r.activity.group.Store(group)
		group.tasks.Pop().Run()
		now = r.backend.Now()
		group.time += now - s.started
		group.used += (now - s.started) * 100 / group.weight
	}
	r.activity.group.Store(nil)
	return true
}

func (s *scheduler) leastServed() *Group {
	var least *Group
	for _, group := range s.all {
		if group.tasks.Len() > 0 && (least == nil || group.used < least.used) {
			least = group
		}
	}
	return least
}
