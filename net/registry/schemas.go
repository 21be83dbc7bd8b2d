package registry

import (
	"cmp"
	"slices"
	"strconv"
	"strings"

	"pandad/schema/catalog"
)

// versionReply is a version as clients get it.
type versionReply struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
	ID      int32  `json:"id"`
	catalog.Definition
	Deleted bool `json:"deleted,omitzero"`
}

// present writes the schema in the format that was asked for. One that it does not have is ignored, as by Confluent's registry.
func (c *call) present(v *catalog.View, version *catalog.Version) (versionReply, error) {
	result := replyFor(version)
	if c.query.Get("format") == "serialized" {
		compiled, err := c.catalog.Compile(v, version)
		if err != nil {
			return result, err
		}
		if binary, ok := compiled.(interface{ Serialized() string }); ok {
			result.Text = binary.Serialized()
		}
	}
	return result, nil
}

func replyFor(version *catalog.Version) versionReply {
	return versionReply{version.Subject, version.Number, version.ID, version.Definition, version.Deleted}
}

func (c *call) listSchemas() (any, error) {
	return c.catalog.Read(c.ctx, func(v *catalog.View) (list []versionReply, _ error) {
		for subject := range v.Subjects(c.unqualified("subjectPrefix"), catalog.All) {
			if !c.mayRead(subject) {
				continue
			}
			versions, _ := v.Versions(subject, c.scope()) // it may have none in this scope
			if c.flag("latestOnly") {
				versions = versions[max(0, len(versions)-1):]
			}
			for _, version := range versions {
				list = append(list, replyFor(version))
			}
		}
		return c.page(list), nil
	})
}

// readable returns a version with this id that the caller may read, or nil.
func (c *call) readable(v *catalog.View, id int32) *catalog.Version {
	for version := range v.Uses(id) {
		if c.mayRead(version.Subject) {
			return version
		}
	}
	return nil
}

// withID answers about the id in the path. One that the caller may not read gets the same refusal as one that does not exist.
// If the answer cannot change, an id that is known needs no word from the leader.
func (c *call) withID[T any](constant bool, answer func(*catalog.View, *catalog.Version) (T, error)) (none T, _ error) {
	text := c.request.PathValue("id")
	notFound := catalog.SchemaNotFound.Errorf("Schema %.50s not found, or not in any subject that you may describe", text)
	parsed, err := strconv.ParseInt(text, 10, 32)
	if err != nil {
		return none, notFound
	}
	id := int32(parsed)
	if v := c.catalog.View(); constant {
		if version := c.readable(v, id); version != nil {
			return answer(v, version)
		}
	}
	return c.catalog.Read(c.ctx, func(v *catalog.View) (T, error) {
		if version := c.readable(v, id); version != nil {
			return answer(v, version)
		}
		if hidden := v.ByID(id); hidden != nil {
			c.caller.Denied(onSubject(describe, hidden.Subject))
		}
		return none, notFound
	})
}

func (c *call) schemaByID() (any, error) {
	fetchMax := c.flag("fetchMaxId")
	return c.withID(!fetchMax, func(v *catalog.View, version *catalog.Version) (any, error) {
		found, err := c.present(v, version)
		result := struct {
			catalog.Definition
			MaxID int32 `json:"maxId,omitzero"`
		}{Definition: found.Definition}
		if fetchMax {
			result.MaxID = v.HighestID()
		}
		return result, err
	})
}

func (c *call) textByID() (any, error) {
	found, err := c.withID(true, c.present)
	return bare(found.Text), err
}

type use struct {
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

func (c *call) uses() ([]use, error) {
	return c.withID(false, func(v *catalog.View, found *catalog.Version) (uses []use, _ error) {
		for version := range v.Uses(found.ID) {
			if (!version.Deleted || c.flag("deleted")) && c.mayRead(version.Subject) {
				uses = append(uses, use{version.Subject, version.Number})
			}
		}
		slices.SortFunc(uses, func(a, b use) int {
			return cmp.Or(strings.Compare(a.Subject, b.Subject), cmp.Compare(a.Version, b.Version))
		})
		return uses, nil
	})
}

func (c *call) versionsByID() (any, error) {
	uses, err := c.uses()
	return c.page(uses), err
}

func (c *call) subjectsByID() (any, error) {
	uses, err := c.uses()
	var subjects []string
	for _, use := range uses {
		subjects = append(subjects, use.Subject)
	}
	return c.page(slices.Compact(subjects)), err
}
