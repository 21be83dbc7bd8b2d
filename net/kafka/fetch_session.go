package kafka

import (
	"math"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/net/wire"
	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
)

// Fetch sessions (KIP-227) belong to the shard of the connection that made them. A client that reconnects to another
// shard is told that its session is gone, and makes a new one.

const (
	openingEpoch = 0
	closingEpoch = -1
	// sessionLease is how long an unused session is safe from eviction. When none can go, a client fetches without one.
	sessionLease = 2 * time.Minute
	// maxAbsentInSession bounds the unknown and denied partitions of one: each is in every reply, however small the request.
	maxAbsentInSession = 1000
	// sessionEntryBytes is roughly the heap that one partition of a session takes.
	sessionEntryBytes = 256
)

type sessionKey struct {
	name  string
	id    wire.TopicID
	index int32
}

type sessionEntry struct {
	fetchTarget
	// What the client was last told.
	highWatermark, logStartOffset int64
	link                          reactor.Link[sessionEntry]
}

type session struct {
	id, epoch int32
	usesIDs   bool
	byKey     map[sessionKey]*sessionEntry
	// entries are in order of precedence.
	entries reactor.List[sessionEntry]
	usedAt  time.Duration
	link    reactor.Link[session]
}

type sessions struct {
	shard *shard.Shard
	byID  map[int32]*session
	// byUse starts with the session that was used longest ago.
	byUse             reactor.List[session]
	slots             int
	entries, capacity int
}

func newSessions(s *shard.Shard, brokerSlots int) sessions {
	return sessions{
		shard: s, byID: map[int32]*session{},
		slots: (brokerSlots + s.Count - 1) / s.Count, capacity: s.Memory.Replies.Limit() / 2 / sessionEntryBytes,
	}
}

// resolve applies a request to its session. It returns no session for a request that has or gets none.
func (t *sessions) resolve(q *wire.FetchRequest, version int16) (found *session, incremental bool, code *kerr.Error) {
	found = t.byID[q.SessionID]
	if q.SessionEpoch == openingEpoch || q.SessionEpoch == closingEpoch {
		if found != nil {
			t.remove(found)
		}
		if q.SessionEpoch == closingEpoch {
			return nil, false, nil
		}
		return t.open(q, version), false, nil
	}
	switch {
	case found == nil:
		return nil, false, kerr.FetchSessionIDNotFound
	case found.epoch != q.SessionEpoch:
		return nil, false, kerr.InvalidFetchSessionEpoch
	case found.usesIDs != wire.UsesTopicIDs(version):
		return nil, false, kerr.FetchSessionTopicIDError
	}
	keepable := t.canKeep(q)
	if keepable {
		t.update(found, q)
	}
	if !keepable || t.entries > t.capacity {
		t.remove(found)
		return nil, false, kerr.FetchSessionIDNotFound
	}
	if found.entries.Len() == 0 {
		t.remove(found)
		return nil, false, nil
	}
	return found, true, nil
}

// canKeep reports whether a session could hold q's partitions. Each keeps a copy of its topic's name.
func (t *sessions) canKeep(q *wire.FetchRequest) bool {
	overlong := func(topic wire.Topic) bool { return len(topic.Name) > cluster.MaxNameLength }
	return len(q.Partitions) <= t.capacity && !slices.ContainsFunc(q.Topics, overlong) && !slices.ContainsFunc(q.ForgottenTopics, overlong)
}

func (t *sessions) open(q *wire.FetchRequest, version int16) *session {
	if len(q.Partitions) == 0 || !t.canKeep(q) {
		return nil
	}
	for t.byUse.Len() >= t.slots || t.entries+len(q.Partitions) > t.capacity {
		oldest := t.byUse.Front()
		if oldest == nil || t.shard.Now()-oldest.usedAt < sessionLease {
			return nil
		}
		t.remove(oldest)
	}
	s := &session{usesIDs: wire.UsesTopicIDs(version), byKey: map[sessionKey]*sessionEntry{}}
	for s.id == 0 || t.byID[s.id] != nil {
		s.id = t.shard.Random().Int32()
	}
	t.byID[s.id] = s
	q.Forgotten = q.Forgotten[:0]
	t.update(s, q)
	return s
}

func (t *sessions) remove(s *session) {
	if !s.link.Linked() {
		return
	}
	delete(t.byID, s.id)
	t.byUse.Remove(&s.link)
	t.entries -= s.entries.Len()
}

func (t *sessions) update(s *session, q *wire.FetchRequest) {
	t.entries -= s.entries.Len()
	for i := range q.Partitions {
		target := targetOf(q, &q.Partitions[i])
		entry := s.byKey[sessionKey{string(target.name), target.id, target.index}]
		if entry == nil {
			entry = &sessionEntry{highWatermark: -1, logStartOffset: -1}
			entry.name = slices.Clone(target.name)
			s.byKey[sessionKey{string(target.name), target.id, target.index}] = entry
			s.entries.PushBack(&entry.link, entry)
		}
		target.name = entry.name
		entry.fetchTarget = target
	}
	for _, forgotten := range q.Forgotten {
		topic := &q.ForgottenTopics[forgotten.Topic]
		key := sessionKey{string(topic.Name), topic.ID, forgotten.Index}
		if entry := s.byKey[key]; entry != nil {
			delete(s.byKey, key)
			s.entries.Remove(&entry.link)
		}
	}
	t.entries += s.entries.Len()
	s.epoch = s.epoch%math.MaxInt32 + 1
	s.usedAt = t.shard.Now()
	t.byUse.PushBack(&s.link, s)
}

// record notes what the client is about to be told of entry, and reports whether it needs telling.
// In an incremental fetch a partition that returns records goes to the back, so that a size limit starves none.
func (s *session) record(entry *sessionEntry, result *partition.Fetched, incremental bool) bool {
	changed := result.Bytes > 0 || result.Err != nil || result.Diverged ||
		result.HighWatermark != entry.highWatermark || result.LogStartOffset != entry.logStartOffset
	entry.highWatermark, entry.logStartOffset = result.HighWatermark, result.LogStartOffset
	if incremental && result.Bytes > 0 && entry.link.Linked() {
		s.entries.PushBack(&entry.link, entry)
	}
	return changed || !incremental
}
