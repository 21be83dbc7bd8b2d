package cluster

import (
	"errors"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/storage"
	"pandad/storage/record"
)

// Any broker changes the metadata, one at a time. It asks the leader of the metadata for the turn, waits until its own
// copy has all earlier changes, checks its request there, and sends the leader the commands. The leader takes them
// only while the turn lasts, so what was checked still holds when they are applied.

const (
	// patience bounds each wait for other brokers.
	patience = 5 * time.Second
	// turnLease is how long a broker may keep the turn without a word.
	turnLease = 10 * time.Second
	// spreadPatience bounds the wait for the other brokers to have a change, before its reply.
	spreadPatience = time.Second
	lookAgain      = 50 * time.Millisecond
)

var noMajority = Refuse(kerr.RequestTimedOut, "A majority of the brokers that hold the metadata did not answer. The change may or may not take effect.")

// grant is the turn, as the leader has given it.
type grant struct {
	token  uint64
	broker int32
	epoch  int32
	until  time.Duration
}

// turn is the turn, as its holder has it. token is 0 if the leader was not reached.
type turn struct {
	token  uint64
	leader int32
}

// awaitUntil returns whether done came to hold. On a lone broker nothing can fail to answer, so it has no limit.
func (c *Controller) awaitUntil(f *reactor.Flow, limit time.Duration, done func() bool) bool {
	s := c.node.Shard
	for deadline := s.Now() + limit; !done(); {
		if c.clustered() && s.Now() >= deadline {
			return false
		}
		c.watchers = append(c.watchers, f)
		f.AwaitWakeWithin(lookAgain)
	}
	return true
}

func (c *Controller) wakeWatchers() {
	for _, f := range c.watchers {
		f.Wake()
	}
	c.watchers = c.watchers[:0]
}

// leader returns the broker that leads the metadata, or -1.
func (c *Controller) leader() int32 {
	if c.replica.Leading() {
		return c.self.ID
	}
	if leader, _ := c.replica.Leader(); leader != c.self.ID {
		return leader
	}
	return -1
}

// awaitTurn gets the turn if it can, and catches up with all earlier changes.
func (c *Controller) awaitTurn(f *reactor.Flow, limit time.Duration) {
	s := c.node.Shard
	if c.turn = (turn{}); s.Now() < c.hopelessUntil {
		limit = 0 // or each request in the queue would wait its own time
	}
	for deadline := s.Now() + limit; ; f.AwaitDelay(lookAgain) {
		if leader := c.leader(); leader >= 0 {
			if given := c.awaitCall(f, leader, &question{Kind: askTurn}); given.Token != 0 {
				c.turn = turn{given.Token, leader}
				if !c.awaitPublished(f, given.Index) {
					c.endTurn()
				}
				return
			}
		}
		if s.Now() >= deadline {
			c.hopelessUntil = s.Now() + time.Second
			return
		}
	}
}

func (c *Controller) awaitPublished(f *reactor.Flow, index uint64) bool {
	return c.awaitUntil(f, patience, func() bool { return c.published >= index })
}

func (c *Controller) endTurn() {
	ended := c.turn
	switch c.turn = (turn{}); {
	case ended.token == 0:
	case ended.leader == c.self.ID:
		c.release(ended.token)
	default:
		c.node.Shard.Control.Go(func(f *reactor.Flow) { c.awaitCall(f, ended.leader, &question{Kind: askRelease, Token: ended.token}) })
	}
}

// awaitChange commits commands, which may be none. It returns once this broker's shards have the result, and the other
// brokers have had a moment to get it.
func (c *Controller) awaitChange(f *reactor.Flow, commands ...[]byte) *Refusal {
	if len(commands) == 0 || c.turn.token == 0 {
		return c.outcome(nil)
	}
	committed := c.awaitCall(f, c.turn.leader, &question{Kind: askCommit, Token: c.turn.token, Commands: commands})
	if committed.Token == 0 || !c.awaitPublished(f, committed.Index) {
		c.unconfirmed++
		c.endTurn()
		return noMajority
	}
	c.awaitUntil(f, spreadPatience, func() bool { return c.watch.allHave(committed.Index) })
	return nil
}

// Unconfirmed counts the changes whose outcome this controller has not learnt.
func (c *Controller) Unconfirmed() int { return c.unconfirmed }

// outcome is the result of a request's own checks, unless the turn was lost: then they may have seen old metadata.
func (c *Controller) outcome(own *Refusal) *Refusal {
	if c.turn.token == 0 {
		return noMajority
	}
	return own
}

// AwaitCurrent reports whether this shard's Image has all changes that were made before the call.
func (n *Node) AwaitCurrent(f *reactor.Flow) (current bool) {
	if !n.image.clustered {
		return true
	}
	n.AwaitController(f, func(c *Controller, _ *reactor.Flow) { current = c.turn.token != 0 })
	return current
}

// The rest runs on the leader.

func (c *Controller) holds(token uint64) bool {
	g := &c.grant
	return g.token != 0 && g.token == token && c.replica.Leading() && g.epoch == c.replica.Epoch() &&
		(g.broker == c.self.ID || c.node.Shard.Now() < g.until && c.node.view.alive(g.broker))
}

func (c *Controller) awaitGrant(f *reactor.Flow, broker int32) (given answer) {
	var ticket uint64
	r := &c.replica
	c.awaitUntil(f, patience/2, func() bool {
		if r.Leading() && !c.holds(c.grant.token) && r.Applied() == c.log.Entries() && r.Confirm(&ticket, f.Waker()) {
			c.grant = grant{c.node.Shard.Random().Uint64() | 1, broker, r.Epoch(), c.node.Shard.Now() + turnLease}
			given = answer{Token: c.grant.token, Index: r.Applied()}
		}
		return given.Token != 0 || !r.Leading()
	})
	return given
}

func (c *Controller) release(token uint64) {
	if c.grant.token == token {
		c.grant = grant{}
		c.wakeWatchers()
	}
}

// awaitCommit returns the token if commands are committed and applied.
func (c *Controller) awaitCommit(f *reactor.Flow, token uint64, commands [][]byte) answer {
	var index uint64
	epoch := c.replica.Epoch()
	for _, command := range commands {
		for _, part := range split(command) {
			appended := false
			c.awaitUntil(f, patience, func() bool {
				if !c.holds(token) {
					return true
				}
				err := c.replica.Admit(f.Waker())
				if appended = err == nil; appended {
					index = c.replica.Append(record.AppendBatch(nil, c.node.Shard.WallMillis(), part))
					c.grant.until = c.node.Shard.Now() + turnLease
				} else if c.log.Err() != nil {
					c.fail(err)
				}
				return !errors.Is(err, storage.ErrPending)
			})
			if f.AwaitTurn(); !appended {
				return answer{}
			}
		}
	}
	deposed := func() bool { return !c.replica.Leading() || c.replica.Epoch() != epoch }
	if !c.awaitUntil(f, patience, func() bool { return c.replica.Applied() >= index || deposed() }) || deposed() {
		return answer{}
	}
	return answer{Token: token, Index: index}
}
