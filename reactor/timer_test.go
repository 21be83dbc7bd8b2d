package reactor

import (
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestTimersAgainstAModel(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		r, backend := newFake()
		var timers [8]Timer
		var due [len(timers)]time.Duration // 0 when not armed
		var lastFired time.Duration
		for i := range timers {
			timers[i].Task = TaskFunc(func() {
				equal(t, "fired when armed, due and in order", due[i] != 0 && lastFired <= due[i] && due[i] <= r.Now(), true)
				lastFired, due[i] = due[i], 0
			})
		}
		anyTimer, anyDelay := rapid.IntRange(0, len(timers)-1), rapid.Int64Range(-2, 30)
		t.Repeat(map[string]func(*rapid.T){
			"arm": func(t *rapid.T) {
				i, delay := anyTimer.Draw(t, "timer"), time.Duration(anyDelay.Draw(t, "delay"))
				r.Arm(&timers[i], delay)
				due[i] = backend.now + max(delay, 1)
			},
			"disarm": func(t *rapid.T) {
				i := anyTimer.Draw(t, "timer")
				r.Disarm(&timers[i])
				due[i] = 0
			},
			"turn": func(t *rapid.T) { r.Turn(time.Duration(anyDelay.Draw(t, "wait"))) },
			"": func(t *rapid.T) {
				wait := Forever
				for i := range timers {
					equal(t, "armed", timers[i].Armed(), due[i] != 0)
					if due[i] != 0 {
						equal(t, "still to come", due[i] > backend.now, true)
						wait = min(wait, due[i]-backend.now)
					}
				}
				equal(t, "wait", r.PrepareToSleep(), wait)
			},
		})
	})
}

func TestTimerThatRearmsItselfFiresOnceATurn(t *testing.T) {
	r, _ := newFake()
	var timer Timer
	fired := 0
	timer.Task = TaskFunc(func() {
		fired++
		r.Arm(&timer, 0)
	})
	r.Arm(&timer, 0)
	r.Turn(time.Second)
	r.Turn(time.Second)
	equal(t, "firings", fired, 2)
}
