package simulation

import (
	"fmt"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// application is a transactional id, which its instances take over from each other.
type application struct {
	id       string
	bank     *bank // nil if it writes anything anywhere
	latest   *transactor
	launches int
	// withOffsets has the transactions whose group offset was acknowledged.
	withOffsets []*transaction
	// owesCommit has it go on without a quota.
	owesCommit bool
	// threatened says that an InitProducerId or an operator's abort, which may fence any instance, could be on its way.
	threatened bool
}

func (a *application) group() string { return "group of " + a.id }

// transactor is an instance of an application. It is a zombie once there is a later one.
type transactor struct {
	*client
	*application
	version2 bool
	timeout  time.Duration
	balances balances // nil until they are restored

	producer raw.Producer
	epochState
	// These are of the current transaction.
	transaction *transaction
	began       time.Duration
	members     []*journal
}

// epochState is what a transactor knows for as long as it has one epoch.
type epochState struct {
	sequences map[*journal]int32
	// strayWrite and strayCall say that a produce, or another request, may be on its way.
	strayWrite, strayCall bool
	// deferredOn is the lone broker's life in which a write may first have been deferred.
	deferredOn *node
}

func (s *scenario) launch(a *application) {
	x := &transactor{application: a, version2: s.oneIn(2), producer: noProducer}
	a.latest = x
	a.launches++
	x.client = s.spawn(fmt.Sprint(a.id, "/", a.launches), func(*client) { x.run() })
}

func (x *transactor) zombie() bool { return x.latest != x }

// mischief reports whether to do something unusual, which happens only while there is a quota.
func (x *transactor) mischief(oneIn int) bool { return x.quota > 0 && x.oneIn(oneIn) }

func (x *transactor) run() {
	for x.initialize() {
		// In version 1 a stray call would act on the next transaction, so only a new epoch is safe after one.
		for x.transact() && (x.version2 || !x.strayCall) {
			if x.rest(10*time.Microsecond, 20*time.Millisecond); x.idsExpire && x.mischief(20) {
				x.sleep(idExpiration + x.between(-time.Second, time.Second)/50)
			}
		}
		x.balances = nil
	}
}

// initialize gets a new epoch, and reports false if the transactor is a zombie that has been fenced.
func (x *transactor) initialize() bool {
	for {
		x.timeout = x.pick(10*time.Second, 10*time.Second, x.spread(x.stretch(20*time.Millisecond), 10*time.Second))
		x.strayCall = false
		reply, code := x.persist(x.initRequest())
		x.threatened = x.threatened || x.strayCall
		switch {
		case code == 0:
			given := reply.(*kmsg.InitProducerIDResponse)
			x.adopt(given.ProducerID, given.ProducerEpoch)
			return true
		case x.producer == noProducer || !fences(code):
			x.unexpected("InitProducerId", x.id, code)
			return false
		case x.zombie():
			x.seen[zombieFenced]++
			return false
		}
		x.producer = noProducer
	}
}

func (x *transactor) adopt(id int64, epoch int16) {
	x.logf("%s: is producer %d in epoch %d", x.name, id, epoch)
	x.producer, x.epochState = raw.Producer{ID: id, Epoch: epoch}, epochState{sequences: map[*journal]int32{}}
	x.epochGiven(x.name, x.producer)
}

// transact runs one transaction, and reports whether the epoch is fit for another.
func (x *transactor) transact() bool {
	for x.quota == 0 && !x.owesCommit {
		x.sleep(x.stretch(20 * time.Millisecond))
	}
	if x.bank != nil && x.balances == nil {
		x.balances = x.readBalances(x.bank)
	}
	x.start()
	steps, after := x.plan()
	sound := true
	for i := 0; sound && i < len(steps); i++ {
		sound = steps[i]()
		x.misbehave()
	}
	x.quota = max(0, x.quota-len(steps)) // which brings on the next fault, just as the transaction ends
	switch {
	case x.mischief(30):
		return false
	case !sound || x.mischief(5):
		return x.end(false) && (sound || x.version2)
	case !x.end(true):
		return x.version2 && x.oneIn(2) && x.end(false) && x.transaction.fate == aborts
	}
	x.balances, x.owesCommit = after, false
	return true
}

func (x *transactor) start() {
	x.transaction, x.began, x.members = x.begin(x.id), x.world.Now(), nil
	x.logf("%s: begins %s; version 2: %v, time-out %v", x.name, x.transaction, x.version2, x.timeout)
}

// plan returns the steps of a transaction, and the balances that it leaves.
func (x *transactor) plan() (steps []func() bool, after balances) {
	if x.bank != nil {
		steps, after = x.planTransfer()
	} else {
		for range x.spread(1, 4) {
			batches := x.drawBatches()
			steps = append(steps, func() bool { return x.write(batches...) })
		}
	}
	if x.oneIn(2) {
		steps = slices.Insert(steps, x.between(0, len(steps)), x.sendOffset)
	}
	return steps, after
}

// drawBatches makes a few for one partition. Compaction must keep the records whose keys are unique.
func (x *transactor) drawBatches() (batches [][]*entry) {
	j := x.pick(x.liveJournals()...)
	for range x.pick(1, 1, 2, 4) {
		var entries []*entry
		for range x.spread(1, 4) {
			key, value := fmt.Sprint("key-", x.between(1, 6)), x.filler(x.spread(1, 600))
			if x.oneIn(4) {
				key = fmt.Sprint("unique-", len(x.entries))
			} else if x.oneIn(8) {
				value = nil
			}
			entries = append(entries, x.newEntry(x.transaction, j, key, value))
		}
		batches = append(batches, entries)
	}
	return batches
}

// misbehave sometimes stalls in mid-transaction, or has a new instance take over.
func (x *transactor) misbehave() {
	switch {
	case x.mischief(40) && x.timeout < 3*time.Second:
		x.sleep(x.between(x.timeout/2, 2*x.timeout))
	case x.mischief(10):
		x.rest(time.Millisecond, 300*time.Millisecond)
	case x.mischief(40) && !x.zombie():
		x.seen[takenOver]++
		if x.launch(x.application); x.oneIn(3) {
			panic(dismissed{})
		}
		x.rest(10*time.Microsecond, 100*time.Millisecond)
	}
}

// write sends batches for one partition without waiting for each other's replies, until they are stored or refused.
func (x *transactor) write(batches ...[]*entry) bool {
	j := batches[0][0].journal
	if !slices.Contains(x.members, j) && !x.enlist(j) {
		return false
	}
	x.touch(j.mayDefer)
	var requests []kmsg.Request
	for _, entries := range batches {
		requests = append(requests, x.produceRequest(entries))
	}
	for len(requests) > 0 {
		for _, reply := range x.attempt(requests...) {
			code := codeOf(reply)
			if x.retriable(code) && !gone(j.topic, code) {
				break
			}
			if !x.succeeded(requests[0], code) {
				return false
			}
			for i, e := range batches[0] {
				e.given = reply.(*kmsg.ProduceResponse).Topics[0].Partitions[0].BaseOffset + int64(i)
			}
			x.logf("%s: has offset %d of %s", x.name, batches[0][0].given, j)
			requests, batches = requests[1:], batches[1:]
		}
		if len(requests) > 0 {
			x.strayWrite = true
			x.backOff()
		}
	}
	return true
}

func (x *transactor) enlist(j *journal) bool {
	x.members = append(x.members, j)
	return x.version2 || x.step(x.addPartitionRequest(j))
}

func (x *transactor) touch(mayDefer bool) {
	if mayDefer && x.deferredOn == nil {
		x.deferredOn = x.node
	}
}

func (x *transactor) sendOffset() bool {
	x.touch(x.offsetsMayDefer)
	if !x.version2 && !x.step(x.addOffsetsRequest()) || !x.step(x.offsetRequest(x.transaction.number)) {
		return false
	}
	x.withOffsets = append(x.withOffsets, x.transaction)
	return true
}

// end reports whether the transaction has ended as asked.
func (x *transactor) end(commit bool) bool {
	t, request, strayBefore := x.transaction, x.endRequest(commit), x.strayCall
	t.commitAsked, x.strayCall = t.commitAsked || commit, false
	if commit && x.deferredOn != nil {
		x.deferredCommits++
	}
	reply, code := x.persist(request)
	askedOnce := !x.strayCall
	x.strayCall = x.strayCall || strayBefore
	switch {
	case code == 0 && commit:
		x.testify(t, commits, "its commit was acknowledged")
		x.countCommit()
	case code == 0:
		x.testify(t, aborts, "its abort was acknowledged")
		x.seen[transactionAborted]++
	case !commit: // the reason has been judged, if a step failed or a commit was refused
		return false
	case askedOnce || code == kerr.TransactionAbortable.Code:
		x.testify(t, aborts, "its commit was refused with %s", codeName(code))
		x.seen[commitRefused]++
	default:
		x.seen[outcomeUnknown]++
	}
	if next := reply.(*kmsg.EndTxnResponse); code == 0 && x.version2 {
		x.adopt(next.ProducerID, next.ProducerEpoch)
	}
	return x.succeeded(request, code)
}

func (x *transactor) countCommit() {
	x.seen[map[bool]string{false: committedInVersion1, true: committedInVersion2}[x.version2]]++
	if slices.ContainsFunc(x.members, func(j *journal) bool { return j.mayDefer != x.members[0].mayDefer }) {
		x.seen[committedMixed]++
	}
}

func (x *transactor) step(request kmsg.Request) bool {
	_, code := x.persist(request)
	return x.succeeded(request, code)
}

// persist repeats a request until the answer is final.
func (x *transactor) persist(request kmsg.Request) (reply kmsg.Response, code int16) {
	for {
		if replies := x.attempt(request); len(replies) > 0 {
			if code = codeOf(replies[0]); !x.retriable(code) || x.touchesDeleted() && unknownTopic(code) {
				return replies[0], code
			}
		}
		x.strayCall = true
		x.backOff()
	}
}

// attempt returns the replies that came before the connection ended. It may also send a copy that arrives late.
func (x *transactor) attempt(requests ...kmsg.Request) (replies []kmsg.Response) {
	x.steer(requests[0])
	x.connect()
	for _, request := range requests {
		if x.send(request); x.mischief(25) {
			x.delayCopy(request)
		}
	}
	if x.mischief(40) {
		x.sleep(x.spread(time.Microsecond, 5*time.Millisecond))
		x.hangUp()
	}
	for _, request := range requests {
		reply := x.receive()
		if reply == nil {
			break
		}
		x.logf("%s: %s v%d on %s: %s", x.name, kmsg.NameForKey(request.Key()), request.GetVersion(), x.peer, codeName(codeOf(reply)))
		replies = append(replies, reply)
	}
	return replies
}

func (x *transactor) delayCopy(request kmsg.Request) {
	if _, isWrite := request.(*kmsg.ProduceRequest); isWrite {
		x.strayWrite = true
	} else {
		x.strayCall = true
	}
	x.spawn("an echo of "+x.name, func(c *client) {
		c.rest(10*time.Microsecond, 500*time.Millisecond)
		if reply := call[kmsg.Response](c, request); reply != nil {
			c.logf("%s: %s v%d on %s: %s", c.name, kmsg.NameForKey(request.Key()), request.GetVersion(), c.peer, codeName(codeOf(reply)))
			c.seen[requestDelayed]++
		}
	})
}

func (c *client) retriable(code int16) bool {
	switch code {
	case kerr.NotCoordinator.Code, kerr.ConcurrentTransactions.Code, kerr.NotEnoughReplicas.Code:
		return true
	case kerr.KafkaStorageError.Code:
		return c.peer.diskTrouble() || c.repairing()
	}
	return c.transient(code)
}

func fences(code int16) bool {
	return code != 0 && forgive(code, kerr.ProducerFenced, kerr.InvalidProducerEpoch, kerr.InvalidProducerIDMapping) == 0
}

func (x *transactor) touchesDeleted() bool {
	return slices.ContainsFunc(x.members, func(j *journal) bool { return j.topic.stage != live })
}

// succeeded judges a final answer. A transaction must carry on through every fault, unless there is a reason to end it.
func (x *transactor) succeeded(request kmsg.Request, code int16) bool {
	if code == 0 {
		return true
	}
	ended := fences(code) || forgive(code, kerr.InvalidTxnState, kerr.TransactionAbortable) == 0
	gap := code == kerr.OutOfOrderSequenceNumber.Code
	switch {
	case unknownTopic(code) && x.touchesDeleted():
	case (ended || gap) && (x.zombie() || x.threatened):
	case ended && x.world.Now()-x.began >= x.timeout-time.Millisecond:
		x.seen[timedOut]++
	case (ended || gap) && x.deferredOn != nil && (x.clustered || x.deferredOn != x.node):
		x.seen[deferredLost]++
	case ended && (x.idsExpire || x.seen[clockJump.name] > 0 || !x.version2 && x.strayCall):
	case gap && x.strayWrite: // a producer that is new to a partition may start with any batch
	default:
		x.unexpected(kmsg.NameForKey(request.Key()), x.transaction, code)
	}
	return false
}
