package dev

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"
)

// stopPatience is how long a broker may drain. Killing it then loses nothing that was acknowledged.
const stopPatience = 15 * time.Second

// supervisor runs the nodes' processes.
type supervisor struct {
	running      []*node
	ready, ended chan *node // each has room for all nodes
}

// supervise runs nodes until ctx ends or none is left.
func supervise(ctx context.Context, nodes []*node, out, log io.Writer) (err error) {
	s := supervisor{ready: make(chan *node, len(nodes)), ended: make(chan *node, len(nodes))}
	defer func() { err = cmp.Or(err, s.stop()) }()
	for _, n := range nodes {
		if err := n.launch(log, s.ready, s.ended); err != nil {
			return fmt.Errorf("start node %s: %w", n.name, err)
		}
		s.running = append(s.running, n)
	}
	for starting := len(nodes); len(s.running) > 0; {
		select {
		case <-ctx.Done():
			return nil
		case <-s.ready:
			if starting--; starting == 0 {
				announce(out, nodes)
			}
		case n := <-s.ended:
			s.forget(n)
			outcome := cmp.Or(n.err, errors.New("it stopped"))
			if starting > 0 {
				return fmt.Errorf("node %s did not start: %w", n.name, outcome)
			}
			fmt.Fprintf(log, "node %s is gone (%v); unless it was removed from the cluster, this brings it back:\n  %s\n", n.name, outcome, n.commandLine())
		}
	}
	return errors.New("no broker is left")
}

func (s *supervisor) forget(n *node) {
	s.running = slices.DeleteFunc(s.running, func(other *node) bool { return other == n })
}

// stop returns the first failure of a node that had been ready.
func (s *supervisor) stop() (err error) {
	s.signal(syscall.SIGTERM)
	for overdue := time.After(stopPatience); len(s.running) > 0; {
		select {
		case <-overdue:
			s.signal(syscall.SIGKILL)
		case n := <-s.ended:
			s.forget(n)
			if err == nil && n.err != nil && len(n.announced) > 0 {
				err = fmt.Errorf("node %s did not stop cleanly: %w", n.name, n.err)
			}
		}
	}
	return err
}

func (s *supervisor) signal(sig syscall.Signal) {
	for _, n := range s.running {
		_ = n.cmd.Process.Signal(sig) // one that is gone already is about to be reported
	}
}

// announce ends with the lines that scripts know from "pandad start".
func announce(out io.Writer, nodes []*node) {
	var brokers []string
	table := tabwriter.NewWriter(out, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "NODE\tID\tKAFKA\tADMIN\tPID\tDATA")
	for _, n := range nodes {
		a := n.announced
		fmt.Fprintf(table, "%s\t%s\t%s\t%s\t%d\t%s\n", n.name, a["node"], a["kafka"], a["admin"], n.cmd.Process.Pid, a["data"])
		brokers = append(brokers, a["kafka"])
	}
	_ = table.Flush() // losing the reader of its output is no reason to stop a cluster
	fmt.Fprintf(out, "\nkafka: %s\nadmin: %s\nready\n", strings.Join(brokers, ","), nodes[0].announced["admin"])
}
