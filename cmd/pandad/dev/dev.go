// Package dev owns "pandad dev": a cluster on loopback for trying things.
// Each broker is a process of its own, so that one can be killed.
package dev

import (
	"cmp"
	"fmt"
	"math"
	"os"
	"os/signal"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"

	"github.com/spf13/cobra"

	"pandad/cmd/pandad/keyvalue"
	"pandad/shard/host"
)

const (
	maxNodes   = 9
	nodeMemory = "256MiB"
	loopback   = "127.0.0.1"
)

// layout is where the brokers go. Each port is the first broker's.
type layout struct {
	nodes                          int
	dataDir                        string
	kafkaPort, adminPort, peerPort int
	properties                     keyvalue.Flag
}

// Command returns "pandad dev".
func Command() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "dev",
		Short: "Run a local cluster for trying things",
		Long: `Run a cluster on loopback until Ctrl-C. Each broker is a process with one shard and ` + nodeMemory + ` of buffers,
and takes the ports after the one before it. Kill one, and the others go on.`,
		Example: `  pandad dev
  pandad dev --nodes 5 --data-dir ./cluster --kafka-port 19092`,
		Args: cobra.NoArgs,
	}
	l := layout{properties: keyvalue.Flag{}}
	flags := cmd.Flags()
	flags.SortFlags = false
	flags.IntVar(&l.nodes, "nodes", 3, "run `N` brokers")
	flags.StringVar(&l.dataDir, "data-dir", "", "keep the data under `DIR` (default: a temporary directory, removed at the end)")
	flags.IntVar(&l.kafkaPort, "kafka-port", 9092, "first `PORT` for Kafka clients; 0 picks free ones")
	flags.IntVar(&l.adminPort, "admin-port", 9644, "first `PORT` for admin HTTP; 0 picks free ones")
	flags.IntVar(&l.peerPort, "peer-port", 33145, "first `PORT` for the brokers among themselves")
	flags.Var(l.properties, "set", "set a property of every broker by its Kafka name; repeatable")

	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := l.check(); err != nil {
			return err
		}
		cpus, err := host.CPUs()
		if err != nil {
			return err
		}
		// Whatever ends this process must leave it the time to stop the brokers and remove their data.
		signal.Ignore(syscall.SIGPIPE)
		ctx, restoreSignals := signal.NotifyContext(cmd.Context(), syscall.SIGTERM, syscall.SIGINT, syscall.SIGHUP)
		defer restoreSignals()
		if l.dataDir == "" {
			if l.dataDir, err = os.MkdirTemp("", "pandad-dev-"); err != nil {
				return fmt.Errorf("%w; pass --data-dir", err)
			}
			defer os.RemoveAll(l.dataDir)
		}
		return supervise(ctx, l.plan(cpus), cmd.OutOrStdout(), cmd.ErrOrStderr())
	}
	return cmd
}

func (l layout) check() error {
	if l.nodes < 1 || l.nodes > maxNodes {
		return fmt.Errorf("--nodes %d is out of range; use 1 to %d", l.nodes, maxNodes)
	}
	taken := map[int]string{}
	claim := func(flag string, first, least int) error {
		if most := math.MaxUint16 + 1 - l.nodes; first < least || first > most {
			return fmt.Errorf("%s %d is out of range; use %d to %d", flag, first, least, most)
		}
		for i := range l.nodes {
			port := nthPort(first, i)
			if other, clash := taken[port]; clash && port != 0 {
				return fmt.Errorf("%s and %s both take port %d; keep them %d apart", other, flag, port, l.nodes)
			}
			taken[port] = flag
		}
		return nil
	}
	return cmp.Or(claim("--kafka-port", l.kafkaPort, 0), claim("--admin-port", l.adminPort, 0), claim("--peer-port", l.peerPort, 1))
}

func nthPort(first, n int) int {
	if first == 0 {
		return 0
	}
	return first + n
}

func (l layout) plan(cpus []int) []*node {
	var seeds []string
	for i := range l.nodes {
		seeds = append(seeds, fmt.Sprint(loopback, ":", l.peerPort+i))
	}
	var nodes []*node
	for i := range l.nodes {
		name := string(rune('a' + i))
		args := []string{
			"start", "--data-dir", filepath.Join(l.dataDir, name), "--seeds", strings.Join(seeds, ","),
			"--kafka-port", strconv.Itoa(nthPort(l.kafkaPort, i)),
			"--admin-port", strconv.Itoa(nthPort(l.adminPort, i)),
			"--peer-port", strconv.Itoa(l.peerPort + i),
			"--cpus", strconv.Itoa(cpus[i%len(cpus)]), "--memory", nodeMemory,
		}
		if i > 0 { // the first serves it, on its usual port
			args = append(args, "--registry-port", "off")
		}
		for key, value := range l.properties {
			args = append(args, "--set", key+"="+value)
		}
		nodes = append(nodes, &node{name: name, args: args})
	}
	return nodes
}
