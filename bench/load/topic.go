package load

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
)

const retryPause = 20 * time.Millisecond

// topic is the run's own topic. It does all the talking that is not measured,
// through an ordinary client.
type topic struct {
	name    string
	client  *kgo.Client
	admin   *kadm.Client
	timeout time.Duration
	leaders []leader
	places  []int // each partition's index in its leader's list
}

type leader struct {
	addr       string
	partitions []int32
}

func createTopic(ctx context.Context, partitions int, options Options) (*topic, error) {
	client, err := kgo.NewClient(kgo.SeedBrokers(options.Brokers...), kgo.ClientID(clientID), kgo.DisableClientMetrics(),
		kgo.DialTimeout(options.Timeout), kgo.RequestTimeoutOverhead(options.Timeout), kgo.MetadataMinAge(retryPause))
	if err != nil {
		return nil, err
	}
	t := &topic{
		name:   clientID + "-" + strings.ToLower(rand.Text()[:8]),
		client: client, admin: kadm.NewClient(client), timeout: options.Timeout, places: make([]int, partitions),
	}
	if err := t.create(ctx, options); err != nil {
		client.Close()
		return nil, err
	}
	return t, nil
}

func (t *topic) create(ctx context.Context, options Options) error {
	ctx, cancel := context.WithTimeout(ctx, t.timeout)
	defer cancel()
	if err := t.client.Ping(ctx); err != nil {
		return fmt.Errorf("no broker answers at %s: %w", strings.Join(options.Brokers, ","), err)
	}
	settings := map[string]*string{}
	for name, value := range options.TopicSettings {
		settings[name] = &value
	}
	replicas := options.ReplicationFactor
	if replicas == 0 {
		replicas = null
	}
	// An interrupt waits for the answer, or else the topic might be left behind.
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), t.timeout)
	defer cancel()
	reply, err := t.admin.CreateTopic(ctx, int32(len(t.places)), replicas, settings, t.name)
	if code, ok := errors.AsType[*kerr.Error](err); ok && reply.ErrMessage != "" {
		err = fmt.Errorf("%s (%s)", reply.ErrMessage, code.Message)
	}
	if err != nil {
		return fmt.Errorf("create topic %s: %w", t.name, err)
	}
	return nil
}

// alter returns once the broker describes the topic with the settings.
func (t *topic) alter(ctx context.Context, settings map[string]string) error {
	if len(settings) == 0 {
		return nil
	}
	var changes []kadm.AlterConfig
	for name, value := range settings {
		changes = append(changes, kadm.AlterConfig{Name: name, Value: &value})
	}
	replies, err := t.admin.AlterTopicConfigs(ctx, changes, t.name)
	if err == nil {
		_, err = replies.On(t.name, func(reply *kadm.AlterConfigsResponse) error { return reply.Err })
	}
	if err == nil {
		err = t.retry(ctx, func(ctx context.Context) error { return t.checkSettings(ctx, settings) })
	}
	if err != nil {
		return fmt.Errorf("change the settings of topic %s: %w", t.name, err)
	}
	return nil
}

func (t *topic) checkSettings(ctx context.Context, settings map[string]string) error {
	described, err := t.admin.DescribeTopicConfigs(ctx, t.name)
	for _, resource := range described {
		for _, config := range resource.Configs {
			if want, changed := settings[config.Key]; changed && config.MaybeValue() != want {
				return fmt.Errorf("%s is still %s", config.Key, config.MaybeValue())
			}
		}
		err = errors.Join(err, resource.Err)
	}
	return err
}

// remove deletes the topic, even when ctx has ended.
func (t *topic) remove(ctx context.Context) error {
	defer t.client.Close()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), t.timeout)
	defer cancel()
	if _, err := t.admin.DeleteTopic(ctx, t.name); err != nil {
		return fmt.Errorf("topic %s is left behind: %w", t.name, err)
	}
	return nil
}

// retry repeats a step of the set-up until the time-out, unless a broker
// refuses it for good.
func (t *topic) retry(parent context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(parent, t.timeout)
	defer cancel()
	var last error
	for {
		err := step(ctx)
		if code, ok := errors.AsType[*kerr.Error](err); err == nil || ok && !code.Retriable {
			return err
		}
		if last == nil || !errors.Is(err, context.DeadlineExceeded) {
			last = err
		}
		select {
		case <-ctx.Done():
			if parent.Err() != nil {
				return context.Cause(parent)
			}
			return last
		case <-time.After(retryPause):
		}
	}
}

// awaitLeaders returns once every partition has a leader that serves it.
func (t *topic) awaitLeaders(ctx context.Context) error {
	err := t.retry(ctx, func(ctx context.Context) error {
		if _, err := t.endOffsets(ctx); err != nil {
			return err
		}
		return t.findLeaders(ctx)
	})
	if err != nil {
		return fmt.Errorf("wait for the leaders of topic %s: %w", t.name, err)
	}
	return nil
}

func (t *topic) findLeaders(ctx context.Context) error {
	metadata, err := t.admin.Metadata(ctx, t.name)
	if err != nil {
		return err
	}
	t.leaders = nil
	for partition := range int32(len(t.places)) {
		detail, known := metadata.Topics[t.name].Partitions[partition]
		b := slices.IndexFunc(metadata.Brokers, func(b kadm.BrokerDetail) bool { return b.NodeID == detail.Leader })
		if !known || b < 0 {
			return kerr.LeaderNotAvailable
		}
		addr := net.JoinHostPort(metadata.Brokers[b].Host, strconv.Itoa(int(metadata.Brokers[b].Port)))
		i := slices.IndexFunc(t.leaders, func(l leader) bool { return l.addr == addr })
		if i < 0 {
			i, t.leaders = len(t.leaders), append(t.leaders, leader{addr: addr})
		}
		t.places[partition] = len(t.leaders[i].partitions)
		t.leaders[i].partitions = append(t.leaders[i].partitions, partition)
	}
	return nil
}

func (t *topic) endOffsets(ctx context.Context) ([]int64, error) {
	listed, err := t.admin.ListEndOffsets(ctx, t.name)
	if err := errors.Join(err, listed.Error()); err != nil {
		return nil, err
	}
	ends := make([]int64, len(t.places))
	for partition := range ends {
		end, ok := listed.Lookup(t.name, int32(partition))
		if !ok {
			return nil, kerr.UnknownTopicOrPartition
		}
		ends[partition] = end.Offset
	}
	return ends, nil
}

// confirmEnds checks that the partitions hold as many records as were
// acknowledged. It allows time, because with acks=1 replicas follow later.
func (t *topic) confirmEnds(ctx context.Context, want []int64) error {
	return t.retry(ctx, func(ctx context.Context) error {
		ends, err := t.endOffsets(ctx)
		for partition, end := range ends {
			if end != want[partition] {
				return violation(int32(partition), "%d records were acknowledged, but it holds %d", want[partition], end)
			}
		}
		return err
	})
}

func (t *topic) initProducer(ctx context.Context) (who identity, err error) {
	err = t.retry(ctx, func(ctx context.Context) error {
		reply, err := kmsg.NewPtrInitProducerIDRequest().RequestWith(ctx, t.client)
		if err != nil {
			return err
		}
		who = identity{reply.ProducerID, reply.ProducerEpoch}
		return kerr.ErrorForCode(reply.ErrorCode)
	})
	if err != nil {
		return who, fmt.Errorf("get a producer id: %w", err)
	}
	return who, nil
}
