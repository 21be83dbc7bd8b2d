package dev

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"pandad/cmd/pandad/display"
)

// node is one "pandad start".
type node struct {
	// name is a letter, since the cluster gives out the ids only later.
	name string
	args []string

	cmd       *exec.Cmd
	announced map[string]string // its output; complete when it is reported ready
	err       error             // why it failed; set when it is reported ended
}

// launch reports the node to ready if it gets that far, and in any case to ended.
func (n *node) launch(log io.Writer, ready, ended chan<- *node) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	n.cmd = exec.Command(self, n.args...)
	// Variables that are meant for the user's own broker could take this one off loopback.
	n.cmd.Env = slices.DeleteFunc(os.Environ(), func(v string) bool { return strings.HasPrefix(v, "PANDAD_") })
	// In a group of its own it gets Ctrl-C only once, from us.
	n.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	stdout, outErr := n.cmd.StdoutPipe()
	stderr, errErr := n.cmd.StderrPipe()
	if err := errors.Join(outErr, errErr); err != nil {
		return err
	}
	if err := n.cmd.Start(); err != nil {
		return err
	}
	complaint := make(chan string)
	go func() { complaint <- n.relay(stderr, log) }()
	go func() {
		if n.readAnnouncement(stdout) {
			ready <- n
		}
		reason := <-complaint
		if n.err = n.cmd.Wait(); reason != "" {
			n.err = errors.New(reason)
		}
		ended <- n
	}()
	return nil
}

func (n *node) readAnnouncement(stdout io.Reader) (ready bool) {
	n.announced = map[string]string{}
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if lines.Text() == "ready" {
			return true
		}
		key, value, _ := strings.Cut(lines.Text(), ": ")
		n.announced[key] = value
	}
	return false
}

// relay copies the node's log under its name, and returns the message with which it failed, if any.
func (n *node) relay(stderr io.Reader, log io.Writer) (complaint string) {
	for lines := bufio.NewReader(stderr); ; {
		line, err := lines.ReadString('\n')
		if message, failed := strings.CutPrefix(line, "pandad: "); failed {
			complaint = strings.TrimSpace(message)
		} else if line != "" {
			fmt.Fprintf(log, "%s: %s", n.name, line)
		}
		if err != nil {
			return complaint
		}
	}
}

// commandLine is what a shell needs to start the node again.
func (n *node) commandLine() string {
	words := slices.Clone(n.cmd.Args)
	for i, word := range words {
		words[i] = display.ShellWord(word)
	}
	return strings.Join(words, " ")
}
