package partition

import (
	"bytes"
	"encoding/binary"
	"testing"
)

// oneSchema has the id 7 under the subject "t", and takes payloads that begin with '{'.
type oneSchema struct{}

func (oneSchema) Has(subject string, id int32) bool { return subject == "t" && id == 7 }
func (oneSchema) Sync() error                       { return nil }

func (oneSchema) Checker(int32) func([]byte) string {
	return func(payload []byte) string {
		if bytes.HasPrefix(payload, []byte("{")) {
			return ""
		}
		return "no brace"
	}
}

// depthOf is the deepest check that data passes.
func depthOf(data []byte, subject string) Depth {
	switch {
	case data == nil:
		return ToPayload
	case len(data) < 5 || data[0] != 0:
		return Unchecked
	case subject != "t" || binary.BigEndian.Uint32(data[1:]) != 7:
		return ToMagic
	case len(data) == 5 || data[5] != '{':
		return ToID
	}
	return ToPayload
}

// A good record goes first, so that the id which a checker remembers must not let another through.
func FuzzAContractRefusesExactlyWhatIsTooShallow(f *testing.F) {
	good := []byte("\x00\x00\x00\x00\x07{}")
	for _, data := range [][]byte{good, good[:5], good[:4], {}, []byte("\x01\x00\x00\x00\x07{"), []byte("\x00\xff\xff\xff\xff{"), []byte("\x00\x00\x00\x00\x08{")} {
		f.Add(data, good)
		f.Add(good, data)
	}
	f.Fuzz(func(t *testing.T, key, value []byte) {
		for depths := range Depth(16) {
			for _, keySubject := range []string{"t", "other"} {
				contract := Contract{Key: Clause{depths / 4, keySubject}, Value: Clause{depths % 4, "t"}}
				c := checker{Contract: &contract, registry: oneSchema{}}
				c.Breach(nil, good)
				for _, r := range [][2][]byte{{key, value}, {nil, value}, {key, nil}} {
					passes := r[1] == nil || depthOf(r[0], keySubject) >= contract.Key.Depth && depthOf(r[1], "t") >= contract.Value.Depth
					if why := c.Breach(r[0], r[1]); (why == "") != passes {
						t.Fatalf("%+v of %q: %q", contract, r, why)
					}
				}
			}
		}
	})
}
