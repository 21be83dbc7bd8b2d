package catalog

import (
	"strings"
	"unicode"
	"unicode/utf8"
)

// These bound what is written here. What another registry wrote to the topic is read whatever its size.
const (
	maxSubjectBytes    = 512
	maxSubjects        = 50_000 // and as many configs, and modes
	maxSubjectVersions = 10_000
	maxVersions        = 100_000
	maxTotalBytes      = 128 << 20
	maxRecordBytes     = 1_000_000
	maxMetadataBytes   = 64 << 10
	// maxSourceBytes bounds a schema together with all that it refers to.
	maxSourceBytes = 4 << 20
	// maxImportedID leaves ids for everybody else, whatever one subject imports.
	maxImportedID = 2_000_000_000
)

// ErrContexts refuses whatever names a context.
var ErrContexts = InvalidSubject.Errorf("schema contexts are not supported; use a subject that does not begin with ':.', and a URL without /contexts")

// ParseSubject returns the subject that a client means by a name.
func ParseSubject(name string) (string, error) {
	switch name = strings.TrimPrefix(name, ":.:"); { // the default context
	case inContext(name):
		return "", ErrContexts
	case name == "" || len(name) > maxSubjectBytes || !utf8.ValidString(name) || strings.ContainsFunc(name, unicode.IsControl):
		return "", InvalidSubject.Errorf("the subject %.100q is not valid: it takes 1 to %d bytes of UTF-8, without control characters", name, maxSubjectBytes)
	}
	return name, nil
}

func inContext(subject string) bool {
	return strings.HasPrefix(subject, ":.") || strings.HasPrefix(subject, ":*:")
}

// roomFor refuses one more version, whose record has size bytes, if the registry is full.
func (v *View) roomFor(subject string, size int) error {
	const remedy = "delete some permanently"
	switch versions := v.subjects.get(place{name: subject}).all; {
	case size > maxRecordBytes:
		return TooLarge.Errorf("the schema takes %d bytes as a JSON record, and the limit is %d; split it with references", size, maxRecordBytes)
	case versions == 0 && v.subjectCount >= maxSubjects:
		return NotPermitted.Errorf("the registry has its limit of %d subjects; %s", maxSubjects, remedy)
	case versions >= maxSubjectVersions:
		return NotPermitted.Errorf("the subject has its limit of %d versions; %s", maxSubjectVersions, remedy)
	case v.versionCount >= maxVersions || v.bytes+size > maxTotalBytes:
		return NotPermitted.Errorf("the registry has its limit of %d versions or %d MiB; %s", maxVersions, maxTotalBytes>>20, remedy)
	}
	return nil
}
