package load

import (
	"bytes"
	"context"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/twmb/franz-go/pkg/kbin"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/storage/record"
)

const (
	historyKeyBytes   = 16
	historyBatchBytes = 64 << 10
	// historyPipeline is how many batches a partition is sent at once.
	historyPipeline = 16
	// longestExpiry is within the hour by which brokers let a record be dated ahead.
	longestExpiry = 30 * time.Minute
)

// history is what every partition of a topic is filled with before it is cleaned up. A record follows from its offset.
//
// For compaction, the first batches have random keys. A segment's worth of new keys follows and pushes
// them out of the active segment, which brokers do not compact.
type history struct {
	Cleanup
	perBatch, cleanable, batches int64 // records in a batch; batches that the clean-up is about; all batches
	keys                         uint64
	values                       []byte
	// Batches are dated evenly over a span, so that retention has work for as long. None is dated
	// before its arrival, since a broker may spare records that come old.
	oldest time.Time
	span   time.Duration
	// survives says by offset what compaction must keep.
	survives []bool
}

func newHistory(c Cleanup, span time.Duration) *history {
	h := &history{
		Cleanup: c, perBatch: historyBatchBytes / int64(c.RecordBytes), span: min(span, longestExpiry),
		values: payload("random", valuePoolBytes+c.RecordBytes, rand.NewChaCha8([32]byte{})),
	}
	batchBytes := h.perBatch * int64(c.RecordBytes)
	h.cleanable = max(1, c.Bytes/int64(c.Partitions)/batchBytes)
	if h.batches = h.cleanable; c.Policy == PolicyDelete {
		return h
	}
	h.batches += c.SegmentBytes/batchBytes + 2
	h.keys = uint64(max(1, h.cleanable*h.perBatch/int64(c.Repeats)))
	h.survives = make([]bool, h.records())
	written := make([]bool, h.records())
	for offset := range slices.Backward(h.survives) {
		key := h.keyNumber(int64(offset))
		h.survives[offset], written[key] = !written[key], true
	}
	return h
}

func (h *history) records() int64 { return h.batches * h.perBatch }

// scatter maps neighbouring numbers to unrelated ones.
func scatter(n uint64) uint64 { return rand.NewPCG(n, n).Uint64() }

func (h *history) keyNumber(offset int64) uint64 {
	if h.keys == 0 || offset >= h.cleanable*h.perBatch {
		return uint64(offset)
	}
	return scatter(uint64(offset)) % h.keys
}

// record appends the key to keys, and returns them too.
func (h *history) record(keys []byte, partition int32, offset int64) (record.Record, []byte) {
	number := h.keyNumber(offset)
	keys = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(keys, scatter(number)), number)
	at := scatter(uint64(offset)<<16+uint64(partition)) % valuePoolBytes
	return record.Record{Key: keys[len(keys)-historyKeyBytes:], Value: h.values[at:][:h.RecordBytes-historyKeyBytes]}, keys
}

// keptShare is the share of the records that outlasts the clean-up.
func (h *history) keptShare() float64 {
	kept := 0
	for _, survives := range h.survives {
		if survives {
			kept++
		}
	}
	return float64(kept) / float64(h.records())
}

// filler writes the history to one partition.
type filler struct {
	*caller
	engine    *engine
	history   *history
	partition int32
	prefix    []byte
	frames    [historyPipeline][]byte
	records   []record.Record
	keys      []byte
	written   int64 // bytes of batches
}

