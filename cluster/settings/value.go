// Package settings owns the broker and topic settings: their Kafka names,
// defaults and ranges. It holds no mutable state and runs on any thread.
package settings

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/agnivade/levenshtein"
)

// A parser turns a trimmed value into a number: the integer itself, 1 or 0 for
// a boolean, the position for a choice. It returns why it cannot, or "".
type parser func(text string) (n int64, problem string)

// parse applies p as Kafka does, and words a failure as Kafka does.
func (p parser) parse(name, value string) (int64, error) {
	text := trim(value)
	n, problem := p(text)
	if problem != "" {
		return 0, refusal(fmt.Sprintf("Invalid value %s for configuration %s: %s", oneLine(text), name, problem))
	}
	return n, nil
}

// refusal is a message that reaches Kafka clients verbatim, capital included.
type refusal string

func (r refusal) Error() string { return string(r) }

// trim drops what Java's String.trim drops, which is not Unicode white space.
func trim(s string) string {
	return strings.TrimFunc(s, func(r rune) bool { return r <= ' ' })
}

// oneLine makes a client's text safe to quote in a message.
func oneLine(s string) string {
	const longest = 200
	quoted := fmt.Sprintf("%.*q", longest, s)
	return quoted[1 : len(quoted)-1]
}

func intFrom(least int64) parser  { return integer("INT", 32, least, math.MaxInt32) }
func longFrom(least int64) parser { return integer("LONG", 64, least, math.MaxInt64) }

func integer(javaType string, bits int, least, most int64) parser {
	return func(text string) (int64, string) {
		n, err := strconv.ParseInt(text, 10, bits)
		switch {
		case err != nil:
			return 0, "Not a number of type " + javaType
		case n < least:
			return 0, fmt.Sprint("Value must be at least ", least)
		case n > most:
			return 0, fmt.Sprint("Value must be no more than ", most)
		}
		return n, ""
	}
}

func boolean(text string) (int64, string) {
	switch {
	case strings.EqualFold(text, "true"):
		return 1, ""
	case strings.EqualFold(text, "false"):
		return 0, ""
	}
	return 0, "Expected value to be either true or false"
}

func oneOf(choices ...string) parser {
	return func(text string) (int64, string) {
		i := slices.Index(choices, text)
		if i < 0 {
			return 0, "String must be one of: " + strings.Join(choices, ", ")
		}
		return int64(i), ""
	}
}

// only narrows p to the one value that describes what pandad does.
func (p parser) only(truth, reason string) parser {
	want, _ := p(truth)
	return func(text string) (int64, string) {
		n, problem := p(text)
		if problem == "" && n != want {
			problem = fmt.Sprintf("pandad %s; use %s or leave it out", reason, truth)
		}
		return n, problem
	}
}

// cleanupPolicy parses Kafka's list of policies into 1 if it asks for
// compaction. An empty list is legal and cleans nothing.
func cleanupPolicy(text string) (int64, string) {
	if text == "" {
		return 0, ""
	}
	policy := oneOf("delete", "compact")
	var compact int64
	for item := range strings.SplitSeq(text, ",") {
		n, problem := policy(trim(item))
		if problem != "" {
			return 0, problem
		}
		compact |= n
	}
	return compact, ""
}

func unsupported(reason string) parser {
	return func(string) (int64, string) { return 0, "pandad " + reason + "; leave it out" }
}

// Nearest returns the candidate of which name is most likely a misspelling,
// or "" when none is close. Letter case does not count.
func Nearest(name string, candidates []string) string {
	best, bestDistance := "", len(name)/3+2
	for _, c := range candidates {
		if d := levenshtein.ComputeDistance(strings.ToLower(name), strings.ToLower(c)); d < bestDistance {
			best, bestDistance = c, d
		}
	}
	return best
}
