package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/bench/child"
	"pandad/bench/compare/machine"
	"pandad/bench/load"
	"pandad/shard/host"
)

// broker is a pandad or a Kafka, of one node or several. One that the user runs has only its addresses.
type broker struct {
	addresses []string
	isKafka   bool
	settings  kafkaSettings
	// ioThreads is the size of Kafka's pool at present.
	ioThreads int
	// warmed says that it has been through the section's first scenario.
	warmed bool
	dir    string
	cgroup *machine.Cgroup
	// nodes are in the order of addresses.
	nodes []*node
	// secrets are set in the secure section, and so is plainAddress for a Kafka: a listener where anyone may do anything.
	secrets      *secrets
	plainAddress string
}

// entrance is a way into a broker.
type entrance struct {
	addresses []string
	security  load.Security
}

// security is the load's.
func (b *broker) security() load.Security {
	if b.secrets == nil {
		return load.Security{}
	}
	return b.secrets.loginAs(b.secrets.user)
}

// operator is the way in for one who may do everything.
func (b *broker) operator() entrance {
	switch {
	case b.secrets == nil:
		return entrance{addresses: b.addresses}
	case b.isKafka:
		return entrance{addresses: []string{b.plainAddress}}
	}
	return entrance{b.addresses, b.secrets.loginAs(b.secrets.superuser)}
}

// node is one process of a broker.
type node struct {
	dir      string
	command  []string
	admin    string // a pandad's HTTP address
	registry string // and the URL of its schema registry
	process  *child.Process
}

func (b *broker) isChild() bool { return len(b.nodes) > 0 }

func (b *broker) pids() (pids []int) {
	for _, n := range b.nodes {
		pids = append(pids, n.process.Pid())
	}
	return pids
}

// death is nil while no node has ended.
func (b *broker) death() (err error) {
	for _, n := range b.nodes {
		err = errors.Join(err, n.process.Death())
	}
	return err
}

func (b *broker) stop(signal syscall.Signal) {
	for _, n := range b.nodes {
		if n.process != nil {
			n.process.Stop(signal)
		}
	}
}

// pollInterval is short enough to time pandad's start.
const pollInterval = 500 * time.Microsecond

// scheduled wraps a command line so that it runs on some CPUs at a priority.
// Where the priority is not permitted, nice warns and carries on.
func scheduled(cpus []int, nice int, command ...string) []string {
	return append([]string{"taskset", "-c", host.FormatCPUList(cpus), "nice", "-n", strconv.Itoa(nice - machine.Nice())}, command...)
}

// launch returns once every node answers a Metadata request.
func (b *broker) launch(ctx context.Context) (err error) {
	for _, n := range b.nodes {
		if n.process, err = child.Start(b.cgroup.Wrap(n.command), filepath.Join(n.dir, "log"), syscall.SIGKILL); err != nil {
			return err
		}
	}
	operator := b.operator()
	for i, n := range b.nodes {
		if err := n.process.AwaitBroker(ctx, pollInterval, operator.addresses[i], operator.security.ClientOptions()...); err != nil {
			return cmp.Or(b.death(), err) // it may have waited for another
		}
	}
	return nil
}

func (b *broker) withClient(use func(*kgo.Client) error, options ...kgo.Opt) error {
	return b.operator().withClient(use, options...)
}

func (e entrance) withClient(use func(*kgo.Client) error, options ...kgo.Opt) error {
	client, err := kgo.NewClient(slices.Concat(options, e.security.ClientOptions(), []kgo.Opt{kgo.SeedBrokers(e.addresses...)})...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// remove ends the broker and deletes all that it had.
func (b *broker) remove() error {
	b.stop(syscall.SIGKILL)
	return errors.Join(b.cgroup.Remove(), os.RemoveAll(b.dir))
}

// signal suspends or resumes a broker, so that its timers, compilers and
// polling stay off the CPU during the others' turns.
func (b *broker) signal(signal syscall.Signal) {
	if !b.isKafka && len(b.nodes) > 1 {
		return // the nodes would wake up to elections; without topics they are idle
	}
	for _, n := range b.nodes {
		n.process.Signal(signal)
	}
}

// residentMemory is 0 for a broker that is not a living child.
func (b *broker) residentMemory() (bytes int64) {
	bytes, _, _ = machine.ResidentMemory(b.pids())
	return bytes
}

// chill empties the broker's caches. pandad's are in its own memory, so it restarts.
func (b *broker) chill(ctx context.Context) error {
	if !b.isKafka {
		b.stop(syscall.SIGTERM)
		if err := b.launch(ctx); err != nil {
			return err
		}
	}
	return machine.DropCache(b.dir)
}

// resizeIOThreads changes Kafka's pool while it runs, which it allows by a factor of two at a time.
func (b *broker) resizeIOThreads(ctx context.Context, threads int) error {
	if b.ioThreads == threads {
		return nil
	}
	return b.withClient(func(client *kgo.Client) error {
		for b.ioThreads != threads {
			next := min(max(threads, (b.ioThreads+1)/2), 2*b.ioThreads)
			change := []kadm.AlterConfig{{Name: "num.io.threads", Value: new(strconv.Itoa(next))}}
			// A step is refused until the broker has applied the one before, which it does after replying.
			if err := b.nodes[0].process.Await(ctx, pollInterval, func() bool {
				replies, err := kadm.NewClient(client).AlterBrokerConfigs(ctx, change, 1)
				return err == nil && replies[0].Err == nil
			}); err != nil {
				return fmt.Errorf("giving Kafka %d IO threads: %w", next, err)
			}
			b.ioThreads = next
		}
		return nil
	})
}

// settle waits until the broker has deleted the last run's files, and writeback has ended.
func (b *broker) settle(ctx context.Context) error {
	if !b.isChild() {
		return nil
	}
	const interval, noise = 60 * time.Millisecond, 1 << 20
	free := machine.FreeSpace(b.dir)
	machine.Await(ctx, interval, 30*time.Second, func() bool {
		before := free
		free = machine.FreeSpace(b.dir)
		return b.death() != nil || free < before+noise && (!b.isKafka || !slices.ContainsFunc(b.nodes, (*node).hasPartitions))
	})
	return machine.Sync(b.dir)
}

// hasPartitions is for Kafka.
func (n *node) hasPartitions() bool {
	entries, _ := os.ReadDir(filepath.Join(n.dir, "data")) // unreadable is as good as empty
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.IsDir() && e.Name()[0] != '_' })
}
