package main

import (
	"context"
	"crypto/sha256"
	_ "embed"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

//go:embed pom.xml
var pom []byte

var kafkaVersion = string(regexp.MustCompile(`<kafka.version>(.*)<`).FindSubmatch(pom)[1])

// shippedJVMFlags are those of Kafka's start scripts.
var shippedJVMFlags = []string{
	"-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// changedProperties are all that differs from Kafka's defaults, but for addresses and threads.
var changedProperties = []string{
	"offsets.topic.replication.factor=1", "transaction.state.log.replication.factor=1", "transaction.state.log.min.isr=1",
	"share.coordinator.state.topic.replication.factor=1", "share.coordinator.state.topic.min.isr=1",
	// Deleted topics leave the disk at once. At 0, the task would wake every millisecond.
	"log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=0",
	// The broker is suspended during the others' turns, and must not be fenced for it.
	"broker.session.timeout.ms=3600000",
}

type kafkaSettings struct {
	heap                      string
	networkThreads, ioThreads int
}

func (s kafkaSettings) String() string {
	return fmt.Sprintf("heap %s, %d network and %d IO threads", s.heap, s.networkThreads, s.ioThreads)
}

func (s kafkaSettings) properties(dataDir string, ports [2]string) []byte {
	return []byte(strings.Join(slices.Concat(changedProperties, []string{
		"process.roles=broker,controller", "node.id=1", "controller.listener.names=CONTROLLER",
		"listeners=PLAINTEXT://127.0.0.1:" + ports[0] + ",CONTROLLER://127.0.0.1:" + ports[1],
		"controller.quorum.voters=1@127.0.0.1:" + ports[1],
		"log.dirs=" + dataDir,
		fmt.Sprint("num.network.threads=", s.networkThreads), fmt.Sprint("num.io.threads=", s.ioThreads),
	}), "\n") + "\n")
}

// kafkaInstall is a directory with Kafka's jars and a freshly formatted data directory to copy.
type kafkaInstall string

// installKafka fills the user's cache on first use.
func installKafka(ctx context.Context) (kafkaInstall, error) {
	cache, err := cacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, fmt.Sprintf("kafka-%s-%.4x", kafkaVersion, sha256.Sum256(pom)))
	if _, err := os.Stat(dir); err == nil {
		return kafkaInstall(dir), nil
	}
	fmt.Println("Installing Kafka", kafkaVersion, "in", dir)
	staging, err := os.MkdirTemp(cache, "installing-")
	if err != nil {
		return "", err
	}
	defer os.RemoveAll(staging)
	if err := kafkaInstall(staging).fill(ctx); err != nil {
		return "", fmt.Errorf("installing Kafka, which needs Maven and Java: %w", err)
	}
	return kafkaInstall(dir), os.Rename(staging, dir)
}

func (k kafkaInstall) path(name string) string { return filepath.Join(string(k), name) }

func (k kafkaInstall) fill(ctx context.Context) error {
	properties := kafkaSettings{"", 1, 1}.properties(k.path("formatted"), [2]string{"9092", "9093"})
	for name, content := range map[string][]byte{"pom.xml": pom, "format.properties": properties} {
		if err := os.WriteFile(k.path(name), content, 0o644); err != nil {
			return err
		}
	}
	if _, err := output(ctx, "mvn", "-q", "-B", "-f", k.path("pom.xml"), "dependency:copy-dependencies", "-DoutputDirectory="+k.path("libs")); err != nil {
		return err
	}
	_, err := output(ctx, k.java("kafka.tools.StorageTool", "format", "-t", "cGFuZGFkLWNvbXBhcmlzbw", "-c", k.path("format.properties"))...)
	return err
}

func (k kafkaInstall) java(arguments ...string) []string {
	return append([]string{"java", "-cp", k.path("libs/*")}, arguments...)
}

// prepare sets up a broker's directory and returns its command line.
func (k kafkaInstall) prepare(dir string, ports [2]string, s kafkaSettings, touchHeap bool) ([]string, error) {
	data, properties := filepath.Join(dir, "data"), filepath.Join(dir, "server.properties")
	if err := os.CopyFS(data, os.DirFS(k.path("formatted"))); err != nil {
		return nil, err
	}
	flags := append([]string{"-Xms" + s.heap, "-Xmx" + s.heap}, shippedJVMFlags...)
	if touchHeap {
		flags = append(flags, "-XX:+AlwaysPreTouch")
	}
	return k.java(append(flags, "kafka.Kafka", properties)...), os.WriteFile(properties, s.properties(data, ports), 0o644)
}

func cacheDir() (string, error) {
	cache, err := os.UserCacheDir()
	if err != nil {
		return "", err
	}
	dir := filepath.Join(cache, "pandad")
	return dir, os.MkdirAll(dir, 0o755)
}
