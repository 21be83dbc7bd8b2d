package cluster

import (
	"cmp"
	"fmt"
	"io"
	"text/tabwriter"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"pandad/cmd/pandad/display"
	"pandad/net/admin/client"
	"pandad/net/admin/status"
)

func statusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status",
		Short: "Show the brokers and the health of the partitions",
		Long:  "Show the brokers and the health of the partitions, as one broker sees them. It answers without a majority too.",
		Example: `  pandad cluster status
  pandad cluster status --admin 10.0.0.2:9644 --json | jq .under_replicated`,
		Args: cobra.NoArgs,
	}
	admin := client.New(cmd.Flags())
	asJSON := cmd.Flags().Bool("json", false, "print JSON")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := admin.Cluster(cmd.Context())
		switch {
		case err != nil:
			return err
		case *asJSON:
			return display.JSON(cmd.OutOrStdout(), cluster)
		}
		return writeStatus(cmd.OutOrStdout(), cluster)
	}
	return cmd
}

func writeStatus(out io.Writer, c status.Cluster) error {
	controller := "none"
	if c.Controller >= 0 {
		controller = fmt.Sprint(c.Controller)
	}
	fmt.Fprintf(out, `cluster: %s
seen by: broker %d, with %s of free disk
controller: %s
partitions: %d (%d leaderless, %d under-replicated, %d reassigning, %d with a majority in one rack)

`, display.Printable(c.ID), c.Self, units.BytesSize(float64(c.FreeDisk)), controller,
		c.Partitions, c.Leaderless, c.UnderReplicated, c.Reassigning, c.SingleRack)
	return writeMembers(out, c.Brokers)
}

func writeMembers(out io.Writer, members []status.Member) error {
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "ID\tADDRESS\tPEER\tRACK\tSTATE\tREPLICAS\tLEADERS")
	cell := func(text string) string { return display.Printable(cmp.Or(text, "-")) }
	for _, m := range members {
		state := "down"
		if m.Alive {
			state = "up"
		}
		if m.Draining {
			state += ",draining"
		}
		fmt.Fprintf(table, "%d\t%s\t%s\t%s\t%s\t%d\t%d\n", m.ID, cell(m.Address), cell(m.PeerAddress), cell(m.Rack), state, m.Replicas, m.Leaders)
	}
	return table.Flush()
}
