package kafka

import (
	"pandad/group"
	"pandad/net/wire"
	"pandad/reactor"
)

// JoinGroup, SyncGroup, Heartbeat, LeaveGroup, ConsumerGroupHeartbeat, OffsetCommit and OffsetDelete each go whole to
// one coordinator. They need no flow unless they are large: the request is one message there, and its reply one back.

// largeGroupRequest is largeRequest for these, which decode faster. It covers a commit of about 800 partitions.
const largeGroupRequest = 16 << 10

// decodedPerByte is roughly the heap that a large request holds while it waits, for each of its bytes.
const decodedPerByte = 4

// groupOp is a request that is an operation of type T.
type groupOp[T any, P exchangeOf[T]] struct {
	controlOp
	call      group.Call
	operation T
}

type exchangeOf[T any] interface {
	*T
	group.Exchange
}

// coordinated is a row's serve function.
func coordinated[T any, P exchangeOf[T]](s *Server, c *client, header *wire.Header, body []byte) error {
	op := new(groupOp[T, P])
	op.call = group.Call{Operation: P(&op.operation), ClientID: header.ClientID, ClientHost: c.Host, Permit: c.permit(), Waiter: op}
	request, _ := P(&op.operation).Messages()
	heartbeat, _ := op.call.Operation.(*group.ConsumerHeartbeat)
	if len(body) <= largeGroupRequest {
		if err := decode(request, header.Version, body); err != nil {
			return err
		}
		if heartbeat == nil || !heartbeat.HasRegex() {
			op.begin(s, c, header, op)
			s.groups.Submit(&op.call)
			return nil
		}
	}
	op.begin(s, c, header, op)
	op.large = true
	op.Flow = s.shard.Control.Go(func(*reactor.Flow) {
		if !op.awaitDecode(request, body) {
			return
		}
		var allowed bool
		op.compute(func() {
			if allowed = op.call.Authorize(); allowed && heartbeat != nil && heartbeat.HasRegex() {
				heartbeat.CheckRegex()
			}
		})
		if !allowed {
			op.OnAnswered()
			return
		}
		op.Charge(decodedPerByte * len(body))
		op.leaveLargeTurn() // a join or sync may wait for minutes, and for other large ones
		s.groups.Submit(&op.call)
	})
	return nil
}

// OnAnswered encodes on the shard: the reply is in proportion to the request, or else mostly bytes to copy.
func (op *groupOp[T, P]) OnAnswered() {
	_, response := P(&op.operation).Messages()
	if deletion, ok := op.call.Operation.(*group.DeleteOffsets); ok && deletion.Deleted > 0 {
		op.changed("deleted %d offsets of the group %q", deletion.Deleted, deletion.Request.Group)
	}
	op.takeDenials(&op.call.Permit)
	op.respond(response)
}

func (op *groupOp[T, P]) Hurry() { op.call.Hurry() }
