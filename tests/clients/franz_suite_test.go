package clients

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"pandad/tests/harness"
)

// The tests of franz-go's package kgo that use a broker, apart from racyTest and those of SCRAM. Its others need none.
var (
	franzPasses = []string{
		"TestAddRemovePartitions", "TestClient_Produce", "TestClient_ProduceLargeMessages",
		"TestConsumeMaxDecompressBatchBytes", "TestConsumeRegex", "TestConsumeTopicRetrieval", "TestConsumeTopicRetrieval_Many",
		"TestDirectPartitionPurge", "TestGroupETL", "TestGroupSimple", "TestHookPollStart", "TestIssue1034", "TestIssue325",
		"TestIssue337", "TestIssue434", "TestIssue523", "TestIssue648", "TestIssue769", "TestIssue810", "TestIssue831", "TestIssue865",
		"TestIssueFetchLargerThanBrokerMaxReadBytes", "TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
		"TestPauseIssue489", "TestPauseIssueOct2023", "TestPing", "TestPooling", "TestTxnEtl", "TestUnknownGroupOffsetFetchPinned",
	}
	franzSkips = []string{
		// Tokens without a signature.
		"TestOAuthAuth",
		// Share groups.
		"TestConsumeRegexShareSkipsInternal", "TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupETL", "TestShareGroupOffsetsAdmin",
		// A broker that does not advertise Produce version 2. Kafka does, for librdkafka's sake.
		"TestIssueProduceBrokerTooOldFailsRecords",
	}
)

var testVerdict = regexp.MustCompile(`^ *--- (PASS|FAIL|SKIP): (\S+)`)

// Test848RegexBrokerResolves has a race of its own. It wants records of two topics, and polls until it has seen
// any two or 30 seconds have passed. It also subscribes to __consumer_offsets, where every group leaves records, so
// it may stop early with one of its topics unread. Only such a run is repeated, and one must pass.
const (
	racyTest = "Test848RegexBrokerResolves"
	racyRuns = 5
)

// lostRace matches a whole run in which the racy test missed one topic and had no other complaint.
var lostRace = regexp.MustCompile(`^(=== .*\n)+ +\S+ did not consume from \S+\n(.* NOT DELETING .*\n)*--- FAIL: \S+ \([12]?\d\.\d+s\)\nFAIL\n$`)

// runFranzTests returns the test binary after its exit.
func runFranzTests(t *testing.T, b deployment, names ...string) *program {
	t.Helper()
	command := []string{"env", "-i", "KGO_SEEDS=" + b.Addr, fmt.Sprint("KGO_TEST_RF=", b.replicas()), "KGO_LOG_LEVEL=none"}
	if b.Login {
		command = append(command, "KGO_TEST_SCRAM_SEEDS="+b.Addr, "KGO_TEST_SCRAM="+harness.Superuser.Name+":"+harness.Superuser.Password)
	}
	suite := start(t, append(command,
		installed("go/kgo.test"), "-test.v", "-test.parallel=4", "-test.timeout=10m", "-test.run", "^("+strings.Join(names, "|")+")$")...)
	<-suite.exited
	return suite
}

func TestFranzGoSuite(t *testing.T) {
	needFullRun(t)
	b := deploy(t, anyBroker)
	t.Run("racy", func(t *testing.T) {
		suite := runFranzTests(t, b, racyTest)
		for run := 1; run < racyRuns && lostRace.MatchString(text(suite.printed())); run++ {
			t.Logf("run %d stopped before its time was up:\n%s", run, text(suite.printed()))
			suite = runFranzTests(t, b, racyTest)
		}
		expectVerdicts(t, suite, []string{racyTest}, nil)
	})
	t.Run("scram", func(t *testing.T) {
		names := []string{"TestSCRAMAuth", "TestSCRAMAuthBadCredentials"}
		expectVerdicts(t, runFranzTests(t, deploy(t, harness.Options{Shards: 2, Login: true}), names...), names, nil)
	})
	t.Run("others", func(t *testing.T) {
		expectVerdicts(t, runFranzTests(t, b, slices.Concat(franzPasses, franzSkips)...), franzPasses, franzSkips)
	})
}

// The suite skips its tests of static membership and KIP-848 if the broker
// seems to lack them, so the list of skips, subtests included, is exact.
func expectVerdicts(t *testing.T, suite *program, passes, skips []string) {
	t.Helper()
	verdicts := map[string][]string{}
	for _, line := range suite.printed() {
		if strings.Contains(line, "skipping validation") {
			t.Errorf("a test passed without its checks: %s", line)
		}
		match := testVerdict.FindStringSubmatch(line)
		if match != nil && (match[1] != "PASS" || !strings.Contains(match[2], "/")) {
			verdicts[match[1]] = append(verdicts[match[1]], match[2])
		}
	}
	if len(verdicts["FAIL"]) > 0 {
		t.Fatalf("failed: %v\n%s", verdicts["FAIL"], text(suite.printed()))
	}
	suite.finish()
	expectSame(t, "passed", verdicts["PASS"], passes)
	expectSame(t, "skipped", verdicts["SKIP"], skips)
}
