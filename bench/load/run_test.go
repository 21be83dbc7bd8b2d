package load

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// fakeCluster returns brokers in memory, which must have no topic or group when the test ends.
func fakeCluster(t testing.TB, brokers int) (*kfake.Cluster, Options) {
	cluster, err := kfake.NewCluster(kfake.NumBrokers(brokers), kfake.BrokerConfigs(map[string]string{"log.cleaner.backoff.ms": "100"}))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		defer cluster.Close()
		client, err := kgo.NewClient(kgo.SeedBrokers(cluster.ListenAddrs()...))
		if err != nil {
			t.Fatal(err)
		}
		defer client.Close()
		if topics, err := kadm.NewClient(client).ListTopics(context.WithoutCancel(t.Context())); err != nil || len(topics) > 0 {
			t.Errorf("topics left: %v, %v", topics.Names(), err)
		}
		if groups, err := kadm.NewClient(client).ListGroups(context.WithoutCancel(t.Context())); err != nil || len(groups) > 0 {
			t.Errorf("groups left: %v, %v", groups.Groups(), err)
		}
	})
	return cluster, Options{Brokers: cluster.ListenAddrs()[:1]}
}

func builtin(name string) Scenario {
	all := Builtin()
	return all[slices.IndexFunc(all, func(s Scenario) bool { return s.Name == name })]
}

// small returns a built-in scenario that ends after some megabytes, or 100 ms with a rate.
func small(name string) Scenario {
	s := builtin(name)
	s.Producers, s.Partitions, s.BacklogBytes = min(s.Producers, 8), min(s.Partitions, 200), min(s.BacklogBytes, 4e6)
	s.Warmup, s.Duration = 0, time.Hour
	if s.RecordBytes = min(s.RecordBytes, 100); s.Rate > 0 {
		s.Duration = 100 * time.Millisecond
	} else {
		s.MaxBytes = int64(1e6 + 200*s.RecordBytes*s.BatchesPerRequest*s.RecordsPerBatch)
	}
	return s
}

func TestBuiltinScenariosOnThreeBrokers(t *testing.T) {
	for _, builtin := range Builtin() {
		if builtin.Headline.IsOperation() || builtin.Transactional() {
			continue
		}
		t.Run(builtin.Name, func(t *testing.T) {
			s := small(builtin.Name)
			_, options := fakeCluster(t, 3)
			var hooks []string
			note := func(name string) error { hooks = append(hooks, name); return nil }
			options.BeforeWindow = func() error { return note("before") }
			options.AfterWindow = func() error { return note("after") }
			options.AfterBacklog = func(context.Context) error { return note("backlog") }
			if s.Client == ClientFranzGo {
				s.MaxBytes = 15e6 // beyond the client's buffer, so that the window sees answers
			}
			r, err := Run(t.Context(), s, options)
			if err != nil {
				t.Fatal(err)
			}
			wantHooks := []string{"before", "after"}
			if s.BacklogBytes > 0 {
				wantHooks = slices.Insert(wantHooks, 0, "backlog")
			}
			if !slices.Equal(hooks, wantHooks) {
				t.Errorf("hooks ran as %v", hooks)
			}
			if figure, _ := r.Figure(); figure <= 0 || builtin.Description == "" {
				t.Errorf("figure %v, description %q", figure, builtin.Description)
			}
			if r.Verified.Records != r.Total.Records*int64(max(1, s.Consumers)) || r.Verified.ReadBack != (s.Consumers == 0) {
				t.Errorf("verified %+v of %+v", r.Verified, r.Total)
			}
			if r.Capped != (s.Rate == 0) || max(r.Total.Bytes, r.Verified.Bytes/int64(r.Verified.Readers)) > s.MaxBytes {
				t.Errorf("capped: %v, after %+v", r.Capped, r.Total)
			}
			if s.BacklogBytes == 0 && r.EndToEnd.Count() != r.AckLatency.Count()*int64(s.Consumers) {
				t.Errorf("%d records timed to the consumers, %d to the acknowledgement", r.EndToEnd.Count(), r.AckLatency.Count())
			}
		})
	}
}

