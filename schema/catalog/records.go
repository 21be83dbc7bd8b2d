package catalog

import (
	"encoding/json/v2"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync/atomic"

	"pandad/schema"
)

// The records have the layout of Confluent's registry:
//
//	{"keytype":"SCHEMA","subject":"s","version":1,"magic":1}  {"subject":"s","version":1,"id":7,"schema":"…","deleted":false}
//	{"keytype":"DELETE_SUBJECT","subject":"s","magic":0}      {"subject":"s","version":3}
//	{"keytype":"CONFIG","subject":null,"magic":0}             {"compatibilityLevel":"FULL"}
//	{"keytype":"MODE","subject":"s","magic":0}                {"mode":"IMPORT"}
//	{"keytype":"NOOP","subject":"highest id","magic":0}       {"id":7}
//
// The last is ours alone. It outlives the versions that are deleted permanently, so that their ids are not given out again.
//
// A View depends only on the last record of each key, and on the order of those, so compaction cannot change it.
const (
	schemaKey        = "SCHEMA"
	deleteSubjectKey = "DELETE_SUBJECT"
	configKey        = "CONFIG"
	modeKey          = "MODE"
	noopKey          = "NOOP"
	// Confluent's registry hides soft-deleted versions with this. They stay soft-deleted here, and yield their ids to live ones.
	clearSubjectKey = "CLEAR_SUBJECT"
)

var highestIDKey = key{Type: noopKey, Subject: "highest id"}

type key struct {
	Type    string `json:"keytype"`
	Subject string `json:"subject"` // empty for the whole registry
	Version int32  `json:"version"`
}

func (v *Version) key() key { return key{schemaKey, v.Subject, v.Number} }

func (k key) encode() []byte {
	subject := []byte("null")
	if k.Subject != "" {
		subject = encode(k.Subject)
	}
	if k.Type == schemaKey {
		return fmt.Appendf(nil, `{"keytype":%q,"subject":%s,"version":%d,"magic":1}`, k.Type, subject, k.Version)
	}
	return fmt.Appendf(nil, `{"keytype":%q,"subject":%s,"magic":0}`, k.Type, subject)
}

func encode(value any) []byte {
	encoded, err := json.Marshal(value)
	if err != nil {
		panic(err) // every text was checked on its way in
	}
	return encoded
}

func (k key) record(value any) Record { return Record{Key: k.encode(), Value: encode(value)} }

// tombstones removes a key in each of its spellings, since compaction compares bytes.
func (v *View) tombstones(k key) []Record {
	records := []Record{{Key: k.encode()}}
	for _, spelling := range v.spellings.get(place{name: string(records[0].Key)}) {
		records = append(records, Record{Key: []byte(spelling)})
	}
	return records
}

// A deletion soft-deletes a subject's versions up to a number, if they were written before it.
type deletion struct {
	Subject string `json:"subject"`
	Through int32  `json:"version"`
	offset  int64
}

type idValue struct {
	ID int32 `json:"id"`
}

type modeValue struct {
	Mode Mode `json:"mode"`
}

// decode returns nil for a tombstone, and for what cannot be read.
func decode[T any](value []byte, check func(*T) error) (*T, error) {
	if value == nil {
		return nil, nil
	}
	decoded := new(T)
	err := json.Unmarshal(value, decoded)
	if err == nil && check != nil {
		err = check(decoded)
	}
	if err != nil {
		return nil, err
	}
	return decoded, nil
}

// apply changes a View that is not shared yet. A value that cannot be read leaves its key empty, as compaction will.
func (v *View) apply(record Record) error {
	var k key
	if err := json.Unmarshal(record.Key, &k); err != nil {
		return err
	}
	if inContext(k.Subject) {
		return errors.New("it belongs to a schema context")
	}
	if k.Type != noopKey {
		v.noteSpelling(k, record)
	}
	switch k.Type {
	case schemaKey:
		return v.applyVersion(k, record)
	case deleteSubjectKey:
		return v.applyDeletion(k.Subject, record)
	case configKey:
		config, err := decode(record.Value, (*Config).check)
		v.configs.set(k.Subject, config)
		return err
	case modeKey:
		var mode *Mode
		value, err := decode(record.Value, func(m *modeValue) error { return m.Mode.check() })
		if value != nil {
			mode = &value.Mode
		}
		v.modes.set(k.Subject, mode)
		return err
	case noopKey, clearSubjectKey:
		if k != highestIDKey {
			return nil
		}
		highest, err := decode[idValue](record.Value, nil)
		if highest != nil {
			v.highestID = max(v.highestID, highest.ID)
		}
		return err
	}
	return fmt.Errorf("the key type %.50q is not supported", k.Type)
}

