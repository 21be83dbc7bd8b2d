package txn

import (
	"errors"
	"fmt"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
	"pandad/partition"
	"pandad/replica"
	"pandad/shard"
	"pandad/storage/record"
)

// A message goes between a partition and a coordinator. Only between brokers is it encoded:
//
//	| cluster.KindTransaction | to: 20 | from: 20 | kind: 1 | body |
const (
	// kindQuestion is: | producer | intent: 1 | deferred: 1 | term: 4 | serial: 8 | owner: 16 |
	kindQuestion = iota + 1
	// kindAnswer is: | producer id: 8 | serial: 8 | error code: 2 | number: 8 | confirmed: 1 |
	kindAnswer
	// kindOrder is: | producer id: 8 | marker's epoch: 2 | commit: 1 | coordinator epoch: 4 | number: 8 | data's epoch: 2 |
	// | prepare: 1 | term: 4 | end: 8 |
	kindOrder
	// kindReport is its order, and then: | verdict: 1 | end: 8 |
	kindReport
)

type message struct {
	kind     int8
	to, from replica.Address
	// origin is the sender, or nil if that is on the broker sender.
	origin, receiver *Service
	sender           int32

	question partition.Question
	answer   partition.Answer
	order    partition.Order
	report   partition.Report
}

func (s *Service) exists(at replica.Address) bool {
	return s.node.Image().ByID(at.Topic).Has(at.Partition)
}

// send passes m to the leader of its partition, if one is known.
func (s *Service) send(m *message) {
	t := s.node.Image().ByID(m.to.Topic)
	if !t.Has(m.to.Partition) {
		return
	}
	if leader := s.node.Map().Standing(t, m.to.Partition).Leader; leader == s.node.Settings.NodeID {
		s.sendHere(s.all[t.ShardOf(m.to.Partition, s.shard.Count)], m)
	} else if leader >= 0 {
		s.sendThere(leader, m)
	}
}

func (s *Service) reply(to, m *message) {
	if m.to, m.from = to.from, to.to; to.origin != nil {
		s.sendHere(to.origin, m)
	} else {
		s.sendThere(to.sender, m)
	}
}

func (s *Service) sendHere(receiver *Service, m *message) {
	m.origin, m.receiver = s, receiver
	s.shard.Send(receiver.shard.ID, m, 0)
}

func (s *Service) sendThere(broker int32, m *message) {
	s.scratch = m.appendTo(s.scratch[:0])
	s.node.Send(broker, s.scratch)
}

// Receive takes a message from another broker. An error means that it is malformed.
func (s *Service) Receive(broker int32, data []byte) error {
	m, err := readMessage(data)
	if err == nil {
		m.sender, m.receiver = broker, s
		m.Deliver(0)
	}
	return err
}

func (m *message) Deliver(shard.Step) {
	s := m.receiver
	if m.kind == kindQuestion || m.kind == kindReport {
		if c := s.coordinator(m.to.Partition); c != nil && c.address == m.to {
			c.take(m)
		}
		return
	}
	t := s.node.Image().ByID(m.to.Topic)
	if !s.running || !t.Has(m.to.Partition) {
		return
	}
	switch p := s.node.Partition(t, m.to.Partition); {
	case p == nil:
	case m.kind == kindAnswer:
		p.Answer(m.answer)
	default:
		p.Obey(m.order, func(r partition.Report) { s.reply(m, &message{kind: kindReport, order: m.order, report: r}) })
	}
}

func (c *coordinator) take(m *message) {
	switch {
	case c.leading && m.kind == kindQuestion:
		c.onQuestion(m)
	case c.leading:
		c.onReport(m.from, &m.order, m.report)
	case !c.resigned && m.kind == kindQuestion && len(c.waiting) < maxWaiting:
		c.afterLoad(func() { c.take(m) })
	}
}

func (m *message) appendTo(dst []byte) []byte {
	dst = kbin.AppendInt8(appendAddress(appendAddress(append(dst, cluster.KindTransaction), m.to), m.from), m.kind)
	switch q, a, o := &m.question, &m.answer, &m.order; m.kind {
	case kindQuestion:
		dst = kbin.AppendBool(kbin.AppendInt8(Producer{q.ProducerID, q.Epoch}.appendTo(dst), int8(q.Intent)), q.Deferred)
		return kbin.AppendUuid(kbin.AppendInt64(kbin.AppendInt32(dst, q.Term), int64(q.Serial)), q.Owner)
	case kindAnswer:
		var code int16
		if a.Refusal != nil {
			code = a.Refusal.Code
		}
		dst = kbin.AppendInt16(kbin.AppendInt64(kbin.AppendInt64(dst, a.ProducerID), int64(a.Serial)), code)
		return kbin.AppendBool(kbin.AppendInt64(dst, int64(a.Number)), a.Confirmed)
	default:
		dst = kbin.AppendBool(Producer{o.Marker.ProducerID, o.Marker.Epoch}.appendTo(dst), o.Marker.Commit)
		dst = kbin.AppendInt16(kbin.AppendInt64(kbin.AppendInt32(dst, o.Marker.CoordinatorEpoch), int64(o.Marker.Number)), o.DataEpoch)
		dst = kbin.AppendInt64(kbin.AppendInt32(kbin.AppendBool(dst, o.Prepare), o.Term), o.End)
	}
	if m.kind == kindReport {
		dst = kbin.AppendInt64(kbin.AppendInt8(dst, int8(m.report.Verdict)), m.report.End)
	}
	return dst
}

func readMessage(data []byte) (*message, error) {
	r := &kbin.Reader{Src: data}
	sound := r.Int8() == cluster.KindTransaction
	m := &message{to: readAddress(r), from: readAddress(r), kind: r.Int8()}
	switch m.kind {
	case kindQuestion:
		m.question = partition.Question{
			ProducerID: r.Int64(), Epoch: r.Int16(), Intent: partition.Intent(r.Int8()), Deferred: r.Bool(), Term: r.Int32(),
			Serial: uint64(r.Int64()), Owner: r.Uuid(),
		}
		sound = sound && m.question.Term >= 0
	case kindAnswer:
		m.answer = partition.Answer{ProducerID: r.Int64(), Serial: uint64(r.Int64())}
		m.answer.Refusal, _ = errors.AsType[*kerr.Error](kerr.ErrorForCode(r.Int16()))
		m.answer.Number, m.answer.Confirmed = uint64(r.Int64()), r.Bool()
	case kindOrder, kindReport:
		m.order = partition.Order{
			Marker:    record.Marker{ProducerID: r.Int64(), Epoch: r.Int16(), Commit: r.Bool(), CoordinatorEpoch: r.Int32(), Number: uint64(r.Int64())},
			DataEpoch: r.Int16(), Prepare: r.Bool(), Term: r.Int32(), End: r.Int64(),
		}
		sound = sound && m.order.Marker.ProducerID >= 0
	default:
		sound = false
	}
	if m.kind == kindReport {
		m.report = partition.Report{Verdict: partition.Verdict(r.Int8()), End: r.Int64()}
	}
	if !sound || !r.Ok() || len(r.Src) > 0 {
		return nil, fmt.Errorf("a message about a transaction: %w", errMalformed)
	}
	return m, nil
}
