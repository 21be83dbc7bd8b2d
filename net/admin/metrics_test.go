package admin

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"runtime/pprof"
	"strings"
	"testing"

	"github.com/google/pprof/profile"
	"github.com/prometheus/client_golang/prometheus/testutil/promlint"

	"pandad/net/admin/status"
)

func sourceOf(shards ...status.Shard) Source {
	return Source{Status: func() (status.Broker, error) { return status.Broker{Shards: shards}, nil }}
}

func call(handler http.HandlerFunc, target string) *httptest.ResponseRecorder {
	reply := httptest.NewRecorder()
	handler(reply, httptest.NewRequest(http.MethodGet, target, nil))
	return reply
}

func TestMetrics(t *testing.T) {
	rate := status.Rate{Bytes: 5}
	shard := status.Shard{
		ID: 3, Work: 1.5e9, Lanes: []status.Lane{{To: 1, Sent: 9}},
		APIs:          []status.API{{Name: "Produce", Stages: []status.Stage{{Name: "flush"}}}},
		HotPartitions: []status.HotPartition{{Topic: "t", Partition: 2, Rate: rate}, {Topic: "t", Partition: 2, Rate: rate}},
		HotClients: []status.HotClient{
			{ClientID: "a\xff\"\n", Rate: rate}, {ClientID: "a\xfe\"\n", Rate: rate}, {ClientID: "x" + strings.Repeat("é", 999), Rate: rate},
		},
	}
	shard.FlushBytes.Observe(4096)
	shard.FlushBytes.Observe(8192)
	shard.Turns.Observe(1)
	shard.Turns.Observe(1 << 40)
	text := call(sourceOf(shard).serveMetrics, "/").Body.String()
	for _, want := range []string{
		`pandad_shard_seconds_total{shard="3",state="work"} 1.5`,
		`pandad_mesh_messages_total{shard="3",to="1"} 9`,
		`pandad_flush_bytes_bucket{shard="3",le="8191"} 1`,
		`pandad_flush_bytes_sum{shard="3"} 12288`,
		`pandad_turn_seconds_bucket{shard="3",le="8.192e-06"} 1`,
		`pandad_turn_seconds_bucket{shard="3",le="1.073741824"} 1`,
		`pandad_turn_seconds_count{shard="3"} 2`,
		`pandad_request_stage_seconds_count{api="Produce",shard="3",stage="flush"} 0`,
		`pandad_hot_partition_bytes_per_second{partition="2",shard="3",topic="t"} 10`,
		`pandad_hot_client_bytes_per_second{client_id="a?\"\n",shard="3"} 10`,
		`pandad_hot_client_bytes_per_second{client_id="x` + strings.Repeat("é", 31) + `?",shard="3"} 5`,
		`# TYPE process_resident_memory_bytes gauge`,
	} {
		if !strings.Contains(text, want+"\n") {
			t.Errorf("no line %s", want)
		}
	}
	if problems, err := promlint.New(strings.NewReader(text)).Lint(); err != nil || len(problems) > 0 {
		t.Errorf("%v %v", problems, err)
	}
}

func FuzzAnyClientIDScrapes(f *testing.F) {
	f.Add("a\xff", "a?")
	f.Fuzz(func(t *testing.T, first, second string) {
		source := sourceOf(status.Shard{HotClients: []status.HotClient{{ClientID: first}, {ClientID: second}}})
		reply := call(source.serveMetrics, "/")
		if _, err := promlint.New(reply.Body).Lint(); err != nil || reply.Code != http.StatusOK {
			t.Errorf("status %d, %v", reply.Code, err)
		}
	})
}

func TestCPUProfileRefusals(t *testing.T) {
	if err := pprof.StartCPUProfile(io.Discard); err == nil {
		defer pprof.StopCPUProfile()
	}
	for query, want := range map[string]int{
		"seconds=0": 400, "seconds=x": 400, "seconds=3601": 400, "shard=1": 400, "shard=-1": 400, "shard=": 400, "shard=0": 409,
	} {
		if got := call(sourceOf(status.Shard{}).serveCPUProfile, "/?"+query).Code; got != want {
			t.Errorf("%s: status %d, want %d", query, got, want)
		}
	}
	stopped := Source{Status: func() (status.Broker, error) { return status.Broker{}, errors.New("stopped") }}
	if got := call(stopped.serveCPUProfile, "/?shard=0").Code; got != http.StatusServiceUnavailable {
		t.Errorf("without a status: %d", got)
	}
}

func TestCPUProfileKeepsOneShard(t *testing.T) {
	for _, shard := range []string{"0", "1"} {
		go pprof.Do(t.Context(), pprof.Labels("shard", shard), func(ctx context.Context) {
			for ctx.Err() == nil {
				continue
			}
		})
	}
	taken, err := profile.Parse(call(sourceOf(status.Shard{}, status.Shard{}).serveCPUProfile, "/?shard=1&seconds=1").Body)
	if err != nil || len(taken.Sample) == 0 {
		t.Fatalf("%v, %v", taken, err)
	}
	for _, sample := range taken.Sample {
		if !sample.HasLabel("shard", "1") {
			t.Errorf("a sample with labels %v", sample.Label)
		}
	}
}
