package topic

import (
	"context"
	"errors"
	"fmt"
	"text/tabwriter"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cmd/pandad/keyvalue"
)

// administer runs requests that together must finish within the time-out.
func (c *connection) administer(ctx context.Context, requests func(context.Context, *kadm.Client) error) error {
	client, err := c.open(ctx)
	if err != nil {
		return err
	}
	defer client.Close()
	ctx, cancel := context.WithTimeout(ctx, c.timeout)
	defer cancel()
	return requests(ctx, kadm.NewClient(client))
}

func createCommand(c *connection) *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create TOPIC...",
		Short: "Create topics",
		Example: `  pandad topic create orders
  pandad topic create clicks views --partitions 12 --set max.message.bytes=4194304`,
		Args: cobra.MinimumNArgs(1),
	}
	const brokerDefault = -1
	partitions := cmd.Flags().Int32P("partitions", "p", brokerDefault, "`N` partitions; -1 takes the broker's num.partitions")
	ifNotExists := cmd.Flags().Bool("if-not-exists", false, "succeed when a topic exists already")
	overrides := keyvalue.Flag{}
	cmd.Flags().Var(overrides, "set", "set a topic setting by its Kafka name; repeatable")

	cmd.RunE = func(cmd *cobra.Command, names []string) error {
		configs := map[string]*string{}
		for name, value := range overrides {
			configs[name] = &value
		}
		return c.administer(cmd.Context(), func(ctx context.Context, admin *kadm.Client) error {
			replies, err := admin.CreateTopics(ctx, *partitions, brokerDefault, configs, names...)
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
					failures = append(failures, creationError(reply))
				}
			}
			return errors.Join(failures...)
		})
	}
	return cmd
}

// creationError prefers the broker's own words to the error code's general ones.
func creationError(reply kadm.CreateTopicResponse) error {
	if code, ok := errors.AsType[*kerr.Error](reply.Err); ok && reply.ErrMessage != "" {
		return fmt.Errorf("cannot create %q: %s (%s)", reply.Topic, reply.ErrMessage, code.Message)
	}
	return fmt.Errorf("cannot create %q: %w", reply.Topic, reply.Err)
}

func listCommand(c *connection) *cobra.Command {
	return &cobra.Command{
		Use:     "list",
		Short:   "List topics",
		Example: "  pandad topic list --brokers 127.0.0.1:9092",
		Args:    cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			return c.administer(cmd.Context(), func(ctx context.Context, admin *kadm.Client) error {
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
