// Package child runs other programs for the comparison and for tests: servers
// that live until they are stopped, and commands that run to their end.
package child

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/bench/compare/machine"
)

// Process is a child that runs until it is stopped.
type Process struct {
	cmd     *exec.Cmd
	logPath string
	ended   chan struct{}
}

// Start sends the command's output to a file. If this process ends first, the child gets the signal.
func Start(command []string, logPath string, orphaned syscall.Signal) (*Process, error) {
	log, err := os.Create(logPath)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	p := &Process{exec.Command(command[0], command[1:]...), logPath, make(chan struct{})}
	p.cmd.Stdout, p.cmd.Stderr = log, log
	// In a group of its own it misses Ctrl-C, and is stopped in the right order.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: orphaned}
	started := make(chan error)
	go func() {
		// The signal comes when the parent thread ends, so no other goroutine may have that thread.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.ended)
		started <- p.cmd.Start()
		_ = p.cmd.Wait() // kept in ProcessState
	}()
	if err := <-started; err != nil {
		return nil, err
	}
	return p, nil
}

// Pid is the process's id.
func (p *Process) Pid() int { return p.cmd.Process.Pid }

// Signal does nothing once the process has ended.
func (p *Process) Signal(signal syscall.Signal) { _ = p.cmd.Process.Signal(signal) }

// Stop sends the signal and waits for the end, which it forces after 20 seconds.
func (p *Process) Stop(signal syscall.Signal) {
	p.Signal(signal)
	select {
	case <-p.ended:
	case <-time.After(20 * time.Second):
		p.Signal(syscall.SIGKILL)
		<-p.ended
	}
}

// Death is nil while the process lives, and then has the end of its log.
func (p *Process) Death() error {
	select {
	case <-p.ended:
		log, _ := os.ReadFile(p.logPath) // the exit status is still worth having
		return fmt.Errorf("the process ended (%v): %s", p.cmd.ProcessState, Tail(log))
	default:
		return nil
	}
}

// Await polls ready for up to two minutes, or until the process ends.
func (p *Process) Await(ctx context.Context, interval time.Duration, ready func() bool) error {
	if !machine.Await(ctx, interval, 2*time.Minute, func() bool { return p.Death() != nil || ready() }) {
		return errors.Join(errors.New("the process did not become ready"), ctx.Err())
	}
	return p.Death()
}

// AwaitBroker polls until the process answers a Metadata request at an address.
func (p *Process) AwaitBroker(ctx context.Context, interval time.Duration, addr string, options ...kgo.Opt) error {
	return p.Await(ctx, interval, func() bool {
		conn, err := net.Dial("tcp", addr)
		if err != nil {
			return false
		}
		conn.Close()
		client, err := kgo.NewClient(append(options, kgo.SeedBrokers(addr))...)
		if err != nil {
			return false
		}
		defer client.Close()
		return client.Ping(ctx) == nil
	})
}

// Tail is the end of a command's output, short enough for an error.
func Tail(output []byte) string {
	return strings.TrimSpace(string(output[max(0, len(output)-2000):]))
}

// Output runs a command to its end.
func Output(ctx context.Context, command ...string) (string, error) {
	text, err := exec.CommandContext(ctx, command[0], command[1:]...).CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", command[0], err, Tail(text))
	}
	return strings.TrimSpace(string(text)), nil
}

// FreePorts returns so many loopback ports that nothing listens on.
func FreePorts(count int) (ports []string, err error) {
	for range count {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			return nil, err
		}
		defer listener.Close()
		ports = append(ports, strconv.Itoa(listener.Addr().(*net.TCPAddr).Port))
	}
	return ports, nil
}
