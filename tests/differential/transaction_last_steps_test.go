package differential

import (
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// startTransactor returns one that no other step has used.
func (s *sequence) startTransactor(name string) *transactor {
	x := newTransactor(name, "")
	s.transactOnce(x, x.Init(raw.InitProducerIDVersion, transactionTimeout))
	return x
}

func (s *sequence) write(x *transactor, p raw.Partition, values ...string) {
	s.transactOnce(x, x.Produce(raw.ProduceVersion, p.With(x.Batch(raw.NewBatch(s.pastTime(), values...), x.sequences[p]))))
}

// deleteIntoATransaction leaves its second record, and fetches that without the aborted transaction after it.
func (s *sequence) deleteIntoATransaction() {
	p, x, aborted := s.freshPartition(), s.startTransactor(prefix+"cut"), s.startTransactor(prefix+"aborted")
	s.write(x, p, "deleted", "left")
	s.write(aborted, p, "value")
	s.transactOnce(aborted, aborted.End(firstOfVersion2[kmsg.EndTxn], false))
	s.trimFirstRecord(p)
	fetch := raw.FetchCommitted(p.At(1))
	s.send(fetch)
	s.transactOnce(x, x.End(firstOfVersion2[kmsg.EndTxn], true))
	fetch.MaxBytes = 1
	s.send(fetch)
}

func (s *sequence) abortAsOperator() {
	p, x := s.freshPartition(), s.startTransactor(prefix+"hung")
	s.write(x, p, "value")
	s.send(x.Abort(s.version(kmsg.WriteTxnMarkers), p))
	s.send(raw.ListCommitted(p, raw.Latest))
	commit := x.Abort(s.version(kmsg.WriteTxnMarkers), p)
	commit.Markers[0].Committed = true
	s.send(commit)
}

func (s *sequence) deleteTopicInATransaction() {
	p, x := s.freshPartition(), s.startTransactor(bereaved)
	s.write(x, p, "value")
	s.change(raw.DeleteTopics(raw.DeleteTopicsVersion, raw.Topic{ID: p.Topic.ID}), false)
	s.observeTransactor(x)
	s.transactOnce(x, x.End(firstOfVersion2[kmsg.EndTxn], true))
}

func (s *sequence) initAsZombie() {
	p, zombie := s.freshPartition(), s.startTransactor(haunted).Transactor
	s.startTransactor(haunted)
	x := s.startTransactor(haunted)
	s.write(x, p, "value")
	s.transactOnce(x, zombie.Init(raw.InitProducerIDVersion, transactionTimeout))
}
