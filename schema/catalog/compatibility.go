package catalog

import (
	"context"
	"fmt"
	"strings"

	"pandad/schema"
)

// maxConflicts bounds those that are reported.
const maxConflicts = 20

// Conflicts lists why a schema is incompatible, at the subject's level, with one version, which may be Latest.
// With the number 0 it checks those that registering it would.
func (c *Catalog) Conflicts(ctx context.Context, p Proposal, number int32) ([]string, error) {
	if err := p.check(); err != nil {
		return nil, err
	}
	return c.Read(ctx, func(v *View) ([]string, error) {
		earlier := within(Live, v.versions.named(p.Subject))
		if number != 0 {
			if version, err := v.Version(p.Subject, number, Live); err == nil {
				earlier = []*Version{version}
			} else if number != Latest {
				return nil, err
			}
		}
		return c.consider(ctx, v, p, func(next *candidate) ([]string, error) { return next.conflicts(ctx, earlier) })
	})
}

// conflicts reports on the newest of the earlier versions that the candidate disagrees with.
func (c *candidate) conflicts(ctx context.Context, earlier []*Version) (found []string, err error) {
	config, _ := c.view.Config(c.Subject)
	if config.Level == noLevel {
		return nil, nil
	}
	direction, transitive := strings.CutSuffix(string(config.Level), "_TRANSITIVE")
	if !transitive {
		earlier = earlier[max(0, len(earlier)-1):]
	}
	for i := len(earlier) - 1; i >= 0 && len(found) == 0; i-- {
		if ctx.Err() != nil {
			return nil, timedOut()
		}
		version := earlier[i]
		report := func(format string, problems ...schema.Problem) {
			for _, problem := range problems[:min(len(problems), maxConflicts-len(found))] {
				found = append(found, fmt.Sprintf("%s: %s: %.1000s", config.Level, fmt.Sprintf(format, version.Number), problem))
			}
		}
		switch old, err := c.catalog.Compile(c.view, version); {
		case version.Format != c.Format:
			report("version %d has another schemaType", schema.Problem{Reason: "only the level NONE lets that change"})
		case err != nil:
			report("version %d does not compile, so delete it or set the level NONE", schema.Problem{Reason: err.Error()})
		default:
			if direction != "FORWARD" {
				report("the new schema cannot read what version %d wrote", c.compiled.CannotRead(old)...)
			}
			if direction != "BACKWARD" {
				report("version %d cannot read what the new schema writes", old.CannotRead(c.compiled)...)
			}
		}
	}
	return found, nil
}
