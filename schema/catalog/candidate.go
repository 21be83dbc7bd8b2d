package catalog

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json/v2"
	"slices"
	"strings"
	"unicode/utf8"

	"pandad/schema"
)

// Proposal is a schema that a client brings to a subject.
type Proposal struct {
	Subject string
	Definition
	// Normalize is also turned on by the subject's Config.
	Normalize bool
	// ID and Version are chosen by the registry unless they are positive.
	ID, Version int32
}

// check refuses what is wrong whatever the registry holds.
func (p *Proposal) check() error {
	if len(p.Text) > schema.MaxText || len(p.References) > schema.MaxReferences || len(p.Metadata) > maxMetadataBytes {
		return TooLarge.Errorf("a schema may have %d KiB of text, %d references and %d KiB of metadata; split it with references",
			schema.MaxText>>10, schema.MaxReferences, maxMetadataBytes>>10)
	}
	p.tidy()
	var metadata struct {
		Tags       map[string][]string `json:"tags"`
		Properties map[string]string   `json:"properties"`
	}
	switch {
	case strings.TrimSpace(p.Text) == "":
		return InvalidSchema.Errorf(`the schema is empty; send its text as a string in "schema"`)
	case len(p.RuleSet) > 0:
		return InvalidRuleSet.Errorf(`rule sets are not supported; leave out "ruleSet"`)
	case len(p.Metadata) > 0 && json.Unmarshal(p.Metadata, &metadata, json.RejectUnknownMembers(true)) != nil:
		return InvalidSchema.Errorf(`"metadata" may have "tags", which are lists of strings, and "properties", which are strings; "sensitive" is not supported`)
	}
	names := map[string]bool{}
	for _, reference := range p.References {
		if reference.Name == "" || names[reference.Name] {
			return InvalidSchema.Errorf("each reference needs a name of its own, and %.100q is empty or repeated", reference.Name)
		}
		names[reference.Name] = true
	}
	return nil
}

// A candidate is a Proposal that compiles in one View. Its Definition is what would be stored.
type candidate struct {
	Proposal
	catalog  *Catalog
	view     *View
	compiled schema.Schema
	sum      digest
}

// consider calls judge with the candidate, while it holds one of the slots for such work.
func (c *Catalog) consider[T any](ctx context.Context, v *View, p Proposal, judge func(*candidate) (T, error)) (none T, err error) {
	if err := c.checking.take(ctx); err != nil {
		return none, err
	}
	defer c.checking.release()
	p.References = slices.Clone(p.References)
	for i, reference := range p.References {
		if reference.Version == Latest {
			latest, err := v.Version(reference.Subject, Latest, Live)
			if err != nil {
				return none, missing(reference)
			}
			p.References[i].Version = latest.Number
		}
	}
	compiled, err := c.compiler.compile(v, &p.Definition, p.digest())
	if err != nil {
		return none, err
	}
	config, _ := v.Config(p.Subject)
	p.Normalize = p.Normalize || *cmp.Or(config.Normalize, new(false))
	if p.Definition = p.rewritten(compiled, p.Normalize); !utf8.ValidString(p.Text) {
		return none, InvalidSchema.Errorf("the schema has text that is not UTF-8")
	}
	return judge(&candidate{p, c, v, compiled, p.digest()})
}

// rewritten returns the definition in its canonical or its normalized form.
func (d Definition) rewritten(compiled schema.Schema, normalize bool) Definition {
	if !normalize {
		d.Text = compiled.Canonical()
		return d
	}
	d.Text = compiled.Normalized()
	d.References = slices.SortedFunc(slices.Values(d.References), func(a, b Reference) int { return strings.Compare(a.Name, b.Name) })
	return d
}

// prints are the digests of a version's forms, by whether they are normalized. It may be stored in neither form, if
// another registry wrote it. They are empty if it does not compile.
type prints map[bool]digest

// sameAs reports whether a version has the candidate's schema, metadata aside.
func (c *candidate) sameAs(version *Version) bool {
	if version.sum == c.sum || version.Format != c.Format {
		return version.sum == c.sum
	}
	known := version.prints.Load()
	if known == nil {
		known = &prints{}
		if compiled, err := c.catalog.Compile(c.view, version); err == nil {
			for _, normalize := range []bool{false, true} {
				form := version.rewritten(compiled, normalize)
				(*known)[normalize] = form.digest()
			}
		}
		version.prints.Store(known)
	}
	return (*known)[c.Normalize] == c.sum
}

// find returns the newest version in scope that is the candidate, or nil. What the proposal leaves open matches anything.
func (c *candidate) find(ctx context.Context, scope Scope) (*Version, error) {
	for _, version := range slices.Backward(within(scope, c.view.versions.named(c.Subject))) {
		switch {
		case ctx.Err() != nil:
			return nil, timedOut()
		case c.ID > 0 && c.ID != version.ID, c.Version > 0 && c.Version != version.Number:
		case len(c.Metadata) > 0 && !bytes.Equal(c.Metadata, version.Metadata):
		case c.sameAs(version):
			return version, nil
		}
	}
	return nil, nil
}

// Lookup finds the version of a subject that has a schema.
func (c *Catalog) Lookup(ctx context.Context, p Proposal, scope Scope) (*Version, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	p.ID, p.Version = 0, 0
	return c.Read(ctx, func(v *View) (*Version, error) {
		if _, err := v.Versions(p.Subject, scope); err != nil {
			return nil, err
		}
		return c.consider(ctx, v, p, func(wanted *candidate) (*Version, error) {
			found, err := wanted.find(ctx, scope)
			if found == nil && err == nil {
				err = SchemaNotFound.Errorf("Schema not found")
			}
			return found, err
		})
	})
}
