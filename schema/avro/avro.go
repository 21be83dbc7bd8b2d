// Package avro owns Avro schemas: their stored text, which of them can read which, and whether a payload is of one.
// It runs on ordinary goroutines, never on a shard.
package avro

import (
	"errors"
	"fmt"
	"strings"

	spec "github.com/twmb/avro"

	"pandad/schema"
)

// maxTotalText bounds a schema together with all that it reaches.
const maxTotalText = 4 << 20

type compiled struct {
	root                  *node
	canonical, normalized string
}

func (c *compiled) Canonical() string  { return c.canonical }
func (c *compiled) Normalized() string { return c.normalized }

// Compile reads an Avro schema, which may use the named types of all that it references, directly or not.
func Compile(source *schema.Source) (schema.Schema, error) {
	l := loader{builder: builder{named: map[string]*node{}}, names: map[string]bool{}, texts: map[string]bool{}}
	root, text, err := l.load(source)
	if err != nil {
		return nil, err
	}
	if err := l.validate(); err != nil {
		return nil, err
	}
	c := &compiled{root: root, canonical: string(text.append(nil, false)), normalized: string(text.append(nil, true))}
	if len(c.canonical) > schema.MaxText {
		return nil, fmt.Errorf("the schema's stored form has over %d bytes: move some types to a reference", schema.MaxText)
	}
	return c, nil
}

// loader reads a schema after its references, each of them once.
type loader struct {
	builder      builder
	loaded       []string        // the texts, each after those that it uses
	names, texts map[string]bool // of the references met so far
	bytes        int
}

func (l *loader) load(source *schema.Source) (*node, *value, error) {
	if len(source.Text) > schema.MaxText {
		return nil, nil, fmt.Errorf("the schema has over %d bytes: move some types to a reference", schema.MaxText)
	}
	if l.bytes += len(source.Text); l.bytes > maxTotalText {
		return nil, nil, fmt.Errorf("the schema and its references have over %d bytes together: use fewer", maxTotalText)
	}
	for _, reference := range source.References {
		if err := l.loadReference(reference); err != nil {
			return nil, nil, err
		}
	}
	text, err := parseJSON(source.Text)
	if err != nil {
		return nil, nil, err
	}
	root, err := l.builder.build(text, "", 0)
	if err != nil {
		return nil, nil, err
	}
	l.loaded = append(l.loaded, source.Text)
	return root, text, nil
}

// validate applies the rules that the builder leaves out: names, defaults and unions. The library gets all texts at once,
// as the fields of one record, because its own cache copies each reference into all that reach it.
func (l *loader) validate() error {
	wrapper := "references"
	for l.builder.named[wrapper] != nil {
		wrapper += "_"
	}
	fields := make([]string, len(l.loaded))
	for i, text := range l.loaded {
		fields[i] = fmt.Sprintf(`{"name":"%s%d","type":%s}`, wrapper, i, text)
	}
	all := fmt.Sprintf(`{"type":"record","name":%q,"fields":[%s]}`, wrapper, strings.Join(fields, ","))
	if _, err := spec.Parse(all, spec.WithLaxNames(spec.JavaNaming)); err != nil {
		return errors.New(strings.TrimPrefix(err.Error(), "invalid record field: ")) // which would be the wrapper's
	}
	return nil
}

func (l *loader) loadReference(reference schema.Reference) error {
	if l.names[reference.Name] {
		return nil
	}
	if l.names[reference.Name] = true; len(l.names) > schema.MaxReferences {
		return fmt.Errorf("the schema reaches over %d references: use fewer", schema.MaxReferences)
	}
	if reference.Source == nil || reference.Source.Format != schema.Avro {
		return fmt.Errorf("reference %q is not an Avro schema", reference.Name)
	}
	if l.texts[reference.Source.Text] {
		return nil
	}
	l.texts[reference.Source.Text] = true
	if _, _, err := l.load(reference.Source); err != nil {
		return fmt.Errorf("reference %q: %w", reference.Name, err)
	}
	return nil
}
