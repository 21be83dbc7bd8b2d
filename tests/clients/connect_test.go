package clients

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pandad/bench/child"
	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// startConnect runs a server of Kafka Connect's.
func startConnect(t *testing.T, class string, properties []string) *program {
	t.Helper()
	return start(t, java("connect", "org.apache.kafka.connect."+class, writeLines(t, properties...))...)
}

// rest returns the body of a successful reply, or nothing.
func rest(t *testing.T, method, url, body string) string {
	t.Helper()
	req, err := http.NewRequestWithContext(t.Context(), method, url, strings.NewReader(body))
	check.NoError(t, err)
	req.Header.Set("Content-Type", "application/json")
	resp, err := (&http.Client{Timeout: patience}).Do(req)
	if err != nil {
		return ""
	}
	defer resp.Body.Close()
	reply, err := io.ReadAll(resp.Body)
	if err != nil || resp.StatusCode >= http.StatusMultipleChoices {
		return ""
	}
	return string(reply)
}

// A worker keeps its connectors and the source's position in compacted topics,
// and the sink's in a group. If a restart lost any of them, lines would be
// missing or repeated.
func TestConnectCopiesAFileAcrossARestart(t *testing.T) {
	needFullRun(t)
	b := deploy(t, anyBroker)
	ports, err := child.FreePorts(1)
	check.NoError(t, err)
	name := harness.TopicName()
	properties := []string{
		"bootstrap.servers=" + b.Addr, "group.id=" + name, "listeners=http://127.0.0.1:" + ports[0],
		"key.converter=org.apache.kafka.connect.storage.StringConverter", "value.converter=org.apache.kafka.connect.storage.StringConverter",
		"plugin.discovery=service_load", "offset.flush.interval.ms=200", "scheduled.rebalance.max.delay.ms=0",
	}
	for _, store := range []string{"config", "offset", "status"} {
		properties = append(properties, fmt.Sprintf("%[1]s.storage.topic=%[2]s-%[1]s", store, name), fmt.Sprint(store, ".storage.replication.factor=", b.replicas()))
	}
	lines := numbered("line-", 2000)
	source, sink := writeLines(t, lines[:1000]...), filepath.Join(t.TempDir(), "sink")
	connectors := map[string]string{
		name + "-source": fmt.Sprintf(`{"connector.class": "FileStreamSource", "file": %q, "topic": %q}`, source, name),
		name + "-sink":   fmt.Sprintf(`{"connector.class": "FileStreamSink", "file": %q, "topics": %q}`, sink, name),
	}
	url := "http://127.0.0.1:" + ports[0] + "/connectors/"
	expectCopied := func(worker *program, want []string) {
		t.Helper()
		var copied []string
		worker.await("the sink has the last line", func() bool {
			data, err := os.ReadFile(sink)
			if !errors.Is(err, fs.ErrNotExist) {
				check.NoError(t, err)
			}
			copied = strings.Fields(string(data))
			return slices.Contains(copied, want[len(want)-1])
		})
		expectSame(t, "copied", copied, want)
		for connector := range connectors {
			worker.await("the connector and its task are running", func() bool {
				return strings.Count(rest(t, http.MethodGet, url+connector+"/status", ""), `"state":"RUNNING"`) == 2
			})
		}
		worker.await("both positions are stored", func() bool {
			return strings.Contains(rest(t, http.MethodGet, url+name+"-source/offsets", ""), fmt.Sprintf(`"position":%d}`, len(text(want)))) &&
				strings.Contains(rest(t, http.MethodGet, url+name+"-sink/offsets", ""), fmt.Sprintf(`"kafka_offset":%d}`, len(want)))
		})
	}

	worker := startConnect(t, "cli.ConnectDistributed", properties)
	for connector, config := range connectors {
		worker.await("the connector is created", func() bool { return rest(t, http.MethodPut, url+connector+"/config", config) != "" })
	}
	expectCopied(worker, lines[:1000])
	worker.terminate()
	if !harness.OnKafka() {
		b.crash()
	}

	check.NoError(t, os.WriteFile(source, []byte(text(lines)), 0o600))
	worker = startConnect(t, "cli.ConnectDistributed", properties)
	expectCopied(worker, lines)
	worker.terminate()
}
