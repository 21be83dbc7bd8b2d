package jsonschema

import (
	"fmt"
	"regexp"
	"regexp/syntax"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"
)

const (
	maxPatternText = 4096
	// maxPatternsSize bounds all patterns of a schema, with their repeats written out.
	maxPatternsSize = 200_000
)

type pattern struct {
	*regexp.Regexp
	source string
	size   int    // about the instructions that one byte of input can visit
	prefix string // what every match begins the string with
}

func (p *pattern) String() string { return p.source }

// cost is the steps that a match against so many bytes is charged.
func (p *pattern) cost(length int) int { return 1 + length*(1+p.size/16) }

// excludes reports that no string matches both. It may miss that.
func (p *pattern) excludes(other *pattern) bool {
	return !strings.HasPrefix(p.prefix, other.prefix) && !strings.HasPrefix(other.prefix, p.prefix)
}

// patterns compiles those of one schema, each once.
type patterns struct {
	bySource map[string]*pattern
	size     int
}

// escapes matches an escaped backslash too, lest its second half be taken for the start of a \u.
var escapes = regexp.MustCompile(`\\\\|\\u[0-9a-fA-F]{4}`)

// To ignore case, the parser visits each character of a range, which takes milliseconds for one that goes far past ASCII.
const foldedRangeSize = 5000

var ignoresCase, wideRange = regexp.MustCompile(`\(\?[a-zA-Z-]*i`), regexp.MustCompile(`-(\\x|[^[:ascii:]])`)

var errPatternsSize = fmt.Errorf("the patterns have more than %d parts with their repeats written out: use maxLength for long repeats, and (?i) only on ASCII", maxPatternsSize)

func (ps *patterns) compile(source string) (library.Regexp, error) {
	if known, ok := ps.bySource[source]; ok {
		return known, nil
	}
	if len(source) > maxPatternText {
		return nil, fmt.Errorf("a pattern may have %d bytes", maxPatternText)
	}
	re2 := escapes.ReplaceAllStringFunc(source, func(escape string) string {
		if code, ok := strings.CutPrefix(escape, `\u`); ok {
			return `\x{` + code + `}`
		}
		return escape
	})
	if ignoresCase.MatchString(re2) {
		ps.size += foldedRangeSize * len(wideRange.FindAllStringIndex(re2, -1))
	}
	if ps.size > maxPatternsSize {
		return nil, errPatternsSize
	}
	tree, err := syntax.Parse(re2, syntax.Perl)
	if err != nil {
		return nil, fmt.Errorf("patterns have RE2's syntax, without lookaround or backreferences: %w", err)
	}
	size, ranges := measurePattern(tree)
	if ps.size += size + ranges/8; ps.size > maxPatternsSize {
		return nil, errPatternsSize
	}
	p := &pattern{source: source, size: size, prefix: anchoredPrefix(tree)}
	if p.Regexp, err = regexp.Compile(re2); err != nil {
		return nil, err
	}
	ps.bySource[source] = p
	return p, nil
}

// measurePattern counts instructions, and the ranges of character classes, which take memory but little time.
func measurePattern(tree *syntax.Regexp) (size, ranges int) {
	for _, sub := range tree.Sub {
		subSize, subRanges := measurePattern(sub)
		size, ranges = size+subSize, ranges+subRanges
	}
	switch tree.Op {
	case syntax.OpLiteral:
		return len(tree.Rune), 0
	case syntax.OpCharClass:
		return 1, len(tree.Rune) / 2
	case syntax.OpRepeat:
		copies := max(tree.Min, tree.Max, 1)
		return size * copies, ranges * copies
	}
	return size + 1, ranges
}

func anchoredPrefix(tree *syntax.Regexp) string {
	if tree.Op == syntax.OpConcat && tree.Sub[0].Op == syntax.OpBeginText {
		if next := tree.Sub[1]; next.Op == syntax.OpLiteral && next.Flags&syntax.FoldCase == 0 {
			return string(next.Rune)
		}
	}
	return ""
}
