package clients

import (
	"bytes"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"pandad/tests/harness/check"
)

// patience allows for a JVM that starts on a busy machine.
const patience = 2 * time.Minute

// A program is a running client or tool. It is killed when its test ends.
type program struct {
	t              *testing.T
	cmd            *exec.Cmd
	stdin          io.WriteCloser
	stdout, stderr string // paths
	exited         chan struct{}

	consumed int64    // bytes of stdout that have become lines
	lines    []string // printed, and not yet taken
}

func start(t *testing.T, command ...string) *program {
	t.Helper()
	dir := t.TempDir()
	p := &program{
		t: t, cmd: exec.Command(command[0], command[1:]...), exited: make(chan struct{}),
		stdout: filepath.Join(dir, "stdout"), stderr: filepath.Join(dir, "stderr"),
	}
	stdout, err := os.Create(p.stdout)
	check.NoError(t, err)
	defer stdout.Close()
	stderr, err := os.Create(p.stderr)
	check.NoError(t, err)
	defer stderr.Close()
	p.stdin, err = p.cmd.StdinPipe()
	check.NoError(t, err)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = dir, stdout, stderr
	// A test binary that times out runs no clean-up.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGTERM}
	check.NoError(t, p.cmd.Start())
	go func() {
		_ = p.cmd.Wait() // wait reports the status
		close(p.exited)
	}()
	t.Cleanup(p.cleanUp)
	return p
}

func (p *program) kill() {
	if p.running() {
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) // it may have just exited
		<-p.exited
	}
}

func (p *program) cleanUp() {
	p.kill()
	if p.t.Failed() {
		p.t.Logf("%v\nend of stdout:\n%s\nend of stderr:\n%s", p.cmd, p.tail(p.stdout, 2000), p.tail(p.stderr, 4000))
	}
}

func (p *program) tail(path string, size int) []byte {
	data, err := os.ReadFile(path)
	check.NoError(p.t, err)
	return data[max(0, len(data)-size):]
}

func (p *program) running() bool {
	select {
	case <-p.exited:
		return false
	default:
		return true
	}
}

// printed returns the whole lines that have not been taken.
func (p *program) printed() []string {
	p.t.Helper()
	file, err := os.Open(p.stdout)
	check.NoError(p.t, err)
	defer file.Close()
	data, err := io.ReadAll(io.NewSectionReader(file, p.consumed, 1<<40))
	check.NoError(p.t, err)
	for line := range bytes.Lines(data[:bytes.LastIndexByte(data, '\n')+1]) {
		p.consumed += int64(len(line))
		p.lines = append(p.lines, string(line[:len(line)-1]))
	}
	return p.lines
}

func (p *program) take() []string {
	p.t.Helper()
	lines := p.printed()
	p.lines = nil
	return lines
}

// await polls until done holds, which it must before the program exits.
func (p *program) await(what string, done func() bool) {
	p.t.Helper()
	deadline, poll := time.After(patience), time.Tick(20*time.Millisecond)
	for running := true; !done(); {
		if !running {
			p.t.Fatalf("%v while waiting until %s", p.cmd.ProcessState, what)
		}
		select {
		case <-poll:
		case <-p.exited:
			running = false
		case <-deadline:
			p.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// wait ends the program's input, and returns its exit code.
func (p *program) wait() int {
	p.t.Helper()
	_ = p.stdin.Close() // the exit has closed it, if that came first
	p.await("the program exits", func() bool { return !p.running() })
	return p.cmd.ProcessState.ExitCode()
}

// finish ends the input of a program that must succeed, and returns the rest of its output.
func (p *program) finish() []string {
	p.t.Helper()
	if p.wait() != 0 {
		p.t.Fatalf("the program ended with %v", p.cmd.ProcessState)
	}
	return p.take()
}

// terminate stops a server as its operator would.
func (p *program) terminate() {
	p.t.Helper()
	check.NoError(p.t, p.cmd.Process.Signal(syscall.SIGTERM))
	p.wait()
}

func (p *program) send(lines ...string) {
	p.t.Helper()
	_, err := io.WriteString(p.stdin, text(lines))
	check.NoError(p.t, err)
}

func isStatus(line string) bool { return line == "ok" || strings.HasPrefix(line, "error ") }

// try sends a request to a client program, and returns the result and status lines.
func (p *program) try(request ...string) (results []string, status string) {
	p.t.Helper()
	p.send(strings.Join(request, " "))
	p.await(request[0]+" is answered", func() bool { return slices.ContainsFunc(p.printed(), isStatus) })
	lines := p.take()
	return lines[:len(lines)-1], lines[len(lines)-1]
}

// ask is try for a request that must succeed.
func (p *program) ask(request ...string) []string {
	p.t.Helper()
	results, status := p.try(request...)
	if status != "ok" {
		p.t.Fatalf("%s: %s", strings.Join(request, " "), status)
	}
	return results
}
