package profile

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	pprof "github.com/google/pprof/profile"
)

const functionsShown = 15

// The name of a generic function spells out whole structs.
var typeArguments = regexp.MustCompile(`\[.*\]`)

// summarize prints the shares of the task groups, and of the functions that were most often running.
func summarize(out io.Writer, shard int, taken *pprof.Profile) error {
	var total int64
	groups, self, within := map[string]int64{}, map[string]int64{}, map[string]int64{}
	for _, sample := range taken.Sample {
		spent := sample.Value[len(sample.Value)-1] // after the count of samples come their nanoseconds
		total += spent
		groups[cmp.Or(strings.Join(sample.Label["group"], ","), "none")] += spent
		seen := map[string]bool{}
		for _, location := range sample.Location {
			for _, line := range location.Line {
				function := typeArguments.ReplaceAllString(line.Function.Name, "[...]")
				if len(seen) == 0 {
					self[function] += spent
				}
				if !seen[function] {
					seen[function] = true
					within[function] += spent
				}
			}
		}
	}
	var text strings.Builder
	fmt.Fprintf(&text, "shard %d used %s of CPU in %s\n", shard,
		time.Duration(total).Round(time.Millisecond), time.Duration(taken.DurationNanos).Round(100*time.Millisecond))
	share := func(spent int64) float64 { return 100 * float64(spent) / float64(total) }
	if total > 0 {
		text.WriteString("\n SHARE  GROUP\n")
		for _, group := range ranked(groups) {
			fmt.Fprintf(&text, "%5.1f%%  %s\n", share(groups[group]), group)
		}
		text.WriteString("\n  SELF   TOTAL  FUNCTION\n")
		for _, function := range ranked(self)[:min(len(self), functionsShown)] {
			fmt.Fprintf(&text, "%5.1f%%  %5.1f%%  %s\n", share(self[function]), share(within[function]), function)
		}
	}
	_, err := io.WriteString(out, text.String())
	return err
}

func ranked(spent map[string]int64) []string {
	return slices.SortedFunc(maps.Keys(spent), func(a, b string) int { return cmp.Or(cmp.Compare(spent[b], spent[a]), cmp.Compare(a, b)) })
}
