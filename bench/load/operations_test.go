package load

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
)

// smallOperation returns a built-in scenario with little to do.
func smallOperation(name string) Scenario {
	s := builtin(name)
	s.Groups, s.Members, s.Topics, s.Partitions = min(s.Groups, 5), min(s.Members, 5), min(s.Topics, 3), min(s.Partitions, 100)
	s.Warmup, s.Duration = 0, 50*time.Millisecond
	if c := &s.Cleanup; c.Bytes > 0 {
		c.Partitions, c.Bytes, c.SegmentBytes, c.RecordBytes = 2, 3<<20, 1<<20, 4096
	}
	if s.Rate > 0 {
		s.Rate, s.RecordsPerBatch, s.RecordBytes = 100_000, 500, 10 // enough for a p99 between two looks at the size
	}
	return s
}

func runOperations(t *testing.T, brokers func(*testing.T) Options) {
	for _, s := range slices.DeleteFunc(Builtin(), func(s Scenario) bool { return !s.Headline.IsOperation() }) {
		t.Run(s.Name, func(t *testing.T) {
			s, options, hooks := smallOperation(s.Name), brokers(t), ""
			options.BeforeWindow = func() error { hooks += "<"; return nil }
			options.AfterWindow = func() error { hooks += ">"; return nil }
			r, err := Run(t.Context(), s, options)
			check.NoError(t, err)
			figure, _ := r.Figure()
			check.Equal(t, fmt.Sprint("figure ", figure, " is a number"), figure > 0 && figure < 1e15, true)
			check.Equal(t, "hooks", hooks, "<>")
			check.Equal(t, "records read back", r.Verified.Records, r.Total.Records)
			check.Equal(t, "most of the topic was removed", r.Cleaned.Removed > s.Cleanup.Bytes/2, s.Cleanup.Bytes > 0)
			check.Equal(t, "survivors were read", r.Cleaned.Survivors > 0, s.Cleanup.Policy == PolicyCompact)
		})
	}
}

func TestOperationsOnThreeBrokers(t *testing.T) {
	runOperations(t, func(t *testing.T) Options {
		_, options := fakeCluster(t, 3)
		return options
	})
}

// tamper lets a function change, or answer, each request of one kind.
func tamper[R kmsg.Request](cluster *kfake.Cluster, key kmsg.Key, fault func(R) kmsg.Response) {
	cluster.ControlKey(key.Int16(), func(request kmsg.Request) (kmsg.Response, error, bool) {
		cluster.KeepControl()
		reply := fault(request.(R))
		return reply, nil, reply != nil
	})
}

func TestFaultyOperationsFailTheRun(t *testing.T) {
	for _, c := range []struct {
		scenario, want string
		plant          func(*kfake.Cluster)
	}{
		{"offset-commits", "last committed offset", func(cluster *kfake.Cluster) {
			tamper(cluster, kmsg.OffsetCommit, func(r *kmsg.OffsetCommitRequest) kmsg.Response { r.Topics[0].Partitions[2].Offset--; return nil })
		}},
		{"rebalance", "did not get what the leader assigned", func(cluster *kfake.Cluster) {
			tamper(cluster, kmsg.SyncGroup, func(r *kmsg.SyncGroupRequest) kmsg.Response {
				if a := r.GroupAssignment; len(a) > 1 {
					a[0].MemberID, a[1].MemberID = a[1].MemberID, a[0].MemberID
				}
				return nil
			})
		}},
		{"rebalance", "not as it had joined", func(cluster *kfake.Cluster) {
			tamper(cluster, kmsg.JoinGroup, func(r *kmsg.JoinGroupRequest) kmsg.Response { r.Protocols[0].Metadata = nil; return nil })
		}},
		{"metadata", "has 0 partitions of 100", func(cluster *kfake.Cluster) {
			tamper(cluster, kmsg.Metadata, func(r *kmsg.MetadataRequest) kmsg.Response {
				if len(r.Topics) > 1 && r.Version == metadataVersion {
					r.Topics = r.Topics[1:]
				}
				return nil
			})
		}},
		{"create-partitions", "wait for the leaders", func(cluster *kfake.Cluster) {
			tamper(cluster, kmsg.ListOffsets, func(r *kmsg.ListOffsetsRequest) kmsg.Response {
				r.Topics[0].Partitions = slices.DeleteFunc(r.Topics[0].Partitions, func(p kmsg.ListOffsetsRequestTopicPartition) bool { return p.Partition == 57 })
				return nil
			})
		}},
		{"beside-retention", "should shrink", func(cluster *kfake.Cluster) {
			tamper(cluster, kmsg.IncrementalAlterConfigs, func(r *kmsg.IncrementalAlterConfigsRequest) kmsg.Response { r.ValidateOnly = true; return nil })
		}},
	} {
		t.Run(c.scenario, func(t *testing.T) {
			t.Parallel()
			cluster, options := fakeCluster(t, 1)
			options.Timeout = 2 * time.Second
			c.plant(cluster)
			if _, err := Run(t.Context(), smallOperation(c.scenario), options); !strings.Contains(fmt.Sprint(err), c.want) {
				t.Fatalf("got %v, want %q", err, c.want)
			}
		})
	}
}

