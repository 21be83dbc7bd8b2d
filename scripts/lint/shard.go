//go:build ruleguard

// Package gorules holds the rules for shard code that need syntax or types
// rather than names. gocritic loads it; .golangci.yml says which files it covers.
package gorules

import "github.com/quasilyte/go-ruleguard/dsl"

func goroutine(m dsl.Matcher) {
	m.Match(`go $_($*_)`).Report(`not on a shard: a go statement; use a reactor task or flow`)
}

func channel(m dsl.Matcher) {
	const message = `not on a shard: a channel; send the owning shard a message`
	m.Match(`select { $*_ }`).Report(`not on a shard: select; wait for a completion or a timer`)
	m.Match(`chan $_`, `<-chan $_`, `chan<- $_`, `<-$_`, `$_ <- $_`).Report(message)
	m.Match(`range $c`, `close($c)`).
		Where(m["c"].Type.Underlying().Is(`chan $_`) || m["c"].Type.Underlying().Is(`<-chan $_`)).
		Report(message)
}

func mapOrder(m dsl.Matcher) {
	m.Match(`range $m`).
		Where(m["m"].Type.Underlying().Is(`map[$_]$_`)).
		Report(`not on a shard: map order breaks replay; keep a slice or use slices.Sorted(maps.Keys(m))`)
}
