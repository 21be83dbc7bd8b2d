package history

import (
	"errors"
	"testing"
)

// transfer writes the balances of an account on partition 0 and of one on partition 1.
type transfer struct {
	*Transaction
	reader       *Reader
	keys, values [2][]byte
}

func newTransfer(h *History, reader *Reader, from, to int) *transfer {
	x := &transfer{Transaction: h.Begin("teller"), reader: reader}
	x.keys[0], x.values[0] = x.Send(0, "from", from)
	x.keys[1], x.values[1] = x.Send(1, "to", to)
	return x
}

func (x *transfer) read(offset int64, partitions ...int32) {
	for _, p := range partitions {
		x.reader.Read(Place{p, offset}, string(x.keys[p]), x.values[p])
	}
}

func (x *transfer) commit(offset int64) {
	x.AskCommit()
	x.Committed(offset, offset)
}

func TestPlantedFaultsOfTransactionsAreCaught(t *testing.T) {
	for name, tc := range map[string]struct {
		want error
		play func(h *History, x *transfer)
	}{
		"a commit is read whole": {nil, func(h *History, x *transfer) {
			x.commit(0)
			x.read(0, 0, 1)
			h.Resumed("teller", x.Number)
		}},
		"an abort is never read": {nil, func(h *History, x *transfer) {
			x.Aborted()
			h.Resumed("teller", -1)
		}},
		"an unknown outcome is a commit": {nil, func(h *History, x *transfer) {
			x.AskCommit()
			h.Resumed("teller", x.Number)
			x.read(0, 0, 1)
		}},
		"an unknown outcome is an abort": {nil, func(h *History, x *transfer) {
			x.AskCommit()
			h.Resumed("teller", -1)
		}},
		"an open transaction is read": {ErrOpenRead, func(_ *History, x *transfer) {
			x.read(0, 0, 1)
			x.commit(0)
		}},
		"an open transaction's offset is fetched": {ErrOpenRead, func(h *History, x *transfer) { h.Resumed("teller", x.Number) }},
		"an abort is read": {ErrFailedRead, func(_ *History, x *transfer) {
			x.Aborted()
			x.read(0, 0, 1)
		}},
		"a commit is lost": {ErrLost, func(_ *History, x *transfer) { x.commit(0) }},
		"a commit is read twice": {ErrTwoOffsets, func(_ *History, x *transfer) {
			x.commit(0)
			x.read(0, 0, 1)
			x.read(1, 0)
		}},
		"half of an unknown outcome is read": {ErrTorn, func(_ *History, x *transfer) {
			x.AskCommit()
			x.read(0, 1)
		}},
		"the offset moves without the records": {ErrTorn, func(h *History, x *transfer) {
			x.AskCommit()
			h.Resumed("teller", x.Number)
		}},
		"the records move without the offset": {ErrTorn, func(h *History, x *transfer) {
			x.commit(0)
			x.read(0, 0, 1)
			h.Resumed("teller", -1)
		}},
		"an offset is invented": {ErrNeverSent, func(h *History, _ *transfer) { h.Resumed("teller", 7) }},
		"money is made": {ErrTotal, func(h *History, x *transfer) {
			next := newTransfer(h, x.reader, -5, 10)
			next.commit(0)
			next.read(0, 0, 1)
		}},
	} {
		t.Run(name, func(t *testing.T) {
			h := New()
			x := newTransfer(h, h.Consumer("consumer"), -5, 5)
			tc.play(h, x)
			x.reader.End()
			if err := h.Check(); !errors.Is(err, tc.want) {
				t.Errorf("got %v, want %v", err, tc.want)
			}
		})
	}
}
