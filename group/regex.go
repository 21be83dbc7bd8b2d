package group

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
	"slices"
	"time"

	"pandad/cluster/access"

	"github.com/twmb/franz-go/pkg/kerr"

	"pandad/cluster"
)

const (
	// maxRegexSteps bounds an expression with its repetitions written out, and with that the time to match a name.
	maxRegexSteps = 50_000
	// maxRegexUnicode bounds what takes milliseconds each to parse, and is of no use for topics' ASCII names.
	maxRegexUnicode = 32
	// matchesLast is how long those for one principal stand when another sends the heartbeats. Kafka's last as long.
	matchesLast = 10 * time.Minute
	// maxSharedMatches bounds the bytes of the matches that a shard remembers for other groups.
	maxSharedMatches = 4 << 20
)

var unicodeInRegex = regexp.MustCompile(`[^\x00-\x7f]|\\[pP]|\\x\{`)

// CompileRegex takes RE2's syntax, as Kafka does, and refuses what would take long. It is not for a shard.
func CompileRegex(regex string) (*regexp.Regexp, *Refusal) {
	invalid := func(problem any) (*regexp.Regexp, *Refusal) {
		return nil, cluster.Refuse(kerr.InvalidRegularExpression, "The expression %.100q is invalid: %s.", regex, problem)
	}
	if len(unicodeInRegex.FindAllStringIndex(regex, maxRegexUnicode+1)) > maxRegexUnicode {
		return invalid(fmt.Sprintf("it has more than %d Unicode characters and classes", maxRegexUnicode))
	}
	parsed, err := syntax.Parse(regex, syntax.Perl)
	if bad, ok := errors.AsType[*syntax.Error](err); ok {
		return invalid(bad.Code)
	}
	if regexSteps(parsed) > maxRegexSteps {
		return invalid(fmt.Sprintf("it expands to more than %d steps", maxRegexSteps))
	}
	compiled, err := regexp.Compile(regex)
	if err != nil {
		return invalid("it cannot be compiled")
	}
	compiled.Longest() // so that a match of the whole name is the one that is found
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
	if compiled, _ := CompileRegex(regex); compiled != nil {
		for _, t := range image.Topics {
			if span := compiled.FindStringIndex(t.Name); span != nil && span[1]-span[0] == len(t.Name) {
				names = append(names, t.Name)
			}
		}
	}
	return sortedSet(names)
}

// sharedMatches remembers what expressions match, until a topic comes or goes, or an ACL.
type sharedMatches struct {
	// version counts those changes.
	version int64
	topics  int
	acls    *access.ACLs
	byRegex map[string][]string
	bytes   int
}

func (s *sharedMatches) follow(image *cluster.Image, anyDeleted bool) {
	if anyDeleted || len(image.Topics) != s.topics || image.Access.ACLs != s.acls || s.version == 0 {
		*s = sharedMatches{version: s.version + 1, topics: len(image.Topics), acls: image.Access.ACLs, byRegex: map[string][]string{}}
	}
}

func (s *sharedMatches) remember(version int64, regex string, topics []string) {
	size := nameBytes + len(regex) + namesBytes(topics)
	if _, known := s.byRegex[regex]; !known && version == s.version && s.bytes+size <= maxSharedMatches {
		s.byRegex[regex], s.bytes = topics, s.bytes+size
	}
}

// matchSoon matches the group's expressions off the shard: all if the topics have changed, or else the new ones.
func (c *coordinator) matchSoon(g *group) {
	cg := g.consumer
	if cg.matching || cg.subscriber == nil && c.node.Settings.LoginOn {
		return
	}
	if cg.subscriber != nil && cg.subscriber.Principal != cg.matchedFor.principal && c.shard.Now() >= cg.matchedFor.until {
		cg.matchedAt = 0 // a member with fewer rights must not narrow them for good
	}
	var regexes []string
	for regex, e := range cg.expressions.all() {
		if cg.matchedAt != c.shared.version || e.matches == nil && e.refusal == nil {
			regexes = append(regexes, regex)
		}
	}
	if cg.matchedAt = c.shared.version; len(regexes) == 0 {
		return
	}
	if cg.matching = true; cg.subscriber != nil {
		cg.matchedFor.principal, cg.matchedFor.until = cg.subscriber.Principal, c.shard.Now()+matchesLast
	}
	image, found, known := c.image(), make([][]string, len(regexes)), make([]bool, len(regexes))
	visible, permit := make([][]string, len(regexes)), access.Permit{Caller: cg.subscriber}
	if permit.Caller != nil {
		permit.ACLs = image.Access.ACLs
	}
	for i, regex := range regexes {
		found[i], known[i] = c.shared.byRegex[regex]
	}
	c.offload(func() {
		for i, regex := range regexes {
			if !known[i] {
				found[i] = matchTopics(regex, image)
			}
			if visible[i] = found[i]; permit.ACLs != nil {
				visible[i] = slices.DeleteFunc(slices.Clone(found[i]), func(name string) bool { return !maySee(&permit, name) })
			}
		}
	}, func() {
		if cg.matching = false; g.consumer != cg {
			return
		}
		changed := false
		for i, regex := range regexes {
			c.shared.remember(cg.matchedAt, regex, found[i])
			changed = c.writeMatches(g, regex, visible[i]) || changed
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