func (f *filler) fill() error {
	h := f.history
	frames := f.frames[:min(historyPipeline, h.batches-f.requests)]
	for i := range frames {
		batch := f.requests + int64(i)
		f.records, f.keys = f.records[:0], f.keys[:0]
		for offset := batch * h.perBatch; offset < (batch+1)*h.perBatch; offset++ {
			var r record.Record
			r, f.keys = h.record(f.keys, f.partition, offset)
			f.records = append(f.records, r)
		}
		head := kbin.AppendInt32(kbin.AppendInt32(append(frames[i][:0], f.prefix...), f.partition), 0)
		dated := h.oldest.Add(h.span / time.Duration(h.batches) * time.Duration(batch))
		frames[i] = record.AppendBatch(head, max(dated.UnixMilli(), time.Now().UnixMilli()), f.records...)
		size := len(frames[i]) - len(head)
		binary.BigEndian.PutUint32(frames[i][len(head)-4:], uint32(size))
		if f.written += int64(size); !f.engine.spend(int64(size)) {
			return f.engine.limitTooLow()
		}
	}
	return f.send(f.onProduced, frames...)
}

func (f *filler) onProduced(body []byte, _ time.Duration) error {
	if err := parseProduceReply(body, 1); err != nil || f.unanswered() > 0 {
		return err
	}
	return f.fill()
}

// write fills a topic, and returns the bytes of its batches.
func (h *history) write(e *engine, t *topic) (written int64, err error) {
	h.oldest = time.Now()
	var fillers []*filler
	for _, l := range t.leaders {
		for _, partition := range l.partitions {
			f := &filler{engine: e, history: h, partition: partition, prefix: producePrefix(t.name, 1, -1, e.timeoutMillis())}
			if f.caller, err = e.connectCaller(l.addr); err != nil {
				return 0, err
			}
			if err := f.fill(); err != nil {
				return 0, f.blame(err)
			}
			fillers = append(fillers, f)
		}
	}
	err = e.runUntil(never, e.callersAnswered)
	for _, f := range fillers {
		written += f.written
	}
	return written, err
}

// survivors follows a reading of a compacted history.
type survivors struct {
	*history
	next       []int64 // by partition: the offset after the last that was read
	unfinished int     // partitions
	key        []byte
	read       int64
}

func (h *history) newSurvivors() *survivors {
	return &survivors{history: h, next: make([]int64, h.Partitions), unfinished: h.Partitions}
}

// errSuperseded marks the one fault that more compaction would mend.
var errSuperseded = fmt.Errorf("%w: a superseded record is still there", ErrVerification)

func (s *survivors) check(got *kgo.Record) error {
	next := s.next[got.Partition]
	if got.Offset < next || got.Offset >= s.records() {
		return violation(got.Partition, "offset %d came after %d, of %d written", got.Offset, next-1, s.records())
	}
	if lost := slices.Index(s.survives[next:got.Offset], true); lost >= 0 {
		return violation(got.Partition, "offset %d, the last of its key, is lost", next+int64(lost))
	}
	if !s.survives[got.Offset] {
		return fmt.Errorf("%w, at offset %d of partition %d", errSuperseded, got.Offset, got.Partition)
	}
	var want record.Record
	if want, s.key = s.record(s.key[:0], got.Partition, got.Offset); !bytes.Equal(got.Key, want.Key) || !bytes.Equal(got.Value, want.Value) {
		return violation(got.Partition, "offset %d is not the record that was written there", got.Offset)
	}
	if s.next[got.Partition] = got.Offset + 1; got.Offset+1 == s.records() {
		s.unfinished--
	}
	s.read++
	return nil
}

// readSurvivors checks, with an ordinary consumer, that a topic has exactly the last record of each key.
func (h *history) readSurvivors(ctx context.Context, t *topic) (count int64, err error) {
	client, err := t.options.newClient(kgo.ClientID(clientID), kgo.DisableClientMetrics(), kgo.ConsumeTopics(t.name))
	if err != nil {
		return 0, err
	}
	defer client.Close()
	s := h.newSurvivors()
	for s.unfinished > 0 {
		patient, cancel := context.WithTimeout(ctx, t.options.Timeout)
		fetches := client.PollFetches(patient)
		cancel()
		if err := fetches.Err(); err != nil {
			return 0, fmt.Errorf("read topic %s to its end: %w", t.name, err)
		}
		for r := range fetches.RecordsAll() {
			if err := s.check(r); err != nil {
				return 0, err
			}
		}
	}
	return s.read, nil
}
