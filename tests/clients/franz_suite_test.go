package clients

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// The tests of franz-go's package kgo that use a broker. Its others need none.
var (
	franzPasses = []string{
		"Test848RegexBrokerResolves", "TestAddRemovePartitions", "TestClient_Produce", "TestClient_ProduceLargeMessages",
		"TestConsumeMaxDecompressBatchBytes", "TestConsumeRegex", "TestConsumeTopicRetrieval", "TestConsumeTopicRetrieval_Many",
		"TestDirectPartitionPurge", "TestGroupETL", "TestGroupSimple", "TestHookPollStart", "TestIssue1034", "TestIssue325",
		"TestIssue337", "TestIssue434", "TestIssue523", "TestIssue648", "TestIssue769", "TestIssue810", "TestIssue831", "TestIssue865",
		"TestIssueFetchLargerThanBrokerMaxReadBytes", "TestIssueProduceSyncManualPartitionNegativeDoesNotPanic",
		"TestPauseIssue489", "TestPauseIssueOct2023", "TestPing", "TestPooling", "TestTxnEtl", "TestUnknownGroupOffsetFetchPinned",
	}
	franzSkips = []string{
		// SASL.
		"TestOAuthAuth", "TestSCRAMAuth", "TestSCRAMAuthBadCredentials",
		// Share groups.
		"TestConsumeRegexShareSkipsInternal", "TestShareGroup", "TestShareGroupAckOnClose", "TestShareGroupETL", "TestShareGroupOffsetsAdmin",
		// A broker that does not advertise Produce version 2. Kafka does, for librdkafka's sake.
		"TestIssueProduceBrokerTooOldFailsRecords",
	}
)

var testVerdict = regexp.MustCompile(`^ *--- (PASS|FAIL|SKIP): (\S+)`)

// The suite skips its tests of static membership and KIP-848 if the broker
// seems to lack them, so the list of skips, subtests included, is exact.
func TestFranzGoSuite(t *testing.T) {
	needFullRun(t)
	binary := installed("go/kgo.test")
	selection := func(names ...[]string) string { return "^(" + strings.Join(slices.Concat(names...), "|") + ")$" }

	b := deploy(t, anyBroker)
	suite := start(t, "env", "-i", "KGO_SEEDS="+b.Addr, fmt.Sprint("KGO_TEST_RF=", b.replicas()), "KGO_LOG_LEVEL=none",
		binary, "-test.v", "-test.parallel=4", "-test.timeout=10m", "-test.run", selection(franzPasses, franzSkips))
	<-suite.exited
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
	expectSame(t, "passed", verdicts["PASS"], franzPasses)
	expectSame(t, "skipped", verdicts["SKIP"], franzSkips)
}
