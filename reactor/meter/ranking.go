package meter

import (
	"slices"
	"time"
)

// Top is how many items a ranking keeps.
const Top = 10

// Ranked is an item and its score.
type Ranked[T any] struct {
	Item  T
	Score int64
}

// Ranking keeps the Top items with the highest scores, highest first.
type Ranking[T any] struct {
	items [Top]Ranked[T]
	count int
}

// Admits reports whether an item with this score would be kept.
func (r *Ranking[T]) Admits(score int64) bool { return r.count < Top || score > r.items[Top-1].Score }

// Offer keeps item if its score is among the highest.
func (r *Ranking[T]) Offer(item T, score int64) {
	if !r.Admits(score) {
		return
	}
	at := min(r.count, Top-1)
	for ; at > 0 && r.items[at-1].Score < score; at-- {
		r.items[at] = r.items[at-1]
	}
	r.items[at], r.count = Ranked[T]{item, score}, min(r.count+1, Top)
}

// Items returns the kept items, until the next Offer.
func (r *Ranking[T]) Items() []Ranked[T] { return r.items[:r.count] }

// Recent ranks what was offered in the last one to two periods.
type Recent[T any] struct {
	Period         time.Duration
	ends           time.Duration
	current, older Ranking[T]
}

// At returns the ranking that takes offers at the time now.
func (r *Recent[T]) At(now time.Duration) *Ranking[T] {
	if now >= r.ends {
		if r.older = r.current; now >= r.ends+r.Period {
			r.older = Ranking[T]{}
		}
		r.current, r.ends = Ranking[T]{}, now+r.Period
	}
	return &r.current
}

// Items returns the highest of both periods.
func (r *Recent[T]) Items(now time.Duration) []Ranked[T] {
	both := *r.At(now)
	for _, older := range r.older.Items() {
		both.Offer(older.Item, older.Score)
	}
	return slices.Clone(both.Items())
}
