package simulation

import (
	"cmp"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness/raw"
)

func TestCleanup(t *testing.T) {
	count := 400
	if testing.Short() {
		count = 30
	}
	playSeeds(t, count, cleanup, string(powerLoss), partitionMoved, gapRead, tombstoneGone, startAdvanced, recordsDeleted)
}

func TestLedgerCatchesPlantedFaults(t *testing.T) {
	const written, now = 1000, 1100
	records := []raw.Record{
		{Offset: 0, Key: []byte("a"), Value: []byte("old")}, {Offset: 1, Key: []byte("b"), Value: []byte("only")},
		{Offset: 2, Key: []byte("a")}, {Offset: 3, Key: []byte("c"), Value: []byte("last")},
	}
	for i := range records {
		records[i].Timestamp = written
	}
	for _, c := range []struct {
		want                         string
		served                       []int
		tombstones, start, mustStart int64
		files                        int64
	}{
		{served: []int{1, 3}},
		{want: "offset 1, with the key b, was lost", served: []int{3}},
		{want: "offset 2, with the key a, was lost", served: []int{1, 3}, tombstones: 500},
		{want: "offset 0 was replaced, and is still there", served: []int{0, 1, 3}},
		{want: "the tombstone at offset 2", served: []int{1, 2, 3}},
		{want: "nothing allows removing offset 1", served: []int{3}, start: 3},
		{want: "the records before 2 were deleted", served: []int{1, 3}, mustStart: 2},
		{want: "segments take 9000 bytes", served: []int{1, 3}, files: 9000},
	} {
		l := &ledger{compacts: true, retention: -1, retentionBytes: -1, tombstones: c.tombstones, records: records, acknowledged: 4}
		batch := raw.NewBatch[string](written)
		batch.Records = slices.DeleteFunc(slices.Clone(records), func(r raw.Record) bool { return !slices.Contains(c.served, int(r.Offset)) })
		fields := batch.Fields()
		fields.LastOffsetDelta = 3
		read, seen := reading{start: c.start}, map[string]int{}
		_, fetchErr := l.checkFetch(&read, c.start, raw.Seal(fields), now, seen)
		err := cmp.Or(l.checkStart(c.start, c.mustStart, now, seen), fetchErr, l.settled(read, c.files))
		if (err == nil) != (c.want == "") || err != nil && !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
