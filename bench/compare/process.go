package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
	"time"

	"pandad/bench/compare/machine"
	"pandad/shard/host"
)

// process is a child that runs until it is stopped.
type process struct {
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
}

// scheduled wraps a command line so that it runs on some CPUs at a priority.
// Where the priority is not permitted, nice warns and carries on.
func scheduled(cpus []int, nice int, command ...string) []string {
	return append([]string{"taskset", "-c", host.FormatCPUList(cpus), "nice", "-n", strconv.Itoa(nice - machine.Nice())}, command...)
}

func startProcess(command []string, logPath string, orphaned syscall.Signal) (*process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &process{exec.Command(command[0], command[1:]...), logPath, make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// In a group of its own it misses Ctrl-C, and is stopped in the right order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: orphaned}
	if err := p.cmd.Start(); err != nil {
		return nil, err
	}
	go func() {
		_ = p.cmd.Wait() // kept in ProcessState
		close(p.ended)
	}()
	return p, nil
}

func (p *process) pid() int { return p.cmd.Process.Pid }

func (p *process) signal(signal syscall.Signal) {
	_ = p.cmd.Process.Signal(signal) // fails only once it has ended
}

func (p *process) stop(signal syscall.Signal) {
	p.signal(signal)
	select {
	case <-p.ended:
	case <-time.After(20 * time.Second):
		p.signal(syscall.SIGKILL)
		<-p.ended
	}
}

// death is nil while the process lives, and then has the end of its log.
func (p *process) death() error {
	select {
	case <-p.ended:
		log, _ := os.ReadFile(p.logPath) // the exit status is still worth having
		return fmt.Errorf("the process ended (%v): %s", p.cmd.ProcessState, tail(log))
	default:
		return nil
	}
}

func (p *process) await(ctx context.Context, ready func() bool) error {
	if !machine.Await(ctx, 500*time.Microsecond, 2*time.Minute, func() bool { return p.death() != nil || ready() }) {
		return errors.Join(errors.New("the process did not become ready"), ctx.Err())
	}
	return p.death()
}

func tail(output []byte) string {
	return strings.TrimSpace(string(output[max(0, len(output)-2000):]))
}

// output runs a command to its end.
func output(ctx context.Context, command ...string) (string, error) {
	text, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", command[0], err, tail(text))
	}
	return strings.TrimSpace(string(text)), nil
}

// freePorts returns two loopback ports that nothing listens on.
func freePorts() (ports [2]string, err error) {
	for i := range ports {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return ports, err
		}
		defer listener.Close()
		ports[i] = strconv.Itoa(listener.Addr().(*net.TCPAddr).Port)
	}
	return ports, nil
}
