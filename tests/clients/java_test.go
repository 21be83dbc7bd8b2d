package clients

import (
	"os"
	"path/filepath"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

func TestJavaClientProducesAndConsumes(t *testing.T) {
	harness.RequireTool(t, "java")
	harness.RequireTool(t, "mvn")
	project := t.TempDir()
	check.NoError(t, os.CopyFS(project, os.DirFS("java")))
	runTool(t, nil, "mvn", "--batch-mode", "--quiet", "--file", project)
	classPath := filepath.Join(project, "target/classes") + ":" + filepath.Join(project, "target/dependency/*")

	testClient(t, raw.None, func(t *testing.T, addr string, trips []trip) []string {
		args := []string{
			"-Xmx256m", "-XX:TieredStopAtLevel=1", "--enable-native-access=ALL-UNNAMED",
			"-Dorg.slf4j.simpleLogger.defaultLogLevel=warn", "-cp", classPath, "RoundTrip", addr,
		}
		for _, trip := range trips {
			args = append(args, trip.topic.Name+"="+trip.setting)
		}
		return runTool(t, input, "java", args...)
	})
}
