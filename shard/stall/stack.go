package stall

import (
	"bytes"
	"errors"
	"fmt"
	"path"
	"runtime/pprof"
	"slices"
	"strconv"
	"strings"

	"github.com/google/pprof/profile"
)

const (
	maxFrames = 32
	// Every stack of a loop or a flow passes through this package. Those of disk workers, which inherit the labels
	// of the shard that starts them, do not.
	reactorPrefix = "pandad/reactor."
)

// runningStack returns the frames of the goroutine that has the shard's thread, innermost first.
//
// It uses the goroutine profile, which stops the world only for an instant. runtime.Stack would keep it stopped
// while it formats every flow of every shard.
func runningStack(shard int) ([]string, error) {
	var encoded bytes.Buffer
	if err := pprof.Lookup("goroutine").WriteTo(&encoded, 0); err != nil {
		return nil, err
	}
	goroutines, err := profile.Parse(&encoded)
	if err != nil {
		return nil, err
	}
	for _, sample := range goroutines.Sample {
		if !sample.HasLabel("shard", strconv.Itoa(shard)) {
			continue
		}
		var lines []profile.Line
		for _, location := range sample.Location {
			lines = append(lines, location.Line...)
		}
		if hasThread(lines) {
			return format(lines), nil
		}
	}
	return nil, errors.New("no running goroutine carries the shard's label")
}

// hasThread tells the one running coroutine of a shard from those that wait to be switched to.
func hasThread(stack []profile.Line) bool {
	return slices.ContainsFunc(stack, func(l profile.Line) bool { return strings.HasPrefix(l.Function.Name, reactorPrefix) }) &&
		!slices.ContainsFunc(stack, func(l profile.Line) bool { return l.Function.Name == "runtime.coroswitch" })
}

func format(stack []profile.Line) []string {
	var frames []string
	for _, line := range stack {
		if name := line.Function.Name; !strings.HasPrefix(name, "runtime.asyncPreempt") && len(frames) < maxFrames {
			frames = append(frames, fmt.Sprintf("%s %s:%d", name, path.Base(line.Function.Filename), line.Line))
		}
	}
	return frames
}
