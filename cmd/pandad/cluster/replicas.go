package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kadm"

	"pandad/cmd/pandad/connection"
)

func replicasCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "replicas TOPIC... --factor N",
		Short: "Change how many copies topics have",
		Long: `Change the replication factor of topics, and wait until the copies are made. Present replicas stay where
they are; new ones are spread over racks and brokers. Ctrl-C ends only the wait, which the same command takes up again.`,
		Example: "  pandad cluster replicas orders payments --factor 3",
	}
	c := connection.New(cmd.Flags())
	factor := cmd.Flags().Int("factor", 0, "`N` copies of each partition")
	cmd.Args = func(cmd *cobra.Command, topics []string) error {
		if *factor < 1 {
			return errors.New("pass --factor with the number of copies, 1 or more")
		}
		return cobra.MinimumNArgs(1)(cmd, topics)
	}
	cmd.RunE = func(cmd *cobra.Command, topics []string) error {
		client, err := c.Open(cmd.Context())
		if err != nil {
			return err
		}
		defer client.Close()
		r := resizing{admin: kadm.NewClient(client), topics: slices.Compact(slices.Sorted(slices.Values(topics))), factor: *factor}
		ctx, cancel := context.WithTimeout(cmd.Context(), c.Timeout)
		defer cancel()
		if err := r.start(ctx); err != nil {
			return err
		}
		if err := await(cmd.Context(), cmd.ErrOrStderr(), c.Timeout, r.left); err != nil {
			return err
		}
		for _, topic := range r.topics {
			fmt.Fprintf(cmd.OutOrStdout(), "%s has replication factor %d\n", topic, r.factor)
		}
		return nil
	}
	return cmd
}

// resizing takes topics to a replication factor.
type resizing struct {
	admin  *kadm.Client
	topics []string
	factor int
}

// partition has the replicas that it is left with once any move in progress ends.
type partition struct {
	kadm.PartitionDetail
	moving bool
}

func (r resizing) start(ctx context.Context) error {
	cluster, err := r.admin.Metadata(ctx)
	if err != nil {
		return fmt.Errorf("describe the cluster: %w", err)
	}
	partitions, err := r.partitions(ctx, cluster.Topics)
	if err != nil {
		return err
	}
	var moves kadm.AlterPartitionAssignmentsReq
	placement := newPlacement(cluster)
	for _, p := range partitions {
		replicas := placement.resize(p.Replicas, r.factor)
		if len(replicas) < r.factor {
			return fmt.Errorf("--factor %d needs as many brokers, and the number that is up is %d; lower it, or add brokers", r.factor, len(cluster.Brokers))
		}
		if len(p.Replicas) != r.factor {
			moves.Assign(p.Topic, p.Partition, replicas)
		}
	}
	replies, err := r.admin.AlterPartitionAssignments(ctx, moves)
	if err != nil {
		return fmt.Errorf("reassign partitions: %w", err)
	}
	for _, reply := range replies.Sorted() {
		if reply.Err != nil {
			return fmt.Errorf("cannot reassign partition %d of %q: %w", reply.Partition, reply.Topic, connection.Refusal(reply.Err, reply.ErrMessage))
		}
	}
	return nil
}

func (r resizing) partitions(ctx context.Context, all kadm.TopicDetails) ([]partition, error) {
	named := kadm.TopicDetails{}
	for _, topic := range r.topics {
		if !all.Has(topic) {
			return nil, fmt.Errorf("topic %q does not exist", topic)
		}
		named[topic] = all[topic]
	}
	moves, err := r.admin.ListPartitionReassignments(ctx, named.TopicsSet())
	if err != nil {
		return nil, fmt.Errorf("list reassignments: %w", err)
	}
	var partitions []partition
	for _, topic := range named.Sorted() {
		for _, detail := range topic.Partitions.Sorted() {
			move, moving := moves[detail.Topic][detail.Partition]
			if moving {
				detail.Replicas = slices.DeleteFunc(move.Replicas, func(id int32) bool { return slices.Contains(move.RemovingReplicas, id) })
			}
			partitions = append(partitions, partition{detail, moving})
		}
	}
	return partitions, nil
}

func (r resizing) left(ctx context.Context) (string, error) {
	topics, err := r.admin.ListTopicsWithInternal(ctx, r.topics...)
	if err != nil {
		return "", err
	}
	partitions, err := r.partitions(ctx, topics)
	if err != nil {
		return "", err
	}
	moving := 0
	for _, p := range partitions {
		if len(p.Replicas) != r.factor {
			return "", fmt.Errorf("the reassignment of partition %d of %q was cancelled or replaced", p.Partition, p.Topic)
		}
		if p.moving {
			moving++
		}
	}
	if moving == 0 {
		return "", topics.Error()
	}
	return fmt.Sprintf("partitions left to reassign: %d of %d", moving, len(partitions)), nil
}