// interfere has the cluster call fault for the first produce in the window.
// A reply from it takes the place of the broker's.
func interfere(cluster *kfake.Cluster, options *Options, fault func(*kmsg.ProduceRequest) kmsg.Response) {
	var armed atomic.Bool
	options.BeforeWindow = func() error { armed.Store(true); return nil }
	cluster.ControlKey(kmsg.Produce.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		if !armed.Swap(false) {
			return nil, nil, false
		}
		reply := fault(request.(*kmsg.ProduceRequest))
		return reply, nil, reply != nil
	})
}

func answerWith(code int16) func(*kmsg.ProduceRequest) kmsg.Response {
	return func(request *kmsg.ProduceRequest) kmsg.Response {
		topic := kmsg.ProduceResponseTopic{Topic: request.Topics[0].Topic}
		for _, p := range request.Topics[0].Partitions {
			topic.Partitions = append(topic.Partitions, kmsg.ProduceResponseTopicPartition{Partition: p.Partition, ErrorCode: code})
		}
		return &kmsg.ProduceResponse{Version: request.Version, Topics: []kmsg.ProduceResponseTopic{topic}}
	}
}

func TestBrokerFaultsFailTheRun(t *testing.T) {
	for name, c := range map[string]struct {
		code      int16
		consumers int
		want      error
	}{
		"acknowledged but dropped, read back": {0, 0, ErrVerification},
		"acknowledged but dropped, tailed":    {0, 1, ErrVerification},
		"refused":                             {kerr.NotLeaderForPartition.Code, 0, kerr.NotLeaderForPartition},
	} {
		t.Run(name, func(t *testing.T) {
			cluster, options := fakeCluster(t, 1)
			interfere(cluster, &options, answerWith(c.code))
			s := small("acks-1")
			s.Consumers = c.consumers
			if _, err := Run(t.Context(), s, options); !errors.Is(err, c.want) {
				t.Fatalf("got %v, want %v", err, c.want)
			}
		})
	}
}

// A generator that timed from the actual send would see the pause only in the
// few requests in flight. The bounds hold however slow the machine is.
func TestPauseShowsInEveryRecordDueDuringIt(t *testing.T) {
	const pause = 300 * time.Millisecond
	cluster, options := fakeCluster(t, 1)
	interfere(cluster, &options, func(*kmsg.ProduceRequest) kmsg.Response { time.Sleep(pause); return nil })
	s := small("latency")
	r, err := Run(t.Context(), s, options)
	if err != nil {
		t.Fatal(err)
	}
	if due := int64(s.Rate * s.Duration.Seconds()); r.EndToEnd.Count() < due-1 || r.EndToEnd.Count() > due+1 || r.Generator.HeldBack == 0 {
		t.Errorf("%d records timed of %d due, %d held back", r.EndToEnd.Count(), due, r.Generator.HeldBack)
	}
	if fastest := min(r.AckLatency.Percentile(10), r.EndToEnd.Percentile(10)); fastest < pause-s.Duration {
		t.Errorf("p10 is %s", fastest)
	}
}

func TestSilentBrokerFailsTheRun(t *testing.T) {
	cluster, options := fakeCluster(t, 1)
	options.Timeout = time.Second
	cluster.ControlKey(kmsg.Produce.Int16(), func(kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		return nil, nil, true
	})
	s := small("small")
	s.InFlight = 1
	if _, err := Run(t.Context(), s, options); err == nil || !strings.Contains(err.Error(), "no answer to a produce") {
		t.Fatal(err)
	}
}

func TestCancellingDeletesTheTopic(t *testing.T) {
	for _, name := range []string{"latency", "franz-go"} {
		_, options := fakeCluster(t, 1)
		ctx, cancel := context.WithCancel(t.Context())
		options.BeforeWindow = func() error { cancel(); return nil }
		s := small(name)
		s.Duration, s.MaxBytes = time.Hour, MaxRunBytes
		if _, err := Run(ctx, s, options); !errors.Is(err, context.Canceled) {
			t.Errorf("%s: %v", name, err)
		}
		cancel()
	}
}
