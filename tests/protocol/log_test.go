package protocol

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestOnlyRecordsTakeOffsets(t *testing.T) {
	b, c := start(t)
	p := c.CreateTopic(1).Partition(0)
	var want []string
	for _, stop := range []func(){nil, b.Stop, b.Kill} {
		if stop != nil {
			c = restart(t, b, stop)
		}
		end := int64(len(want))
		check.Equal(t, "log end", lookUp(t, c, p, raw.Latest).offset, end)
		check.Equal(t, "offset", c.Produce(p, batch("a", "b", "c")), end)
		want = append(want, "a", "b", "c")
		check.Equal(t, "values", c.Values(p), want)
	}
}

func TestLogReadsTheSameAcrossSegmentsAndRestarts(t *testing.T) {
	b, c := start(t)
	p := c.CreateTopic(1, "segment.bytes=1048576").Partition(0)
	random := rand.New(rand.NewPCG(1, 2))
	var values []string
	var times []int64
	for _, stop := range []func(){nil, b.Kill, b.Stop} {
		if stop != nil {
			c = restart(t, b, stop)
		}
		for written := 0; written < 12<<20; {
			size := []int{10, 1000, 30_000, 250_000}[random.IntN(4)]
			sent := batch(make([]string, 1+random.IntN(3))...)
			for i := range sent.Records {
				value, at := fmt.Sprint(len(values), filler(random.IntN(size))), int64(10*len(times)+random.IntN(500))
				sent.Records[i].Value, sent.Records[i].Timestamp = []byte(value), at
				values, times, written = append(values, value), append(times, at), written+len(value)
			}
			c.Produce(p, sent)
		}
		check.Equal(t, "values equal", slices.Equal(c.Values(p), values), true)
		expectLookups(t, c, p, times, 97)
		for _, offset := range random.Perm(len(values))[:100] {
			answer := check.One(t, c.Fetch(limited(raw.Fetch(raw.FetchVersion, p.At(int64(offset))), 1, 1)))
			holds := slices.ContainsFunc(check.One(t, harness.Batches(t, answer)).Records, func(r raw.Record) bool {
				return r.Offset == int64(offset) && string(r.Value) == values[offset]
			})
			check.Equal(t, fmt.Sprint("the batch fetched holds offset ", offset), holds, true)
		}
	}
}
