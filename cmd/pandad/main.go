// Command pandad runs a Kafka-protocol broker and talks to one as a client.
package main

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"strings"

	"github.com/spf13/cobra"

	"pandad/cmd/pandad/bench"
	"pandad/cmd/pandad/cluster"
	"pandad/cmd/pandad/connection"
	"pandad/cmd/pandad/dev"
	"pandad/cmd/pandad/doctor"
	"pandad/cmd/pandad/profile"
	"pandad/cmd/pandad/secure"
	"pandad/cmd/pandad/start"
	"pandad/cmd/pandad/top"
	"pandad/cmd/pandad/topic"
	"pandad/cmd/pandad/txn"
)

const (
	exitFailure = 1
	exitUsage   = 2 // the command line did not parse
)

// heapFloor makes the collector wait for at least this much garbage. It is never touched, so it takes no memory.
const heapFloor = 16 << 20

// No shard may get the first thread, whose name is the process's.
func init() { runtime.LockOSThread() }

func main() { os.Exit(run()) }

func run() (exitCode int) {
	defer runtime.KeepAlive(make([]byte, heapFloor))
	root := &cobra.Command{
		Use:   "pandad",
		Short: "A Kafka-protocol broker that flushes every write before it acknowledges it",
		Example: `  pandad start
  echo hello | pandad topic produce greetings
  pandad topic consume greetings --exit-at-end`,
		Version:       version(),
		SilenceErrors: true,
		SilenceUsage:  true,
	}
	root.SetVersionTemplate("pandad {{.Version}}\n")
	root.AddCommand(start.Command(), dev.Command(), topic.Command(), cluster.Command(), txn.Command(), bench.Command(), &cobra.Command{
		Use:   "version",
		Short: "Print the version",
		Args:  cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			_, err := fmt.Fprintln(cmd.OutOrStdout(), "pandad", root.Version)
			return err
		},
	})
	root.AddCommand(top.Command(), profile.Command(), doctor.Command(), secure.Command())
	parsed := false
	root.PersistentPreRun = func(*cobra.Command, []string) { parsed = true }

	cmd, err := root.ExecuteC()
	if err == nil {
		return 0
	}
	message := oneLine(connection.Advise(err).Error())
	if !parsed {
		fmt.Fprintf(os.Stderr, "pandad: %s; see '%s --help'\n", message, cmd.CommandPath())
		return exitUsage
	}
	fmt.Fprintln(os.Stderr, "pandad:", message)
	return exitFailure
}

// oneLine folds the messages that libraries spread over several lines.
func oneLine(message string) string {
	var lines []string
	for line := range strings.Lines(message) {
		if line = strings.TrimSpace(line); line != "" {
			lines = append(lines, line)
		}
	}
	return strings.Join(lines, " ")
}

// version is the tag or commit that the go command stamped into the binary.
func version() string {
	module := "(devel)"
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" {
		module = info.Main.Version
	}
	return fmt.Sprintf("%s %s %s/%s", module, runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
