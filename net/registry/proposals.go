package registry

import "pandad/schema/catalog"

// proposal reads the schema in the body. The caller must be allowed to read what it refers to.
func (c *call) proposal() (p catalog.Proposal, err error) {
	var body struct {
		catalog.Definition
		ID         int32 `json:"id"`
		Version    int32 `json:"version"`
		AddTags    []any `json:"schemaTagsToAdd"`
		RemoveTags []any `json:"schemaTagsToRemove"`
	}
	if err := c.decode(&body); err != nil {
		return p, err
	}
	if len(body.AddTags)+len(body.RemoveTags) > 0 {
		return p, catalog.InvalidSchema.Errorf("schemaTagsToAdd and schemaTagsToRemove are not supported; write the tags into the schema")
	}
	for i := range body.References {
		reference := &body.References[i]
		if reference.Subject, err = catalog.ParseSubject(reference.Subject); err != nil {
			return p, err
		}
		if err := c.caller.Demand(onSubject(describe, reference.Subject)); err != nil {
			return p, forbidden.Errorf("%v", err)
		}
	}
	return catalog.Proposal{Subject: c.subject, Definition: body.Definition, Normalize: c.flag("normalize"), ID: body.ID, Version: body.Version}, nil
}

func (c *call) register() (any, error) {
	p, err := c.proposal()
	if err != nil {
		return nil, err
	}
	version, added, err := c.catalog.Register(c.ctx, p)
	if err != nil {
		return nil, err
	}
	if added {
		c.changed("registered version %d with id %d", version.Number, version.ID)
	}
	return map[string]int32{"id": version.ID}, nil
}

func (c *call) lookup() (any, error) {
	p, err := c.proposal()
	if err != nil {
		return nil, err
	}
	version, err := c.catalog.Lookup(c.ctx, p, c.scope())
	if err != nil {
		return nil, err
	}
	return c.present(c.catalog.View(), version)
}

func (c *call) compatibility() (any, error) {
	var number int32
	p, err := c.proposal()
	if err == nil && c.request.PathValue("version") != "" {
		number, err = c.version()
	}
	if err != nil {
		return nil, err
	}
	conflicts, err := c.catalog.Conflicts(c.ctx, p, number)
	result := struct {
		Compatible bool     `json:"is_compatible"`
		Messages   []string `json:"messages,omitzero"`
	}{Compatible: len(conflicts) == 0}
	if c.flag("verbose") {
		result.Messages = append([]string{}, conflicts...)
	}
	return result, err
}
