package meter

import "time"

const (
	// Burst is how far use may run ahead of a rate.
	Burst = time.Second
	// longestDebt keeps sums far from an overflow, whatever the rate.
	longestDebt = 24 * time.Hour
)

// Bucket is use of something at a limited rate, kept as the time by which all of it will have been earned.
type Bucket struct{ earnedAt time.Duration }

// Cost returns the time in which a rate earns amount.
func Cost(amount int, perSecond float64) time.Duration {
	return time.Duration(min(float64(amount)/max(perSecond, 1e-9), longestDebt.Seconds()) * float64(time.Second))
}

// Add counts use.
func (b *Bucket) Add(now, cost time.Duration) {
	b.earnedAt = min(max(b.earnedAt, now)+cost, now+longestDebt)
}

// Debt returns how long it takes until use is within the rate again.
func (b *Bucket) Debt(now time.Duration) time.Duration { return max(0, b.earnedAt-now-Burst) }

// Empty reports whether the bucket is as good as new.
func (b *Bucket) Empty(now time.Duration) bool { return b.earnedAt <= now }
