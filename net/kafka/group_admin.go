package kafka

import (
	"slices"
	"strconv"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cluster"
	"pandad/group"
)

// DescribeGroups, ConsumerGroupDescribe, ListGroups and DeleteGroups ask many coordinators, as OffsetFetch does.

const (
	// callsAtOnce bounds the calls that one request has in progress.
	callsAtOnce = 256
	// maxRepeats bounds the mentions of groups that a request has named before, since each may cost a round trip.
	maxRepeats = 64
	// maxGroupAnswers bounds a reply, since a request may name one large group many times.
	maxGroupAnswers = 64 << 20
)

var tooManyAnswers = cluster.Refuse(kerr.PolicyViolation,
	"One reply has at most %d MiB about groups, and repeats at most %d: ask for fewer.", maxGroupAnswers>>20, maxRepeats)

// callWindow is the calls in progress. They are about different groups, so their answers together are no larger
// than the coordinators' state.
type callWindow struct {
	op    *controlOp
	calls []*group.Call
	away  int
}

func (w *callWindow) OnAnswered() {
	if w.away--; w.away == 0 {
		w.op.Wake()
	}
}

// awaitGroups has the operation for each id answered, and gives them to take in order.
func awaitGroups[O group.Operation](s *Server, op *controlOp, ids []string, operation func(i int) O, take func(O)) {
	w, answered, repeats := &callWindow{op: op}, 0, 0
	exhausted := func() bool { return answered > maxGroupAnswers || repeats > maxRepeats }
	collect := func() {
		for w.away > 0 {
			op.AwaitWake()
		}
		for _, call := range w.calls {
			if answered += call.AnswerBytes; exhausted() {
				call.Operation.Refuse(tooManyAnswers)
			}
			op.takeDenials(&call.Permit)
			take(call.Operation.(O))
		}
		w.calls = w.calls[:0]
		op.AwaitTurn()
	}
	named := map[string]bool{}
	for i, id := range ids {
		if len(w.calls) == callsAtOnce || named[id] && !exhausted() {
			collect()
		}
		if named[id] {
			repeats++
		}
		named[id] = true
		call := &group.Call{Operation: operation(i), Permit: op.client.permit(), Waiter: w}
		if w.calls = append(w.calls, call); !exhausted() {
			w.away++
			s.groups.Submit(call)
		}
	}
	collect()
	op.large = op.large || answered > largeGroupRequest
}

func (s *Server) describeGroups(op *controlOp, q *kmsg.DescribeGroupsRequest) kmsg.Response {
	op.awaitLargeTurn()
	response := kmsg.NewPtrDescribeGroupsResponse()
	awaitGroups(s, op, q.Groups, func(i int) *group.Describe { return &group.Describe{Version: q.Version, Group: q.Groups[i]} },
		func(d *group.Describe) {
			if q.IncludeAuthorizedOperations && d.Response.ErrorCode == 0 {
				d.Response.AuthorizedOperations = op.permit.Operations(aGroup, d.Group)
			}
			response.Groups = append(response.Groups, d.Response)
		})
	return response
}

func (s *Server) consumerGroupDescribe(op *controlOp, q *kmsg.ConsumerGroupDescribeRequest) kmsg.Response {
	op.awaitLargeTurn()
	response := kmsg.NewPtrConsumerGroupDescribeResponse()
	awaitGroups(s, op, q.Groups, func(i int) *group.DescribeConsumers { return &group.DescribeConsumers{Group: q.Groups[i]} },
		func(d *group.DescribeConsumers) {
			if q.IncludeAuthorizedOperations && d.Response.ErrorCode == 0 {
				d.Response.AuthorizedOperations = op.permit.Operations(aGroup, d.Group)
			}
			response.Groups = append(response.Groups, d.Response)
		})
	return response
}

func (s *Server) listGroups(op *controlOp, q *kmsg.ListGroupsRequest) kmsg.Response {
	var filter *group.Filter
	op.compute(func() { filter = group.NewFilter(q) })
	op.awaitLargeTurn()
	partitions := make([]string, s.groups.Partitions())
	for i := range partitions {
		partitions[i] = strconv.Itoa(i)
	}
	response := kmsg.NewPtrListGroupsResponse()
	awaitGroups(s, op, partitions, func(i int) *group.List { return &group.List{Partition: int32(i), Filter: filter} }, func(l *group.List) {
		if response.Groups = append(response.Groups, l.Groups...); l.Err != nil && l.Err != kerr.NotCoordinator {
			response.ErrorCode = l.Err.Code
		}
	})
	if response.ErrorCode != 0 {
		response.Groups = nil
	} else if !op.mayOnAll(toDescribe) {
		op.compute(func() {
			response.Groups = slices.DeleteFunc(response.Groups, func(g kmsg.ListGroupsResponseGroup) bool { return !op.permit.May(toDescribe, aGroup, g.Group) })
		})
	}
	return response
}

func (s *Server) deleteGroups(op *controlOp, q *kmsg.DeleteGroupsRequest) kmsg.Response {
	op.compute(func() {
		seen := map[string]bool{}
		q.Groups = slices.DeleteFunc(q.Groups, func(id string) (again bool) {
			again, seen[id] = seen[id], true
			return again
		})
	})
	response := kmsg.NewPtrDeleteGroupsResponse()
	awaitGroups(s, op, q.Groups, func(i int) *group.Delete { return &group.Delete{Group: q.Groups[i]} },
		func(d *group.Delete) {
			if response.Groups = append(response.Groups, d.Response); d.Response.ErrorCode == 0 {
				op.changed("deleted the group %q", d.Group)
			}
		})
	return response
}
