// Package start owns "pandad start": its flags, variables and file, and the
// life of the broker that it runs. It stays on the main goroutine.
package start

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/docker/go-units"
	"github.com/spf13/cobra"

	"pandad/broker"
	"pandad/cluster"
	"pandad/shard/host"
)

// A second signal ends the process at once, but not within this time of the
// first: wrappers such as timeout(1) signal both the process and its group.
const signalEcho = time.Second

// Command returns "pandad start".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "start",
		Short: "Run a broker",
		Long: `Run a broker until SIGTERM or Ctrl-C, which drain it; another, a second later, ends it at once.

Each flag and broker property is also a variable (PANDAD_DATA_DIR, PANDAD_NUM_PARTITIONS)
and a key of the YAML file (data-dir, num.partitions). Flags beat variables, which beat the file.`,
		Example: `  pandad start
  pandad start --data-dir /srv/pandad --cpus 2-5 --memory 4GiB --set num.partitions=12
  pandad start --host 0.0.0.0 --advertised-address kafka.internal --insecure
  pandad start --host 10.0.0.1 --seeds 10.0.0.1,10.0.0.2,10.0.0.3 --secrets secrets/10.0.0.1`,
		Args: cobra.NoArgs,
	}
	options := newOptions(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		config, err := options.load(os.Environ())
		if err != nil {
			return err
		}
		config.Log = cmd.ErrOrStderr()
		for _, notice := range options.notices {
			fmt.Fprintf(config.Log, "%s: %s\n", options.file, notice)
		}
		return run(cmd.Context(), config, cmd.OutOrStdout())
	}
	return cmd
}

func run(ctx context.Context, config broker.Config, out io.Writer) error {
	// Losing the reader of its output is no reason for a broker to die.
	signal.Ignore(syscall.SIGPIPE)
	ctx, restoreSignals := signal.NotifyContext(ctx, syscall.SIGTERM, syscall.SIGINT)
	context.AfterFunc(ctx, func() { time.AfterFunc(signalEcho, restoreSignals) })

	config.Interrupt = ctx.Done()
	b, err := broker.Start(config)
	if err == nil {
		announce(out, b.Info())
		select {
		case <-ctx.Done():
		case <-b.Done():
		}
		err = b.Stop()
	}
	if errors.Is(err, broker.ErrInterrupted) || errors.Is(err, cluster.ErrDecommissioned) {
		fmt.Fprintln(config.Log, err)
		return nil
	}
	return err
}

// announce prints the lines that scripts wait for and parse.
func announce(out io.Writer, info broker.Info) {
	disk := "buffered"
	if info.DirectIO {
		disk = "direct"
	}
	cpus := slices.Compact(slices.Sorted(slices.Values(info.CPUs)))
	scheme, more := "http", new(strings.Builder)
	if info.AdminTLS {
		scheme = "https"
	}
	if info.RegistryAddr != "" {
		fmt.Fprintf(more, "registry: %s://%s\n", scheme, info.RegistryAddr)
	}
	if protocol := info.Listeners[0].Protocol; protocol != "PLAINTEXT" {
		fmt.Fprintf(more, "security: %s\n", protocol)
	}
	for _, l := range info.Listeners[1:] {
		fmt.Fprintf(more, "listener %s: %s://%s\n", l.Name, l.Protocol, l.Addr)
	}
	if info.PeerAddr != "" {
		fmt.Fprintf(more, "node: %d\npeer: %s\n", info.NodeID, info.PeerAddr)
	}
	fmt.Fprintf(out, `data: %s
kafka: %s
advertised: %s
admin: %s://%s
shards: %d
cpus: %s
memory: %s
io: %s
disk: %s
%sready
`, info.DataDir, info.KafkaAddr, info.AdvertisedAddr, scheme, info.AdminAddr,
		len(info.CPUs), host.FormatCPUList(cpus), units.BytesSize(float64(info.Memory)), info.Backend, disk, more)
}
