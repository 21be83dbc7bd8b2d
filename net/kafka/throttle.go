package kafka

import (
	"encoding/binary"
	"maps"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster/access"
	"pandad/reactor"
	"pandad/reactor/meter"
	"pandad/shard"
)

// A quota is the broker's, but shards share nothing. So each keeps a copy of every bucket, and tells the others what
// it has added. A reply says how long its client should pause, as in Kafka. Besides, the next Produce or Fetch stays
// in the socket until its turn, so that neither ignoring that nor opening more connections gains anything.

const (
	// sharePause is how far behind a shard's copy may be.
	sharePause = 10 * time.Millisecond
	// maxBooking bounds how far ahead a frame is given its turn, so that those whose clients give up leave little debt.
	maxBooking = 10 * time.Second
	// Throttled frames are let go together at each beat. One by one, small produces would take a turn and a flush each.
	beat = 2 * time.Millisecond
	// lookAgain is how soon a waiting frame sees that its quota has changed.
	lookAgain = time.Second
	// maxBuckets bounds those of a shard. Further client ids share one with their user.
	maxBuckets = 1 << 16
	// fetchesPerQuota is how many fetches a second's quota is split into, so that none is a long burst.
	fetchesPerQuota = 10
)

type bucketKey struct {
	direction        access.Direction
	byUser, byClient bool
	user, clientID   string
}

// buckets are one shard's copies.
type buckets struct {
	shard *shard.Shard
	all   []*buckets
	rules *access.Quotas
	byKey map[bucketKey]meter.Bucket
	// untold is what this shard has added since it last told the others.
	untold       map[bucketKey]time.Duration
	share, sweep reactor.Timer
}

func (b *buckets) init(s *shard.Shard, all []*buckets) {
	*b = buckets{shard: s, all: all, byKey: map[bucketKey]meter.Bucket{}, untold: map[bucketKey]time.Duration{}}
	b.share.Task, b.sweep.Task = reactor.TaskFunc(b.tellOthers), reactor.TaskFunc(b.forgetEmpty)
}

// follow forgives all debts when a quota changes: they were counted at the old rate.
func (b *buckets) follow(rules *access.Quotas) {
	if b.rules != rules {
		b.rules = rules
		clear(b.byKey)
	}
}

func (b *buckets) find(key bucketKey) (bucketKey, meter.Bucket) {
	bucket, found := b.byKey[key]
	if !found && len(b.byKey) >= maxBuckets {
		key.clientID = ""
		bucket = b.byKey[key]
	}
	return key, bucket
}

func (b *buckets) debt(key bucketKey) time.Duration {
	_, bucket := b.find(key)
	return bucket.Debt(b.shard.Now())
}

func (b *buckets) add(key bucketKey, cost time.Duration) {
	key, bucket := b.find(key)
	bucket.Add(b.shard.Now(), cost)
	if b.byKey[key] = bucket; !b.sweep.Armed() {
		b.shard.Arm(&b.sweep, meter.Burst)
	}
}

func (b *buckets) charge(a *allowance, bytes int) {
	cost := meter.Cost(bytes, a.perSecond)
	if b.add(a.key, cost); len(b.all) == 1 {
		return
	}
	if b.untold[a.key] += cost; !b.share.Armed() {
		b.shard.Arm(&b.share, sharePause)
	}
}

func (b *buckets) tellOthers() {
	told, rules := b.untold, b.rules
	b.untold = map[bucketKey]time.Duration{}
	for id, other := range b.all {
		if other != b {
			b.shard.Send(id, shard.MessageFunc(func() { other.hear(rules, told) }), 0)
		}
	}
}

func (b *buckets) hear(rules *access.Quotas, told map[bucketKey]time.Duration) {
	if rules == b.rules {
		for key, cost := range told { //nolint:gocritic // sums are the same in any order
			b.add(key, cost)
		}
	}
}

func (b *buckets) forgetEmpty() {
	now := b.shard.Now()
	if maps.DeleteFunc(b.byKey, func(_ bucketKey, bucket meter.Bucket) bool { return bucket.Empty(now) }); len(b.byKey) > 0 {
		b.shard.Arm(&b.sweep, meter.Burst)
	}
}

