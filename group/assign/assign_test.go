package assign

import (
	"slices"
	"testing"

	"pgregory.net/rapid"

	"pandad/tests/harness/check"
)

func drawGroup(t *rapid.T, maxSubscriptions int) *Group {
	g := &Group{Topics: rapid.SliceOfN(rapid.Int32Range(1, 30), 1, 6).Draw(t, "topics")}
	topic := rapid.Int32Range(0, int32(len(g.Topics)-1))
	for range rapid.IntRange(1, maxSubscriptions).Draw(t, "subscriptions") {
		topics := rapid.SliceOfDistinct(topic, rapid.ID).Draw(t, "subscription")
		slices.Sort(topics)
		for range rapid.IntRange(1, 5).Draw(t, "members") {
			previous := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) Partition {
				return Partition{topic.Draw(t, "topic"), rapid.Int32Range(-1, 32).Draw(t, "index")}
			}), 0, 40).Draw(t, "previous")
			g.Members = append(g.Members, Member{len(g.Subscriptions), previous})
		}
		g.Subscriptions = append(g.Subscriptions, topics)
	}
	return g
}

func (g *Group) subscribes(member int, topic int32) bool {
	return slices.Contains(g.Subscriptions[g.Members[member].Subscription], topic)
}

// owners checks that each subscribed partition has one owner, who subscribes to it.
func owners(t rapid.TB, g *Group, shares [][]Partition) map[Partition]int {
	owner := map[Partition]int{}
	for m, share := range shares {
		for _, p := range share {
			if _, taken := owner[p]; taken || !g.subscribes(m, p.Topic) || p.Index < 0 || p.Index >= g.Topics[p.Topic] {
				t.Fatalf("member %d cannot have %v", m, p)
			}
			owner[p] = m
		}
	}
	wanted := 0
	for topic, subscriptions := range g.subscriptionsByTopic() {
		wanted += min(1, len(subscriptions)) * int(g.Topics[topic])
	}
	if len(owner) != wanted {
		t.Fatalf("%d of %d partitions are assigned", len(owner), wanted)
	}
	return owner
}

func expectBalanced(t rapid.TB, g *Group, shares [][]Partition) {
	for p, owner := range owners(t, g, shares) {
		for other := range g.Members {
			if len(shares[owner])-len(shares[other]) >= 2 && g.subscribes(other, p.Topic) {
				t.Fatalf("%v should go from member %d with %d to member %d with %d", p, owner, len(shares[owner]), other, len(shares[other]))
			}
		}
	}
}

func moves(before, after map[Partition]int) (count int) {
	for p, owner := range before {
		if after[p] != owner {
			count++
		}
	}
	return count
}

func TestUniformIsBalancedAndThenStable(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 5)
		shares := Uniform(g)
		expectBalanced(t, g, shares)
		for m := range g.Members {
			g.Members[m].Previous = shares[m]
		}
		if moved := moves(owners(t, g, shares), owners(t, g, Uniform(g))); moved > 0 {
			t.Fatalf("%d partitions moved for no reason", moved)
		}
	})
}

func TestUniformMovesTheFewestPartitionsOfOneSubscription(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 1)
		before, total, kept := map[Partition]int{}, 0, make([]int, len(g.Members))
		for _, topic := range g.Subscriptions[0] {
			total += int(g.Topics[topic])
		}
		for m, member := range g.Members {
			for _, p := range member.Previous {
				if _, taken := before[p]; !taken && g.subscribes(m, p.Topic) && p.Index >= 0 && p.Index < g.Topics[p.Topic] {
					before[p] = m
					kept[m]++
				}
			}
		}
		slices.SortFunc(kept, func(a, b int) int { return b - a })
		fewest := 0
		for rank, count := range kept {
			quota := total / len(kept)
			if rank < total%len(kept) {
				quota++
			}
			fewest += max(0, count-quota)
		}
		if moved := moves(before, owners(t, g, Uniform(g))); moved != fewest {
			t.Fatalf("%d partitions moved, but %d would do", moved, fewest)
		}
	})
}

func TestRangeGivesEvenRunsInTheMembersOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		g := drawGroup(t, 4)
		owner := owners(t, g, Range(g))
		for topic, count := range g.Topics {
			var takers, sizes []int
			for index := range count {
				if m, assigned := owner[Partition{int32(topic), index}]; assigned {
					takers = append(takers, m)
				}
			}
			for m := range g.Members {
				if g.subscribes(m, int32(topic)) {
					sizes = append(sizes, -len(slices.DeleteFunc(slices.Clone(takers), func(other int) bool { return other != m })))
				}
			}
			if !slices.IsSorted(takers) || !slices.IsSorted(sizes) || len(sizes) > 0 && sizes[len(sizes)-1]-sizes[0] > 1 {
				t.Fatalf("topic %d goes to %v", topic, takers)
			}
		}
	})
}

// largeGroup has 1,000 members and 10,000 partitions. Each subscription has half of the topics, unless it is alone.
func largeGroup(subscriptions int) *Group {
	g := &Group{Topics: slices.Repeat([]int32{100}, 100), Subscriptions: make([][]int32, subscriptions)}
	for s := range g.Subscriptions {
		for topic := range int32(len(g.Topics)) {
			if subscriptions == 1 || (int(topic)+s)%100 < 50 {
				g.Subscriptions[s] = append(g.Subscriptions[s], topic)
			}
		}
	}
	for m := range 1000 {
		g.Members = append(g.Members, Member{Subscription: m % subscriptions})
	}
	return g
}

func TestLargeGroupTakesEverythingFromItsFirstMember(t *testing.T) {
	g := largeGroup(1)
	alone := *g
	alone.Members = g.Members[:1]
	g.Members[0].Previous = check.Len(t, Uniform(&alone)[0], 10_000)
	for _, share := range Uniform(g) {
		check.Len(t, share, 10)
	}
	g = largeGroup(100)
	expectBalanced(t, g, Uniform(g))
}

func BenchmarkLargeGroup(b *testing.B) {
	for name, assignor := range ByName {
		for shape, g := range map[string]*Group{"alike": largeGroup(1), "different": largeGroup(100)} {
			b.Run(name+"/"+shape, func(b *testing.B) {
				for b.Loop() {
					assignor(g)
				}
			})
		}
	}
}
