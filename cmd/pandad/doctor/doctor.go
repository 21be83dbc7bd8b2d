// Package doctor owns "pandad doctor": it measures the disk and checks the host, and says what to change.
// It runs on ordinary goroutines, and measures on reactors of its own.
package doctor

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"

	"pandad/broker"
)

// Command returns "pandad doctor".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Measure the disk and check the host",
		Long: `Measure the disk and check the host, and say what to change. Run it as the broker's user, in the
broker's container or service, while the disk is quiet. It takes a few seconds and leaves no file.

The exit code is 1 only if a broker could not start.`,
		Args: cobra.NoArgs,
	}
	dataDir := cmd.Flags().String("data-dir", os.Getenv("PANDAD_DATA_DIR"), "the broker's data `DIR`, which need not exist (default as for 'pandad start')")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		plan, err := broker.Config{DataDir: *dataDir}.Preview()
		if err != nil {
			return fmt.Errorf("a broker could not start: %w", err)
		}
		m, err := probe(plan)
		if err != nil {
			return err
		}
		return report(cmd.OutOrStdout(), m.checkHost(), m.checkDisk())
	}
	return cmd
}

type verdict string

const (
	good  verdict = "ok"
	note  verdict = "note" // could not be checked, or matters to few
	warn  verdict = "WARN" // costs speed or capacity
	fatal verdict = "FAIL" // stops the broker
)

type finding struct {
	verdict               verdict
	subject, fact, remedy string
}

// check is the subject of findings.
type check string

func (c check) ok(format string, args ...any) finding {
	return finding{verdict: good, subject: string(c), fact: fmt.Sprintf(format, args...)}
}

// but turns a good finding into one that asks for a change.
func (f finding) but(v verdict, remedy string) finding {
	f.verdict, f.remedy = v, remedy
	return f
}

func report(out io.Writer, sections ...[]finding) error {
	var text strings.Builder
	var failure error
	for _, findings := range sections {
		for _, f := range findings {
			fmt.Fprintf(&text, "%-4s  %-15s  %s\n", f.verdict, f.subject, f.fact)
			for line := range strings.Lines(f.remedy) {
				fmt.Fprintf(&text, "%23s%s\n", "", strings.TrimSuffix(line, "\n"))
			}
			if f.verdict == fatal {
				failure = errors.New("a broker could not start here; see the lines marked FAIL")
			}
		}
	}
	_, err := io.WriteString(out, text.String())
	return errors.Join(failure, err)
}
