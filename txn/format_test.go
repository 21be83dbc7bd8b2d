package txn

import (
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/partition"
	"pandad/replica"
	"pandad/storage/record"
	"pandad/tests/harness/check"
)

var (
	here  = replica.Address{Topic: [16]byte{1}, Partition: 2}
	there = replica.Address{Topic: [16]byte{3}, Partition: 4}

	sampleState = state{
		producer: Producer{5, 6}, previous: Producer{5, 5}, formerID: -1, timeoutMillis: 7, startedAt: 8, updatedAt: 9, number: 11, phase: staged, cause: TimedOut,
		decisions: []*decision{
			{number: 10, producer: Producer{5, 4}, markerEpoch: 5, phase: aborted, members: members{{Address: here, term: notDeferred}}},
			{number: 11, producer: Producer{5, 5}, markerEpoch: 6, phase: staged, members: members{{Address: here, term: 12, end: 13}, {Address: there, term: notDeferred}}},
		},
	}

	sampleOrder    = partition.Order{Marker: record.Marker{ProducerID: 1, Epoch: 2, Commit: true, CoordinatorEpoch: 3, Number: 4}, DataEpoch: 5, Prepare: true, Term: 6, End: 7}
	sampleMessages = []*message{
		{kind: kindQuestion, to: here, from: there, question: partition.Question{Owner: partition.Owner{9}, ProducerID: 1, Epoch: 2, Intent: partition.Join, Deferred: true, Term: 3, Serial: 4}},
		{kind: kindAnswer, to: there, from: here, answer: partition.Answer{ProducerID: 1, Serial: 2, Number: 3, Confirmed: true}},
		{kind: kindAnswer, to: there, from: here, answer: partition.Answer{ProducerID: 1, Serial: 2, Refusal: kerr.InvalidProducerEpoch}},
		{kind: kindOrder, to: there, from: here, order: sampleOrder},
		{kind: kindReport, to: here, from: there, order: sampleOrder, report: partition.Report{Verdict: partition.Sealed, End: 8}},
	}
)

func TestStateIsReadAsWritten(t *testing.T) {
	value := sampleState.appendTo(nil)
	read, err := readState(value)
	check.NoError(t, err)
	check.Equal(t, "state", read, sampleState)
	for size := range value {
		if _, err := readState(value[:size]); err == nil {
			t.Fatalf("the first %d bytes pass for a state", size)
		}
	}
}

func TestMessagesAreReadAsWritten(t *testing.T) {
	for _, m := range sampleMessages {
		data := m.appendTo(nil)
		read, err := readMessage(data)
		check.NoError(t, err)
		check.Equal(t, "message", *read, *m)
		check.Equal(t, "the very error", read.answer.Refusal == m.answer.Refusal, true)
		to, err := replica.AddressOf(data)
		check.NoError(t, err)
		check.Equal(t, "where it is routed", to, m.to)
	}
}

func FuzzState(f *testing.F) {
	f.Add(sampleState.appendTo(nil))
	f.Fuzz(func(t *testing.T, value []byte) {
		if first, err := readState(value); err == nil {
			second, err := readState(first.appendTo(nil))
			check.NoError(t, err)
			check.Equal(t, "state", second, first)
			(&transaction{state: first}).describe(true)
		}
	})
}

func FuzzMessage(f *testing.F) {
	for _, m := range sampleMessages {
		f.Add(m.appendTo(nil))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if first, err := readMessage(data); err == nil {
			second, err := readMessage(first.appendTo(nil))
			check.NoError(t, err)
			check.Equal(t, "message", *second, *first)
		}
	})
}
