package harness

import (
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"pandad/reactor/uring"
	"pandad/tests/harness/check"
)

// Options are the flags of pandad start. A zero field leaves pandad's default.
type Options struct {
	DataDir string // default: a new temporary directory
	Port    int    // default: any free port
	Shards  int
	CPUs    string
	IO      string // Uring or Epoll
	Memory  string
	Set     []string // "key=value"
	Flags   []string // any others

	Seeds    []string
	PeerPort int
	Rack     string

	TLS   *Certificates // for every port
	Login bool          // with Superuser
	// Secrets is a broker's directory of "pandad secure". It stands for the two above, with its own superuser.
	Secrets string

	// Registry serves the schema registry on a free port.
	Registry bool

	// DenyUring starts the process under a seccomp filter that refuses io_uring, as Docker's default profile does.
	DenyUring bool
	// Namespace is the file of a network namespace for the process to run in.
	Namespace string
}

func (o *Options) args(t testing.TB) []string {
	t.Helper()
	if o.IO == Uring {
		Require(t, "io_uring", uring.Probe())
	}
	if o.DataDir == "" {
		o.DataDir = filepath.Join(t.TempDir(), "data")
	}
	args := []string{"start", "--data-dir", o.DataDir, "--kafka-port", strconv.Itoa(o.Port), "--admin-port", "0"}
	add := func(flag, value string) {
		if value != "" {
			args = append(args, flag, value)
		}
	}
	if o.Shards != 0 {
		add("--shards", strconv.Itoa(o.Shards))
	}
	add("--cpus", o.CPUs)
	add("--io", o.IO)
	add("--memory", o.Memory)
	add("--seeds", strings.Join(o.Seeds, ","))
	if o.PeerPort != 0 {
		add("--peer-port", strconv.Itoa(o.PeerPort))
	}
	add("--rack", o.Rack)
	add("--registry-port", map[bool]string{true: "0", false: "off"}[o.Registry])
	if o.Secrets != "" {
		add("--secrets", o.Secrets)
		o.TLS = CertificatesIn(o.Secrets)
	} else if o.TLS != nil {
		add("--tls-cert", o.TLS.Cert)
		add("--tls-key", o.TLS.Key)
		add("--tls-ca", o.TLS.CA)
	}
	if o.Login {
		add("--superuser-file", WriteFile(t, "superuser", Superuser.Name+":"+Superuser.Password+"\n"))
	}
	for _, setting := range o.Set {
		add("--set", setting)
	}
	return append(args, o.Flags...)
}

// Broker is the broker under test. With Kafka in pandad's place, the methods
// that need the process skip the rest of the test.
type Broker struct {
	Options // of the next Start; DataDir and Port are filled in by the first
	Addr    string
	ID      int32

	t   testing.TB
	run *process
}

// NewBroker returns a broker that has yet to be started.
func NewBroker(t testing.TB, opts Options) *Broker { return &Broker{Options: opts, t: t} }

// Operator returns who may do everything.
func (b *Broker) Operator() User {
	if b.Secrets != "" {
		line, err := os.ReadFile(filepath.Join(b.Secrets, "superuser"))
		check.NoError(b.t, err)
		name, password, _ := strings.Cut(strings.TrimSpace(string(line)), ":")
		return User{Name: name, Password: password}
	}
	if b.Login {
		return Superuser
	}
	return User{}
}

// Start returns a ready broker. When the test ends, it must stop cleanly and
// must not have reported a panic or a race.
func Start(t testing.TB, opts Options) *Broker {
	t.Helper()
	if opts.TLS != nil || opts.Login || opts.Secrets != "" {
		PandadOnly(t)
	}
	b := &Broker{Options: opts, Addr: kafkaAddr, t: t}
	if !OnKafka() {
		b.Start()
	}
	return b
}

