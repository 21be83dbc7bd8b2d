package avro

import (
	"cmp"
	"encoding/json/jsontext"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"pandad/schema"
)

// maxJSONDepth leaves room for records at schema.MaxDepth, which take three levels each.
const maxJSONDepth = 4 * schema.MaxDepth

// value is JSON that remembers the order of its members and the spelling of its numbers.
type value struct {
	kind  jsontext.Kind
	key   string   // in the object that holds it
	text  string   // of a string, number or literal
	items []*value // of an array or object
	// unordered counts the last items whose order means nothing.
	unordered int
}

func parseJSON(text string) (*value, error) {
	decoder := jsontext.NewDecoder(strings.NewReader(text))
	v, err := readValue(decoder, 0)
	if err != nil {
		return nil, fmt.Errorf("the schema cannot be read as JSON: %w", err)
	}
	if _, err := decoder.ReadToken(); !errors.Is(err, io.EOF) {
		return nil, errors.New("the schema cannot be read as JSON: text follows its end")
	}
	return v, nil
}

func readValue(decoder *jsontext.Decoder, depth int) (*value, error) {
	token, err := decoder.ReadToken()
	if err != nil {
		return nil, err
	}
	v := &value{kind: token.Kind()}
	if v.kind != '{' && v.kind != '[' {
		v.text = token.String()
		return v, nil
	}
	if depth == maxJSONDepth {
		return nil, fmt.Errorf("it is nested over %d levels deep", maxJSONDepth)
	}
	for next := decoder.PeekKind(); next != '}' && next != ']'; next = decoder.PeekKind() {
		var key string
		if v.kind == '{' {
			if token, err = decoder.ReadToken(); err != nil {
				return nil, err
			}
			key = token.String()
			v.unordered++
		}
		item, err := readValue(decoder, depth+1)
		if err != nil {
			return nil, err
		}
		item.key = key
		v.items = append(v.items, item)
	}
	_, err = decoder.ReadToken()
	return v, err
}

// get returns an object's member, or nil.
func (v *value) get(key string) *value {
	if v.kind == '{' {
		for _, item := range v.items {
			if item.key == key {
				return item
			}
		}
	}
	return nil
}

// getText returns a member's text, and whether it is there and of this kind.
func (v *value) getText(key string, kind jsontext.Kind) (string, bool) {
	if item := v.get(key); item != nil && item.kind == kind {
		return item.text, true
	}
	return "", false
}

// getArray returns a member's items, if it is an array.
func (v *value) getArray(key string) []*value {
	if item := v.get(key); item != nil && item.kind == '[' {
		return item.items
	}
	return nil
}

func (v *value) remove(key string) {
	v.items = slices.DeleteFunc(v.items, func(item *value) bool { return item.key == key })
}

// arrange puts these members first, in this order. The rest keep theirs.
func (v *value) arrange(keys ...string) {
	var first, rest []*value
	for _, key := range keys {
		if item := v.get(key); item != nil {
			first = append(first, item)
		}
	}
	for _, item := range v.items {
		if !slices.Contains(keys, item.key) {
			rest = append(rest, item)
		}
	}
	v.items, v.unordered = slices.Concat(first, rest), len(rest)
}

// append writes v without white space, and if sorted, with its unordered items in order.
func (v *value) append(out []byte, sorted bool) []byte {
	end := byte(']')
	switch v.kind {
	case '"':
		return appendQuoted(out, v.text)
	case '{':
		end = '}'
	case '[':
	default:
		return append(out, v.text...)
	}
	items := v.items
	if sorted && v.unordered > 1 {
		items = slices.Clone(items)
		slices.SortFunc(items[len(items)-v.unordered:], func(a, b *value) int {
			return cmp.Or(cmp.Compare(a.key, b.key), cmp.Compare(a.text, b.text))
		})
	}
	out = append(out, byte(v.kind))
	for i, item := range items {
		if i > 0 {
			out = append(out, ',')
		}
		if v.kind == '{' {
			out = append(appendQuoted(out, item.key), ':')
		}
		out = item.append(out, sorted)
	}
	return append(out, end)
}

func appendQuoted(out []byte, text string) []byte {
	out, _ = jsontext.AppendQuote(out, text) // fails only on invalid UTF-8, which the decoder refuses
	return out
}
