// Package secure owns "pandad secure": the certificates and the first user of a cluster.
package secure

import (
	"fmt"
	"io"
	"net"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"pandad/cmd/pandad/display"
	"pandad/net/auth/credentials"
)

const (
	day           = 24 * time.Hour
	authorityDays = 3650
	defaultUser   = "admin"
)

// Command returns "pandad secure".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "secure HOST[,NAME...]...",
		Short: "Make the certificates and the first user of a secure cluster",
		Long: `Make a certificate authority, a superuser with a random password, a directory of secrets for each broker,
and one for clients. Each argument is one broker: its host, and after commas its other names and addresses.

Run again on the same directory, it gives the named brokers new certificates, which adds or renews them.
It never replaces the authority or a password.`,
		Example: `  pandad secure 10.0.0.1 10.0.0.2 10.0.0.3
  pandad secure --dir /etc/pandad/secrets kafka.internal,10.0.0.1`,
	}
	var p plan
	cmd.Flags().StringVar(&p.dir, "dir", "secrets", "write to `DIR`")
	cmd.Flags().StringVar(&p.user, "user", "", "`NAME` of the superuser (default "+defaultUser+")")
	cmd.Flags().IntVar(&p.days, "days", 365, "the brokers' certificates last `N` days")
	cmd.Args = func(_ *cobra.Command, args []string) (err error) {
		p.brokers, err = parseBrokers(args)
		return err
	}
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		done, err := p.carryOut()
		if err != nil {
			return err
		}
		_, err = io.WriteString(cmd.OutOrStdout(), p.report(done))
		return err
	}
	return cmd
}

// report says what is where, and what to run next.
func (p *plan) report(done outcome) string {
	var out strings.Builder
	at := func(names ...string) string { return display.ShellWord(filepath.Join(p.dir, filepath.Join(names...))) }
	fmt.Fprintf(&out, "%s: the authority; keep its key off the brokers\n", at(authorityDir))
	var hosts []string
	for _, names := range p.brokers {
		hosts = append(hosts, names[0])
		fmt.Fprintf(&out, "%s: one broker, known as %s, until %s\n", at(names[0]), strings.Join(names, " and "), done.expiry.Format(time.DateOnly))
	}
	fmt.Fprintf(&out, "%s: for clients; the password of %s is in %s\n", at(clientDir), display.Printable(done.user), at(clientDir, credentials.LoginFile))

	seeds := ""
	switch {
	case !done.founded:
		out.WriteString("\nCopy each broker's directory to its host. A running broker takes the new certificate by itself.\n")
		hosts, seeds = done.added, " --seeds SEEDS"
		if len(hosts) == 0 {
			return out.String()
		}
		out.WriteString("Start a new one with the seeds of its cluster:\n")
	case len(hosts) > 1:
		seeds = " --seeds " + strings.Join(hosts, ",")
		fallthrough
	default:
		out.WriteString("\nCopy each broker's directory to its host, and start it there:\n")
	}
	for _, host := range hosts {
		fmt.Fprintf(&out, "  pandad start --host %s%s --secrets %s\n", host, seeds, at(host))
	}
	first := display.ShellWord(net.JoinHostPort(hosts[0], "9092"))
	fmt.Fprintf(&out, "\nThen:\n  pandad topic list --brokers %s --secrets %s\n  kafka-acls.sh --bootstrap-server %[1]s --command-config %[3]s --list\n",
		first, at(clientDir), at(clientDir, propertiesFile))
	return out.String()
}
