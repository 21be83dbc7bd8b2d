package wire

import (
	"fmt"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"
)

// exchanges returns, for each API, a function that parses a request for that many partitions and answers it.
func exchanges(tb testing.TB, partitions int) map[string]func() {
	produce := kmsg.ProduceRequest{Version: 12}
	must(tb, produce.ReadFrom(produceBody(12, "topic", partitions)))
	produceFrame := new(kmsg.RequestFormatter).AppendRequest(nil, &produce, 1)[SizeLength:]
	fetchFrame := new(kmsg.RequestFormatter).AppendRequest(nil, fetchRequest(18, partitions), 1)[SizeLength:]
	var (
		produced ProduceRequest
		fetched  FetchRequest
		out      []byte
	)
	decode := func(q decoder, frame []byte) Header {
		h, body, err := ParseHeader(frame)
		if err != nil || q.Decode(body, h.Version) != nil {
			tb.Fatal("refused")
		}
		return h
	}
	return map[string]func(){
		"produce": func() {
			h := decode(&produced, produceFrame)
			var w ProduceResponse
			w.Begin(out[:0], &h, 1)
			w.Topic(produced.Topics[0].Name, produced.Topics[0].ID, partitions)
			for _, p := range produced.Partitions {
				w.Partition(&ProduceResult{Index: p.Index})
			}
			out = w.End()
		},
		"fetch": func() {
			h := decode(&fetched, fetchFrame)
			var w FetchResponse
			w.Begin(out[:0], &h, nil, 0, 1)
			w.Topic("topic", fetched.Topics[0].ID, partitions)
			for _, p := range fetched.Partitions {
				w.Partition(&FetchResult{Index: p.Index, RecordsLength: 1000})
			}
			out = w.End()
		},
	}
}

func TestExchangesDoNotAllocate(t *testing.T) {
	for name, exchange := range exchanges(t, 100) {
		if allocations := testing.AllocsPerRun(10, exchange); allocations > 0 {
			t.Errorf("%s: %v allocations", name, allocations)
		}
	}
}

func BenchmarkExchange(b *testing.B) {
	for _, name := range []string{"produce", "fetch"} {
		for _, partitions := range []int{1, 100} {
			b.Run(fmt.Sprintf("%s/partitions=%d", name, partitions), func(b *testing.B) {
				exchange := exchanges(b, partitions)[name]
				b.ReportAllocs()
				for b.Loop() {
					exchange()
				}
			})
		}
	}
}