// Start starts a stopped broker again, on the same directory and port.
func (b *Broker) Start() {
	b.t.Helper()
	b.Launch()
	b.AwaitReady()
}

// Launch is Start without the wait, for a broker that needs others to get ready.
func (b *Broker) Launch() {
	b.t.Helper()
	b.run = launch(b.t, &b.Options)
}

// Ready reports whether the latest run has printed its ready line.
func (b *Broker) Ready() bool { return closed(b.process().ready) }

// Running reports whether the latest run has yet to exit.
func (b *Broker) Running() bool { return !closed(b.process().exited) }

func closed(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

// AwaitReady waits for a launched broker.
func (b *Broker) AwaitReady() {
	b.t.Helper()
	if !b.run.awaitReady() {
		b.t.Fatalf("pandad exited with code %d before it was ready", b.run.awaitExit())
	}
	addr, err := netip.ParseAddrPort(b.run.addr)
	check.NoError(b.t, err)
	b.Addr, b.Port, b.ID = b.run.addr, int(addr.Port()), max(b.run.id, 1) // a lone broker does not print its id
}

// Stop sends SIGTERM and expects exit code 0.
func (b *Broker) Stop() {
	b.t.Helper()
	b.process().stop()
}

// Kill sends SIGKILL and waits for the process to go.
func (b *Broker) Kill() {
	b.t.Helper()
	b.process().signal(syscall.SIGKILL)
	if code := b.AwaitExit(); code != -1 {
		b.t.Fatalf("pandad had already exited with code %d", code)
	}
}

// Signal sends a signal to the latest run, unless that has exited.
func (b *Broker) Signal(sig syscall.Signal) { b.process().signal(sig) }

// Wipe empties a stopped broker's directory, as a new disk would.
func (b *Broker) Wipe() {
	b.t.Helper()
	if b.Running() {
		b.t.Fatal("cannot wipe a running broker")
	}
	check.NoError(b.t, os.RemoveAll(b.DataDir))
}

// AwaitExit waits for the broker to exit by itself and returns its exit code.
func (b *Broker) AwaitExit() int {
	b.t.Helper()
	return b.process().awaitExit()
}

// Stderr returns what the latest run has logged so far.
func (b *Broker) Stderr() string { return b.process().stderr() }

// PeakRSS returns the most bytes that the running broker has had resident.
func (b *Broker) PeakRSS() int {
	b.t.Helper()
	status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", b.process().cmd.Process.Pid))
	check.NoError(b.t, err)
	_, field, _ := strings.Cut(string(status), "VmHWM:")
	var kib int
	_, err = fmt.Sscan(field, &kib)
	check.NoError(b.t, err)
	return kib << 10
}

func (b *Broker) process() *process {
	b.t.Helper()
	PandadOnly(b.t)
	return b.run
}

// FailToStart expects pandad to refuse to start, and returns its stderr.
func FailToStart(t testing.TB, opts Options) string {
	t.Helper()
	PandadOnly(t)
	p := launch(t, &opts)
	if p.awaitReady() {
		t.Fatal("pandad started")
	}
	if p.awaitExit() <= 0 {
		t.Fatalf("pandad ended with %v, want a failure code", p.cmd.ProcessState)
	}
	return p.stderr()
}

// RegistryURL returns that of a broker with Options.Registry.
func (b *Broker) RegistryURL() string { return b.process().registryURL }

// AdminURL returns the base of the running broker's admin server.
func (b *Broker) AdminURL() string { return b.process().adminURL }

// Run runs a pandad command that must succeed, and returns its output.
func Run(t testing.TB, args ...string) string {
	t.Helper()
	path, err := binary()
	check.NoError(t, err)
	out, err := exec.CommandContext(t.Context(), path, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("pandad %s: %v\n%s", strings.Join(args, " "), err, out)
	}
	return string(out)
}

// Pid returns the running broker's process id.
func (b *Broker) Pid() int { return b.process().cmd.Process.Pid }
