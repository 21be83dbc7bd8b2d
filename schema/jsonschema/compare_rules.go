package jsonschema

import (
	"math/big"
	"slices"

	"pandad/schema"
)

// span is what all of the writer's nodes allow.
func (w writer) span(of func(*node) span) span {
	all := anyCount
	for _, n := range w {
		all = span{max(all.least, of(n).least), min(all.most, of(n).most)}
	}
	return all
}

func compareSpans(counted string, reader, written span) []schema.Problem {
	switch {
	case written.least < reader.least:
		return because("the reader needs at least %d %s (min), and the writer allows fewer", reader.least, counted)
	case written.most > reader.most:
		return because("the reader allows at most %d %s (max), and the writer more", reader.most, counted)
	}
	return nil
}

func (c *comparison) compareNumbers(reader *node, w writer, of kinds) []schema.Problem {
	whole := of&fraction == 0
	var bounds []bound
	var factors []*big.Rat
	if whole {
		factors = append(factors, big.NewRat(1, 1))
	}
	for _, n := range w {
		for _, b := range n.bounds {
			if whole {
				b = b.overIntegers()
			}
			bounds = append(bounds, b)
		}
		if n.multipleOf != nil {
			factors = append(factors, n.multipleOf)
		}
	}
	c.spend(16 * (len(bounds) + len(factors)))
	var found findings
	for _, needed := range reader.bounds {
		if !slices.ContainsFunc(bounds, func(b bound) bool { return b.implies(needed) }) {
			found.add("", because("the reader needs a number that is %v, and the writer allows others", needed))
		}
	}
	if reader.multipleOf != nil && !slices.ContainsFunc(factors, func(f *big.Rat) bool { return isMultiple(f, reader.multipleOf) }) {
		found.add("", because("the reader needs a multiple of %s, and the writer allows others", formatNumber(reader.multipleOf)))
	}
	return found
}

func compareStrings(reader *node, w writer) []schema.Problem {
	found := findings(compareSpans("characters", reader.length, w.span(func(n *node) span { return n.length })))
	if reader.pattern != nil && !slices.ContainsFunc(w, func(n *node) bool { return samePattern(n.pattern, reader.pattern) }) {
		found.add("", because("the reader has the pattern %s, and the writer does not", clip(reader.pattern.source)))
	}
	if reader.format != nil && !slices.ContainsFunc(w, func(n *node) bool { return n.format == reader.format }) {
		found.add("", because("the reader has the format %s, and the writer does not", reader.format.Name))
	}
	return found
}

func (c *comparison) compareArrays(reader *node, w writer) []schema.Problem {
	count, positions := w.span(func(n *node) span { return n.items }), len(reader.prefix)
	for _, n := range w {
		positions = max(positions, len(n.prefix))
		if n.rest != nil && n.rest.kinds == 0 {
			count.most = min(count.most, len(n.prefix))
		}
	}
	found := findings(compareSpans("items", reader.items, count))
	// The last position stands for all that follow.
	for i := 0; i <= positions && i < count.most && c.spend(1+len(w)); i++ {
		var written []*node
		for _, n := range w {
			written = append(written, n.item(i))
		}
		field, wanted := itemField(i), reader.item(i)
		if i == positions {
			field = "[]"
		}
		if wanted == nil {
			wanted = reader.unevaluatedItems
		}
		found.add(field, c.compare(wanted, written, anyKind))
	}
	if reader.unique && count.most > 1 && !slices.ContainsFunc(w, func(n *node) bool { return n.unique }) {
		found.add("", because("the reader needs unique items, and the writer allows repeats"))
	}
	if reader.contains != nil && !slices.ContainsFunc(w, func(n *node) bool { return c.impliesContains(reader, n) }) {
		found.add("", because(`the reader's "contains" may refuse an array that the writer allows`))
	}
	return found
}

func (c *comparison) impliesContains(reader, written *node) bool {
	if written.contains == nil || compareSpans("", reader.containsCount, written.containsCount) != nil {
		return false
	}
	// Under a maximum, matching more items is no safer than matching fewer.
	if reader.containsCount.most != anyCount.most {
		return c.same(reader.contains, written.contains)
	}
	return c.admits(reader.contains, []*node{written.contains}, anyKind)
}
