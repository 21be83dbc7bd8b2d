package differential

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// rig is what the sequences of a test share.
type rig struct {
	pandad, kafka broker
	// versions are those that pandad advertises.
	versions map[kmsg.Key][]int16
	// inspect, if set, sees each exchange that has passed.
	inspect func(exchange)

	// verifying keeps transactional writes apart. Kafka verifies those that arrive together in one request, and gives
	// them all the errors of the first one's version.
	verifying sync.Mutex

	mutex    sync.Mutex
	requests int
	reached  map[string]bool
}

func (r *rig) reach(what string) {
	r.mutex.Lock()
	defer r.mutex.Unlock()
	r.reached[what] = true
}

func versionName(key kmsg.Key, version int16) string {
	return fmt.Sprintf("%s v%d", key.Name(), version)
}

// sequence is one seed's requests. What it knows of the brokers' state, it has from Kafka's replies.
type sequence struct {
	dice
	rig           *rig
	t             testing.TB
	pandad, kafka *side
	steps         []string
	failures      int
	focus         area
	// undealt are the versions that each API has yet to be sent at before any is repeated.
	undealt map[kmsg.Key][]int16

	topics      map[string]*topic
	deleted     []raw.Topic
	producers   []*producer
	session     fetchSession
	groups      []*group
	transactors [2]*transactor
	// began is what record times count from.
	began int64
	// recompressed says that a broker may have compressed batches itself, so that their sizes differ.
	recompressed bool
	// marked are the topics that have been in a transaction. The sizes of their markers differ.
	marked map[string]bool

	// asGuest says who sends the next request, and granted are the guest's ACLs.
	asGuest bool
	granted []harness.ACL
}

func (r *rig) run(t testing.TB, seed uint64) {
	s := &sequence{
		dice: dice{rand.New(rand.NewPCG(seed, 0))}, rig: r, t: t, pandad: newSide(t, r.pandad), kafka: newSide(t, r.kafka),
		undealt: map[kmsg.Key][]int16{}, topics: map[string]*topic{}, marked: map[string]bool{}, began: time.Now().UnixMilli(),
		transactors: [2]*transactor{newTransactor(prefix+"x1", "version 1"), newTransactor(prefix+"x2", "version 2")},
		focus:       1 << (seed % areas),
	}
	defer s.cleanUp()
	defer func() {
		// Were it left to the testing package, it would stop the brokers under the other sequences, whose failures would hide it.
		if cause := recover(); cause != nil {
			t.Errorf("panic: %v\n%s", cause, debug.Stack())
		}
		if t.Failed() || *replay != 0 {
			t.Logf("seed %d, which -seed %[1]d replays:\n%s", seed, strings.Join(s.steps, "\n"))
		}
	}()
	var weighted []kmsg.Key
	for _, key := range slices.Sorted(maps.Keys(r.versions)) {
		weighted = append(weighted, slices.Repeat([]kmsg.Key{key}, generators[key].weightIn(s.focus))...)
	}
	s.createFirstTopics()
	s.createGroups()
	if r.kafka.guarded {
		s.runWithGuest(seed, weighted)
		return
	}
	for range stepsPerSeed {
		generators[s.pick(weighted...)].step(s)
	}
	lastSteps[seed%uint64(len(lastSteps))](s)
}

func (s *sequence) sides() []*side { return []*side{s.pandad, s.kafka} }

func (s *sequence) serves(key kmsg.Key) bool { return len(s.rig.versions[key]) > 0 }

func (s *sequence) version(key kmsg.Key) int16 {
	left := s.undealt[key]
	if len(left) == 0 {
		all := s.rig.versions[key]
		left = mapped(s.Perm(len(all)), func(i int) int16 { return all[i] })
	}
	s.undealt[key] = left[1:]
	return left[0]
}

