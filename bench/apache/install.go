// Package apache installs Apache Kafka from Maven and runs its broker and its
// tools, for the comparison and for tests. It needs java on the path, and mvn
// the first time.
//
//	kafka, err := apache.Install(ctx)
//	broker, err := kafka.Start(ctx, t.TempDir(), "group.initial.rebalance.delay.ms=0")
//	t.Cleanup(broker.Stop)
//	topics, err := child.Output(ctx, kafka.Tool("org.apache.kafka.tools.TopicCommand", "--bootstrap-server", broker.Addr, "--list")...)
package apache

import (
	"context"
	"crypto/sha256"
	_ "embed" // for pom.xml
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"pandad/bench/child"
	"pandad/bench/compare/machine"
)

//go:embed pom.xml
var pom []byte

// Version is the release of Kafka that Install fetches.
var Version = string(regexp.MustCompile(`<kafka.version>(.*)<`).FindSubmatch(pom)[1])

const clusterID = "cGFuZGFkLWNvbXBhcmlzbw"

// Installation is a directory with Kafka's jars and a freshly formatted data directory to copy.
type Installation string

// CacheDir returns pandad's directory in the user's cache, which it creates.
func CacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "pandad")
	return dir, os.MkdirAll(dir, 0o755)
}

// Install fills the user's cache on first use. Processes that call it at once take turns.
func Install(ctx context.Context) (Installation, error) {
	cache, err := CacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, fmt.Sprintf("kafka-%s-%.4x", Version, sha256.Sum256(pom)))
	err = createOnce(ctx, dir, func(staging string) error {
		fmt.Fprintln(os.Stderr, "Installing Kafka", Version, "in", dir)
		return Installation(staging).fill(ctx)
	})
	if err != nil {
		return "", fmt.Errorf("installing Kafka, which needs Maven and Java: %w", err)
	}
	return Installation(dir), nil
}

// createOnce makes a directory appear whole, unless it exists.
func createOnce(ctx context.Context, dir string, fill func(staging string) error) error {
	exists := func() bool { _, err := os.Stat(dir); return err == nil }
	if exists() {
		return nil
	}
	parent, err := os.Open(filepath.Dir(dir))
	if err != nil {
		return err
	}
	defer parent.Close() // and with it the lock
	if !machine.Await(ctx, 20*time.Millisecond, time.Hour, func() bool {
		err = unix.Flock(int(parent.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		return !errors.Is(err, unix.EWOULDBLOCK)
	}) || err != nil {
		return fmt.Errorf("lock %s: %w", parent.Name(), errors.Join(ctx.Err(), err))
	}
	if exists() {
		return nil
	}
	staging, err := os.MkdirTemp(parent.Name(), "installing-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(staging)
	if err := fill(staging); err != nil {
		return err
	}
	return os.Rename(staging, dir)
}

func (k Installation) path(name string) string { return filepath.Join(string(k), name) }

func (k Installation) fill(ctx context.Context) error {
	properties := Node{Port: "9092", Voters: []string{"9093"}}.properties(k.path("formatted"))
	for name, content := range map[string][]byte{"pom.xml": pom, "format.properties": properties} {
		if err := os.WriteFile(k.path(name), content, 0o644); err != nil {
			return err
		}
	}
	if _, err := child.Output(ctx, "mvn", "-q", "-B", "-f", k.path("pom.xml"), "dependency:copy-dependencies", "-DoutputDirectory="+k.Libs()); err != nil {
		return err
	}
	_, err := child.Output(ctx, k.Tool("kafka.tools.StorageTool", "format", "-t", clusterID, "-c", k.path("format.properties"))...)
	return err
}

// Libs is the directory of the jars.
func (k Installation) Libs() string { return k.path("libs") }

// Java returns a command line with Kafka's class path. The arguments are JVM flags, a class, and the class's own.
func (k Installation) Java(arguments ...string) []string {
	return append([]string{"java", "-cp", filepath.Join(k.Libs(), "*")}, arguments...)
}

// frugalFlags make a JVM small and quick to start, rather than fast.
var frugalFlags = []string{"-Xmx512m", "-XX:TieredStopAtLevel=1", "-XX:+UseSerialGC"}

// Tool is Java for a JVM whose speed does not matter. Flags among the arguments override its own.
func (k Installation) Tool(arguments ...string) []string {
	return k.Java(slices.Concat(frugalFlags, arguments)...)
}
