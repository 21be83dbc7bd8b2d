package main

import (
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
	"pandad/shard/host"
)

// broker is a pandad or a Kafka. One that the user runs has only its addresses.
type broker struct {
	addresses []string
	isKafka   bool
	settings  kafkaSettings
	// ioThreads is the size of Kafka's pool at present.
	ioThreads int
	// warmed says that it has been through the section's first scenario.
	warmed  bool
	dir     string
	command []string
	cgroup  *machine.Cgroup
	process *child.Process
}

// pollInterval is short enough to time pandad's start.
const pollInterval = 500 * time.Microsecond

// scheduled wraps a command line so that it runs on some CPUs at a priority.
// Where the priority is not permitted, nice warns and carries on.
func scheduled(cpus []int, nice int, command ...string) []string {
	return append([]string{"taskset", "-c", host.FormatCPUList(cpus), "nice", "-n", strconv.Itoa(nice - machine.Nice())}, command...)
}

// launch returns once the broker answers a Metadata request.
func (b *broker) launch(ctx context.Context) (err error) {
	if b.process, err = child.Start(b.cgroup.Wrap(b.command), filepath.Join(b.dir, "log"), syscall.SIGKILL); err != nil {
		return err
	}
	return b.process.AwaitBroker(ctx, pollInterval, b.addresses[0])
}

func (b *broker) withClient(use func(*kgo.Client) error, options ...kgo.Opt) error {
	client, err := kgo.NewClient(append(options, kgo.SeedBrokers(b.addresses...))...)
	if err != nil {
		return err
	}
	defer client.Close()
	return use(client)
}

// remove ends the broker and deletes all that it had.
func (b *broker) remove() error {
	if b.process != nil {
		b.process.Stop(syscall.SIGKILL)
	}
	return errors.Join(b.cgroup.Remove(), os.RemoveAll(b.dir))
}

// signal suspends or resumes a broker, so that its timers, compilers and
// polling stay off the CPU during the others' turns.
func (b *broker) signal(signal syscall.Signal) {
	if b.process != nil {
		b.process.Signal(signal)
	}
}

// residentMemory is 0 for a broker that is not a living child.
func (b *broker) residentMemory() (bytes int64) {
	if b.process != nil {
		bytes, _, _ = machine.ResidentMemory(b.process.Pid())
	}
	return bytes
}

// chill empties the broker's caches. pandad's are in its own memory, so it restarts.
func (b *broker) chill(ctx context.Context) error {
	if !b.isKafka {
		b.process.Stop(syscall.SIGTERM)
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
			if err := b.process.Await(ctx, pollInterval, func() bool {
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
	if b.process == nil {
		return nil
	}
	const interval, noise = 60 * time.Millisecond, 1 << 20
	free := machine.FreeSpace(b.dir)
	machine.Await(ctx, interval, 30*time.Second, func() bool {
		before := free
		free = machine.FreeSpace(b.dir)
		return b.process.Death() != nil || free < before+noise && !b.hasPartitions()
	})
	return machine.Sync(b.dir)
}

func (b *broker) hasPartitions() bool {
	entries, _ := os.ReadDir(filepath.Join(b.dir, "data")) // unreadable is as good as empty
	return b.isKafka && slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.IsDir() && e.Name()[0] != '_' })
}
