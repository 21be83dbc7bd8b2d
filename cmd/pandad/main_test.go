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
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"golang.org/x/sys/unix"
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
			env.Values[brokerKey{}] = &brokerProcess{environ: slices.Clone(env.Vars)}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"start-broker": startBroker,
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

// brokerProcess is a script's running "pandad start".
type brokerProcess struct {
	environ []string
	cmd     *exec.Cmd
	log     bytes.Buffer
}

// startBroker is "start-broker [NAME=VALUE]... [FLAG]...". It waits for the
// ready line, leaves the announcement in stdout, and sets PANDAD_BROKERS,
// KAFKA_PORT and ADMIN from it.
func startBroker(ts *testscript.TestScript, _ bool, args []string) {
	b := ts.Value(brokerKey{}).(*brokerProcess)
	environ := slices.Clone(b.environ)
	for len(args) > 0 && !strings.HasPrefix(args[0], "-") {
		environ, args = append(environ, args[0]), args[1:]
	}
	cmd := exec.Command("pandad", append([]string{"start"}, args...)...)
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
			_, port, err := net.SplitHostPort(value)
			ts.Check(err)
			ts.Setenv("PANDAD_BROKERS", value)
			ts.Setenv("KAFKA_PORT", port)
		case "admin":
			ts.Setenv("ADMIN", value)
		case "ready":
			return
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
