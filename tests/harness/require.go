package harness

import (
	"os"
	"os/exec"
	"testing"
	"time"

	"pandad/tests/harness/raw"
)

// The values of --io.
const (
	Uring = "uring"
	Epoll = "epoll"
)

var kafkaAddr = os.Getenv("PANDADTEST_KAFKA")

// OnKafka reports whether the broker under test is Apache Kafka.
func OnKafka() bool { return kafkaAddr != "" }

// PandadOnly skips the rest of a test that Kafka is no oracle for.
func PandadOnly(t testing.TB) {
	t.Helper()
	if OnKafka() {
		t.Skip("the rest applies to pandad only")
	}
}

// Require skips the test if err says that the machine lacks something.
func Require(t testing.TB, what string, err error) {
	t.Helper()
	if err == nil {
		return
	}
	if os.Getenv("PANDADTEST_REQUIRE_ALL") == "1" {
		t.Fatalf("needs %s: %v", what, err)
	}
	t.Skipf("needs %s: %v", what, err)
}

// RequireTool skips the test unless a program is on the path.
func RequireTool(t testing.TB, name string) {
	t.Helper()
	_, err := exec.LookPath(name)
	Require(t, name, err)
}

// Eventually polls until done holds, for a change that nothing announces.
func Eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	deadline := time.After(raw.Patience)
	for poll := time.Tick(10 * time.Millisecond); !done(); {
		select {
		case <-poll:
		case <-deadline:
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}