func (v *View) noteSpelling(k key, record Record) {
	ours, theirs := place{name: string(k.encode())}, string(record.Key)
	if ours.name == theirs {
		return
	}
	spellings := slices.DeleteFunc(slices.Clone(v.spellings.get(ours)), func(known string) bool { return known == theirs })
	if record.Value != nil {
		spellings = append(spellings, theirs)
	}
	v.spellings = v.spellings.set(ours, spellings, len(spellings) > 0)
}

func (v *View) applyVersion(k key, record Record) error {
	if old := v.versions.get(place{k.Subject, int64(k.Version), 0}); old != nil {
		v.index(old, false)
	}
	version, err := decode(record.Value, func(version *Version) error {
		if version.key() != k || k.Subject == "" || k.Version < 1 || version.ID < 0 || version.Text == "" {
			return errors.New("it needs the subject and version of its key, an id and a schema")
		}
		return nil
	})
	if version == nil {
		return err
	}
	version.tidy()
	version.offset, version.size, version.flagged = record.Offset, len(record.Value), version.Deleted
	version.sum, version.prints = version.digest(), new(atomic.Pointer[prints])
	v.highestID = max(v.highestID, version.ID)
	v.index(version, true)
	return nil
}

// tidy gives one form to what means the same.
func (d *Definition) tidy() {
	if d.Format = schema.Format(strings.ToUpper(string(d.Format))); d.Format == schema.Avro {
		d.Format = ""
	}
	d.Metadata, d.RuleSet = tidyJSON(d.Metadata), tidyJSON(d.RuleSet)
}

// tidyJSON sorts an object, and drops its empty members. It returns nil if nothing is left.
func tidyJSON(object []byte) []byte {
	var members map[string]any
	if json.Unmarshal(object, &members) != nil {
		return object
	}
	for name, member := range members {
		switch string(encode(member)) {
		case "null", "{}", "[]":
			delete(members, name)
		}
	}
	if len(members) == 0 {
		return nil
	}
	tidied, _ := json.Marshal(members, json.Deterministic(true)) // it was just decoded
	return tidied
}

func (v *View) applyDeletion(subject string, record Record) error {
	var latest deletion
	decoded, err := decode[deletion](record.Value, nil)
	if decoded != nil {
		latest = deletion{subject, decoded.Through, record.Offset}
	}
	v.deletions = v.deletions.set(place{name: subject}, latest, decoded != nil)
	for old := range v.versions.named(subject) {
		if deleted := old.flagged || old.Number <= latest.Through && old.offset < latest.offset; deleted != old.Deleted {
			changed := *old
			changed.Deleted = deleted
			v.index(old, false)
			v.index(&changed, true)
		}
	}
	return err
}

// index adds a version to every index, or takes it out.
func (v *View) index(version *Version, add bool) {
	subject, number, id := version.Subject, int64(version.Number), int64(version.ID)
	step, rank := -1, version.offset
	if add {
		step = 1
	}
	versions := v.subjects.get(place{name: subject})
	if version.Deleted {
		rank |= 1 << 62
	} else {
		versions.live += step
	}
	if versions.all += step; add && versions.all == 1 || versions.all == 0 {
		v.subjectCount += step
	}
	v.versionCount, v.bytes = v.versionCount+step, v.bytes+step*version.size
	v.subjects = v.subjects.set(place{name: subject}, versions, versions.all > 0)
	v.versions = v.versions.set(place{subject, number, 0}, version, add)
	v.members = v.members.set(place{subject, id, number}, version, add)
	v.byID = v.byID.set(place{"", id, rank}, version, add)
	v.byDigest = v.byDigest.set(place{string(version.sum), id, version.offset}, version, add)
	for _, to := range version.References {
		v.referrers = v.referrers.set(place{to.Subject, int64(to.Version), version.offset}, version, add)
	}
}
