package reactor

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"
)

type jobFunc func(*Flow)

func (j jobFunc) Work(f *Flow) { j(f) }

func TestFlowWaitsOutNeedlessWakes(t *testing.T) {
	r, backend := newFake()
	var events trace
	flow := r.NewGroup("flows", 1).Go(func(f *Flow) {
		events.add("started")
		events.add(fmt.Sprint("completed with ", f.Await(Op{Path: "four"}).N))
		f.AwaitDelay(time.Second)
		events.add(fmt.Sprint("woke at ", r.Now()))
	})
	pester := func() {
		for range 3 {
			flow.Wake()
			r.Turn(0)
		}
	}
	events.expect(t)
	backend.hold = true
	pester()
	events.expect(t, "started")
	backend.hold = false
	pester()
	events.expect(t, "completed with 4")
	settle(r)
	events.expect(t, "woke at 1s")
	pester()
	events.expect(t)
	equal(t, "unfinished flows", r.flows.Len(), 0)
}

func TestAwaitTurnYieldsOnlyAfterASlice(t *testing.T) {
	r, backend := newFake()
	steps := 0
	r.NewGroup("flows", 1).Go(func(f *Flow) {
		for ; steps < 12; f.AwaitTurn() {
			steps++
			backend.now += Slice / 5
		}
	})
	for _, want := range []int{5, 10, 12} {
		r.Turn(0)
		equal(t, "steps", steps, want)
	}
}

func TestCloseUnwindsFlows(t *testing.T) {
	r, backend := newFake()
	backend.hold = true
	var events trace
	group := r.NewGroup("flows", 1)
	start := func(name string, wait func(*Flow)) {
		group.Go(func(f *Flow) {
			defer events.add(name + " unwound")
			wait(f)
			events.add(name + " went on")
		})
	}
	start("io", func(f *Flow) { f.Await(Op{}) })
	start("delay", func(f *Flow) { f.AwaitDelay(time.Hour) })
	start("waiting defer", func(f *Flow) {
		defer f.Await(Op{})
		f.AwaitWake()
	})
	r.Turn(0)
	start("unstarted", (*Flow).AwaitWake)

	r.Close()
	events.expect(t, "io unwound", "delay unwound", "waiting defer unwound")
	equal(t, "back end closed", backend.closed, true)
}

func explode(*Flow) { panic("boom") }

func TestFlowPanicKeepsItsStack(t *testing.T) {
	r, _ := newFake()
	r.NewGroup("compaction", 1).Go(explode)
	report := fmt.Sprint(panicOf(func() { r.Turn(0) }))
	for _, want := range []string{"boom", "group compaction", "reactor.explode"} {
		equal(t, "the report names "+want, strings.Contains(report, want), true)
	}
	equal(t, "unfinished flows", r.flows.Len(), 0)
}

func TestCrewBoundsAndReusesItsFlows(t *testing.T) {
	const size = 3
	r, _ := newFake()
	defer r.Close()
	crew := r.NewGroup("flows", 1).NewCrew(size)
	for _, jobs := range []int{2, 20, 1, 7} {
		var started []int
		running, most := 0, 0
		for i := range jobs {
			crew.Add(jobFunc(func(f *Flow) {
				started = append(started, i)
				running++
				most = max(most, running)
				f.AwaitDelay(time.Duration(1 + i%4))
				running--
			}))
		}
		settle(r)
		equal(t, "jobs started", len(started), jobs)
		equal(t, "in order of arrival", slices.IsSorted(started), true)
		equal(t, "jobs unfinished", running, 0)
		equal(t, "most at once", most, min(jobs, size))
		crew.idle[0].Wake() // a needless Wake must not list the flow twice
		settle(r)
		equal(t, "idle flows", len(crew.idle), r.flows.Len())
	}
	equal(t, "flows", r.flows.Len(), size)
}
