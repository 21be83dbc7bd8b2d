package catalog

import (
	"errors"
	"testing"
)

func TestAFullRegistryRefuses(t *testing.T) {
	subject := func(versions int) *tree[tally] {
		return (*tree[tally])(nil).set(place{name: "s"}, tally{all: versions}, true)
	}
	for name, c := range map[string]struct {
		view View
		size int
		want Code
	}{
		"the last that fits": {View{subjects: subject(maxSubjectVersions - 1), subjectCount: maxSubjects, versionCount: maxVersions - 1, bytes: maxTotalBytes - 10}, 10, 0},
		"record":             {View{}, maxRecordBytes + 1, TooLarge},
		"subjects":           {View{subjectCount: maxSubjects}, 10, NotPermitted},
		"subject's versions": {View{subjects: subject(maxSubjectVersions)}, 10, NotPermitted},
		"versions":           {View{versionCount: maxVersions}, 10, NotPermitted},
		"bytes":              {View{bytes: maxTotalBytes - 9}, 10, NotPermitted},
	} {
		var got Code
		if refusal, ok := errors.AsType[*Error](c.view.roomFor("s", c.size)); ok {
			got = refusal.Code
		}
		if got != c.want {
			t.Errorf("%s: code %d, want %d", name, got, c.want)
		}
	}
}

// FuzzRecord checks that whatever a record adds, its tombstone takes away.
func FuzzRecord(f *testing.F) {
	f.Add(`{"keytype":"SCHEMA","subject":"s","version":1,"magic":1}`,
		`{"subject":"s","version":1,"id":1,"references":[{"name":"n","subject":"s","version":1}],"metadata":{"tags":{}},"schema":"\"int\"","deleted":false}`)
	f.Add(`{"keytype":"DELETE_SUBJECT","subject":"s","magic":0}`, `{"subject":"s","version":3}`)
	f.Add(`{"subject":null,"keytype":"CONFIG"}`, `{"compatibilityLevel":"FULL"}`)
	f.Add(`{"keytype":"MODE","subject":"s","magic":0}`, `{"mode":"IMPORT"}`)
	f.Fuzz(func(t *testing.T, key, value string) {
		var v View
		if v.apply(Record{0, []byte(key), []byte(value)}) == nil {
			for version := range v.byID.named("") {
				if _, err := (&resolver{view: &v}).resolve(&version.Definition, version.sum); err == nil && len(version.References) > 0 {
					t.Error("a lone version found its references")
				}
				encode(version)
			}
		}
		_ = v.apply(Record{1, []byte(key), nil})
		if v != (View{highestID: v.highestID}) {
			t.Errorf("left behind: %+v", v)
		}
	})
}
