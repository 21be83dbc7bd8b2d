package main

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"

	"pandad/tests/harness"
	"pandad/tests/harness/raw"
)

func TestMain(m *testing.M) {
	testscript.Main(m, map[string]func(){"pandad": main})
}

func TestScripts(t *testing.T) {
	refusing, silent := refusingAddress(t), silentAddress(t)
	testscript.Run(t, testscript.Params{
		Dir:                 "testdata",
		RequireExplicitExec: true,
		Setup: func(env *testscript.Env) error {
			// No script reaches a default port or the user's data.
			env.Vars = append(env.Vars, "SILENT="+silent, "PANDAD_BROKERS="+refusing,
				"PANDAD_KAFKA_PORT=0", "PANDAD_ADMIN_PORT=0", "XDG_DATA_HOME="+env.WorkDir+"/xdg")
			env.Setenv("PEER_PORT", strconv.Itoa(harness.ReservePorts(t, 4)))
			env.Values[brokerKey{}] = &brokerProcess{environ: slices.Clone(env.Vars)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start-broker": starter("start"),
			"start-dev":    starter("dev"),
			"kill-node":    killNode,
			"eventually":   eventually,
			"stop-broker":  stopBroker,
			"exits":        exits,
			"get":          get,
			"repeat":       repeat,
		},
	})
}

// refusingAddress holds a port without listening on it.
func refusingAddress(t *testing.T) string {
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { unix.Close(fd) })
	if err := unix.Bind(fd, &unix.SockaddrInet4{Addr: [4]byte{127, 0, 0, 1}}); err != nil {
		t.Fatal(err)
	}
	bound, err := unix.Getsockname(fd)
	if err != nil {
		t.Fatal(err)
	}
	return fmt.Sprint("127.0.0.1:", bound.(*unix.SockaddrInet4).Port)
}

// silentAddress takes connections and never answers.
func silentAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { listener.Close() })
	return listener.Addr().String()
}

type brokerKey struct{}

// brokerProcess is a script's running "pandad start" or "pandad dev".
type brokerProcess struct {
	environ []string
	cmd     *exec.Cmd
	log     bytes.Buffer
}

// starter makes "start-broker|start-dev [NAME=VALUE]... [FLAG]...". It waits for the
// ready line, leaves the announcement in stdout, and sets PANDAD_BROKERS,
// KAFKA_PORT, ADMIN, ADMIN_PORT and the name of each further listener from it.
// For dev's node a it also sets ID_a and PID_a.
func starter(command string) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, _ bool, args []string) { startBroker(ts, command, args) }
}

func startBroker(ts *testscript.TestScript, command string, args []string) {
	b := ts.Value(brokerKey{}).(*brokerProcess)
	environ := slices.Clone(b.environ)
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		environ, args = append(environ, args[0]), args[1:]
	}
	cmd := exec.Command("pandad", append([]string{command}, args...)...)
	cmd.Dir, cmd.Env, cmd.Stderr = ts.MkAbs("."), environ, &b.log
	stdout, err := cmd.StdoutPipe()
	ts.Check(err)
	ts.Check(cmd.Start())
	b.cmd = cmd
	ts.Defer(func() {
		// Both fail, harmlessly, after stop-broker.
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		fmt.Fprintln(ts.Stdout(), lines.Text())
		switch name, value, _ := strings.Cut(lines.Text(), ": "); name {
		case "kafka":
			_, port, _ := strings.CutLast(value, ":")
			ts.Setenv("PANDAD_BROKERS", value)
			ts.Setenv("KAFKA_PORT", port)
		case "admin":
			_, port, _ := strings.CutLast(value, ":")
			ts.Setenv("ADMIN", value)
			ts.Setenv("ADMIN_PORT", port)
		case "ready":
			return
		default:
			if listener, ok := strings.CutPrefix(name, "listener "); ok {
				_, addr, _ := strings.Cut(value, "://")
				ts.Setenv(listener, addr)
			} else if row := strings.Fields(name); len(row) == 6 {
				ts.Setenv("ID_"+row[0], row[1])
				ts.Setenv("PID_"+row[0], row[4])
			}
		}
	}
	err = cmd.Wait()
	ts.Fatalf("the broker ended before it was ready: %v\n%s", err, &b.log)
}

// stopBroker is "[!] stop-broker TERM|INT|KILL". It expects exit code 0.
func stopBroker(ts *testscript.TestScript, negated bool, args []string) {
	b := ts.Value(brokerKey{}).(*brokerProcess)
	ts.Check(b.cmd.Process.Signal(unix.SignalNum("SIG" + args[0])))
	if err := b.cmd.Wait(); (err != nil) != negated {
		ts.Fatalf("the broker ended with %v\n%s", err, &b.log)
	}
}

// killNode is "kill-node NAME", for a node of the script's "pandad dev".
func killNode(ts *testscript.TestScript, _ bool, args []string) {
	pid, err := strconv.Atoi(ts.Getenv("PID_" + args[0]))
	ts.Check(err)
	ts.Check(unix.Kill(pid, unix.SIGKILL))
}

// eventually is "eventually PATTERN ARG...": pandad is run until its output matches.
func eventually(ts *testscript.TestScript, _ bool, args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	for deadline := time.Now().Add(raw.Patience); ts.Exec("pandad", args[1:]...) != nil || !pattern.MatchString(ts.ReadFile("stdout")); {
		if time.Now().After(deadline) {
			ts.Fatalf("no output matched %s", pattern)
		}
		time.Sleep(100 * time.Millisecond)
	}
}

// exits is "exits CODE ARG...": pandad fails with that code and one line.
func exits(ts *testscript.TestScript, _ bool, args []string) {
	err := ts.Exec("pandad", args[1:]...)
	if fmt.Sprint(err) != "exit status "+args[0] {
		ts.Fatalf("got %v, want exit status %s", err, args[0])
	}
	if message := ts.ReadFile("stderr"); strings.Count(message, "\n") != 1 {
		ts.Fatalf("the message is not one line: %q", message)
	}
}

// get is "get URL". It prints the status and the body.
func get(ts *testscript.TestScript, _ bool, args []string) {
	response, err := http.Get(args[0])
	ts.Check(err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	ts.Check(err)
	fmt.Fprintf(ts.Stdout(), "%d %s", response.StatusCode, body)
}

// repeat is "repeat FILE COUNT TEXT [COUNT TEXT]...", with Go's escapes in TEXT.
func repeat(ts *testscript.TestScript, _ bool, args []string) {
	var content []byte
	for pair := range slices.Chunk(args[1:], 2) {
		count, err := strconv.Atoi(pair[0])
		ts.Check(err)
		text, err := strconv.Unquote(`"` + pair[1] + `"`)
		ts.Check(err)
		content = append(content, strings.Repeat(text, count)...)
	}
	ts.Check(os.WriteFile(ts.MkAbs(args[0]), content, 0o600))
}
