package meter

import (
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func TestHistogramPutsAValueBelowItsBucketsBound(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var h Histogram
		value := rapid.Int64Range(0, UpperBound(Buckets-1)-1).Draw(t, "value")
		h.Observe(value)
		bucket := slices.Index(h.Counts[:], 1)
		if value >= UpperBound(bucket) || bucket > 0 && value < UpperBound(bucket-1) || h.Sum != value || h.Count() != 1 {
			t.Fatalf("%d is in bucket %d of %+v", value, bucket, h)
		}
	})
}

func scores[T any](items []Ranked[T]) (all []int64) {
	for _, item := range items {
		all = append(all, item.Score)
	}
	return all
}

func TestRankingKeepsTheHighestInOrder(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		offered := rapid.SliceOf(rapid.Int64Range(0, 30)).Draw(t, "scores")
		var r Ranking[struct{}]
		for _, score := range offered {
			r.Offer(struct{}{}, score)
		}
		slices.Sort(offered)
		slices.Reverse(offered)
		if got, want := scores(r.Items()), offered[:min(Top, len(offered))]; !slices.Equal(got, want) {
			t.Fatalf("kept %v, want %v", got, want)
		}
	})
}

func TestRecentForgetsAfterTwoPeriods(t *testing.T) {
	r := Recent[string]{Period: time.Minute}
	r.At(time.Second).Offer("old", 9)
	r.At(90*time.Second).Offer("new", 1)
	for _, step := range []struct {
		at   time.Duration
		want []int64
	}{{100 * time.Second, []int64{9, 1}}, {160 * time.Second, []int64{1}}, {time.Hour, nil}} {
		if got := scores(r.Items(step.at)); !slices.Equal(got, step.want) {
			t.Errorf("at %v: %v, want %v", step.at, got, step.want)
		}
	}
}

func TestTrafficReportsTheLastWholeSecond(t *testing.T) {
	var traffic Traffic[string]
	var small, large Usage
	for range 3 {
		traffic.Add(100*time.Millisecond, "small", &small, 10)
	}
	traffic.Add(900*time.Millisecond, "large", &large, 1<<20)
	traffic.Add(1100*time.Millisecond, "small", &small, 10)

	busiest, total := traffic.Busiest(1500 * time.Millisecond)
	want := []Source[string]{{"large", Rate{1 << 20, 1}}, {"small", Rate{30, 3}}}
	if len(busiest) != 2 || busiest[0].Item != want[0] || busiest[1].Item != want[1] || total != (Rate{1<<20 + 30, 4}) {
		t.Errorf("busiest %v of %v, want %v", busiest, total, want)
	}
	if busiest, total = traffic.Busiest(time.Minute); len(busiest) > 0 || total != (Rate{}) {
		t.Errorf("after a silence: %v of %v", busiest, total)
	}
}
