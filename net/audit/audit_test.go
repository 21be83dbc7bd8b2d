package audit

import (
	"bytes"
	"encoding/json"
	"strings"
	"testing"
	"time"

	"pandad/tests/harness/check"
)

func TestAClientsTextStaysOneShortField(t *testing.T) {
	name := "a\n{\"audit\":\"login\"}\x1b[2J\xff" + strings.Repeat("x", 1<<20)
	line := Event{Kind: LoginFailed, Principal: name}.Line()
	var read Event
	if err := json.Unmarshal(line, &read); err != nil || bytes.IndexByte(line, '\n') != len(line)-1 || bytes.ContainsRune(line, 0x1b) || len(line) > 1000 {
		t.Fatalf("%v in %.2000q", err, line)
	}
	check.Equal(t, "kind", read.Kind, LoginFailed)
}

func TestAFloodIsCountedAndHidesNoOtherKind(t *testing.T) {
	var r Ration
	written := 0
	for range 10 * refusalsPerSecond {
		if _, ok := r.Admit(Denied, 0); ok {
			written++
		}
	}
	check.Equal(t, "denials written", written, refusalsPerSecond)
	for _, kind := range []string{Login, LoginFailed, Changed} {
		_, ok := r.Admit(kind, 0)
		check.Equal(t, kind, ok, true)
	}
	omitted, _ := r.Admit(Denied, time.Second)
	check.Equal(t, "omitted", omitted, 9*refusalsPerSecond)
}
