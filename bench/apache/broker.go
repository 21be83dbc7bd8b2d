package apache

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"pandad/bench/child"
)

// LoneProperties let Kafka keep its internal topics on one node. Every node here has them.
var LoneProperties = []string{
	"offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1",
	"share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1",
}

// Node describes a Kafka that is both broker and controller.
type Node struct {
	// Port is the loopback port for clients.
	Port string
	// Voters are the loopback ports of all controllers, whose node ids count from 1. Index is this node's place among them.
	Voters   []string
	Index    int
	JVMFlags []string
	// Properties are "key=value" lines, of which the last for a key counts.
	Properties []string
}

func (n Node) id() string { return fmt.Sprint("node.id=", n.Index+1) }

// Listeners is the node's line of that name, to which one among its Properties may add.
func (n Node) Listeners() string {
	return "listeners=PLAINTEXT://127.0.0.1:" + n.Port + ",CONTROLLER://127.0.0.1:" + n.Voters[n.Index]
}

func (n Node) properties(dataDir string) []byte {
	var voters []string
	for i, port := range n.Voters {
		voters = append(voters, fmt.Sprint(i+1, "@127.0.0.1:", port))
	}
	return lines(slices.Concat(LoneProperties, []string{
		"process.roles=broker,controller", n.id(), "controller.listener.names=CONTROLLER",
		n.Listeners(),
		"controller.quorum.voters=" + strings.Join(voters, ","),
		"log.dirs=" + dataDir,
	}, n.Properties)...)
}

func lines(all ...string) []byte { return []byte(strings.Join(all, "\n") + "\n") }

// Prepare puts a node's "data" and "server.properties" in a directory, and returns its command line.
func (k Installation) Prepare(dir string, n Node) ([]string, error) {
	data, properties := filepath.Join(dir, "data"), filepath.Join(dir, "server.properties")
	if err := os.CopyFS(data, os.DirFS(k.path("formatted"))); err != nil {
		return nil, err
	}
	return k.Java(slices.Concat(n.JVMFlags, []string{"kafka.Kafka", properties})...), errors.Join(
		// The copy becomes this node's. Kafka gives it a directory id of its own.
		os.WriteFile(filepath.Join(data, "meta.properties"), lines("version=1", "cluster.id="+clusterID, n.id()), 0o644),
		os.WriteFile(properties, n.properties(data), 0o644),
	)
}

// Broker is a throw-away Kafka. It ends with this process at the latest.
type Broker struct {
	Addr    string
	process *child.Process
}

// Start returns a ready broker with a small heap, on free loopback ports. Its files and its "log" are in dir,
// which the caller removes. The properties are "key=value" lines.
func (k Installation) Start(ctx context.Context, dir string, properties ...string) (*Broker, error) {
	ports, err := child.FreePorts(2)
	if err != nil {
		return nil, err
	}
	// As shipped, the cleaner would take a quarter of the heap.
	properties = append([]string{"log.cleaner.dedupe.buffer.size=16777216"}, properties...)
	command, err := k.Prepare(dir, Node{Port: ports[0], Voters: ports[1:], JVMFlags: frugalFlags, Properties: properties})
	if err != nil {
		return nil, err
	}
	b := &Broker{Addr: "127.0.0.1:" + ports[0]}
	if b.process, err = child.Start(command, filepath.Join(dir, "log"), syscall.SIGKILL); err != nil {
		return nil, err
	}
	if err := b.process.AwaitBroker(ctx, 20*time.Millisecond, b.Addr); err != nil {
		b.Stop()
		return nil, fmt.Errorf("starting Kafka: %w", err)
	}
	return b, nil
}

// Stop kills the broker and waits for its end.
func (b *Broker) Stop() { b.process.Stop(syscall.SIGKILL) }
