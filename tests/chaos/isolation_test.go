package chaos

import (
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"testing"

	"pandad/tests/harness"
)

const isolatedMark = "PANDADTEST_ISOLATED"

// errNotIsolated is nil only in a process that has a network and mounts of its own.
var errNotIsolated = errors.New("not isolated")

// isolate runs this process again in new namespaces, so that no bridge, rule or mount outlives it or touches the host.
// It returns nil in that second run.
func isolate() error {
	if os.Getenv(isolatedMark) != "" {
		links, err := net.Interfaces()
		if err == nil && slices.ContainsFunc(links, func(link net.Interface) bool { return link.Flags&net.FlagUp != 0 }) {
			return fmt.Errorf("%s is set, but this network is in use", isolatedMark)
		}
		return err
	}
	unshare := []string{"unshare", "--net", "--mount"}
	if err := run(append(unshare, "true")...); err != nil {
		return err
	}
	// The broker is built inside, where its modules could not be downloaded.
	if err := run("go", "list", "-deps", "pandad/cmd/pandad"); err != nil {
		return err
	}
	path, err := exec.LookPath(unshare[0])
	if err != nil {
		return err
	}
	return syscall.Exec(path, append(unshare, os.Args...), append(os.Environ(), isolatedMark+"=1"))
}

func requireIsolation(t *testing.T) {
	t.Helper()
	if testing.Short() {
		t.Skip("not short")
	}
	harness.PandadOnly(t)
	harness.Require(t, "root, for namespaces", errNotIsolated)
	for _, tool := range []string{"ip", "nft", "nsenter"} {
		harness.RequireTool(t, tool)
	}
}

func run(command ...string) error {
	if out, err := exec.Command(command[0], command[1:]...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(command, " "), err, out)
	}
	return nil
}
