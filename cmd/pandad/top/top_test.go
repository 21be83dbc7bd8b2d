package top

import (
	"encoding/json"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"pandad/cmd/pandad/display"
	"pandad/net/admin/status"
	"pandad/reactor/meter"
)

// after returns a broker that has run evenly for some seconds, with shard i working i+1 hundredths of the time.
func after(seconds int64, shards int, clientID string) status.Broker {
	age := time.Duration(seconds) * time.Second
	b := status.Broker{At: time.Unix(seconds, 0), GCTime: age / 100}
	var times, sizes meter.Histogram
	for range 100 * seconds {
		times.Observe(1500)
		sizes.Observe(8192)
	}
	for id := range shards {
		work, rate := age*time.Duration(id+1)/100, status.Rate{Bytes: int64(id + 1)}
		b.Shards = append(b.Shards, status.Shard{
			ID: id, Work: work, Poll: age / 4, Sleep: age - work - age/4,
			Groups: []status.Group{{Name: "checkpoint"}, {Name: "requests", Time: work}},
			Turns:  times, Stalls: seconds, Submissions: 30 * seconds, Enters: 10 * seconds, FlushTime: times, FlushBytes: sizes,
			TailHits: 2 * seconds, ColdHits: seconds, CacheMisses: seconds, ProducedBytes: 1e6 * seconds, FetchedBytes: 2e6 * seconds,
			Lanes:         []status.Lane{{Sent: 5 * seconds, Depth: 3}, {Sent: 2 * seconds, Depth: 1}},
			APIs:          []status.API{{Name: "Produce", Total: times, Stages: []status.Stage{{Name: "flush", Time: times}}}},
			HotPartitions: []status.HotPartition{{Topic: "t", Partition: int32(id), Rate: rate}},
			HotClients:    []status.HotClient{{ClientID: clientID, Rate: rate}},
			Slowest: []status.Request{{API: "Fetch", ClientID: clientID, Total: time.Second - time.Duration(id),
				Stages: []status.StageTime{{Name: "wait", Time: time.Second - time.Duration(100*id)}}}},
		})
	}
	return b
}

func TestRates(t *testing.T) {
	r := compare(after(10, 2, ""), after(12, 2, ""))
	each := Latency{PerSecond: 100, Mean: 1500, P50: 1536, P99: 2037}
	want := Core{
		Shard: 1, Work: 0.02, Poll: 0.25, Sleep: 0.73, Groups: []Group{{"requests", 0.02}, {"checkpoint", 0}},
		Turns: each, Stalls: 2, StallsSinceStart: 12, SubmissionsPerEnter: 3, Flushes: each, MeanFlushBytes: 8192,
		BytesIn: 1e6, BytesOut: 2e6, MeshMessages: 7, MeshDepth: 3, Reads: 4, CacheHits: 0.75, Produces: each,
	}
	if !reflect.DeepEqual(r.Shards[1], want) {
		t.Errorf("got  %+v\nwant %+v", r.Shards[1], want)
	}
	each.PerSecond *= 2
	if want := []API{{"Produce", each, []Stage{{"flush", each}}}}; !reflect.DeepEqual(r.APIs, want) || r.GC != 0.01 {
		t.Errorf("APIs %+v, GC %v", r.APIs, r.GC)
	}
	if r.HotPartitions[0].Shard != 1 || r.HotClients[0].Shard != 1 || r.Slowest[0].Shard != 1 {
		t.Errorf("shard 1 is not first: %+v", r)
	}
}

func TestARestartCountsFromTheNewStart(t *testing.T) {
	for _, shards := range []int{2, 3} {
		if r := compare(after(10, 2, ""), after(3, shards, "")); r.Interval != 3*time.Second || r.Shards[0].BytesIn != 1e6 {
			t.Errorf("%+v", r)
		}
	}
}

func TestAShardThatDoesNotAnswerShowsAsBusy(t *testing.T) {
	later := after(2, 40, "")
	later.Shards[0] = after(1, 1, "").Shards[0]
	later.Shards[0].Unanswered = true
	text := strings.Join(render(compare(after(1, 40, ""), later), "", screen{width: 200, height: 5}), "\n")
	for _, want := range []string{"busiest 2 of 40", "100%", "too busy to answer", "requests 40%"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestAStandardTerminalHasEverySection(t *testing.T) {
	text := strings.Join(render(compare(status.Broker{}, after(1, 2, "c")), "", screen{width: 80, height: 24}), "\n")
	for _, want := range []string{"WORK", "PROD99", "flush 2.0µs", "t/1", "HOT CLIENT", "SLOWEST"} {
		if !strings.Contains(text, want) {
			t.Errorf("no %q in\n%s", want, text)
		}
	}
}

func TestAnyReportFitsAnyScreenAsPlainText(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		id := "\x1b[2J\u009b\r" + rapid.String().Draw(t, "client")
		r := compare(status.Broker{}, after(1, rapid.IntRange(1, 64).Draw(t, "shards"), id))
		size := rapid.OneOf(rapid.IntRange(1, 200), rapid.Just(math.MaxInt))
		on := screen{width: size.Draw(t, "width"), height: size.Draw(t, "height")}
		lines := render(r, "", on)
		if len(lines) > on.height || slices.ContainsFunc(lines, func(line string) bool {
			return utf8.RuneCountInString(line) > on.width || strings.ContainsFunc(line, unicode.IsControl)
		}) {
			t.Fatalf("%q", lines)
		}

		var encoded strings.Builder
		var decoded Report
		if err := display.JSON(&encoded, r); err != nil || strings.ContainsAny(encoded.String(), "\x1b\u009b") {
			t.Fatalf("%v: %q", err, &encoded)
		}
		if err := json.Unmarshal([]byte(encoded.String()), &decoded); err != nil || decoded.HotClients[0].ClientID != id {
			t.Fatalf("%v: %+v", err, decoded.HotClients)
		}
	})
}
