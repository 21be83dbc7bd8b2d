package clients

import (
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

// librdkafka decides from the advertised versions whether it may compress, and
// silently sends plain batches if it thinks not.
func TestKcatProducesCompressedAndConsumes(t *testing.T) {
	harness.RequireTool(t, "kcat")
	testClient(t, raw.None, func(t *testing.T, addr string, trips []trip) (consumed []string) {
		for _, trip := range trips {
			produce := []string{"-P", "-b", addr, "-t", trip.topic.Name, "-K", ":"}
			if trip.setting != defaultSetting {
				produce = append(produce, "-X", "compression.codec="+trip.setting)
			}
			runTool(t, input, "kcat", produce...)
			consumed = append(consumed, runTool(t, nil, "kcat", "-C", "-b", addr, "-t", trip.topic.Name, "-e", "-f", `%t %p %o %k:%s\n`)...)
		}
		return consumed
	})
}
