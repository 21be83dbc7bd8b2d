package top

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"time"

	"pandad/cmd/pandad/display"
	"pandad/net/admin/status"
)

const (
	maxNameWidth = 32
	groupsShown  = 2
)

// render returns the report's lines, no more and no wider than the screen holds.
func render(r Report, addr string, on screen) []string {
	heading := fmt.Sprintf("pandad %s  %s  over %s  heap %s  GC %s, paused %s",
		display.Printable(addr), r.At.Local().Format(time.TimeOnly), duration(r.Interval), size(r.HeapBytes), percent(r.GC), duration(r.GCPauses))
	if on.styled {
		heading += "  q quits"
	}
	cores := func(n int) table { return coreTable(r.Shards, n) }
	return on.lay(heading, len(r.Shards), cores, []table{
		apiTable(r.APIs), partitionTable(r.HotPartitions), clientTable(r.HotClients), slowTable(r.Slowest, r.At),
	})
}

// coreTable has the n busiest shards, in order of id.
func coreTable(all []Core, n int) table {
	cores := largest(slices.Clone(all), n, func(c Core) float64 { return c.Work })
	slices.SortFunc(cores, func(a, b Core) int { return a.Shard - b.Shard })
	t := table{header: []string{
		"SHARD", "CPU", "WORK", "POLL", "SLEEP", "TURN99", "STALLS", "IO/ENTER", "<GROUPS",
		"FLUSH/s", "FLUSH99", "SIZE", "IN MB/s", "OUT MB/s", "MESH/s", "DEPTH", "HITS", "MEM", "PROD99",
	}}
	for _, c := range cores {
		var groups []string
		for _, g := range c.Groups[:min(len(c.Groups), groupsShown)] {
			if g.Share >= 0.005 {
				groups = append(groups, name(g.Name)+" "+percent(g.Share))
			}
		}
		if c.Unanswered {
			groups = []string{"too busy to answer"}
		}
		hits := "-"
		if c.Reads > 0 {
			hits = percent(c.CacheHits)
		}
		t.add(c.Shard, c.CPU, percent(c.Work), percent(c.Poll), percent(c.Sleep), duration(c.Turns.P99), c.StallsSinceStart,
			fmt.Sprintf("%.1f", c.SubmissionsPerEnter), strings.Join(groups, ", "),
			count(c.Flushes.PerSecond), duration(c.Flushes.P99), size(c.MeanFlushBytes), megabytes(c.BytesIn), megabytes(c.BytesOut),
			count(c.MeshMessages), c.MeshDepth, hits, size(c.MemoryBytes), duration(c.Produces.P99))
	}
	return t
}

func apiTable(apis []API) table {
	t := table{header: []string{"<API", "REQ/s", "P50", "P99", "<STAGES, P99"}}
	for _, api := range apis {
		var stages []string
		for _, stage := range api.Stages {
			stages = append(stages, name(stage.Name)+" "+duration(stage.P99))
		}
		t.add(name(api.Name), count(api.PerSecond), duration(api.P50), duration(api.P99), strings.Join(stages, "  "))
	}
	return t
}

func partitionTable(partitions []HotPartition) table {
	t := table{header: []string{"<HOT PARTITION", "SHARD", "MB/s", "REQ/s"}}
	for _, p := range partitions {
		t.add(fmt.Sprintf("%s/%d", name(p.Topic), p.Partition), p.Shard, megabytes(p.Bytes), count(p.Requests))
	}
	return t
}

func clientTable(clients []HotClient) table {
	t := table{header: []string{"<HOT CLIENT", "SHARD", "MB/s", "REQ/s"}}
	for _, c := range clients {
		t.add(name(c.ClientID), c.Shard, megabytes(c.Bytes), count(c.Requests))
	}
	return t
}

func slowTable(requests []SlowRequest, now time.Time) table {
	t := table{header: []string{"<SLOWEST", "<CLIENT", "SHARD", "AGO", "TOTAL", "<STAGES, LONGEST FIRST"}}
	for _, r := range requests {
		var stages []string
		for _, stage := range largest(slices.Clone(r.Stages), len(r.Stages), func(s status.StageTime) time.Duration { return s.Time }) {
			stages = append(stages, name(stage.Name)+" "+duration(stage.Time))
		}
		t.add(name(r.API), name(r.ClientID), r.Shard, fmt.Sprintf("%.0fs", max(0, now.Sub(r.At).Seconds())), duration(r.Total), strings.Join(stages, "  "))
	}
	return t
}

func name(text string) string {
	if text == "" {
		return "-"
	}
	return clip(display.Printable(text), maxNameWidth)
}

func percent(share float64) string { return fmt.Sprintf("%.0f%%", 100*share) }

func megabytes[N int64 | float64](bytes N) string { return fmt.Sprintf("%.1f", float64(bytes)/1e6) }

func count[N int64 | float64](n N) string {
	if n < 10_000 {
		return fmt.Sprintf("%.0f", math.Ceil(float64(n)))
	}
	return scaled(float64(n), 1000, "", "k", "M", "G")
}

func size[N int64 | float64](bytes N) string { return scaled(float64(bytes), 1024, "B", "K", "M", "G") }

func duration(d time.Duration) string { return scaled(float64(d), 1000, "ns", "µs", "ms", "s") }

// scaled writes value with two or three digits, in the first of units that allows it.
func scaled(value, step float64, units ...string) string {
	if value <= 0 {
		return "-"
	}
	for value >= 999.5 && len(units) > 1 {
		value, units = value/step, units[1:]
	}
	if value < 9.95 {
		return fmt.Sprintf("%.1f%s", value, units[0])
	}
	return fmt.Sprintf("%.0f%s", value, units[0])
}
