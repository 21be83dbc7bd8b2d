package differential

import (
	"fmt"
	"reflect"
	"regexp"
	"runtime"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/raw"
)

// These tests put a second pandad in Kafka's place, so they need no Java.

// plant makes a field differ, and reports whether it is of a kind that can.
func plant(f field) bool {
	switch {
	case f.name == "Version":
		return false
	case f.name == "ErrorMessage" || f.name == "Documentation":
		if hasText(f.Value) {
			f.SetZero()
		} else if code := f.owner.FieldByName("ErrorCode"); !code.IsValid() || code.IsZero() { // an error may have one more
			f.Set(reflect.ValueOf(new("planted")))
		}
	case f.name == "RecordBatches":
		editBatches(f.Bytes(), func(b *kmsg.RecordBatch) { b.FirstTimestamp++ })
	case f.CanInt():
		f.SetInt(f.Int() + 1)
	case f.Kind() == reflect.Bool:
		f.SetBool(!f.Bool())
	case f.Kind() == reflect.Slice && f.Len() > 0:
		f.SetLen(f.Len() - 1)
	default:
		replace(f, func(text string) string { return text + "?" })
		replace(f, func(id [16]byte) [16]byte { id[15]++; return id })
	}
	return true
}

func TestADifferenceInAnyFieldIsCaught(t *testing.T) {
	pandad := startPandad(t, noRebalanceDelay)
	r := newRig(t, pandad, pandad)
	var mutex sync.Mutex
	// caught has the fields in which something was planted. One may be exempt in some replies, but not in all.
	caught := map[string]bool{}
	r.inspect = func(x exchange) {
		mutex.Lock()
		defer mutex.Unlock()
		visit(x.kafka, func(original field) {
			name := original.fullName()
			if caught[name] || slices.Contains(neverCompared, name) {
				return
			}
			planted := exchange{x.request, asReceived(x.kafka), asReceived(x.kafka), x.state}
			visit(planted.pandad, func(f field) { _ = f.fullName() == name && plant(f) })
			if !reflect.DeepEqual(planted.pandad, planted.kafka) {
				caught[name] = slices.ContainsFunc(planted.unexcused(func(*exemption) {}), func(d difference) bool {
					return strings.Contains(d.path, "."+original.name)
				})
			}
		})
	}
	r.runSeeds(t, 1, areas)
	for name, ever := range caught {
		if !ever {
			t.Errorf("no difference in %s was caught", name)
		}
	}
	t.Logf("planted differences in %d fields", len(caught))
}

// neverCompared are the fields that an exemption covers in every reply.
var neverCompared = strings.Fields(`
	ApiVersionsResponse.FinalizedFeaturesEpoch DescribeQuorumResponseNode.Listeners
	DescribeQuorumResponseNodeListener.Name DescribeQuorumResponseNodeListener.Host
	DescribeQuorumResponseTopicPartition.LeaderEpoch DescribeQuorumResponseTopicPartition.HighWatermark
	DescribeQuorumResponseTopicPartitionReplicaState.ReplicaDirectoryID DescribeQuorumResponseTopicPartitionReplicaState.LogEndOffset
	DescribeQuorumResponseTopicPartitionReplicaState.LastFetchTimestamp DescribeQuorumResponseTopicPartitionReplicaState.LastCaughtUpTimestamp`)

func TestOrderCountsWhereTheProtocolGivesOne(t *testing.T) {
	differs := func(q kmsg.Request, inOrder func(first, second int32) kmsg.Response) bool {
		x := exchange{q, inOrder(1, 2), inOrder(2, 1), nil}
		sortUnordered(x.pandad)
		sortUnordered(x.kafka)
		return len(x.differences()) > 0
	}
	if differs(raw.Metadata(1), func(first, second int32) kmsg.Response {
		return &kmsg.MetadataResponse{Topics: []kmsg.MetadataResponseTopic{{Topic: new(fmt.Sprint(first))}, {Topic: new(fmt.Sprint(second))}}}
	}) {
		t.Error("the order of Metadata's topics counts")
	}
	if !differs(kmsg.NewPtrDescribeTopicPartitionsRequest(), func(first, second int32) kmsg.Response {
		partitions := []kmsg.DescribeTopicPartitionsResponseTopicPartition{{Partition: first}, {Partition: second}}
		return &kmsg.DescribeTopicPartitionsResponse{Topics: []kmsg.DescribeTopicPartitionsResponseTopic{{Partitions: partitions}}}
	}) {
		t.Error("the order of a page of partitions does not count")
	}
}

// transcript keeps a sequence's failure instead of failing the test.
type transcript struct {
	testing.TB
	text   strings.Builder
	failed bool
}

func (r *transcript) Logf(format string, args ...any)   { fmt.Fprintf(&r.text, format+"\n", args...) }
func (r *transcript) Errorf(format string, args ...any) { r.Logf(format, args...); r.failed = true }
func (r *transcript) Failed() bool                      { return r.failed }
func (r *transcript) FailNow()                          { runtime.Goexit() }

// runAside returns what a sequence has to report.
func runAside(t *testing.T, r *rig, seed uint64) string {
	report := &transcript{TB: t}
	var running sync.WaitGroup
	running.Go(func() { r.run(report, seed) })
	running.Wait()
	return report.text.String()
}

func TestABrokerThatBehavesDifferentlyIsCaught(t *testing.T) {
	honest := startPandad(t, noRebalanceDelay)
	for _, fault := range []struct {
		property string
		seed     uint64
		path     string
	}{
		{"auto.create.topics.enable=false", 1, `\.(ErrorCode|Value|Source)`},
		{"log.message.timestamp.type=LogAppendTime", 3, `CreateTopics\.Topics\["~t\d".*\]\.Configs\["message.timestamp.type"\]\.Value`},
		{"offset.metadata.max.bytes=3", 2, `OffsetCommit\.Topics\[.*\]\.Partitions\[\d\]\.ErrorCode: pandad has OFFSET_METADATA_TOO_LARGE`},
		{"group.max.size=1", 2, `JoinGroup\.ErrorCode: pandad has GROUP_MAX_SIZE_REACHED`},
	} {
		t.Run(fault.property, func(t *testing.T) {
			report := runAside(t, newRig(t, startPandad(t, noRebalanceDelay, fault.property), honest), fault.seed)
			for _, want := range []string{fault.path, fmt.Sprint("-seed ", fault.seed), `(?m)^ +1 CreateTopics v7`} {
				if !regexp.MustCompile(want).MatchString(report) {
					t.Errorf("the report lacks %s:\n%s", want, report)
				}
			}
		})
	}
}
