// Package stall reports loop turns that run too long, with the stack that holds the shard up.
// It runs on one ordinary goroutine and only reads from the shards.
package stall

import (
	"sync"
	"time"

	"go.uber.org/zap"
)

const (
	// stackInterval spaces the taking of stacks, which briefly stops every shard.
	stackInterval = time.Second
	// A turn is reported when it ends, so that the warning has its length, or once it has lasted hung.
	hung = time.Second
	// A stalled turn is looked at followSteps times per threshold.
	followSteps = 4
	// A wake-up of an idle Go process costs up to 0.2 ms of CPU in a virtual machine.
	// So while no shard turns, the pause between looks grows to idleFactor thresholds. A first turn after
	// such a rest can go unseen if it is shorter than that.
	idleFactor = 10
	minPause   = 100 * time.Microsecond
)

// Loop is a shard as the watcher sees it.
type Loop interface {
	// Activity returns how long the current turn has run, which is 0 while the shard sleeps or polls, a number
	// that names that turn or else the last one, and the task group at work. Any thread may call it.
	Activity() (busyFor time.Duration, turn uint64, group string)
}

// Watch logs a warning for each turn that it sees pass threshold, until stop. A loop's index is its shard's id,
// which the shard's goroutines carry as the pprof label "shard". With a threshold of 0 it watches nothing.
func Watch(loops []Loop, threshold time.Duration, log *zap.Logger) (stop func()) {
	if threshold <= 0 {
		return func() {}
	}
	w := &watcher{threshold: threshold, log: log}
	for id, loop := range loops {
		w.shards = append(w.shards, watched{id: id, loop: loop})
	}
	stopping := make(chan struct{})
	var running sync.WaitGroup
	running.Go(func() { w.run(stopping) })
	return sync.OnceFunc(func() {
		close(stopping)
		running.Wait()
	})
}

type watcher struct {
	shards    []watched
	threshold time.Duration
	log       *zap.Logger
	rest      time.Duration // the pause while no shard turns
	nextStack time.Time
}

type watched struct {
	id      int
	loop    Loop
	turn    uint64  // at the last look
	caught  bool    // that turn has passed the threshold
	pending *report // its warning, until that is logged
}

type report struct {
	group   string
	busyFor time.Duration
	stack   []zap.Field
}

func (w *watcher) run(stopping <-chan struct{}) {
	timer := time.NewTimer(w.threshold)
	for {
		select {
		case <-timer.C:
			timer.Reset(w.look())
		case <-stopping:
			for i := range w.shards {
				w.warn(&w.shards[i])
			}
			return
		}
	}
}

// look checks every shard and returns the pause before the next look. That is the earliest time at which a turn
// could pass the threshold, so a healthy broker costs one wake-up per threshold and no more.
func (w *watcher) look() time.Duration {
	pause, idle := w.threshold, true
	for i := range w.shards {
		s := &w.shards[i]
		busyFor, turn, group := s.loop.Activity()
		idle = idle && busyFor == 0 && turn == s.turn
		if busyFor == 0 || turn != s.turn {
			w.warn(s)
			s.turn, s.caught = turn, false
		}
		if busyFor < w.threshold {
			pause = min(pause, w.threshold-busyFor)
			continue
		}
		if !s.caught {
			s.caught, s.pending = true, &report{group: group, stack: w.takeStack(s)}
		}
		if s.pending != nil {
			s.pending.busyFor = busyFor
			pause = min(pause, w.threshold/followSteps)
		}
		if busyFor >= hung {
			w.warn(s)
		}
	}
	if !idle {
		w.rest = 0
		return max(pause, minPause)
	}
	w.rest = min(max(2*w.rest, w.threshold/followSteps), (idleFactor-1)*w.threshold)
	return w.threshold + w.rest
}

func (w *watcher) takeStack(s *watched) []zap.Field {
	now := time.Now()
	if now.Before(w.nextStack) {
		return nil
	}
	w.nextStack = now.Add(stackInterval)
	stack, err := runningStack(s.id)
	if err != nil {
		return []zap.Field{zap.NamedError("no_stack", err)}
	}
	fields := []zap.Field{zap.Strings("stack", stack)}
	if busyFor, turn, _ := s.loop.Activity(); busyFor == 0 || turn != s.turn {
		fields = append(fields, zap.Bool("stack_may_be_late", true))
	}
	return fields
}

// warn logs the shard's pending report, if it has one.
func (w *watcher) warn(s *watched) {
	r := s.pending
	if r == nil {
		return
	}
	s.pending = nil
	w.log.Warn("a shard stalled", append([]zap.Field{
		zap.Int("shard", s.id), zap.String("group", r.group), zap.Stringer("at_least", r.busyFor.Round(time.Microsecond)),
	}, r.stack...)...)
}
