package chaos

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"pandad/tests/harness"
	"pandad/tests/harness/check"
)

// The clients run at the bridge's own address. The subnet is one that is reserved for documentation.
const (
	bridge      = "chaos"
	subnet      = "192.0.2."
	clientsAddr = subnet + "254"
)

// host is a network namespace on the bridge.
type host struct {
	t         *testing.T
	addr      string
	namespace string // its file
}

func ip(format string, args ...any) []string {
	return strings.Fields("ip " + fmt.Sprintf(format, args...))
}

func addBridge(t *testing.T) {
	harness.Require(t, "a bridge", run(ip("link add name %s up type bridge", bridge)...))
	t.Cleanup(func() { check.NoError(t, run(ip("link delete %s", bridge)...)) })
	check.NoError(t, run(ip("address add %s/24 dev %s", clientsAddr, bridge)...))
}

func addHost(t *testing.T, number int) *host {
	h := &host{t: t, addr: fmt.Sprint(subnet, number), namespace: filepath.Join(t.TempDir(), "net")}
	check.NoError(t, os.WriteFile(h.namespace, nil, 0o600))
	check.NoError(t, run("unshare", "--net="+h.namespace, "true"))
	t.Cleanup(func() { check.NoError(t, syscall.Unmount(h.namespace, syscall.MNT_DETACH)) })

	link := ip("link add name veth%d master %s up type veth peer name eth0 netns", number, bridge)
	harness.Require(t, "veth", run(append(link, h.namespace)...))
	t.Cleanup(func() { check.NoError(t, run(ip("link delete veth%d", number)...)) })
	check.NoError(t, h.run(ip("address add %s/24 dev eth0", h.addr)...))
	check.NoError(t, h.run(ip("link set eth0 up")...))
	check.NoError(t, h.run(ip("link set lo up")...))
	harness.Require(t, "nftables", h.run("nft", "add table ip chaos; add chain ip chaos input { type filter hook input priority 0; }"))
	return h
}

func (h *host) run(command ...string) error {
	return run(append([]string{"nsenter", "--net=" + h.namespace}, command...)...)
}

// filter applies the end of an nftables rule, such as "drop", to the packets that reach h from an address.
func (h *host) filter(from, rule string) {
	check.NoError(h.t, h.run("nft", fmt.Sprintf("add rule ip chaos input ip saddr %s %s", from, rule)))
}

func (h *host) unfilter() { check.NoError(h.t, h.run("nft", "flush chain ip chaos input")) }
