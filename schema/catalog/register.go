package catalog

import (
	"bytes"
	"context"
	"math"
	"strings"

	"pandad/schema"
)

// Register returns the live version of the subject that has the schema, and whether it had to be added.
func (c *Catalog) Register(ctx context.Context, p Proposal) (version *Version, added bool, err error) {
	if err := p.check(); err != nil {
		return nil, false, err
	}
	// Most are a serializer's first call, with a schema that is there. Those need no leader, and wait for no writer.
	version, err = c.Read(ctx, func(v *View) (*Version, error) {
		return c.consider(ctx, v, p, func(wanted *candidate) (*Version, error) { return wanted.find(ctx, Live) })
	})
	if version != nil || err != nil {
		return version, false, err
	}
	err = c.write(ctx, func(v *View) ([]Record, error) {
		return c.consider(ctx, v, p, func(wanted *candidate) (_ []Record, err error) {
			version, err = wanted.find(ctx, Live)
			if added = version == nil; !added || err != nil {
				return nil, err
			}
			if version, err = wanted.admit(ctx); err != nil {
				return nil, err
			}
			record := version.key().record(version)
			return []Record{record}, v.roomFor(p.Subject, len(record.Key)+len(record.Value))
		})
	})
	if err != nil {
		return nil, false, err
	}
	return version, added, nil
}

// admit makes the candidate a new version.
func (c *candidate) admit(ctx context.Context) (*Version, error) {
	if err := c.view.writable(c.Subject); err != nil {
		return nil, err
	}
	if len(c.Text) > schema.MaxText {
		return nil, TooLarge.Errorf("the schema has more than %d KiB in the form in which it is stored; split it with references", schema.MaxText>>10)
	}
	version := &Version{Subject: c.Subject, Number: 1, Definition: c.Definition}
	if last, err := c.view.Version(c.Subject, Latest, All); err == nil {
		version.Number = last.Number + 1
	}
	admit := c.evolve
	if mode, _ := c.view.Mode(c.Subject); mode == Import {
		admit = c.adopt
	}
	if err := admit(ctx, version); err != nil {
		return nil, err
	}
	if version.Number < 1 {
		return nil, NotPermitted.Errorf("the subject has used up its version numbers; use another")
	}
	return version, nil
}

// evolve gives an id to a version that agrees with those before it.
func (c *candidate) evolve(ctx context.Context, version *Version) error {
	switch {
	case c.ID > 0:
		return NotPermitted.Errorf("an id can be chosen only in the mode IMPORT; leave it out, or set that mode")
	case c.Version > 0 && c.Version != version.Number:
		return InvalidSchema.Errorf("the next version is %d, not %d; leave it out", version.Number, c.Version)
	}
	for _, reference := range c.References {
		if _, err := c.view.Version(reference.Subject, reference.Version, Live); err != nil {
			return missing(reference)
		}
	}
	conflicts, err := c.conflicts(ctx, within(Live, c.view.versions.named(c.Subject)))
	if err != nil {
		return err
	}
	if len(conflicts) > 0 {
		return Incompatible.Errorf("the schema is incompatible with an earlier one of '%s': %s", c.Subject, strings.Join(conflicts, "; "))
	}
	for twin := range c.view.byDigest.named(string(c.sum)) {
		if bytes.Equal(twin.Metadata, c.Metadata) && len(twin.RuleSet) == 0 && c.view.ByID(twin.ID).sum == c.sum {
			version.ID = twin.ID
			return nil
		}
	}
	if c.view.highestID == math.MaxInt32 {
		return NotPermitted.Errorf("the registry has used up its ids; import the schema with a free one")
	}
	version.ID = c.view.highestID + 1
	return nil
}

// adopt takes the id and number that the schema had in another registry, which has checked its compatibility.
func (c *candidate) adopt(_ context.Context, version *Version) error {
	if version.ID = c.ID; c.Version > 0 {
		version.Number = c.Version
	}
	switch holder, taken := c.view.ByID(c.ID), c.view.versions.get(place{c.Subject, int64(version.Number), 0}); {
	case c.ID < 1 || c.ID > maxImportedID:
		return NotPermitted.Errorf(`in the mode IMPORT a schema needs an "id" from 1 to %d; send one, or set the mode to READWRITE`, maxImportedID)
	case holder != nil && !c.sameAs(holder):
		return NotPermitted.Errorf("the id %d belongs to another schema; choose a free one", c.ID)
	case taken != nil && taken.ID != c.ID:
		return NotPermitted.Errorf("version %d of '%s' has another id; delete it permanently first", version.Number, c.Subject)
	case holder != nil:
		version.Definition = holder.Definition
	}
	return nil
}
