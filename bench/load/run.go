// Package load puts a measured, verified load on any Kafka-protocol broker,
// which it reaches only as a client. The generator runs on the goroutine that
// calls Run, locked to its thread, and so do all callbacks.
package load

import (
	"context"
	"errors"
	"time"
)

// Options say where a scenario runs and who watches. Only Brokers is required.
// An error from a hook fails the run.
type Options struct {
	// Brokers are HOST:PORT addresses from which to find the cluster.
	Brokers []string
	// TopicSettings are given to the run's topic, such as flush.messages=1.
	TopicSettings map[string]string
	// ReplicationFactor is the topic's; 0 takes the broker's default.
	ReplicationFactor int16
	// Timeout is how long a broker may be silent; 0 means 30 seconds.
	Timeout time.Duration
	// Progress is called a few times a second, and must be quick.
	Progress func(Progress)
	// BeforeWindow and AfterWindow are called at the edges of the measured
	// window, just outside it, while the load is on. They must be quick.
	BeforeWindow, AfterWindow func() error
	// AfterBacklog is called between writing a backlog and reading it, with the
	// load's connections closed. It may drop caches, or restart the brokers at
	// the same addresses.
	AfterBacklog func(context.Context) error
}

// Progress says how far a run has come.
type Progress struct {
	// Phase is "preparing", "filling", "warming up", "measuring" or "verifying".
	Phase string
	// Elapsed, Produced and Consumed count from the start of the phase.
	Elapsed            time.Duration
	Produced, Consumed Counts
}

// Run creates a topic, warms up, measures, checks everything that was
// acknowledged, and deletes the topic.
func Run(ctx context.Context, scenario Scenario, options Options) (Result, error) {
	return Result{}, errors.ErrUnsupported
}
