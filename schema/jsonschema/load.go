package jsonschema

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"

	library "github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/santhosh-tekuri/jsonschema/v6/kind"
	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"pandad/schema"
)

// These bound a schema together with the references that it uses. The library's time is quadratic in parts and in targets,
// and it keeps the path of every part.
const (
	maxParts     = 5000 // objects, arrays and booleans
	maxTargets   = 1000 // different strings in $ref and $id
	maxTotalText = 4 << 20
	maxPathBytes = 4 << 20
)

// rootURL is the base of relative names where there is no $id.
const rootURL = "registry:///"

// A loader gives the library a schema and its references, and nothing else.
type loader struct {
	compiler       *library.Compiler
	sources        map[string]*schema.Source // by URL
	normalizedRoot string

	parts, textBytes, pathBytes int
	targets                     map[string]bool
	anchors                     map[string]int // how often each dynamic anchor is declared; "" is $recursiveAnchor
}

func newLoader(root *schema.Source) *loader {
	l := &loader{
		compiler: library.NewCompiler(),
		sources:  map[string]*schema.Source{rootURL: root},
		targets:  map[string]bool{},
		anchors:  map[string]int{},
	}
	l.compiler.DefaultDraft(library.Draft7)
	l.compiler.UseLoader(l)
	l.compiler.UseRegexpEngine((&patterns{bySource: map[string]*pattern{}}).compile)
	return l
}

// Load implements library.URLLoader.
func (l *loader) Load(location string) (any, error) {
	source := l.sources[location]
	// The library would not check a schema from there against its draft.
	_, rest, _ := strings.Cut(location, "://")
	if strings.HasPrefix(rest, "json-schema.org/") {
		return nil, errors.New("not a known draft: use draft-04, draft-06, draft-07, 2019-09 or 2020-12")
	}
	if source == nil {
		return nil, errors.New("not among the schema's references, and files and URLs are never read: register it and add a reference with this name")
	}
	if source.Format != schema.JSON {
		return nil, fmt.Errorf("its format is %s, not JSON", source.Format)
	}
	if l.textBytes += len(source.Text); len(source.Text) > schema.MaxText || l.textBytes > maxTotalText {
		return nil, fmt.Errorf("a schema may have %d bytes, and %d with its references", schema.MaxText, maxTotalText)
	}
	var d document
	if problem := d.parse([]byte(source.Text)); problem != nil {
		return nil, errors.New(problem.String())
	}
	normalized := string(d.appendNormal(nil, 0))
	if location == rootURL {
		l.normalizedRoot = normalized
	}
	tree, err := library.UnmarshalJSON(strings.NewReader(normalized))
	if err != nil {
		return nil, err
	}
	if err := l.measure(tree, len(location)); err != nil {
		return nil, err
	}
	return tree, l.offer(source.References, location, idOf(tree))
}

func idOf(tree any) string {
	members, _ := tree.(map[string]any)
	id, ok := members["$id"].(string)
	if !ok {
		id, _ = members["id"].(string)
	}
	return id
}

// offer makes references loadable. A relative name counts from the document's location and from its $id.
func (l *loader) offer(references []schema.Reference, location, id string) error {
	base, err := url.Parse(location)
	if err != nil {
		return err
	}
	bases := []*url.URL{base}
	if own, err := base.Parse(id); err == nil {
		bases = append(bases, own)
	}
	for _, reference := range references {
		name, _, _ := strings.Cut(reference.Name, "#")
		for _, base := range bases {
			target, err := base.Parse(name)
			if err != nil {
				return fmt.Errorf("the name of the reference %q is not a URL or a path", clip(reference.Name))
			}
			key := target.String()
			if known := l.sources[key]; known != nil && known.Text != reference.Source.Text {
				return fmt.Errorf("the name %q stands for two different schemas: refer to the same version everywhere", clip(reference.Name))
			}
			if l.pathBytes += len(key); l.pathBytes > maxPathBytes {
				return errLongPaths
			}
			l.sources[key] = reference.Source
		}
	}
	return nil
}

var errLongPaths = fmt.Errorf("the paths to all of its values add up to more than %d bytes: shorten names or nest less", maxPathBytes)

// measure counts everything, since a $ref can make a schema of any part of a document.
func (l *loader) measure(value any, path int) error {
	if l.pathBytes += path; l.pathBytes > maxPathBytes {
		return errLongPaths
	}
	switch value := value.(type) {
	case bool:
	case []any:
		for _, item := range value {
			if err := l.measure(item, path+4); err != nil {
				return err
			}
		}
	case map[string]any:
		path += len(idOf(value))
		for name, member := range value {
			if err := l.note(name, member); err != nil {
				return err
			}
			if err := l.measure(member, path+1+len(name)); err != nil {
				return err
			}
		}
	default:
		return nil
	}
	if l.parts++; l.parts > maxParts {
		return fmt.Errorf("it has more than %d objects, arrays and booleans with its references: share repeated parts through $ref", maxParts)
	}
	return nil
}

var countKeywords = []string{"minLength", "maxLength", "minItems", "maxItems", "minProperties", "maxProperties", "minContains", "maxContains"}

func (l *loader) note(keyword string, value any) error {
	switch value := value.(type) {
	case json.Number:
		if _, err := value.Int64(); err != nil && slices.Contains(countKeywords, keyword) {
			return fmt.Errorf("%s is %s: it must be a whole number below 2^63", keyword, value)
		}
	case bool:
		if keyword == "$recursiveAnchor" && value {
			l.anchors[""]++
		}
	case string:
		switch keyword {
		case "$dynamicAnchor":
			l.anchors[value]++
		case "$ref", "$dynamicRef", "$recursiveRef", "$id", "id":
			if l.targets[value] = true; len(l.targets) > maxTargets {
				return fmt.Errorf("it has more than %d different values of $ref and $id with its references: split it", maxTargets)
			}
		}
	}
	return nil
}

// explain reduces the library's error to one line about one fault.
func explain(err error) error {
	if load, ok := errors.AsType[*library.LoadURLError](err); ok {
		if load.URL == rootURL {
			return load.Err
		}
		return fmt.Errorf("%q: %w", shortLocation(load.URL), load.Err)
	}
	if invalid, ok := errors.AsType[*library.SchemaValidationError](err); ok {
		if fault, ok := errors.AsType[*library.ValidationError](invalid.Err); ok {
			for len(fault.Causes) > 0 {
				fault = fault.Causes[0]
			}
			where := strings.Join(append([]string{invalid.URL}, fault.InstanceLocation...), "/")
			if format, ok := fault.ErrorKind.(*kind.Format); ok {
				return fmt.Errorf("%s is not a valid %s: %s", shortLocation(where), format.Want, clip(format.Err.Error()))
			}
			return fmt.Errorf("%s breaks the rules of its draft: %s", shortLocation(where),
				clip(fault.ErrorKind.LocalizedString(message.NewPrinter(language.English))))
		}
	}
	if invalid, ok := errors.AsType[*library.InvalidRegexError](err); ok {
		return fmt.Errorf("%s: %w", shortLocation(invalid.URL), invalid.Err)
	}
	return errors.New(shortLocation(err.Error()))
}

func shortLocation(location string) string { return clip(strings.ReplaceAll(location, rootURL, "")) }
