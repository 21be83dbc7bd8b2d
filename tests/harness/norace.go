//go:build !race

package harness

// Race reports whether the tests, and so the broker, have the race detector.
const Race = false
