package txn

import (
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/partition"
	"pandad/replica"
)

// Ask takes a question of one of the shard's partitions.
func (s *Service) Ask(p *partition.Partition, q partition.Question) {
	key, index := p.Log().Key(), coordinatorOf(q.ProducerID)
	m := &message{kind: kindQuestion, from: replica.Address{Topic: key.Topic, Partition: key.Partition}, question: q}
	switch {
	case index < 0 || s.topic != nil && !s.topic.Has(index):
		m.origin = s
		s.answer(m, partition.Answer{Refusal: kerr.InvalidProducerIDMapping})
	case s.topic != nil:
		m.to = replica.Address{Topic: s.topic.ID, Partition: index}
		s.send(m)
	}
}

func (s *Service) answer(asked *message, a partition.Answer) {
	a.ProducerID, a.Serial = asked.question.ProducerID, asked.question.Serial
	s.reply(asked, &message{kind: kindAnswer, answer: a})
}

// onQuestion may leave it unanswered, so that it is asked again.
func (c *coordinator) onQuestion(asked *message) {
	q := &asked.question
	t := c.byProducer[q.ProducerID]
	refuse := func(code *kerr.Error) func(bool) {
		return func(certain bool) {
			if certain {
				c.Service.answer(asked, partition.Answer{Refusal: code})
			}
		}
	}
	if t == nil || q.Owner != (partition.Owner{}) && q.Owner != t.owner {
		c.confirm(refuse(kerr.InvalidProducerIDMapping))
		return
	}
	if t.ending() {
		return
	}
	current := t.is(Producer{q.ProducerID, q.Epoch})
	m := t.members.find(asked.from)
	switch {
	case !current:
	case q.Intent == partition.Abort && m != nil && t.owing(asked.from) == nil:
		t.forceAbort(ByOperator)
		current = false
	case m != nil && m.term != notDeferred && q.Term > m.term:
		t.forceAbort(WritesLost)
		current = false
	}
	// The partition tells its transactions apart only by their markers, so it hears nothing until it has them all.
	if t.owing(asked.from) != nil {
		if t.questions == nil {
			t.questions = map[replica.Address]*message{}
		}
		if q.Intent == partition.Abort { // by then it would hit the next transaction
			q.Intent = partition.Verify
		}
		t.questions[asked.from] = asked
		return
	}
	switch {
	case t.was(Producer{q.ProducerID, q.Epoch}) && t.phase == aborted && t.cause == WritesLost && q.Intent == partition.Join && q.Owner != (partition.Owner{}):
		t.whenCertain(refuse(kerr.TransactionAbortable))
	case !current:
		t.whenCertain(refuse(kerr.InvalidProducerEpoch))
	case m == nil && q.Intent != partition.Join:
		t.whenCertain(refuse(kerr.TransactionAbortable))
	case m != nil && q.Term < m.term:
	default:
		if code := t.join(asked.from); code == nil {
			t.admit(asked)
		} else if !code.Retriable {
			t.whenCertain(refuse(code))
		}
	}
}

func (t *transaction) admit(asked *message) {
	if m := t.members.find(asked.from); asked.question.Deferred && m.term == notDeferred {
		m.term, m.end = asked.question.Term, partition.Unsealed
		t.store()
	}
	s, a := t.c.Service, partition.Answer{Number: t.number, Confirmed: t.durable()}
	if s.answer(asked, a); !a.Confirmed {
		t.whenDurable(func(durable bool) {
			if a.Confirmed = true; durable {
				s.answer(asked, a)
			}
		})
	}
}
