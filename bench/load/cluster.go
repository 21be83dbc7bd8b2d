package load

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"
	"github.com/twmb/franz-go/pkg/sr"
)

// NamePrefix starts the names of a run's topics, groups and transactional ids.
const NamePrefix = clientID + "-"

const (
	retryPause               = 20 * time.Millisecond
	transactionTimeoutMillis = 60_000 // the Java client's
)

// cluster sets a run up and takes it down, through an ordinary client.
type cluster struct {
	client  *kgo.Client
	admin   *kadm.Client
	options Options
	// prefix starts the names of the run's topics and groups.
	prefix string
	// topics and groups are what close deletes.
	topics, groups []string
	// registry is set once it has the subject, which close deletes too.
	registry *sr.Client
	subject  string
}

func connectCluster(ctx context.Context, options Options) (*cluster, error) {
	client, err := options.newClient(kgo.ClientID(clientID), kgo.DisableClientMetrics(),
		kgo.DialTimeout(options.Timeout), kgo.RequestTimeoutOverhead(options.Timeout), kgo.MetadataMinAge(retryPause))
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeout(ctx, options.Timeout)
	defer cancel()
	if err := client.Ping(ctx); err != nil {
		client.Close()
		return nil, fmt.Errorf("no broker answers at %s: %w", strings.Join(options.Brokers, ","), err)
	}
	return &cluster{client: client, admin: kadm.NewClient(client), options: options, prefix: NamePrefix + strings.ToLower(rand.Text()[:8])}, nil
}

// uninterrupted is for a request that must end even when ctx has, lest something be left behind.
func (c *cluster) uninterrupted(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), c.options.Timeout)
}

// close deletes the run's groups, topics and subject.
func (c *cluster) close(ctx context.Context) error {
	defer c.client.Close()
	return errors.Join(c.deleteGroups(ctx), c.deleteTopics(ctx), c.deleteSubject(ctx))
}

func (c *cluster) deleteTopics(ctx context.Context) error {
	ctx, cancel := c.uninterrupted(ctx)
	defer cancel()
	deleted, err := c.admin.DeleteTopics(ctx, c.topics...)
	if err := errors.Join(err, deleted.Error()); err != nil {
		return fmt.Errorf("topics named %s* are left behind: %w", c.prefix, err)
	}
	return nil
}

func (c *cluster) deleteGroups(ctx context.Context) error {
	ctx, cancel := c.uninterrupted(ctx)
	defer cancel()
	deleted, err := c.admin.DeleteGroups(ctx, c.groups...)
	for _, group := range deleted {
		if err == nil && !errors.Is(group.Err, kerr.GroupIDNotFound) {
			err = group.Err
		}
	}
	if err != nil {
		return fmt.Errorf("groups named %s* are left behind: %w", c.prefix, err)
	}
	return nil
}

// retry repeats a step until the time-out, unless a broker refuses it for good.
// Its pauses grow with the wait, so that they add little to a wait that is timed.
func (c *cluster) retry(parent context.Context, step func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(parent, c.options.Timeout)
	defer cancel()
	var last error
	for start := time.Now(); ; {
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
		case <-time.After(min(time.Millisecond+time.Since(start)/50, retryPause)):
		}
	}
}

// initProducer takes nil for a producer without transactions.
func (c *cluster) initProducer(ctx context.Context, transactionalID *string) (who identity, err error) {
	request := kmsg.NewPtrInitProducerIDRequest()
	request.TransactionalID, request.TransactionTimeoutMillis = transactionalID, transactionTimeoutMillis
	err = c.retry(ctx, func(ctx context.Context) error {
		reply, err := request.RequestWith(ctx, c.client)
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

// nameGroups fills c.groups, and returns the addresses of their coordinators once those serve them.
func (c *cluster) nameGroups(ctx context.Context, count int) (coordinators []string, err error) {
	names := make([]string, count)
	for i := range names {
		names[i] = fmt.Sprint(c.prefix, "-", i)
	}
	var found kadm.FindCoordinatorResponses
	if err := c.retry(ctx, func(ctx context.Context) error {
		if found = c.admin.FindGroupCoordinators(ctx, names...); found.Error() != nil {
			return found.Error()
		}
		for _, group := range c.admin.FetchManyOffsets(ctx, names...) {
			if group.Err != nil && !errors.Is(group.Err, kerr.GroupIDNotFound) {
				return group.Err
			}
		}
		return nil
	}); err != nil {
		return nil, fmt.Errorf("wait for the groups' coordinators: %w", err)
	}
	c.groups = names
	for _, name := range names {
		coordinators = append(coordinators, address(found[name].Host, found[name].Port))
	}
	return coordinators, nil
}

func address(host string, port int32) string { return net.JoinHostPort(host, strconv.Itoa(int(port))) }
