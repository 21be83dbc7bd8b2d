// Package txn owns "pandad txn": looking at transactions.
package txn

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cmd/pandad/connection"
	"pandad/cmd/pandad/display"
)

// Command returns "pandad txn".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "txn",
		Short: "Inspect transactions",
		Args:  cobra.NoArgs,
		RunE:  func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(blockingCommand())
	return cmd
}

// blocker is the oldest open transaction of a partition.
type blocker struct {
	Topic     string `json:"topic"`
	Partition int32  `json:"partition"`
	// Offset is that of its first record, where read_committed consumers wait. Held counts the offsets from there on.
	Offset     int64 `json:"offset"`
	Held       int64 `json:"held"`
	ProducerID int64 `json:"producer_id"`
	// These are zero if no coordinator has it open.
	TransactionalID string    `json:"transactional_id"`
	StartedAt       time.Time `json:"started_at,omitzero"`
	TimesOutAt      time.Time `json:"times_out_at,omitzero"`
}

func blockingCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "blocking [TOPIC...]",
		Short:   "Name the transaction that holds each partition back",
		Long:    "Name the oldest open transaction of each partition, at which read_committed consumers wait.",
		Example: "  pandad txn blocking orders",
	}
	c := connection.New(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		return c.Administer(cmd.Context(), func(ctx context.Context, admin *kadm.Client) error {
			blockers, err := findBlockers(ctx, admin, topics)
			if err == nil {
				err = nameBlockers(ctx, admin, blockers)
			}
			if err != nil {
				return err
			}
			if *asJSON {
				return display.JSON(cmd.OutOrStdout(), blockers)
			}
			return writeBlockers(cmd.OutOrStdout(), blockers)
		})
	}
	return cmd
}

func findBlockers(ctx context.Context, admin *kadm.Client, names []string) ([]blocker, error) {
	topics, err := admin.ListTopicsWithInternal(ctx, names...)
	if err != nil {
		return nil, err
	}
	for _, t := range topics.Sorted() {
		if errors.Is(t.Err, kerr.UnknownTopicOrPartition) {
			return nil, fmt.Errorf("topic %q does not exist", t.Topic)
		} else if t.Err != nil {
			return nil, fmt.Errorf("topic %q: %w", t.Topic, t.Err)
		}
		for _, p := range t.Partitions.Sorted() {
			if p.Leader < 0 {
				return nil, fmt.Errorf("topic %q, partition %d has no leader to ask; name other topics, or see 'pandad cluster status'", t.Topic, p.Partition)
			}
		}
	}
	blockers := []blocker{}
	if len(topics) == 0 {
		return blockers, nil
	}
	described, err := admin.DescribeProducers(ctx, topics.TopicsSet())
	if err != nil {
		return nil, err
	}
	ends, err := admin.ListEndOffsets(ctx, topics.Names()...)
	if err != nil {
		return nil, err
	}
	for _, p := range described.SortedPartitions() {
		end, _ := ends.Lookup(p.Topic, p.Partition)
		if err := cmp.Or(p.Err, end.Err); err != nil {
			return nil, fmt.Errorf("topic %q, partition %d: %w", p.Topic, p.Partition, err)
		}
		open := slices.DeleteFunc(p.ActiveProducers.Sorted(), func(from kadm.DescribedProducer) bool { return from.CurrentTxnStartOffset < 0 })
		if len(open) > 0 {
			oldest := slices.MinFunc(open, func(a, b kadm.DescribedProducer) int {
				return cmp.Compare(a.CurrentTxnStartOffset, b.CurrentTxnStartOffset)
			})
			offset := oldest.CurrentTxnStartOffset
			blockers = append(blockers, blocker{Topic: p.Topic, Partition: p.Partition, Offset: offset, Held: end.Offset - offset, ProducerID: oldest.ProducerID})
		}
	}
	return blockers, nil
}

func nameBlockers(ctx context.Context, admin *kadm.Client, blockers []blocker) error {
	if len(blockers) == 0 {
		return nil
	}
	listed, err := admin.ListTransactions(ctx, nil, []string{"Ongoing", "PrepareCommit", "PrepareAbort"})
	if err != nil || len(listed) == 0 {
		return err
	}
	described, err := admin.DescribeTransactions(ctx, listed.TransactionalIDs()...)
	byProducer := map[int64]kadm.DescribedTransaction{}
	for _, t := range described {
		if t.Err == nil {
			byProducer[t.ProducerID] = t
		}
	}
	for i := range blockers {
		b := &blockers[i]
		if t, known := byProducer[b.ProducerID]; known {
			b.TransactionalID, b.StartedAt = t.TxnID, time.UnixMilli(t.StartTimestamp)
			b.TimesOutAt = b.StartedAt.Add(time.Duration(t.TimeoutMillis) * time.Millisecond)
		}
	}
	return err
}

func writeBlockers(out io.Writer, blockers []blocker) error {
	if len(blockers) == 0 {
		_, err := fmt.Fprintln(out, "No transaction is holding a partition back.")
		return err
	}
	table := tabwriter.NewWriter(out, 0, 0, 3, ' ', 0)
	fmt.Fprintln(table, "TOPIC\tPARTITION\tOFFSET\tHELD\tPRODUCER\tOPEN FOR\tTIMES OUT IN\tTRANSACTIONAL ID")
	for _, b := range blockers {
		transaction := "-\t-\t(ending)"
		if b.TransactionalID != "" {
			transaction = fmt.Sprintf("%v\t%v\t%s",
				time.Since(b.StartedAt).Round(time.Second), max(0, time.Until(b.TimesOutAt)).Round(time.Second), display.Printable(b.TransactionalID))
		}
		fmt.Fprintf(table, "%s\t%d\t%d\t%d\t%d\t%s\n", display.Printable(b.Topic), b.Partition, b.Offset, b.Held, b.ProducerID, transaction)
	}
	return table.Flush()
}
