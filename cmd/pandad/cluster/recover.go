package cluster

import (
	"bufio"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"pandad/cmd/pandad/display"
	"pandad/net/admin/client"
	"pandad/net/admin/status"
)

const (
	consequences = `Acknowledged records, committed offsets and changes to topics may be lost: all that only the lost brokers held.
The lost brokers can never return: wipe their data directories before they run again.
If one of them can still be started, start it instead.`
	confirmation = "accept data loss"
)

func recoverCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "recover [--lost IDS]",
		Args:  cobra.NoArgs,
		Short: "Go on without a majority that is gone for good, which may lose data",
		Long: "Make the surviving brokers go on without a majority that is gone for good.\n" +
			"Without --lost, do so for the partitions that lost theirs to replaced disks or damage.\n\n" + consequences,
		Example: "  pandad cluster recover --lost 2,3",
	}
	admin := client.New(cmd.Flags())
	var lost []int32
	cmd.Flags().Func("lost", "comma-separated `IDS` of the brokers that are gone", func(list string) error {
		for text := range strings.SplitSeq(list, ",") {
			id, err := parseID(strings.TrimSpace(text))
			if err != nil {
				return err
			}
			lost = append(lost, id)
		}
		return nil
	})
	yes := cmd.Flags().Bool("yes", false, "accept the loss without being asked")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		cluster, err := admin.Cluster(cmd.Context())
		if err != nil {
			return err
		}
		lost = slices.Compact(slices.Sorted(slices.Values(lost)))
		if err := warn(cmd.OutOrStdout(), cluster, lost); err != nil {
			return err
		}
		if !*yes && !confirmed(cmd.InOrStdin(), cmd.OutOrStdout()) {
			return fmt.Errorf("nothing was changed; type %q or pass --yes", confirmation)
		}
		outcome, err := admin.Recover(cmd.Context(), status.Recovery{ClusterID: cluster.ID, Lost: lost})
		if err != nil {
			return err
		}
		_, err = fmt.Fprintln(cmd.OutOrStdout(), display.Printable(outcome))
		return err
	}
	return cmd
}

// warn shows what is about to be given up, unless the ids are plainly mistaken.
func warn(out io.Writer, cluster status.Cluster, lost []int32) error {
	if len(lost) == 0 {
		_, err := fmt.Fprintf(out, "Cluster %s is to give up the replicas that were on replaced disks.\n"+
			"Acknowledged records and committed offsets may be lost: all that only those held.\n", display.Printable(cluster.ID))
		return err
	}
	var members []status.Member
	for _, id := range lost {
		at := slices.IndexFunc(cluster.Brokers, func(m status.Member) bool { return m.ID == id })
		if at < 0 {
			return fmt.Errorf("the cluster has no broker %d; see 'pandad cluster status'", id)
		}
		if cluster.Brokers[at].Alive {
			return fmt.Errorf("broker %d is up, so it is not lost; 'pandad cluster decommission' removes a broker without loss", id)
		}
		members = append(members, cluster.Brokers[at])
	}
	fmt.Fprintf(out, "Cluster %s is to give up these brokers:\n\n", display.Printable(cluster.ID))
	if err := writeMembers(out, members); err != nil {
		return err
	}
	_, err := fmt.Fprintf(out, "\n%s\n", consequences)
	return err
}

func confirmed(in io.Reader, out io.Writer) bool {
	fmt.Fprintf(out, "Type %q to go on:\n", confirmation)
	answer := bufio.NewScanner(in)
	return answer.Scan() && strings.TrimSpace(answer.Text()) == confirmation
}
