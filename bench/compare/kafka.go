package main

import (
	"fmt"
	"slices"
	"strings"

	"pandad/bench/apache"
)

// shippedJVMFlags are those of Kafka's start scripts.
var shippedJVMFlags = []string{
	"-XX:+UseG1GC", "-XX:MaxGCPauseMillis=20", "-XX:InitiatingHeapOccupancyPercent=35",
	"-XX:+ExplicitGCInvokesConcurrent", "-XX:MaxInlineLevel=15", "-Djava.awt.headless=true",
}

// changedProperties are what differs from the defaults of a lone Kafka in every section, but for threads.
var changedProperties = []string{
	// Deleted topics leave the disk at once. At 0, the task would wake every millisecond.
	"log.segment.delete.delay.ms=100", "log.initial.task.delay.ms=0",
	// The broker is suspended during the others' turns, and must not be fenced for it.
	"broker.session.timeout.ms=3600000",
}

type kafkaSettings struct {
	heap                      string
	networkThreads, ioThreads int
	properties                string // any others, with spaces between them
}

func (s kafkaSettings) String() string {
	threads := fmt.Sprintf("%d network and %d IO threads", s.networkThreads, s.ioThreads)
	return strings.Join(append([]string{"heap " + s.heap, threads}, strings.Fields(s.properties)...), ", ")
}

func (s kafkaSettings) configure(n apache.Node, touchHeap bool) apache.Node {
	flags := append([]string{"-Xms" + s.heap, "-Xmx" + s.heap}, shippedJVMFlags...)
	if touchHeap {
		flags = append(flags, "-XX:+AlwaysPreTouch")
	}
	threads := []string{fmt.Sprint("num.network.threads=", s.networkThreads), fmt.Sprint("num.io.threads=", s.ioThreads)}
	n.JVMFlags, n.Properties = flags, slices.Concat(changedProperties, threads, strings.Fields(s.properties))
	return n
}
