package differential

import "math/rand/v2"

// dice makes every choice of a sequence.
type dice struct{ *rand.Rand }

func (d dice) chance(percent int) bool { return d.IntN(100) < percent }

func (d dice) pick[T any](choices ...T) T { return choices[d.IntN(len(choices))] }

// mostly returns usual nine times in ten.
func (d dice) mostly[T any](usual T, unusual ...T) T {
	if d.chance(90) {
		return usual
	}
	return d.pick(unusual...)
}

// some returns up to most of the choices, in any order, and seldom none.
func (d dice) some[T any](most int, choices ...T) []T {
	count := min(len(choices), 1+d.IntN(most))
	if d.chance(3) {
		count = 0
	}
	return mapped(d.Perm(len(choices))[:count], func(i int) T { return choices[i] })
}

// repeating sometimes adds one of the items a second time.
func (d dice) repeating[T any](items []T) []T {
	if len(items) > 0 && d.chance(6) {
		return append(items, d.pick(items...))
	}
	return items
}

// spoil sometimes makes one of the mistakes, and reports whether it did.
func (d dice) spoil(percent int, mistakes ...func()) bool {
	spoilt := d.chance(percent)
	if spoilt {
		d.pick(mistakes...)()
	}
	return spoilt
}
