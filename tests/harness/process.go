package harness

import (
	"bufio"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pandad/tests/harness/check"
	"pandad/tests/harness/raw"
)

var crashReport = regexp.MustCompile(`(?m)^(panic: |fatal error: |WARNING: DATA RACE)`)

// process is one run of pandad.
type process struct {
	t           testing.TB
	cmd         *exec.Cmd
	stderrPath  string
	addr        string            // set before ready closes
	adminURL    string            // likewise
	registryURL string            // likewise
	id          int32             // likewise
	security    string            // likewise
	listeners   map[string]string // likewise: PROTOCOL://IP:PORT by name
	ready       chan struct{}     // closed at the "ready" line
	exited      chan struct{}     // closed once cmd.ProcessState is set
	awaited     bool              // the test has seen the exit
}

func launch(t testing.TB, opts *Options) *process {
	t.Helper()
	args := opts.args(t)
	path, err := binary()
	check.NoError(t, err)
	if opts.Namespace != "" {
		path, args = "nsenter", append([]string{"--net=" + opts.Namespace, path}, args...)
	}
	p := &process{
		t:          t,
		cmd:        exec.Command(path, args...),
		stderrPath: filepath.Join(t.TempDir(), "stderr"),
		listeners:  map[string]string{},
		ready:      make(chan struct{}),
		exited:     make(chan struct{}),
	}
	stderr, err := os.Create(p.stderrPath)
	check.NoError(t, err)
	stdout, err := p.cmd.StdoutPipe()
	check.NoError(t, err)
	p.cmd.Stderr = stderr
	p.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PANDAD_") })
	p.cmd.Env = append(p.cmd.Env, "GORACE=atexit_sleep_ms=0")
	// A test binary that times out runs no clean-up.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	if opts.DenyUring {
		check.NoError(t, p.startWithoutUring())
	} else {
		check.NoError(t, p.cmd.Start())
	}
	go p.watch(bufio.NewScanner(stdout))
	t.Cleanup(p.finish)
	check.NoError(t, stderr.Close())
	return p
}

func (p *process) watch(stdout *bufio.Scanner) {
	for stdout.Scan() {
		if addr, ok := strings.CutPrefix(stdout.Text(), "kafka:"); ok {
			p.addr = strings.TrimSpace(addr)
		} else if url, ok := strings.CutPrefix(stdout.Text(), "admin: "); ok {
			p.adminURL = url
		} else if url, ok := strings.CutPrefix(stdout.Text(), "registry: "); ok {
			p.registryURL = url
		} else if id, ok := strings.CutPrefix(stdout.Text(), "node: "); ok {
			_, _ = fmt.Sscan(id, &p.id) // no broker has the id 0 that a failure leaves
		} else if protocol, ok := strings.CutPrefix(stdout.Text(), "security: "); ok {
			p.security = protocol
		} else if listener, ok := strings.CutPrefix(stdout.Text(), "listener "); ok {
			name, url, _ := strings.Cut(listener, ": ")
			p.listeners[name] = url
		} else if stdout.Text() == "ready" {
			close(p.ready)
		}
	}
	_ = p.cmd.Wait() // awaitExit reports the status
	close(p.exited)
}

// awaitReady reports whether the process got ready, as opposed to exiting.
func (p *process) awaitReady() bool {
	p.t.Helper()
	select {
	case <-p.ready:
		return true
	case <-p.exited:
		return false
	case <-time.After(raw.Patience):
		p.dumpAndKill()
		p.t.Fatal("pandad neither got ready nor exited")
		return false
	}
}

// awaitExit returns the exit code, which is -1 after a fatal signal.
func (p *process) awaitExit() int {
	p.t.Helper()
	select {
	case <-p.exited:
	case <-time.After(raw.Patience):
		p.t.Error("pandad did not exit")
		p.dumpAndKill()
	}
	p.awaited = true
	return p.cmd.ProcessState.ExitCode()
}

// dumpAndKill ends a hung process, leaving its stacks in the log if it can.
func (p *process) dumpAndKill() {
	p.signal(syscall.SIGQUIT)
	select {
	case <-p.exited:
	case <-time.After(5 * time.Second):
		p.signal(syscall.SIGKILL)
		<-p.exited
	}
	p.awaited = true
}

func (p *process) signal(sig syscall.Signal) {
	_ = p.cmd.Process.Signal(sig) // if it is gone already, its status says so
}

func (p *process) stop() {
	p.t.Helper()
	p.signal(syscall.SIGTERM)
	if p.awaitExit() != 0 {
		p.t.Errorf("pandad did not stop cleanly: %v", p.cmd.ProcessState)
	}
}

func (p *process) stderr() string {
	data, err := os.ReadFile(p.stderrPath)
	if err != nil {
		p.t.Error(err)
	}
	return string(data)
}

func (p *process) finish() {
	if !p.awaited {
		p.stop()
	}
	log := p.stderr()
	if crashReport.MatchString(log) {
		p.t.Error("pandad crashed or raced")
	}
	if p.t.Failed() {
		p.t.Logf("stderr of pandad %s:\n%s", strings.Join(p.cmd.Args[1:], " "), abridge(log))
	}
}

func abridge(log string) string {
	const keep = 16 << 10
	if len(log) <= 2*keep {
		return log
	}
	return fmt.Sprintf("%s\n[%d bytes left out]\n%s", log[:keep], len(log)-2*keep, log[len(log)-keep:])
}
