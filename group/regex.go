package group

import (
	"cmp"
	"errors"
	"regexp"
	"regexp/syntax"
	"slices"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
)

// maxRegexSteps bounds an expression with its repetitions written out, and with that the time to match a name.
const maxRegexSteps = 50_000

// compileRegex takes RE2's syntax, as Kafka does. The result matches only whole names.
func compileRegex(regex string) (*regexp.Regexp, *Refusal) {
	parsed, err := syntax.Parse(regex, syntax.Perl)
	if err == nil && regexSteps(parsed) > maxRegexSteps {
		return nil, cluster.Refuse(kerr.InvalidRegularExpression, "The expression %.100q expands to more than %d steps.", regex, maxRegexSteps)
	}
	var compiled *regexp.Regexp
	if err == nil {
		compiled, err = regexp.Compile(`\A(?:` + parsed.String() + `)\z`)
	}
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return nil, cluster.Refuse(kerr.InvalidRegularExpression, "The expression %.100q is invalid: %s.", regex, bad.Code)
	}
	return compiled, nil
}

func regexSteps(re *syntax.Regexp) int {
	steps := 1
	if re.Op == syntax.OpLiteral {
		steps = len(re.Rune)
	}
	for _, sub := range re.Sub {
		steps += regexSteps(sub)
	}
	return steps * max(1, re.Min, re.Max)
}

func matchTopics(regex string, image *cluster.Image) (names []string) {
	if compiled, _ := compileRegex(regex); compiled != nil {
		for _, t := range image.Topics {
			if compiled.MatchString(t.Name) {
				names = append(names, t.Name)
			}
		}
	}
	return sortedSet(names)
}

// matchSoon matches the group's expressions off the shard: all if the topics have changed, or else the new ones.
func (c *coordinator) matchSoon(g *group) {
	cg := g.consumer
	if cg.matching {
		return
	}
	var regexes []string
	for regex, e := range cg.expressions.all() {
		if cg.matchedAt != c.images || e.matches == nil && e.refusal == nil {
			regexes = append(regexes, regex)
		}
	}
	if cg.matchedAt = c.images; len(regexes) == 0 {
		return
	}
	cg.matching = true
	image, found := c.image(), make([][]string, len(regexes))
	c.offload(func() {
		for i, regex := range regexes {
			found[i] = matchTopics(regex, image)
		}
	}, func() {
		if cg.matching = false; g.consumer != cg {
			return
		}
		changed := false
		for i, regex := range regexes {
			changed = c.writeMatches(g, regex, found[i]) || changed
		}
		c.refreshEpoch(g, changed)
	})
}

// writeMatches reports whether the group now subscribes to other topics.
func (c *coordinator) writeMatches(g *group, regex string, topics []string) bool {
	e, before := g.consumer.expressions.get(regex), g.consumer.matched(regex)
	if e == nil {
		return false
	}
	changed := !slices.Equal(before, topics)
	if e.refusal = nil; e.matches != nil && !changed {
		return false
	}
	k, found := g.key(kindMatches, regex), &matches{topics, c.shard.WallMillis()}
	if e.refusal = cmp.Or(c.checkRecord(k, found), c.checkRoom(g.id, namesBytes(topics)-namesBytes(before))); e.refusal != nil {
		return false
	}
	c.write(k, found)
	return changed
}
