package clients

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"testing"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

// A group is a consumer group of client programs.
type group struct {
	inspector
	name       string
	kip848     bool
	partitions []raw.Partition
	members    []*program
}

func (c client) newGroup(in inspector, all []raw.Partition) *group {
	return &group{inspector: in, name: newGroupName(), kip848: c.kip848, partitions: all}
}

// consumeThroughRebalances checks that a group reads each record once while a
// second member joins and the first leaves. Every offset is committed before a
// rebalance, so a repeat means that the new owner was given the wrong one.
func (c client) consumeThroughRebalances(t *testing.T, in inspector, first, second *program, all []raw.Partition) {
	g := c.newGroup(in, all)
	g.join(first)
	g.expectRecords(in.stored(all))
	if !c.noAdmin {
		expectListed(t, second, "groups", g.name)
	}

	g.join(second)
	g.expectEachToReadItsShare()
	g.leave(first)
	g.expectEachToReadItsShare()
	g.leave(second)
	check.Equal(t, "the offsets outlast the members", in.caughtUp(g.name, all), true)
}

func (g *group) join(member *program) {
	g.t.Helper()
	request := []string{"consume", g.name}
	for _, p := range g.partitions {
		request = append(request, p.Topic.Name)
	}
	member.send(strings.Join(slices.Compact(request), " "))
	g.members = append(g.members, member)
}

func (g *group) leave(member *program) {
	g.t.Helper()
	expectSame(g.t, "the last words of a member", member.finish(), []string{"ok"})
	g.members = slices.DeleteFunc(g.members, func(p *program) bool { return p == member })
}

// await polls until done holds, and fails as soon as a member gives up.
func (g *group) await(what string, done func() bool) {
	g.t.Helper()
	g.members[0].await(what, func() bool {
		for _, member := range g.members {
			if i := slices.IndexFunc(member.printed(), isStatus); i >= 0 {
				g.t.Fatalf("while waiting until %s, a member stopped with: %s", what, member.printed()[i])
			}
		}
		return done()
	})
}

// expectRecords waits until the group has read and committed just these, and
// returns the names of the partitions that each member read.
func (g *group) expectRecords(want []string) (read [][]string) {
	g.t.Helper()
	g.await("the records arrive", func() bool {
		count := 0
		for _, member := range g.members {
			count += len(member.printed())
		}
		return count >= len(want)
	})
	g.await("the offsets are committed", func() bool { return g.caughtUp(g.name, g.partitions) })
	var got []string
	for _, member := range g.members {
		lines := member.take()
		got, read = append(got, lines...), append(read, g.partitionsReadInOrder(lines))
	}
	expectSame(g.t, "consumed", got, want)
	return read
}

func (g *group) partitionsReadInOrder(lines []string) (names []string) {
	g.t.Helper()
	last := map[string]int{}
	for _, line := range lines {
		fields := check.Len(g.t, strings.SplitN(line, " ", 4), 4)
		name := fields[0] + " " + fields[1]
		offset, err := strconv.Atoi(fields[2])
		check.NoError(g.t, err)
		if before, seen := last[name]; !seen {
			names = append(names, name)
		} else if offset <= before {
			g.t.Fatalf("in %s, offset %d came after %d", name, offset, before)
		}
		last[name] = offset
	}
	return names
}

// expectEachToReadItsShare waits for a rebalance to end, adds a record to every
// partition, and checks who reads it.
func (g *group) expectEachToReadItsShare() {
	g.t.Helper()
	var shares [][]string
	g.await(fmt.Sprint("the partitions are shared among ", len(g.members)), func() bool {
		var state string
		state, shares = g.assignments(g.name, g.kip848)
		return state == "Stable" && len(shares) == len(g.members) && len(slices.Concat(shares...)) == len(g.partitions) &&
			!slices.ContainsFunc(shares, func(share []string) bool { return len(share) == 0 })
	})
	var added []string
	for _, p := range g.partitions {
		batch := keyedBatch("rebalanced")
		record := &batch.Records[0]
		record.Offset = g.Produce(p, batch)
		added = append(added, recordLine(p, *record))
	}
	expectSame(g.t, "the partitions that each member read", oneLineEach(g.expectRecords(added)), oneLineEach(shares))
}

func oneLineEach(sets [][]string) (lines []string) {
	for _, set := range sets {
		lines = append(lines, strings.Join(slices.Sorted(slices.Values(set)), ", "))
	}
	return lines
}