func TestTooFewRecordsGiveNoDisturbance(t *testing.T) {
	_, options := fakeCluster(t, 1)
	s := smallOperation("beside-retention")
	s.Rate, s.RecordsPerBatch = 100, 1
	if _, err := Run(t.Context(), s, options); !strings.Contains(fmt.Sprint(err), "p99 needs 1000") {
		t.Fatal(err)
	}
}

func TestKeptTopicsServeTheNextRun(t *testing.T) {
	cluster, options := fakeCluster(t, 1)
	s := smallOperation("metadata")
	s.Topics, options.KeptTopics = 1, "kept"
	for range 2 {
		_, err := Run(t.Context(), s, options)
		check.NoError(t, err)
	}
	check.NoError(t, cluster.DeleteTopic("kept-0"))
}

func TestAKeptTopicIsCheckedFromWhereTheLastRunEnded(t *testing.T) {
	cluster, options := fakeCluster(t, 3)
	options.KeptTopics, options.ReplicationFactor = "kept", 3
	for range 2 {
		r, err := Run(t.Context(), small("bulk"), options)
		check.NoError(t, err)
		check.Equal(t, "records read back", r.Verified.Records, r.Total.Records)
	}
	check.NoError(t, cluster.DeleteTopic("kept"))
}

func TestSurvivorsAreExactlyTheLastOfEachKey(t *testing.T) {
	h := newHistory(Cleanup{Policy: PolicyCompact, Partitions: 1, Bytes: 1 << 20, SegmentBytes: 1 << 20, RecordBytes: 4096, Repeats: 4}, time.Second)
	var all []*kgo.Record
	last := map[string]int64{}
	for offset := range h.records() {
		r, _ := h.record(nil, 0, offset)
		all, last[string(r.Key)] = append(all, &kgo.Record{Offset: offset, Key: r.Key, Value: r.Value}), offset
	}
	superseded := func(r *kgo.Record) bool { return last[string(r.Key)] != r.Offset }
	kept := slices.DeleteFunc(slices.Clone(all), superseded)
	read := func(records ...[]*kgo.Record) error {
		s := h.newSurvivors()
		for _, r := range slices.Concat(records...) {
			if err := s.check(r); err != nil {
				return err
			}
		}
		if s.unfinished > 0 {
			return errors.New("unfinished")
		}
		return nil
	}
	check.NoError(t, read(kept))
	otherValue := []*kgo.Record{{Offset: kept[0].Offset, Key: kept[0].Key, Value: kept[1].Value}}
	for want, err := range map[string]error{
		"superseded": read(all), "is lost": read(kept[:9], kept[10:]), "came after": read(kept[:9], kept[8:]),
		"not the record": read(otherValue, kept[1:]), "unfinished": read(kept[:len(kept)-1]),
	} {
		check.Equal(t, fmt.Sprint(err, " says ", want), strings.Contains(fmt.Sprint(err), want), true)
	}
}
