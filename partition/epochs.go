package partition

import (
	"sort"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/storage/record"
)

// NoEpoch is the leader epoch of a client that does not know one.
const NoEpoch = -1

type epochStart struct {
	epoch  int32
	offset int64
}

// epochs lists, in order, the leader epochs that wrote to the log.
type epochs []epochStart

func (e *epochs) apply(batch record.Batch) {
	if last := len(*e) - 1; last < 0 || (*e)[last].epoch != batch.LeaderEpoch() {
		*e = append(*e, epochStart{batch.LeaderEpoch(), batch.BaseOffset()})
	}
}

// appendTo encodes the list.
//
//	| count: 4 | count times: epoch 4, first offset 8 |
func (e *epochs) appendTo(dst []byte) []byte {
	dst = kbin.AppendArrayLen(dst, len(*e))
	for _, start := range *e {
		dst = kbin.AppendInt64(kbin.AppendInt32(dst, start.epoch), start.offset)
	}
	return dst
}

func (e *epochs) readFrom(r *kbin.Reader) {
	for count := r.ArrayLen(); count > 0 && r.Ok(); count-- {
		*e = append(*e, epochStart{r.Int32(), r.Int64()})
	}
}

// checkEpoch compares the leader epoch that a client believes current with the real one.
func (p *Partition) checkEpoch(current int32) *kerr.Error {
	switch {
	case current == NoEpoch || current == p.replica.Epoch():
		return nil
	case current < p.replica.Epoch():
		return kerr.FencedLeaderEpoch
	}
	return kerr.UnknownLeaderEpoch
}

// epochAt returns the epoch that wrote offset, or will.
func (p *Partition) epochAt(offset int64) int32 {
	later := sort.Search(len(p.epochs), func(i int) bool { return p.epochs[i].offset > offset })
	if later == 0 || offset >= p.log.EndOffset() {
		return p.replica.Epoch()
	}
	return p.epochs[later-1].epoch
}

// EpochEnd is a leader epoch and the offset that follows its last record.
type EpochEnd struct {
	Epoch  int32
	Offset int64
}

// writtenBy returns the offset that follows all that leaders up to epoch wrote, even if retention has passed it.
func (p *Partition) writtenBy(epoch int32) int64 {
	if later := p.epochs.after(epoch); later < len(p.epochs) {
		return p.epochs[later].offset
	}
	return p.log.EndOffset()
}

func (e *epochs) after(epoch int32) int {
	return sort.Search(len(*e), func(i int) bool { return (*e)[i].epoch > epoch })
}

// endOfEpoch answers for the latest epoch that is not after the one asked for, or with -1 twice.
func (p *Partition) endOfEpoch(epoch int32) EpochEnd {
	if epoch == NoEpoch || epoch > p.replica.Epoch() {
		return EpochEnd{NoEpoch, -1}
	}
	end := EpochEnd{epoch, p.log.EndOffset()}
	if epoch == p.replica.Epoch() {
		return end
	}
	later := p.epochs.after(epoch)
	if later < len(p.epochs) {
		end.Offset = max(p.epochs[later].offset, p.log.StartOffset())
	}
	if later > 0 {
		end.Epoch = p.epochs[later-1].epoch
	}
	return end
}
