package kafka

import "github.com/twmb/franz-go/pkg/kmsg"

// ListPartitionReassignments, version 0, which describing a topic asks for. With one broker there are none.

func (*Server) listPartitionReassignments(*controlOp, *kmsg.ListPartitionReassignmentsRequest) kmsg.Response {
	return kmsg.NewPtrListPartitionReassignmentsResponse()
}
