// Package profile owns "pandad profile": it takes one shard's CPU profile from a running broker.
package profile

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"

	pprof "github.com/google/pprof/profile"
	"github.com/spf13/cobra"
	"golang.org/x/term"

	"pandad/net/admin/client"
)

// Command returns "pandad profile".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "profile --shard N",
		Short: "Take one core's CPU profile",
		Long: `Take one core's CPU profile, and save it or open it in 'go tool pprof'.
Without Go or without a terminal, it prints the task groups and functions that took the most time.`,
		Example: `  pandad profile --shard 1
  pandad profile --shard 1 --seconds 30 --output shard1.prof`,
		Args: cobra.NoArgs,
	}
	admin := client.New(cmd.Flags())
	shard := cmd.Flags().Int("shard", 0, "the shard, as 'pandad top' numbers it")
	seconds := cmd.Flags().Int("seconds", 5, "how long to sample")
	output := cmd.Flags().StringP("output", "o", "", "save the profile to `FILE`")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if !cmd.Flags().Changed("shard") {
			return errors.New("pass --shard N; 'pandad top' shows which one is busy")
		}
		interactive := term.IsTerminal(int(os.Stdin.Fd())) && term.IsTerminal(int(os.Stdout.Fd()))
		if interactive {
			cmd.PrintErrf("sampling shard %d for %d s\n", *shard, *seconds)
		}
		encoded, err := admin.CPUProfile(cmd.Context(), *shard, *seconds)
		if err != nil {
			return err
		}
		taken, err := pprof.ParseData(encoded)
		if err != nil {
			return fmt.Errorf("%s sent no profile: %w; check --admin", admin.Addr, err)
		}
		if *output != "" {
			return os.WriteFile(*output, encoded, 0o666)
		}
		if interactive && len(taken.Sample) > 0 {
			if goTool, err := exec.LookPath("go"); err == nil {
				return open(goTool, encoded)
			}
			cmd.PrintErrln("Go is not installed, so this is a summary; --output saves the profile for 'go tool pprof'")
		}
		return summarize(cmd.OutOrStdout(), *shard, taken)
	}
	return cmd
}

// open runs pprof's shell on the profile.
func open(goTool string, encoded []byte) error {
	file, err := os.CreateTemp("", "pandad-*.prof")
	if err != nil {
		return err
	}
	defer os.Remove(file.Name())
	_, err = file.Write(encoded)
	if err := errors.Join(err, file.Close()); err != nil {
		return err
	}
	// Ctrl-C is for pprof. This process stays to remove the file.
	signal.Notify(make(chan os.Signal, 1), os.Interrupt)
	shell := exec.Command(goTool, "tool", "pprof", file.Name())
	shell.Stdin, shell.Stdout, shell.Stderr = os.Stdin, os.Stdout, os.Stderr
	if err := shell.Run(); err != nil {
		return fmt.Errorf("go tool pprof: %w; --output saves the profile instead", err)
	}
	return nil
}
