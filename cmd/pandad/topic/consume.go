package topic

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/cmd/pandad/connection"
)

// consumer is one run of "pandad topic consume".
type consumer struct {
	*connection.Flags
	topic     string
	partition int32
	from      position
	num       uint64
	exitAtEnd bool
	format    string

	spans   map[int32]span // the partitions that are still to be read
	printed uint64
}

// span is the first offset to print, and the partition's end when the command began.
type span struct{ first, end int64 }

func consumeCommand(conn *connection.Flags) *cobra.Command {
	c := &consumer{Flags: conn}
	cmd := &cobra.Command{
		Use:   "consume TOPIC",
		Short: "Print a topic's records",
		Long: `Print a topic's records, each partition in order, and wait for more.
It joins no group and stores no position.`,
		Example: `  pandad topic consume greetings
  pandad topic consume orders --exit-at-end > orders.jsonl
  pandad topic consume events --offset -10 --format '%p %o %k %v\n'
  pandad topic consume events --offset end --num 1`,
		Args: cobra.ExactArgs(1),
		RunE: func(cmd *cobra.Command, args []string) error {
			c.topic = args[0]
			return c.run(cmd.Context(), cmd.OutOrStdout())
		},
	}
	flags := cmd.Flags()
	flags.FuncP("offset", "o", "begin at `WHERE`: start (default), end, an offset, or -N for the last N of each partition", c.from.parse)
	flags.Uint64VarP(&c.num, "num", "n", 0, "exit after `N` records (default: no limit)")
	flags.BoolVarP(&c.exitAtEnd, "exit-at-end", "e", false, "exit after the records that the topic held at the start")
	flags.Int32VarP(&c.partition, "partition", "p", anyPartition, "read only partition `N`; -1 reads all")
	flags.StringVarP(&c.format, "format", "f", `%v\n`, "`LAYOUT` of a record: %v value, %k key, %p partition, %o offset, %d timestamp")
	return cmd
}

func (c *consumer) run(ctx context.Context, stdout io.Writer) error {
	formatter, err := kgo.NewRecordFormatter(c.format)
	if err != nil {
		return fmt.Errorf("--format %q: %w", c.format, err)
	}
	// A transaction's marker may hold a partition's last offset.
	client, err := c.Open(ctx, kgo.KeepControlRecords(), kgo.FetchMaxWait(c.Timeout/2))
	if err != nil {
		return err
	}
	defer client.Close()
	if err := c.assign(ctx, client); err != nil {
		return err
	}
	out := bufio.NewWriter(stdout)
	for !c.finished() {
		fetches, pollErr := c.poll(ctx, client)
		for record := range fetches.RecordsAll() {
			if c.take(record) {
				_, _ = out.Write(formatter.AppendRecord(out.AvailableBuffer(), record)) // Flush reports the error
			}
		}
		if err := cmp.Or(out.Flush(), pollErr); err != nil {
			return err
		}
	}
	return nil
}

// assign decides which offsets to print and starts fetching them.
func (c *consumer) assign(ctx context.Context, client *kgo.Client) error {
	starts, ends, err := c.listOffsets(ctx, kadm.NewClient(client))
	if errors.Is(err, kerr.UnknownTopicOrPartition) {
		return missingTopic(c.topic)
	}
	if err != nil {
		return fmt.Errorf("list the offsets of %q: %w", c.topic, err)
	}
	if _, exists := ends[c.partition]; !exists && c.partition != anyPartition {
		return fmt.Errorf("topic %q has no partition %d; choose --partition from 0 to %d", c.topic, c.partition, len(ends)-1)
	}
	c.spans = map[int32]span{}
	offsets := map[int32]kgo.Offset{}
	var highestEnd int64
	for partition, end := range ends {
		if c.partition != anyPartition && c.partition != partition {
			continue
		}
		highestEnd = max(highestEnd, end.Offset)
		s := span{first: c.from.in(starts[partition].Offset, end.Offset), end: end.Offset}
		if !c.exitAtEnd || s.first < s.end {
			c.spans[partition] = s
			offsets[partition] = kgo.NewOffset().At(min(s.first, s.end))
		}
	}
	if c.from.offset > highestEnd {
		return fmt.Errorf("--offset %d is past the end of %q; use at most %d", c.from.offset, c.topic, highestEnd)
	}
	client.AddConsumePartitions(map[string]map[int32]kgo.Offset{c.topic: offsets})
	return nil
}

func (c *consumer) listOffsets(ctx context.Context, admin *kadm.Client) (starts, ends map[int32]kadm.ListedOffset, err error) {
	ctx, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	for {
		starts, ends, err = c.tryListOffsets(ctx, admin)
		if !kerr.IsRetriable(err) || errors.Is(err, kerr.UnknownTopicOrPartition) {
			return starts, ends, err
		}
		select { // as during an election
		case <-ctx.Done():
			return nil, nil, err
		case <-time.After(100 * time.Millisecond):
		}
	}
}

func (c *consumer) tryListOffsets(ctx context.Context, admin *kadm.Client) (starts, ends map[int32]kadm.ListedOffset, err error) {
	first, err := admin.ListStartOffsets(ctx, c.topic)
	if some, ok := errors.AsType[*kadm.ShardErrors](err); ok {
		err = some.Errs[0].Err
	}
	if err := cmp.Or(err, first.Error()); err != nil {
		return nil, nil, err
	}
	last, err := admin.ListEndOffsets(ctx, c.topic)
	return first[c.topic], last[c.topic], cmp.Or(err, last.Error())
}

// poll waits for records. The client retries a dead broker for ever, so after
// a silence poll checks whether the topic is merely idle.
func (c *consumer) poll(ctx context.Context, client *kgo.Client) (kgo.Fetches, error) {
	patience, cancel := context.WithTimeout(ctx, c.Timeout)
	defer cancel()
	fetches := client.PollFetches(patience)
	switch err := fetches.Err(); {
	case err == nil:
		return fetches, nil
	case !errors.Is(err, context.DeadlineExceeded):
		return fetches, fmt.Errorf("read %q: %w", c.topic, err)
	}
	if err := c.Ping(ctx, client); err != nil || !c.exitAtEnd {
		return nil, err
	}
	return nil, fmt.Errorf("no record of %q came for %s, short of its end; check the broker's log", c.topic, c.Timeout)
}

// take notes a fetched record and reports whether to print it.
func (c *consumer) take(record *kgo.Record) bool {
	s, wanted := c.spans[record.Partition]
	if !wanted || c.finished() {
		return false
	}
	if c.exitAtEnd && record.Offset >= s.end-1 {
		delete(c.spans, record.Partition)
	}
	if record.Offset < s.first || c.exitAtEnd && record.Offset >= s.end || record.Attrs.IsControl() {
		return false
	}
	c.printed++
	return true
}

func (c *consumer) finished() bool {
	return len(c.spans) == 0 || c.num > 0 && c.printed >= c.num
}
