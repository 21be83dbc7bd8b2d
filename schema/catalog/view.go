package catalog

import (
	"crypto/sha256"
	"encoding/json/jsontext"
	"fmt"
	"iter"
	"strings"
	"sync/atomic"

	"pandad/schema"
)

// Latest stands for the highest version of a subject.
const Latest = -1

// Definition is a schema as clients send and get it, and as the topic has it.
type Definition struct {
	// Format is empty for Avro.
	Format     schema.Format  `json:"schemaType,omitzero"`
	References []Reference    `json:"references,omitempty"`
	Metadata   jsontext.Value `json:"metadata,omitempty"`
	// RuleSet comes only from records that another registry wrote. Clients apply it, so it is passed on.
	RuleSet jsontext.Value `json:"ruleSet,omitempty"`
	Text    string         `json:"schema"`
}

// Reference gives a name that a schema uses a version of a subject.
type Reference struct {
	Name    string `json:"name"`
	Subject string `json:"subject"`
	Version int32  `json:"version"`
}

// A digest is a SHA-256.
type digest string

func digestOf(parts ...string) digest {
	hash := sha256.New()
	for _, part := range parts {
		fmt.Fprintf(hash, "%d:%s", len(part), part)
	}
	return digest(hash.Sum(nil))
}

// digest covers the format, the text and the references.
func (d *Definition) digest() digest {
	parts := []string{string(d.Format), d.Text}
	for _, r := range d.References {
		parts = append(parts, r.Name, r.Subject, fmt.Sprint(r.Version))
	}
	return digestOf(parts...)
}

// Version is one version of a subject. Its JSON is the value of a SCHEMA record.
type Version struct {
	Subject string `json:"subject"`
	Number  int32  `json:"version"`
	ID      int32  `json:"id"`
	Definition
	// Deleted is true after a soft delete, of the version or of its subject.
	Deleted bool `json:"deleted"`

	offset  int64
	size    int
	flagged bool // its own record says that it is deleted
	sum     digest
	// prints remembers what compiling it showed.
	prints *atomic.Pointer[prints]
}

// Scope chooses among live and soft-deleted things.
type Scope uint8

// The scopes.
const (
	Live Scope = 1 << iota
	SoftDeleted
	All = Live | SoftDeleted
)

func (s Scope) has(deleted bool) bool {
	return deleted && s&SoftDeleted != 0 || !deleted && s&Live != 0
}

// View is the registry as of one offset. It is immutable.
type View struct {
	versions  *tree[*Version] // by subject and number
	members   *tree[*Version] // by subject, id and number
	byID      *tree[*Version] // by id, the live before the deleted, and then the oldest first
	byDigest  *tree[*Version]
	referrers *tree[*Version] // by the subject and number that they refer to
	subjects  *tree[tally]
	deletions *tree[deletion]
	configs   settings[Config]
	modes     settings[Mode]
	// spellings has the keys that another registry wrote with other bytes than ours, under ours.
	spellings *tree[[]string]

	subjectCount, versionCount, bytes int
	highestID                         int32

	// next is the first offset that is not in it.
	next int64
	// generation grows each time that the log is read from its start.
	generation int64
	// replaced is closed once there is a newer View.
	replaced chan struct{}
}

// tally counts a subject's versions.
type tally struct{ live, all int }

// Has reports whether a live or soft-deleted version of the subject has this id. It takes no lock and allocates nothing.
func (v *View) Has(subject string, id int32) bool {
	found := v.members.ceiling(place{subject, int64(id), 0})
	return found != nil && found.key.name == subject && found.key.major == int64(id)
}

// HighestID is the highest id that was ever given out.
func (v *View) HighestID() int32 { return v.highestID }

// Subjects yields those that begin with prefix, in order. One is soft-deleted if all of its versions are.
func (v *View) Subjects(prefix string, scope Scope) iter.Seq[string] {
	return func(yield func(string) bool) {
		v.subjects.walk(place{name: prefix}, func(at place, versions tally) bool {
			return strings.HasPrefix(at.name, prefix) && (!scope.has(versions.live == 0) || yield(at.name))
		})
	}
}

func within(scope Scope, versions iter.Seq[*Version]) (found []*Version) {
	for version := range versions {
		if scope.has(version.Deleted) {
			found = append(found, version)
		}
	}
	return found
}

// Versions lists those of a subject in order, and fails if there is none.
func (v *View) Versions(subject string, scope Scope) ([]*Version, error) {
	found := within(scope, v.versions.named(subject))
	if len(found) == 0 {
		return nil, noSubject(subject)
	}
	return found, nil
}

// Version finds one by its number, which may be Latest.
func (v *View) Version(subject string, number int32, scope Scope) (*Version, error) {
	if found := v.versions.get(place{subject, int64(number), 0}); found != nil && scope.has(found.Deleted) {
		return found, nil
	}
	versions, err := v.Versions(subject, scope)
	switch {
	case err != nil:
		return nil, err
	case number != Latest:
		return nil, VersionNotFound.Errorf("Version %d not found.", number)
	}
	return versions[len(versions)-1], nil
}

// Uses yields the versions that have an id, soft-deleted ones last.
func (v *View) Uses(id int32) iter.Seq[*Version] { return v.byID.under("", id) }

// ByID returns the version that says what an id means, or nil.
func (v *View) ByID(id int32) *Version {
	for version := range v.Uses(id) {
		return version
	}
	return nil
}

// Referrers lists the versions that refer directly to one.
func (v *View) Referrers(to *Version, scope Scope) []*Version {
	return within(scope, v.referrers.under(to.Subject, to.Number))
}
