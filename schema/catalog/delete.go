package catalog

import (
	"context"
	"slices"
)

// maxPurged bounds the versions that one batch removes, to keep it under 1 MiB with the longest of subjects.
const maxPurged = 250

// DeleteVersion deletes one softly, or permanently if that was done before. It returns its number.
func (c *Catalog) DeleteVersion(ctx context.Context, subject string, number int32, permanent bool) (deleted int32, err error) {
	scope := All
	if number == Latest && !permanent {
		scope = Live
	}
	err = c.write(ctx, func(v *View) ([]Record, error) {
		version, err := v.Version(subject, number, scope)
		switch {
		case err != nil:
			return nil, err
		case permanent && !version.Deleted:
			return nil, VersionNotSoftDeleted.Errorf("version %d of '%s' is live; delete it without permanent=true first", version.Number, subject)
		case !permanent && version.Deleted:
			return nil, VersionSoftDeleted.Errorf("version %d of '%s' is soft-deleted already; pass permanent=true to remove it", version.Number, subject)
		}
		if err := v.deletable([]*Version{version}); err != nil {
			return nil, err
		}
		if deleted = version.Number; permanent {
			return v.purge([]*Version{version}), nil
		}
		changed := *version
		changed.Deleted = true
		return []Record{changed.key().record(changed)}, nil
	})
	return deleted, err
}

// DeleteSubject deletes all of its versions softly, or permanently if that was done before. It returns their numbers,
// even with an error: a permanent delete of many takes several batches.
func (c *Catalog) DeleteSubject(ctx context.Context, subject string, permanent bool) (deleted []int32, err error) {
	for more := true; more; {
		var batch []*Version
		err := c.write(ctx, func(v *View) ([]Record, error) {
			all, err := v.Versions(subject, All)
			live := within(Live, slices.Values(all))
			switch {
			case err != nil:
				return nil, err
			case permanent && len(live) > 0:
				return nil, SubjectNotSoftDeleted.Errorf("the subject '%s' is live; delete it without permanent=true first", subject)
			case permanent:
				// The newest go first, since they may refer to the older.
				batch, more = all[max(0, len(all)-maxPurged):], len(all) > maxPurged
				return v.purge(batch), v.deletable(all)
			case len(live) == 0:
				return nil, SubjectSoftDeleted.Errorf("the subject '%s' is soft-deleted already; pass permanent=true to remove it", subject)
			}
			batch, more = live, false
			// This replaces any earlier deletion, so it has to cover those versions too.
			record := key{Type: deleteSubjectKey, Subject: subject}.record(deletion{Subject: subject, Through: all[len(all)-1].Number})
			return []Record{record}, v.deletable(live)
		})
		if err != nil {
			return deleted, err
		}
		for _, version := range batch {
			deleted = append(deleted, version.Number)
		}
		slices.Sort(deleted)
	}
	return deleted, nil
}

// deletable refuses the next step in deleting some versions of one subject while others need them. A soft-deleted
// schema is still served by its id, so what it refers to may be deleted softly too, but not permanently.
func (v *View) deletable(versions []*Version) error {
	going := make(map[*Version]bool, len(versions))
	for _, version := range versions {
		going[version] = true
	}
	for _, version := range versions {
		scope, remedy := Live, "first"
		if version.Deleted {
			scope, remedy = All, "permanently first"
		}
		if slices.ContainsFunc(v.Referrers(version, scope), func(referrer *Version) bool { return !going[referrer] }) {
			return Referenced.Errorf("other schemas refer to version %d of '%s'; delete them %s (its /referencedby lists their ids)", version.Number, version.Subject, remedy)
		}
	}
	return v.writable(versions[0].Subject)
}

// purge removes some versions of one subject, and with the last of them all else about it.
func (v *View) purge(versions []*Version) []Record {
	records := []Record{highestIDKey.record(idValue{v.highestID})}
	for _, version := range versions {
		records = append(records, v.tombstones(version.key())...)
	}
	if subject := versions[0].Subject; len(versions) == v.subjects.get(place{name: subject}).all {
		for _, kind := range []string{deleteSubjectKey, configKey, modeKey} {
			records = append(records, v.tombstones(key{Type: kind, Subject: subject})...)
		}
	}
	return records
}
