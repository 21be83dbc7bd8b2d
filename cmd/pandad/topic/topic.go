// Package topic owns "pandad topic": a small Kafka client for the shell, which
// works with any Kafka-protocol broker.
package topic

import (
	"github.com/spf13/cobra"

	"pandad/cmd/pandad/connection"
)

// Command returns "pandad topic".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "topic",
		Short: "Create, list, write and read topics",
		// Without these two, cobra answers a misspelt subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	c := connection.New(cmd.PersistentFlags())
	cmd.AddCommand(createCommand(c), listCommand(c), produceCommand(c), consumeCommand(c))
	return cmd
}
