package reactor

import (
	"container/heap"
	"time"
)

// Timer runs Task once at a set time. Its owner embeds it, so arming allocates nothing.
type Timer struct {
	Task Task
	due  time.Duration
	slot int // position in the heap plus one; 0 when not armed
}

// Armed reports whether the timer is waiting to fire.
func (t *Timer) Armed() bool { return t.slot != 0 }

// Arm makes timer fire after delay, replacing any earlier setting.
func (r *Reactor) Arm(timer *Timer, delay time.Duration) {
	timer.due = r.now + min(max(delay, 1), Forever-r.now) // never in this turn, so a timer that re-arms itself cannot spin
	if timer.Armed() {
		heap.Fix(&r.timers, timer.slot-1)
		return
	}
	heap.Push(&r.timers, timer)
}

// Disarm stops timer if it is armed.
func (r *Reactor) Disarm(timer *Timer) {
	if timer.Armed() {
		heap.Remove(&r.timers, timer.slot-1)
	}
}

type timerHeap []*Timer

func (h *timerHeap) fire(now time.Duration) bool {
	fired := false
	for len(*h) > 0 && (*h)[0].due <= now {
		heap.Pop(h).(*Timer).Task.Run()
		fired = true
	}
	return fired
}

func (h *timerHeap) Len() int           { return len(*h) }
func (h *timerHeap) Less(i, j int) bool { return (*h)[i].due < (*h)[j].due }

func (h *timerHeap) Swap(i, j int) {
	timers := *h
	timers[i], timers[j] = timers[j], timers[i]
	timers[i].slot, timers[j].slot = i+1, j+1
}

func (h *timerHeap) Push(value any) {
	timer := value.(*Timer)
	*h = append(*h, timer)
	timer.slot = len(*h)
}

func (h *timerHeap) Pop() any {
	last := len(*h) - 1
	timer := (*h)[last]
	(*h)[last], timer.slot = nil, 0
	*h = (*h)[:last]
	return timer
}
