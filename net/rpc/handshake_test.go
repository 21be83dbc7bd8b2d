package rpc

import (
	"bytes"
	"strings"
	"testing"

	"pandad/tests/harness/check"
)

func TestVersionsAreAgreedOrRefusedByName(t *testing.T) {
	version, err := (&hello{lowest: minVersion, highest: maxVersion + 3}).agree()
	check.NoError(t, err)
	check.Equal(t, "with a newer broker", version, maxVersion)
	if _, err := (&hello{lowest: 7, highest: 9}).agree(); err == nil || !strings.Contains(err.Error(), "7 to 9") {
		t.Errorf("a broker from the future got %v", err)
	}
}

func FuzzHelloAndFrame(f *testing.F) {
	f.Add((&hello{1, 1, []byte("{}")}).encode())
	f.Add([]byte{0, 0, 0, 1, kindBeat, 0, 0, 0, 9})
	f.Fuzz(func(t *testing.T, data []byte) {
		if h, size, err := parseHello(data[:min(len(data), helloSize)]); err == nil && size == len(data)-helloSize {
			if h.body = data[helloSize:]; size > 0 && !bytes.Equal(h.encode(), data) {
				t.Error("a hello changed on its way")
			}
		}
		taken := 0
		err := eachMessage(data, func(message []byte) error {
			taken += 4 + len(message)
			return nil
		})
		if (err == nil) != (taken == len(data)) {
			t.Errorf("%d of %d bytes were taken: %v", taken, len(data), err)
		}
	})
}