// request returns a request with the protocol's defaults, at one of the advertised versions.
func (s *sequence) request[Q kmsg.Request](key kmsg.Key) Q {
	q := key.Request()
	q.SetVersion(s.version(key))
	if timed, ok := q.(kmsg.SetTimeoutRequest); ok {
		timed.SetTimeout(timeoutMillis)
	}
	return q.(Q)
}

func (s *sequence) note(q kmsg.Request) kmsg.Request {
	q = asReceived(q)
	s.recompressed = s.recompressed || mentions(q, "compression.type")
	text := show(reflect.ValueOf(q))
	if s.asGuest {
		text = "by the guest " + text
	}
	s.steps = append(s.steps, fmt.Sprintf("%4d %s %s", len(s.steps)+1, versionName(kmsg.Key(q.Key()), q.GetVersion()), text))
	return q
}

// send puts a request to both brokers and compares the replies. It returns Kafka's, or nil if that closed the connection.
func (s *sequence) send(q kmsg.Request) kmsg.Response {
	q = s.note(q)
	return s.compare(len(s.steps), s.sendTo(s.pandad, q), s.sendTo(s.kafka, q))
}

func (s *sequence) sendTo(on *side, q kmsg.Request) *call { return on.start(on.connOf(s.asGuest), q) }

// change sends a request that may change metadata, and reports whether it may have.
func (s *sequence) change(q kmsg.Request, validateOnly bool) bool {
	changed := slices.Contains(harness.ErrorCodes(s.send(q)), 0) && !validateOnly
	if changed {
		s.pandad.settle()
		s.kafka.settle()
	}
	return changed
}

func (s *sequence) compare(step int, pandad, kafka *call) kmsg.Response {
	x := exchange{kafka.request, s.pandad.finish(pandad), s.kafka.finish(kafka), s}
	s.steps[step-1] += fmt.Sprint(" → ", slices.Compact(harness.ErrorCodes(x.kafka)))
	if !s.pandad.isKafka && slices.Contains(harness.ErrorCodes(x.pandad), kerr.UnknownServerError.Code) {
		s.t.Fatalf("step %d: pandad answered UNKNOWN_SERVER_ERROR: %s", step, show(reflect.ValueOf(x.pandad)))
	}
	if x.pandad == nil || x.kafka == nil {
		s.session = fetchSession{} // pandad's belongs to the connection's shard
	}
	s.noteOutcome(&x)
	if found := x.unexcused(func(e *exemption) { s.rig.reach(e.String()) }); len(found) > 0 {
		s.t.Errorf("the replies differ at step %s\n%s", strings.TrimSpace(s.steps[step-1]), strings.Join(mapped(found, difference.String), "\n"))
		if s.failures++; s.failures >= *maxFailures {
			s.t.FailNow()
		}
	} else if s.rig.inspect != nil {
		s.rig.inspect(x)
	}
	s.rig.reach(versionName(kmsg.Key(x.request.Key()), x.request.GetVersion()))
	s.rig.mutex.Lock()
	defer s.rig.mutex.Unlock()
	s.rig.requests++
	return x.kafka
}

// cleanUp leaves a broker that outlives the test as it was.
func (s *sequence) cleanUp() {
	for _, g := range s.groups {
		for _, p := range g.parked {
			p.hangUp()
		}
	}
	for _, side := range s.sides() {
		_ = side.conn.Close()
		side.conn = side.dial(false)
		side.ask[*kmsg.DeleteTopicsResponse](raw.DeleteTopics(5, mapped(topicNames, func(name string) raw.Topic { return raw.Topic{Name: name} })...))
		if side.isKafka {
			s.closeSession(side)
			for _, x := range s.transactors {
				if x.state == ongoing {
					side.ask[kmsg.Response](raw.NewTransactor(x.Name).Init(raw.InitProducerIDVersion, transactionTimeout))
				}
			}
			s.deleteGroupsOn(side)
			deleteAccessOn(side)
		}
		if side.guest != nil {
			_ = side.guest.Close()
		}
		_ = side.conn.Close()
	}
}
