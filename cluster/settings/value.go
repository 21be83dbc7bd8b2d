// Package settings owns the settings of brokers, topics and groups: their Kafka names, defaults and ranges,
// and which one wins. It holds no mutable state and runs on any thread.
package settings

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agnivade/levenshtein"
	"github.com/twmb/franz-go/pkg/kmsg"
)

// value is a parsed setting. n is an integer, 1 or 0 for a boolean, or the position of a choice.
type value struct {
	n     int64
	ratio float64
	items []string
	// text is how Kafka would print it.
	text string
}

func (v value) millis() time.Duration {
	return time.Duration(min(v.n, century.Milliseconds())) * time.Millisecond
}

// A syntax reads trimmed text, or returns why it cannot.
type syntax struct {
	kind kmsg.ConfigType
	read func(text string) (v value, problem string)
}

// parse applies s as Kafka does, and words a failure as Kafka does.
func (s syntax) parse(name, text string) (value, error) {
	text = trim(text)
	v, problem := s.read(text)
	if problem != "" {
		return v, invalid(name, text, problem)
	}
	return v, nil
}

func invalid(name, text, problem string) error {
	return refusal(fmt.Sprintf("Invalid value %s for configuration %s: %s", oneLine(text), name, problem))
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

var anyLong = longFrom(math.MinInt64)

func intFrom(least int64) syntax  { return intBetween(least, math.MaxInt32) }
func longFrom(least int64) syntax { return integer(kmsg.ConfigTypeLong, 64, least, math.MaxInt64) }

func intBetween(least, most int64) syntax { return integer(kmsg.ConfigTypeInt, 32, least, most) }

func integer(kind kmsg.ConfigType, bits int, least, most int64) syntax {
	return syntax{kind, func(text string) (value, string) {
		n, err := strconv.ParseInt(text, 10, bits)
		switch {
		case err != nil:
			return value{}, "Not a number of type " + kind.String()
		case n < least:
			return value{}, fmt.Sprint("Value must be at least ", least)
		case n > most:
			return value{}, fmt.Sprint("Value must be no more than ", most)
		}
		return value{n: n, text: strconv.FormatInt(n, 10)}, ""
	}}
}

var fraction = syntax{kmsg.ConfigTypeDouble, func(text string) (value, string) {
	ratio, err := strconv.ParseFloat(text, 64)
	if err != nil || !(ratio >= 0 && ratio <= 1) {
		return value{}, "Value must be a number from 0 to 1"
	}
	return value{ratio: ratio, text: javaFraction(ratio)}, ""
}}

// javaFraction spells a number from 0 to 1 as Java does: 1.0, 0.25, 1.0E-5.
func javaFraction(ratio float64) string {
	digits, exponent := strconv.FormatFloat(ratio, 'f', -1, 64), ""
	if ratio > 0 && ratio < 0.001 {
		digits, exponent, _ = strings.Cut(strconv.FormatFloat(ratio, 'E', -1, 64), "E-")
		exponent = "E-" + strings.TrimPrefix(exponent, "0")
	}
	if !strings.Contains(digits, ".") {
		digits += ".0"
	}
	return digits + exponent
}

var boolean = syntax{kmsg.ConfigTypeBoolean, func(text string) (value, string) {
	switch {
	case strings.EqualFold(text, "true"):
		return value{n: 1, text: "true"}, ""
	case strings.EqualFold(text, "false"):
		return value{text: "false"}, ""
	}
	return value{}, "Expected value to be either true or false"
}}

func oneOf(choices ...string) syntax {
	return syntax{kmsg.ConfigTypeString, func(text string) (value, string) {
		i := slices.Index(choices, text)
		if i < 0 {
			return value{}, "String must be one of: " + strings.Join(choices, ", ")
		}
		return value{n: int64(i), text: text}, ""
	}}
}

// anyCase is s for text in any letter case.
func (s syntax) anyCase() syntax {
	return syntax{s.kind, func(text string) (value, string) { return s.read(strings.ToLower(text)) }}
}

// listOf reads items between commas, each once. The list may be empty.
func listOf(item syntax) syntax {
	return syntax{kmsg.ConfigTypeList, func(text string) (list value, problem string) {
		seen := map[string]bool{}
		for part := range strings.SplitSeq(text, ",") {
			if text == "" {
				break
			}
			v, problem := item.read(trim(part))
			if problem != "" {
				return value{}, problem
			}
			if !seen[v.text] {
				seen[v.text], list.items = true, append(list.items, v.text)
			}
		}
		list.text = strings.Join(list.items, ",")
		return list, ""
	}}
}

// where narrows s to the values that allowed accepts.
func (s syntax) where(allowed func(value) bool, otherwise string) syntax {
	return syntax{s.kind, func(text string) (value, string) {
		v, problem := s.read(text)
		if problem == "" && !allowed(v) {
			problem = otherwise
		}
		return v, problem
	}}
}

// absent is the switch of a feature that pandad does not have.
func absent(feature string) syntax {
	return boolean.where(func(v value) bool { return v.n == 0 }, "pandad has no "+feature+"; use false or leave it out")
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