// usage is the quotas of one connection, as of rules and its latest client id.
type usage struct {
	rules      *access.Quotas
	clientID   string
	allowances [2]allowance
	// turnAt is when the next frame may be read, or 0 if that has no turn yet.
	turnAt time.Duration
}

type allowance struct {
	// perSecond is 0 without a quota.
	perSecond  float64
	key        bucketKey
	mutedUntil time.Duration
	// booked was counted with the latest turn, and last is the latest real size.
	booked, last int
}

// Delay holds back a Produce or Fetch that is over its quota.
func (c *client) Delay(head []byte, size int) time.Duration {
	b, u := &c.server.buckets, &c.usage
	if u.rules == b.rules && b.rules.Empty() || c.login.stage != loggedIn || c.inside() {
		return 0
	}
	direction := access.Produce
	if key := kmsg.Key(binary.BigEndian.Uint16(head)); key == kmsg.Fetch {
		direction = access.Fetch
	} else if key != kmsg.Produce {
		return 0
	}
	if id := clientIDIn(head); u.rules != b.rules || u.clientID != string(id) {
		u.resolve(b.rules, c.user(), string(id))
	}
	a, now := &u.allowances[direction], b.shard.Now()
	if a.perSecond == 0 {
		return 0
	}
	if u.turnAt == 0 {
		debt := b.debt(a.key)
		if debt > maxBooking || now < a.mutedUntil {
			return pauseFor(max(debt-maxBooking, a.mutedUntil-now), now)
		}
		// A fetch is taken to be like the last, or all connections would have their turn at once.
		if direction == access.Fetch {
			size = a.last
		}
		u.turnAt, a.booked = max(1, now+debt), int(min(float64(size), a.perSecond)) // the size is only a claim so far
		b.charge(a, a.booked)
	}
	if u.turnAt > now {
		return pauseFor(u.turnAt-now, now)
	}
	u.turnAt = 0
	return 0
}

// pauseFor ends at a beat.
func pauseFor(wait, now time.Duration) time.Duration {
	return (now + min(wait, lookAgain) + beat - 1).Truncate(beat) - now
}

// count settles the real size of a Produce, or of a Fetch's reply.
func (c *client) count(direction access.Direction, size int) {
	if a := &c.usage.allowances[direction]; a.perSecond > 0 && c.usage.rules == c.server.buckets.rules {
		if a.last = size; size > a.booked {
			c.server.buckets.charge(a, size-a.booked)
		}
	}
}

// clientIDIn returns as much of a request's client id as head has.
func clientIDIn(head []byte) []byte {
	const at = 10
	if len(head) < at {
		return nil
	}
	length := int(int16(binary.BigEndian.Uint16(head[at-2:])))
	return head[at:min(len(head), at+max(length, 0))]
}

func (u *usage) resolve(rules *access.Quotas, user, clientID string) {
	if u.rules != rules {
		*u = usage{rules: rules}
	}
	u.clientID = clientID
	for direction := range access.Direction(len(u.allowances)) {
		rate, a := rules.Bytes(direction, user, clientID), &u.allowances[direction]
		a.perSecond, a.key = rate.PerSecond, bucketKey{direction: direction, byUser: rate.ByUser, byClient: rate.ByClient}
		if rate.ByUser {
			a.key.user = user
		}
		if rate.ByClient {
			a.key.clientID = clientID
		}
	}
}

// throttle returns the pause that a reply asks for.
func (c *client) throttle(direction access.Direction) (millis int32) {
	b, a := &c.server.buckets, &c.usage.allowances[direction]
	if a.perSecond == 0 || c.usage.rules != b.rules {
		return 0
	}
	debt := b.debt(a.key)
	if a.mutedUntil = b.shard.Now() + debt; debt > 0 {
		c.server.counts.Throttled++
	}
	return int32(debt.Milliseconds())
}

// fetchShare narrows the most that a fetch may return to a part of its quota.
func (c *client) fetchShare(bytes int) int {
	if perSecond := c.usage.allowances[access.Fetch].perSecond; perSecond > 0 {
		return int(min(float64(bytes), max(perSecond/fetchesPerQuota, minFetchBytes)))
	}
	return bytes
}
