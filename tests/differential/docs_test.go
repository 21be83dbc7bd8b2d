package differential

import (
	"fmt"
	"os"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kmsg"

	"pandad/tests/harness/check"
)

const pagePath = "../../docs/compatibility.md"

var (
	apiTable = regexp.MustCompile(`(?m)^\| Key \| API .*\n(\|.*\n)*`)
	entry    = regexp.MustCompile(`(?m)^- \*\*(.+?)\.\*\*`)
	// kmsg spells some names as Go does.
	kafkaSpelling = strings.NewReplacer("PartitionAssignments", "PartitionReassignments", "ID", "Id", "ACL", "Acl")
)

func readPage(t *testing.T) string {
	page, err := os.ReadFile(pagePath)
	check.NoError(t, err)
	return string(page)
}

// ApiVersions answers from the handler table.
func TestThePageListsTheServedAPIs(t *testing.T) {
	cells := mapped(advertised(t, startPandad(t)), func(api kmsg.ApiVersionsResponseApiKey) string {
		versions := strings.Join(slices.Compact([]string{fmt.Sprint(api.MinVersion), fmt.Sprint(api.MaxVersion)}), "–")
		return fmt.Sprintf("| %d | %s | %s |\n", api.ApiKey, kafkaSpelling.Replace(kmsg.NameForKey(api.ApiKey)), versions)
	})
	table, page := "| Key | API | Versions |\n|--:|---|---|\n"+strings.Join(cells, ""), readPage(t)
	if *update {
		check.NoError(t, os.WriteFile(pagePath, []byte(apiTable.ReplaceAllLiteralString(page, table)), 0o644))
	} else if apiTable.FindString(page) != table {
		t.Errorf("%s is stale; run this test with -update. The table should be:\n%s", pagePath, table)
	}
}

func TestThePageListsEveryExemption(t *testing.T) {
	listed := mapped(entry.FindAllStringSubmatch(readPage(t), -1), func(match []string) string { return match[1] })
	known := append(mapped(exemptions, func(e exemption) string { return e.entry }), beyondSequences...)
	slices.Sort(listed)
	slices.Sort(known)
	check.Equal(t, "the page's differences", listed, slices.Compact(known))
}
