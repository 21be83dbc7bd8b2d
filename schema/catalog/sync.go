package catalog

import (
	"context"
	"errors"
	"time"
)

const (
	endTimeout = 5 * time.Second
	// nudgeInterval is how often a caller who waits makes the follower try again, as when the topic is new.
	nudgeInterval = 20 * time.Millisecond
)

var errClosed = errors.New("the broker is stopping")

// logEnd is the leader's answer.
type logEnd struct {
	offset int64
	err    error
}

// Sync returns once View has all that was committed before the call. Concurrent calls share one question to the leader.
func (c *Catalog) Sync(ctx context.Context) error {
	answer := make(chan logEnd, 1)
	for ask := c.questions; ; ask = nil {
		select {
		case ask <- answer:
		case end := <-answer:
			if end.err != nil {
				return end.err
			}
			return c.await(ctx, end.offset)
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return errClosed
		}
	}
}

// answerQuestions asks the leader once for all who are waiting. Who comes later waits for the next round, since
// an answer that is already on its way may be older than a write that they know of.
func (c *Catalog) answerQuestions() {
	for {
		var waiting []chan<- logEnd
		select {
		case first := <-c.questions:
			waiting = append(waiting, first)
		case <-c.life.Done():
			return
		}
		for more := true; more; {
			select {
			case another := <-c.questions:
				waiting = append(waiting, another)
			default:
				more = false
			}
		}
		before := c.View()
		offset, err := c.end()
		if err == nil && offset < before.next { // the topic was deleted, or cut short by a recovery
			c.obsolete.Store(before.generation)
		}
		for _, answer := range waiting {
			answer <- logEnd{offset, err}
		}
	}
}

func (c *Catalog) end() (int64, error) {
	ctx, cancel := context.WithTimeout(c.life, endTimeout)
	defer cancel()
	return c.log.End(ctx)
}

func (c *Catalog) isObsolete(v *View) bool { return v.generation <= c.obsolete.Load() }

// await returns once View reaches an offset.
func (c *Catalog) await(ctx context.Context, offset int64) error {
	for {
		v := c.View()
		if v.next >= offset && !c.isObsolete(v) {
			return nil
		}
		select {
		case c.wake <- struct{}{}:
		default:
		}
		select {
		case <-v.replaced:
		case <-time.After(nudgeInterval):
		case <-ctx.Done():
			return ctx.Err()
		case <-c.life.Done():
			return errClosed
		}
	}
}
