package kafka

import (
	"errors"
	"math"
	"slices"

	"pandad/cluster/access"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/valyala/bytebufferpool"

	"pandad/cluster"
	"pandad/net/conn"
	"pandad/net/wire"
	"pandad/partition"
	"pandad/reactor"
	"pandad/shard"
)

// largeRequest is the size above which a request is decoded, and its reply encoded, off the shard.
const largeRequest = 4 << 10

// controlOp is a request other than Produce and Fetch. It runs as a flow, on messages that kmsg decodes.
type controlOp struct {
	conn.Exchange
	*reactor.Flow
	shard  *shard.Shard
	header wire.Header
	// large moves the work of compute off the shard. A handler sets it when its reply will be large.
	large  bool
	turns  *largeTurns
	server *Server
	client *client
	permit access.Permit
	// changes are for the audit log.
	changes []string
	scratch *bytebufferpool.ByteBuffer
	parts   [1]conn.Part
}

// control makes a row's serve function of a handler.
func control[Q kmsg.Request](handle func(*Server, *controlOp, Q) kmsg.Response) func(*Server, *client, *wire.Header, []byte) error {
	return func(s *Server, c *client, header *wire.Header, body []byte) error {
		op := s.beginControl(c, header)
		op.large = len(body) > largeRequest && header.Key != kmsg.SASLAuthenticate.Int16() // a stranger gets no large turn
		op.Flow = s.shard.Control.Go(func(*reactor.Flow) {
			request := kmsg.RequestForKey(op.header.Key)
			if op.awaitDecode(request, body) {
				op.respond(handle(s, op, request.(Q)))
			}
		})
		return nil
	}
}

func (s *Server) beginControl(c *client, header *wire.Header) *controlOp {
	op := new(controlOp)
	op.begin(s, c, header, op)
	return op
}

func (op *controlOp) begin(s *Server, c *client, header *wire.Header, call conn.Call) {
	*op = controlOp{server: s, client: c, permit: c.permit(), shard: s.shard, turns: &s.large, header: *header, scratch: bytebufferpool.Get()}
	c.Begin(&op.Exchange, call)
}

var errLongString = errors.New("a string is longer than 32,767 bytes")

// decode reads a request, whose byte fields then borrow from body.
func decode(request kmsg.Request, version int16, body []byte) error {
	request.SetVersion(version)
	if err := request.ReadFrom(body); err != nil {
		return err
	}
	// kmsg reads a compact string of any length, but it encodes nothing that repeats one longer than Kafka allows.
	if len(body) > math.MaxInt16 && request.IsFlexible() && request.AppendTo(make([]byte, 0, len(body))) == nil {
		return errLongString
	}
	return nil
}

// awaitDecode closes the connection, and reports false, if the request is malformed.
func (op *controlOp) awaitDecode(request kmsg.Request, body []byte) bool {
	var err error
	op.compute(func() { err = decode(request, op.header.Version, body) })
	if err != nil {
		op.Conn().Refuse(requestError(&op.header, err))
		op.reply(nil)
	}
	return err == nil
}

// awaitLargeTurn makes the op a large one now, before it gathers what may be a large reply.
func (op *controlOp) awaitLargeTurn() {
	op.large = true
	op.turns.await(op)
}

// leaveLargeTurn lets other large ops go on. The op must have the turn, and is no longer large.
func (op *controlOp) leaveLargeTurn() {
	op.large = false
	op.turns.end(0)
}

// compute runs work, which may use only the request, the reply and immutable data.
func (op *controlOp) compute(work func()) {
	if op.large {
		op.turns.await(op)
		op.shard.AwaitOffShard(op.Flow, work)
	} else {
		work()
	}
}

func (op *controlOp) respond(response kmsg.Response) {
	response.SetVersion(op.header.Version)
	if op.large || op.changes != nil {
		var line []byte
		at := op.shard.WallMillis()
		op.compute(func() {
			op.encode(response)
			line = op.changeLine(at)
		})
		if line != nil {
			_, _ = op.shard.AuditChanges.Write(line) // it counts what it drops
		}
	} else {
		op.encode(response) // without a closure on the heap
	}
	op.client.noteDenials(op.header.Key, &op.permit)
	op.parts[0].Bytes = op.scratch.B
	op.reply(op.parts[:])
}

func (op *controlOp) encode(response kmsg.Response) {
	op.scratch.B = response.AppendTo(wire.AppendResponseHeader(op.scratch.B, &op.header))
	wire.SetFrameSize(op.scratch.B, 0)
}

func (op *controlOp) reply(parts []conn.Part) {
	op.Reply(parts)
	if op.large {
		op.turns.end(len(op.scratch.B))
	}
}

// Hurry has nothing to skip.
func (*controlOp) Hurry() {}

func (op *controlOp) Finish() {
	op.server.observe(op.header.Key, &op.Exchange, ownerTimes{})
	if op.large {
		op.turns.sent(len(op.scratch.B))
	}
	bytebufferpool.Put(op.scratch)
}

// target is a topic that a request names, or else nil and the error for its partitions.
type target struct {
	topic  *cluster.Topic
	absent *kerr.Error
}

// target may run off the shard.
func (op *controlOp) target(image *cluster.Image, operation kmsg.ACLOperation, name string) target {
	if !op.permit.Demand(operation, aTopic, name) {
		return target{nil, kerr.TopicAuthorizationFailed}
	}
	return found(image.ByName(name))
}

// found is the target of a topic, or nil, that needs no further permission.
func found(t *cluster.Topic) target { return target{t, kerr.UnknownTopicOrPartition} }

// question is something that a request asks of one partition.
type question struct {
	target
	index int32
	// ask runs on the partition's shard, and writes its answer to a place of its own in the reply.
	ask  func(*reactor.Flow, *partition.Partition) *kerr.Error
	code *int16
}

// awaitAnswers puts questions to their partitions, with one message to each shard that owns some.
func (s *Server) awaitAnswers(op *controlOp, questions []question) {
	for len(questions) > 0 {
		s.awaitRound(op, questions)
		questions = slices.DeleteFunc(questions, func(q question) bool { return s.movedSince(q.topic, *q.code) == nil })
		for i := range questions {
			questions[i].topic = s.movedSince(questions[i].topic, *questions[i].code)
		}
	}
}

func (s *Server) awaitRound(op *controlOp, questions []question) {
	count := s.shard.Count
	byShard := make([][]*question, count)
	op.compute(func() {
		for i := range questions {
			q := &questions[i]
			*q.code = q.absent.Code
			if q.topic.Has(q.index) {
				id := q.topic.ShardOf(q.index, count)
				byShard[id] = append(byShard[id], q)
			}
		}
	})
	hasQuestions := func(id int) bool { return len(byShard[id]) > 0 }
	_ = s.shard.AwaitSome(op.Flow, hasQuestions, func(on *shard.Shard, f *reactor.Flow) error {
		each := func(visit func(*question, *partition.Partition)) {
			for _, q := range byShard[on.ID] {
				if p := s.node.Peer(on.ID).Partition(q.topic, q.index); p != nil {
					visit(q, p)
				} else {
					*q.code = s.node.Peer(on.ID).Absence(q.topic, q.index).Code
				}
				f.AwaitTurn()
			}
		}
		each(func(_ *question, p *partition.Partition) { p.Prepare() })
		each(func(q *question, p *partition.Partition) { *q.code = errorCode(q.ask(f, p)) })
		return nil
	})
}
