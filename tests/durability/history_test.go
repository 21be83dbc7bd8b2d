package durability

import (
	"errors"
	"fmt"
	"hash/crc32"
	"slices"
	"testing"
)

var (
	errLost      = errors.New("lost")
	errChanged   = errors.New("changed")
	errDoubled   = errors.New("doubled")
	errReordered = errors.New("reordered")
	errInvented  = errors.New("never sent")
)

// recordID is a record's key. One producer's serials rise within a partition.
type recordID struct{ producer, serial int64 }

// entry is a record at its place in a log, with a checksum for its value.
type entry struct {
	offset int64
	id     recordID
	sum    uint32
}

// history is what the clients of one partition know.
type history struct {
	sent  map[recordID]uint32
	acked []entry // acknowledged to a producer or shown to a consumer
}

func newHistory() *history { return &history{sent: map[recordID]uint32{}} }

// check returns the first way in which log, a partition read from offset 0,
// contradicts the history. A record that was only sent may be there or not.
func (h *history) check(log []entry) error {
	seen := make(map[recordID]bool, len(log))
	latest := map[int64]int64{}
	for i, e := range log {
		sum, sent := h.sent[e.id]
		var fault error
		switch {
		case e.offset != int64(i):
			fault = fmt.Errorf("offset %d is %w", i, errLost)
		case !sent:
			fault = errInvented
		case e.sum != sum:
			fault = errChanged
		case seen[e.id]:
			fault = errDoubled
		case e.id.serial < latest[e.id.producer]:
			fault = errReordered
		}
		if fault != nil {
			return fmt.Errorf("record %+v: %w", e, fault)
		}
		seen[e.id], latest[e.id.producer] = true, e.id.serial
	}
	for _, e := range h.acked {
		if !seen[e.id] {
			return fmt.Errorf("acknowledged record %+v: %w", e, errLost)
		}
		if e.offset < 0 || e.offset >= int64(len(log)) || log[e.offset].id != e.id {
			return fmt.Errorf("acknowledged record %+v: %w", e, errReordered)
		}
	}
	return nil
}

func TestCheckerCatchesPlantedFaults(t *testing.T) {
	h := newHistory()
	var good []entry
	for i, id := range []recordID{{1, 0}, {2, 0}, {1, 1}, {1, 2}, {1, 3}} {
		h.sent[id] = crc32.ChecksumIEEE([]byte{byte(i)})
		good = append(good, entry{int64(i), id, h.sent[id]})
	}
	h.acked = good[:3]
	logOf := func(picks ...int) (log []entry) {
		for offset, i := range picks {
			log = append(log, entry{int64(offset), good[i].id, good[i].sum})
		}
		return log
	}
	changed, invented := slices.Clone(good), slices.Clone(good)
	changed[1].sum ^= 1
	invented[4].id.producer = 9

	for name, tc := range map[string]struct {
		log  []entry
		want error
	}{
		"everything":              {good, nil},
		"only the acknowledged":   {good[:3], nil},
		"nothing":                 {nil, errLost},
		"acknowledged tail cut":   {good[:2], errLost},
		"hole in the offsets":     {slices.Delete(slices.Clone(good), 3, 4), errLost},
		"offset given to another": {logOf(0, 1, 3), errLost},
		"value changed":           {changed, errChanged},
		"retry stored twice":      {logOf(0, 1, 2, 3, 3), errDoubled},
		"one producer's swapped":  {logOf(0, 1, 2, 4, 3), errReordered},
		"two producers' swapped":  {logOf(1, 0, 2), errReordered},
		"record that nobody sent": {invented, errInvented},
	} {
		if err := h.check(tc.log); !errors.Is(err, tc.want) {
			t.Errorf("%s: got %v, want %v", name, err, tc.want)
		}
	}
}
