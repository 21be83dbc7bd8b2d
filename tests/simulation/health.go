package simulation

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// awaitHealth demands of a healed cluster that it finishes every change, and that all brokers report full ISRs.
func (s *scenario) awaitHealth() {
	problem := "no broker has answered"
	inspector := s.spawn("inspector", func(c *client) {
		for problem = c.inspect(); problem != ""; problem = c.inspect() {
			c.sleep(500 * time.Millisecond)
			for _, m := range c.brokers() {
				m.revive()
			}
		}
	})
	if !s.runUntil(patience, func() bool { return inspector.finished }) {
		s.abortf("no health in %v: %s; %s", patience, problem, s.waiters())
	}
	s.milestonef("the cluster is healthy")
}

// inspect returns the first thing that is wrong with the cluster, or "".
func (c *client) inspect() string {
	if at := slices.IndexFunc(c.errands, func(e *client) bool { return !e.finished }); at >= 0 {
		return c.errands[at].name + " has not finished"
	}
	brokers, agreed := c.brokers(), ""
	for _, m := range brokers {
		if m.leaving || !m.node.ready || !m.node.running() {
			return fmt.Sprintf("%s is leaving: %v, ready: %v, running: %v", m, m.leaving, m.node.ready, m.node.running())
		}
	}
	for i, m := range brokers {
		c.aim(m)
		view := exchange[*kmsg.MetadataResponse](c, raw.Metadata(raw.MetadataVersion))
		if view == nil {
			return fmt.Sprint(m, " does not answer")
		}
		layout, problem := c.judgeView(view)
		if problem == "" && i > 0 && layout != agreed {
			problem = fmt.Sprintf("it has %s, but %s has %s", layout, brokers[0], agreed)
		}
		if problem != "" {
			return fmt.Sprintf("on %s, %s", m, problem)
		}
		agreed, c.clusterID = layout, *view.ClusterID
	}
	moving := exchange[*kmsg.ListPartitionReassignmentsResponse](c, &kmsg.ListPartitionReassignmentsRequest{TimeoutMillis: adminTimeoutMillis})
	if moving == nil || moving.ErrorCode != 0 || len(moving.Topics) > 0 {
		return fmt.Sprintf("the reassignments are %+v", moving)
	}
	return ""
}

// judgeView returns where a broker says that replicas are, or else what is wrong with its metadata.
func (s *scenario) judgeView(view *kmsg.MetadataResponse) (layout, problem string) {
	ids := nodeIDs(s.brokers())
	stranger := func(id int32) bool { return !slices.Contains(ids, id) }
	if len(view.Brokers) != len(ids) || slices.ContainsFunc(view.Brokers, func(b kmsg.MetadataResponseBroker) bool { return stranger(b.NodeID) }) {
		return "", fmt.Sprintf("the brokers are %+v, not %v", view.Brokers, ids)
	}
	var lines []string
	for _, t := range view.Topics {
		for _, p := range t.Partitions {
			line := fmt.Sprintf("%s partition %d on %v", *t.Topic, p.Partition, p.Replicas)
			tooFew := len(p.Replicas) < min(fullReplicas, len(ids)) && (!s.thin || t.IsInternal)
			if !slices.Contains(p.ISR, p.Leader) || len(p.ISR) != len(p.Replicas) || tooFew || slices.ContainsFunc(p.Replicas, stranger) {
				return "", fmt.Sprintf("%s has the leader %d and the ISR %v", line, p.Leader, p.ISR)
			}
			lines = append(lines, line)
		}
	}
	slices.Sort(lines)
	return strings.Join(lines, ", "), ""
}
