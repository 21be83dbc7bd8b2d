package cluster

import (
	"fmt"
	"regexp"
	"strings"
	"testing"

	"pandad/tests/harness"
)

var repairReport = regexp.MustCompile("repaired a damaged replica|replacing a lost replica")

func TestFlippedBitInASegmentIsRepaired(t *testing.T) {
	c := start(t)
	p := c.create(replicated(1, "segment.bytes=1048576")).Partition(0)
	var values []string
	for i := range 60 {
		values = append(values, fmt.Sprintf("%-100000s", strings.Repeat(fmt.Sprint("record ", i, ";"), 4)))
		c.produce(p, batch(values[i]))
	}
	c.expectCopies(p, values...)

	// Each copy is damaged in turn, so the last is repaired from repaired ones.
	for i, b := range c.Brokers {
		victim := []byte(values[13+i])
		segments := b.AwaitSegment(p, victim)
		b.Stop()
		harness.FlipBit(t, segments, victim)
		b.Start()
		if i == 0 {
			c.elect(p, b) // a leader's damage, where the others' is a follower's
		}
		c.expectCopy(b, p, values)
		harness.Eventually(t, "the repair is logged", func() bool { return repairReport.MatchString(b.Stderr()) })
		b.AwaitSegment(p, victim)
		c.awaitHealth()
	}
	c.produce(p, batch("more"))
	c.expectCopies(p, append(values, "more")...)
}
