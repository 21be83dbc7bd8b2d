// Package catalog owns the schema registry's state and its rules. The state is a compacted topic, which every broker
// follows. A change is decided on a View and appended only if the topic still ends there, so any broker may take it.
//
// It runs on ordinary goroutines. Shards call only Catalog.View and View.Has.
package catalog

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"sync/atomic"
	"time"

	"go.uber.org/zap"
)

// Topic holds the registry's state.
const Topic = "_schemas"

// Record is one of the Log. A nil Value is a tombstone.
type Record struct {
	Offset     int64
	Key, Value []byte
}

// Log is the topic, which has one partition and is compacted.
type Log interface {
	// Exists is cheap.
	Exists() bool
	// End asks the leader for the committed end, which is 0 without a topic.
	End(ctx context.Context) (int64, error)
	// Read waits a few seconds for records. Their offsets may have gaps.
	Read(ctx context.Context, from int64) (records []Record, next int64, err error)
	// Append writes one atomic batch, under 1 MiB, if the log ends at expected, and otherwise returns ErrConflict.
	// It creates the topic. After any other error the outcome is unknown.
	Append(ctx context.Context, expected int64, records ...Record) error
}

// ErrConflict says that the log did not end where an Append expected.
var ErrConflict = errors.New("the log has moved on")

const (
	// patience is how long a read waits for the leader before it makes do with the View.
	patience = 2 * time.Second
	// maxBackoff bounds the random wait after a conflict.
	maxBackoff = 20 * time.Millisecond
	// maxChecks bounds the requests that compile and compare schemas at one time.
	maxChecks = 2
)

// Catalog is one broker's copy of the registry. It is safe for concurrent use.
type Catalog struct {
	log    Log
	logger *zap.Logger
	view   atomic.Pointer[View]

	// obsolete is the last generation of Views that is known to come from a log that is gone.
	obsolete atomic.Int64
	// wake cuts short the follower's pause.
	wake      chan struct{}
	questions chan chan<- logEnd

	writing, checking slots
	compiler          compiler

	life    context.Context
	stop    context.CancelFunc
	running sync.WaitGroup
}

// Open follows the log in the background, once it exists, until Close.
func Open(log Log, logger *zap.Logger) *Catalog {
	c := &Catalog{
		log: log, logger: logger, wake: make(chan struct{}, 1), questions: make(chan chan<- logEnd),
		writing: make(slots, 1), checking: make(slots, maxChecks),
	}
	c.life, c.stop = context.WithCancel(context.Background())
	c.view.Store(&View{generation: 1, replaced: make(chan struct{})})
	c.running.Go(c.follow)
	c.running.Go(c.answerQuestions)
	return c
}

// Close stops following. The last View stays readable.
func (c *Catalog) Close() {
	c.stop()
	c.running.Wait()
	c.compiler.close()
}

// View returns the latest, which is never nil, with one atomic load.
func (c *Catalog) View() *View { return c.view.Load() }

// Read answers from a View that has every earlier write. If the leader cannot be reached it answers from the View
// that there is, but then a failure might only be for want of news, and is reported as NoLeader.
func (c *Catalog) Read[T any](ctx context.Context, answer func(*View) (T, error)) (T, error) {
	short, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	behind := c.Sync(short)
	v := c.View()
	result, err := answer(v)
	if behind != nil && (err != nil || v.next == 0) {
		return *new(T), noLeader(behind)
	}
	return result, err
}

// write appends what decide makes of the latest View, and decides again whenever another broker came first.
func (c *Catalog) write(ctx context.Context, decide func(*View) ([]Record, error)) error {
	if err := c.writing.take(ctx); err != nil {
		return err
	}
	defer c.writing.release()
	for {
		if err := c.Sync(ctx); err != nil {
			return noLeader(err)
		}
		v := c.View()
		records, err := decide(v)
		if err != nil || len(records) == 0 {
			return err
		}
		switch err := c.log.Append(ctx, v.next, records...); {
		case err == nil:
			_ = c.await(ctx, v.next+int64(len(records))) // it is written, whether or not this broker sees it in time
			return nil
		case !errors.Is(err, ErrConflict):
			return StoreFailed.Errorf("the change may or may not have reached the topic %s: %v; it is safe to try again", Topic, err)
		}
		select {
		case <-time.After(rand.N(maxBackoff)):
		case <-ctx.Done():
			return timedOut()
		}
	}
}

// slots bound how many do something at one time. The others wait.
type slots chan struct{}

func (s slots) take(ctx context.Context) error {
	select {
	case s <- struct{}{}:
		return nil
	case <-ctx.Done():
		return timedOut()
	}
}

func (s slots) release() { <-s }
