package registry

import (
	"encoding/json/jsontext"
	"encoding/json/v2"
	"maps"
	"slices"
	"strings"

	"pandad/schema/catalog"
)

// setting answers with what holds for the subject, if that is its own or the caller asked for the registry's in its place.
func (c *call) setting[T any](notSet catalog.Code, get func(*catalog.View, string) (T, bool)) (T, error) {
	return c.catalog.Read(c.ctx, func(v *catalog.View) (T, error) {
		value, own := get(v, c.subject)
		if !own && c.subject != "" && !c.flag("defaultToGlobal") {
			return value, notSet.Errorf("Subject '%s' does not have this setting; pass defaultToGlobal=true for the one that holds", c.subject)
		}
		return value, nil
	})
}

func (c *call) getConfig() (any, error) {
	return c.setting(catalog.NoSubjectConfig, (*catalog.View).Config)
}

func (c *call) setConfig() (any, error) {
	type known struct {
		Normalize *bool  `json:"normalize,omitzero"`
		Level     string `json:"compatibility,omitzero"`
	}
	var body struct {
		known
		Others map[string]jsontext.Value `json:",embed"`
	}
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	// Some clients send every setting that they know, with its empty value.
	for _, name := range slices.Sorted(maps.Keys(body.Others)) {
		if !slices.Contains([]string{"null", "false", `""`, "{}"}, string(body.Others[name])) {
			code := catalog.NotPermitted
			if strings.HasSuffix(name, "RuleSet") {
				code = catalog.InvalidRuleSet
			}
			return nil, code.Errorf(`the setting %.50q is not supported; there are "compatibility" and "normalize"`, name)
		}
	}
	if body.Level = strings.ToUpper(body.Level); body.known == (known{}) {
		return nil, catalog.InvalidLevel.Errorf(`the body sets nothing; send "compatibility" or "normalize"`)
	}
	err := c.catalog.SetConfig(c.ctx, c.subject, catalog.Config{Normalize: body.Normalize, Level: catalog.Level(body.Level)})
	if err == nil {
		change, _ := json.Marshal(body.known) // it was just decoded
		c.changed("set the config %s", change)
	}
	return body.known, err
}

func (c *call) deleteConfig() (any, error) {
	old, err := c.catalog.DeleteConfig(c.ctx, c.subject)
	if err == nil {
		c.changed("deleted the config")
	}
	return old, err
}

type modeBody struct {
	Mode catalog.Mode `json:"mode"`
}

func (c *call) getMode() (any, error) {
	mode, err := c.setting(catalog.NoSubjectMode, (*catalog.View).Mode)
	return modeBody{mode}, err
}

func (c *call) setMode() (any, error) {
	var body modeBody
	if err := c.decode(&body); err != nil {
		return nil, err
	}
	body.Mode = catalog.Mode(strings.ToUpper(string(body.Mode)))
	err := c.catalog.SetMode(c.ctx, c.subject, body.Mode, c.flag("force"))
	if err == nil {
		c.changed("set the mode %s", body.Mode)
	}
	return body, err
}

func (c *call) deleteMode() (any, error) {
	old, err := c.catalog.DeleteMode(c.ctx, c.subject)
	if err == nil {
		c.changed("deleted the mode")
	}
	return modeBody{old}, err
}
