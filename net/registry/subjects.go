package registry

import (
	"slices"

	"pandad/schema/catalog"
)

func (c *call) listSubjects() (any, error) {
	return c.catalog.Read(c.ctx, func(v *catalog.View) (subjects []string, _ error) {
		for subject := range v.Subjects(c.unqualified("subjectPrefix"), c.scope()) {
			if c.mayRead(subject) {
				subjects = append(subjects, subject)
			}
		}
		return c.page(subjects), nil
	})
}

func (c *call) listVersions() (any, error) {
	return c.catalog.Read(c.ctx, func(v *catalog.View) (numbers []int32, _ error) {
		versions, err := v.Versions(c.subject, c.scope())
		for _, version := range versions {
			numbers = append(numbers, version.Number)
		}
		return c.page(numbers), err
	})
}

// withVersion answers about the version in the path.
func (c *call) withVersion[T any](scope catalog.Scope, answer func(*catalog.View, *catalog.Version) (T, error)) (none T, _ error) {
	number, err := c.version()
	if err != nil {
		return none, err
	}
	return c.catalog.Read(c.ctx, func(v *catalog.View) (T, error) {
		version, err := v.Version(c.subject, number, scope)
		if err != nil {
			return none, err
		}
		return answer(v, version)
	})
}

func (c *call) getVersion() (any, error) { return c.withVersion(c.scope(), c.present) }

func (c *call) getText() (any, error) {
	found, err := c.withVersion(c.scope(), c.present)
	return bare(found.Text), err
}

func (c *call) referencedBy() (any, error) {
	return c.withVersion(c.scope(), func(v *catalog.View, version *catalog.Version) (ids []int32, _ error) {
		for _, referrer := range v.Referrers(version, c.scope()) {
			if c.mayRead(referrer.Subject) {
				ids = append(ids, referrer.ID)
			}
		}
		slices.Sort(ids)
		return c.page(slices.Compact(ids)), nil
	})
}

// deleted words a deletion for the audit log.
var deleted = map[bool]string{false: "soft-deleted", true: "permanently deleted"}

func (c *call) deleteSubject() (any, error) {
	permanent := c.flag("permanent")
	numbers, err := c.catalog.DeleteSubject(c.ctx, c.subject, permanent)
	if len(numbers) > 0 {
		c.changed("%s versions %d to %d", deleted[permanent], numbers[0], numbers[len(numbers)-1])
	}
	return numbers, err
}

func (c *call) deleteVersion() (any, error) {
	number, err := c.version()
	if err != nil {
		return nil, err
	}
	permanent := c.flag("permanent")
	if number, err = c.catalog.DeleteVersion(c.ctx, c.subject, number, permanent); err == nil {
		c.changed("%s version %d", deleted[permanent], number)
	}
	return number, err
}
