// Package assign divides topics' partitions among the members of a consumer group. It keeps no state, so any thread
// may use it. Time follows the partitions times the distinct subscriptions, whatever the number of members.
package assign

import "slices"

// Partition is one of the topic at a position in Group.Topics.
type Partition struct {
	Topic, Index int32
}

// Group is what an assignor decides from.
type Group struct {
	// Topics has each topic's number of partitions.
	Topics []int32
	// Subscriptions are sorted sets of topics. Each has at least one member.
	Subscriptions [][]int32
	Members       []Member
}

// Member is a consumer.
type Member struct {
	// Subscription is a position in Group.Subscriptions.
	Subscription int
	// Previous is its last assignment. Others may claim the same partitions, and they need not exist.
	Previous []Partition
}

// Assignor gives each subscribed partition to one subscriber, and returns the partitions of each member.
type Assignor func(*Group) [][]Partition

// ByName has the assignors under Kafka's names.
var ByName = map[string]Assignor{"uniform": Uniform, "range": Range}

// subscriptionsByTopic returns the subscriptions that have each topic.
func (g *Group) subscriptionsByTopic() [][]int {
	byTopic := make([][]int, len(g.Topics))
	for s, topics := range g.Subscriptions {
		for _, topic := range topics {
			byTopic[topic] = append(byTopic[topic], s)
		}
	}
	return byTopic
}

// Range cuts each topic into runs, in the order of the members. Topics with equally many partitions and the same
// subscribers are cut alike, which stream joins rely on.
func Range(g *Group) [][]Partition {
	members := make([][]int, len(g.Subscriptions))
	for m, member := range g.Members {
		members[member.Subscription] = append(members[member.Subscription], m)
	}
	result := make([][]Partition, len(g.Members))
	var takers []int
	for topic, subscriptions := range g.subscriptionsByTopic() {
		count := int(g.Topics[topic])
		takers = takers[:0]
		for _, s := range subscriptions {
			takers = append(takers, members[s][:min(count, len(members[s]))]...)
		}
		slices.Sort(takers)
		takers = takers[:min(count, len(takers))]
		next := int32(0)
		for rank, m := range takers {
			share := count / len(takers)
			if rank < count%len(takers) {
				share++
			}
			for range share {
				result[m] = append(result[m], Partition{int32(topic), next})
				next++
			}
		}
	}
	return result
}
