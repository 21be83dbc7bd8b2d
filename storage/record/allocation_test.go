//go:build !race

package record

import (
	"bytes"
	"testing"
)

// The race detector makes sync.Pool drop items at random, and the zstd decoder has one.
func TestValidateDoesNotAllocate(t *testing.T) {
	rules := defaultRules()
	for _, e := range encodings {
		var d Decoder
		small, large := seal(e.header(jsonRecords(1, 100)...)), seal(e.header(jsonRecords(120, 1024)...))
		allocations := testing.AllocsPerRun(20, func() {
			for _, b := range [...]Batch{small, large} {
				if accepted, _ := d.Validate(b, rules); !bytes.Equal(accepted, b) {
					t.Fatalf("%s: rejected", e.name)
				}
			}
		})
		if allocations > 0 {
			t.Errorf("%s: %v allocations", e.name, allocations)
		}
	}
}
