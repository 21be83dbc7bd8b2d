package simulation

import (
	"math"
	"math/rand/v2"
)

// noise is what record values are cut from.
var noise = func() []byte {
	bytes := make([]byte, 1<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(bytes)
	return bytes
}()

type integer interface {
	~int | ~int16 | ~int32 | ~int64
}

// dice draws from the world's randomness.
type dice struct {
	random *rand.Rand
}

func (d dice) oneIn(n int) bool { return d.random.IntN(n) == 0 }

func (d dice) pick[T any](choices ...T) T { return choices[d.random.IntN(len(choices))] }

// between draws evenly from low to high, both included.
func (d dice) between[N integer](low, high N) N { return low + N(d.random.Int64N(int64(high-low)+1)) }

// spread is like between, but each order of magnitude is as likely as another. low must be positive.
func (d dice) spread[N integer](low, high N) N {
	return min(high, N(float64(low)*math.Pow(float64(high+1)/float64(low), d.random.Float64())))
}

// filler returns size bytes: mostly noise, and sometimes the zeros that unwritten disk holds too.
func (d dice) filler(size int) []byte {
	if d.oneIn(10) {
		return make([]byte, size)
	}
	return noise[d.between(0, len(noise)-size):][:size]
}
