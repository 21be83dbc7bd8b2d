package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"
	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/cmd/pandad/connection"
)

func decommissionCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "decommission ID",
		Short: "Move a broker's replicas away and remove it",
		Long: `Move a broker's replicas to the others, remove it from the cluster, and wait until it is gone. The broker may
be up, and then exits by itself, or down. Ctrl-C ends only the wait, which the same command takes up again.`,
		Example: "  pandad cluster decommission 4",
	}
	c := connection.New(cmd.Flags())
	var d departure
	cmd.Args = func(cmd *cobra.Command, args []string) (err error) {
		if err = cobra.ExactArgs(1)(cmd, args); err == nil {
			d.id, err = parseID(args[0])
		}
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) (err error) {
		if d.client, err = c.Open(cmd.Context()); err != nil {
			return err
		}
		defer d.client.Close()
		ctx, cancel := context.WithTimeout(cmd.Context(), c.Timeout)
		defer cancel()
		if message, err := d.unregister(ctx); err != nil {
			return fmt.Errorf("cannot decommission broker %d: %w", d.id, connection.Refusal(err, message))
		}
		if err := await(cmd.Context(), cmd.ErrOrStderr(), c.Timeout, d.left); err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), "decommissioned broker", d.id)
		return err
	}
	return cmd
}

// departure takes a broker out of its cluster.
type departure struct {
	client *kgo.Client
	id     int32
}

func (d *departure) unregister(ctx context.Context) (message string, err error) {
	reply, err := (&kmsg.UnregisterBrokerRequest{BrokerID: d.id}).RequestWith(ctx, d.client)
	if err != nil {
		return "", err
	}
	if reply.ErrorMessage != nil {
		message = *reply.ErrorMessage
	}
	return message, kerr.ErrorForCode(reply.ErrorCode)
}

func (d *departure) left(ctx context.Context) (string, error) {
	topics, err := kadm.NewClient(d.client).ListTopicsWithInternal(ctx)
	if err != nil {
		return "", err
	}
	replicas := 0
	topics.EachPartition(func(p kadm.PartitionDetail) {
		if slices.Contains(p.Replicas, d.id) {
			replicas++
		}
	})
	if replicas > 0 {
		return fmt.Sprintf("replicas left on broker %d: %d", d.id, replicas), nil
	}
	// Metadata omits a broker that is merely down, so only asking again tells whether it is gone.
	message, err := d.unregister(ctx)
	if errors.Is(err, kerr.BrokerIDNotRegistered) {
		return "", nil
	}
	return fmt.Sprintf("removing broker %d", d.id), connection.Refusal(err, message)
}
