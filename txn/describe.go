package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/reactor"
	"pandad/replica"
)

// States are Kafka's names for those of a transactional id.
var States = []string{"Empty", "Ongoing", "PrepareCommit", "PrepareAbort", "CompleteCommit", "CompleteAbort", "Dead", "PrepareEpochFence"}

// Description is a transactional id, and its latest transaction.
type Description struct {
	ID, State     string
	Producer      Producer
	TimeoutMillis int32
	StartedAt     int64
	// Partitions are those of an open transaction, or those that still lack their markers. They are in order of topic.
	Partitions []replica.Address
}

func (t *transaction) describe(withPartitions bool) Description {
	state, left := [...]string{"Empty", "Ongoing", "PrepareCommit", "CompleteCommit", "CompleteAbort"}[t.phase], t.members
	var d *decision
	if last := len(t.decisions) - 1; last >= 0 && t.phase != ongoing {
		d = t.decisions[last]
		if state, left = "PrepareCommit", d.members; d.phase == aborted {
			state = "PrepareAbort"
		}
	}
	described := Description{ID: t.id, State: state, Producer: t.producer, TimeoutMillis: t.timeoutMillis, StartedAt: t.startedAt}
	for i := 0; withPartitions && i < len(left); i++ {
		if d == nil || d.preparing() || !left[i].done {
			described.Partitions = append(described.Partitions, left[i].Address)
		}
	}
	return described
}

// AwaitDescribe describes one id.
func (s *Service) AwaitDescribe(f *reactor.Flow, id string) (described Description, code *kerr.Error) {
	if id == "" {
		return described, kerr.InvalidRequest
	}
	code = s.await(f, id, func(c *coordinator, k *call) {
		if t := c.byID[id]; t != nil {
			described = t.describe(true)
			t.answer(k, nil)
		} else {
			c.answer(k, kerr.TransactionalIDNotFound)
		}
	})
	return described, code
}

// AwaitList describes the ids that this broker coordinates, without their partitions.
func (s *Service) AwaitList(f *reactor.Flow) (all []Description) {
	for index := int32(0); s.topic.Has(index); index++ {
		_ = s.awaitAt(f, index, func(c *coordinator, k *call) { // it fails for those of other brokers
			for t := c.byUse.Front(); t != nil; t = t.useLink.Next() {
				all = append(all, t.describe(false))
			}
			k.finish(nil)
		})
	}
	return all
}
