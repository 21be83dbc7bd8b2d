// Package cluster owns "pandad cluster": looking at a cluster, and changing its brokers and replicas.
package cluster

import (
	"fmt"
	"strconv"

	"github.com/spf13/cobra"
)

// Command returns "pandad cluster".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "cluster",
		Short: "Inspect a cluster, and change its brokers and replicas",
		// Without these two, cobra answers a misspelt subcommand with help and success.
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error { return cmd.Help() },
	}
	cmd.AddCommand(statusCommand(), replicasCommand(), decommissionCommand(), recoverCommand())
	return cmd
}

func parseID(text string) (int32, error) {
	id, err := strconv.ParseUint(text, 10, 31)
	if err != nil {
		return 0, fmt.Errorf("%q is not a broker's id, such as 3", text)
	}
	return int32(id), nil
}
