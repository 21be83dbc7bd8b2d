package topic

import (
	"context"
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cmd/pandad/connection"
	"pandad/cmd/pandad/keyvalue"
)

func createCommand(c *connection.Flags) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC...",
		Short: "Create topics",
		Example: `  pandad topic create orders
  pandad topic create clicks views --partitions 12 --replicas 3 --set max.message.bytes=4194304`,
		Args: cobra.MinimumNArgs(1),
	}
	const brokerDefault = -1
	partitions := cmd.Flags().Int32P("partitions", "p", brokerDefault, "`N` partitions; -1 takes the broker's num.partitions")
	replicas := cmd.Flags().Int16P("replicas", "r", brokerDefault, "`N` copies of each partition; -1 takes the default, which is 3 with three or more brokers")
	ifNotExists := cmd.Flags().Bool("if-not-exists", false, "succeed when a topic exists already")
	overrides := keyvalue.Flag{}
	cmd.Flags().Var(overrides, "set", "set a topic setting by its Kafka name; repeatable")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		configs := map[string]*string{}
		for name, value := range overrides {
			configs[name] = &value
		}
		return c.Administer(cmd.Context(), func(ctx context.Context, admin *kadm.Client) error {
			replies, err := admin.CreateTopics(ctx, *partitions, *replicas, configs, names...)
			if err != nil {
				return fmt.Errorf("create topics: %w", err)
			}
			var failures []error
			for _, reply := range replies.Sorted() {
				switch {
				case reply.Err == nil:
					fmt.Fprintln(cmd.OutOrStdout(), "created", reply.Topic)
				case *ifNotExists && errors.Is(reply.Err, kerr.TopicAlreadyExists):
					fmt.Fprintln(cmd.OutOrStdout(), "exists", reply.Topic)
				default:
					failures = append(failures, fmt.Errorf("cannot create %q: %w", reply.Topic, connection.Refusal(reply.Err, reply.ErrMessage)))
				}
			}
			return errors.Join(failures...)
		})
	}
	return cmd
}

func listCommand(c *connection.Flags) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List topics",
		Example: "  pandad topic list --brokers 127.0.0.1:9092",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.Administer(cmd.Context(), func(ctx context.Context, admin *kadm.Client) error {
				topics, err := admin.ListTopics(ctx)
				if err != nil {
					return fmt.Errorf("list topics: %w", err)
				}
				table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
				fmt.Fprintln(table, "TOPIC\tPARTITIONS")
				for _, t := range topics.Sorted() {
					fmt.Fprintf(table, "%s\t%d\n", t.Topic, len(t.Partitions))
				}
				return errors.Join(table.Flush(), topics.Error())
			})
		},
	}
}
