package simulation

import (
	"fmt"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

const (
	adminTimeoutMillis = 30_000
	maxBrokers         = 5
	fullReplicas       = 3
)

// changes are what an operator does to a cluster. They go on beside the faults that follow.
var changes = []fault{
	{"join", 2, (*scenario).joinBroker},
	{"decommission", 3, (*scenario).decommissionBroker},
	{"reassignment", 5, (*scenario).reassignSome},
	{"preferred election", 1, func(s *scenario) bool { s.errand((*client).electPreferred); return true }},
}

// errand starts an operator's client, which must finish before the cluster counts as healthy.
func (s *scenario) errand(body func(*client)) {
	s.errands = append(s.errands, s.spawn(fmt.Sprint("operator-", len(s.errands)), body))
}

// staying returns, in any order, the brokers that have joined and are not leaving.
func (s *scenario) staying() []*machine {
	return slices.DeleteFunc(s.shuffledBrokers(), func(m *machine) bool { return m.id == 0 || m.leaving })
}

func (s *scenario) joinBroker() bool {
	if len(s.brokers()) == maxBrokers {
		return false
	}
	s.addBroker().start()
	return true
}

func (s *scenario) decommissionBroker() bool {
	staying := s.staying()
	if s.thin || len(staying) <= fullReplicas {
		return false
	}
	m := staying[0]
	id := m.id
	m.leaving = true
	s.milestonef("%s: is to be decommissioned", m)
	s.errand(func(c *client) {
		insist(c, &kmsg.UnregisterBrokerRequest{BrokerID: id}, func(reply *kmsg.UnregisterBrokerResponse) int16 {
			return forgive(reply.ErrorCode, kerr.BrokerIDNotRegistered) // an earlier try has removed it
		})
	})
	return true
}

// forgive turns code into 0 if it is one of harmless.
func forgive(code int16, harmless ...*kerr.Error) int16 {
	if slices.ContainsFunc(harmless, func(err *kerr.Error) bool { return err.Code == code }) {
		return 0
	}
	return code
}

func (s *scenario) reassignSome() bool {
	var partitions []raw.Partition
	for _, p := range s.livePartitions(false) {
		partitions = append(partitions, p.wireName())
	}
	for _, t := range s.internalTopics() {
		if !s.thin {
			partitions = append(partitions, named(*t.Topic, s.pick(t.Partitions...).Partition))
		}
	}
	if len(partitions) == 0 {
		return false
	}
	s.errand(func(c *client) {
		for range c.between(1, 3) {
			p, staying, count := c.pick(partitions...), c.staying(), fullReplicas
			if c.thin {
				count = c.between(1, len(staying))
			}
			if c.reassign(p, nodeIDs(staying[:count])) && count != fullReplicas {
				c.seen[factorChanged]++
			}
			if c.oneIn(5) {
				c.backOff()
				c.reassign(p, nil)
			}
		}
	})
	return true
}

func nodeIDs(machines []*machine) (ids []int32) {
	for _, m := range machines {
		ids = append(ids, m.id)
	}
	return ids
}

// reassign reports whether the change was taken. Nil replicas cancel one.
func (c *client) reassign(p raw.Partition, replicas []int32) (taken bool) {
	c.milestonef("%s: reassigns %s partition %d to %v", c.name, p.Topic.Name, p.Index, replicas)
	request := &kmsg.AlterPartitionAssignmentsRequest{TimeoutMillis: adminTimeoutMillis, Topics: []kmsg.AlterPartitionAssignmentsRequestTopic{{
		Topic: p.Topic.Name, Partitions: []kmsg.AlterPartitionAssignmentsRequestTopicPartition{{Partition: p.Index, Replicas: replicas}},
	}}}
	insist(c, request, func(reply *kmsg.AlterPartitionAssignmentsResponse) int16 {
		if reply.ErrorCode != 0 {
			return reply.ErrorCode
		}
		code := reply.Topics[0].Partitions[0].ErrorCode
		taken = code == 0
		// No replica may go to a broker that is leaving, nor go back to one.
		if slices.ContainsFunc(c.machines, func(m *machine) bool { return m.leaving && (replicas == nil || slices.Contains(replicas, m.id)) }) {
			code = forgive(code, kerr.InvalidReplicaAssignment)
		}
		if replicas == nil {
			return forgive(code, kerr.NoReassignmentInProgress)
		}
		return code
	})
	return taken
}

// electPreferred asks once, for all partitions. Leaders go back by themselves if that fails.
func (c *client) electPreferred() {
	call[*kmsg.ElectLeadersResponse](c, &kmsg.ElectLeadersRequest{Version: 2, TimeoutMillis: adminTimeoutMillis})
}

// prefer puts m first among the replicas of each permanent partition that it has, and asks for elections.
func (c *client) prefer(m *machine) {
	for _, p := range c.livePartitions(false) {
		replicas := c.replicasOf(p)
		if at := slices.Index(replicas, m); at >= 0 && len(replicas) == fullReplicas {
			replicas[0], replicas[at] = m, replicas[0]
			c.reassign(p.wireName(), nodeIDs(replicas))
		}
	}
	for range 5 {
		c.backOff()
		c.electPreferred()
	}
}
