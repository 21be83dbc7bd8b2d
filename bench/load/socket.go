package load

import (
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"
)

const (
	maxIovecs        = 1024 // the kernel's limit for one call
	maxReplyBytes    = 64 << 20
	replyHeaderBytes = sizeBytes + 4
)

var errClosed = errors.New("it closed the connection")

// peer is the producer or consumer that a socket belongs to.
type peer interface {
	// onReply takes the body of the oldest unanswered request's reply.
	onReply(body []byte, now time.Duration) error
	// onDrained follows the replies of one read.
	onDrained() error
}

// socket is a non-blocking connection to a broker. Its peer bounds the output
// by limiting its unanswered requests.
type socket struct {
	poller *poller
	peer   peer
	addr   string
	fd     int
	token  int32   // its place in poller.sockets
	tunnel *tunnel // nil without TLS

	output  []unix.Iovec // their memory is frozen until the reply
	blocked bool         // waiting for room to write
	input   []byte

	// The correlation id of a request is the number of those before it.
	requests, replies int64
	heard             time.Duration // when the broker last made progress
}

func (s *socket) unanswered() int { return int(s.requests - s.replies) }

func (s *socket) queue(data []byte) {
	iovec := unix.Iovec{Base: &data[0]}
	iovec.SetLen(len(data))
	s.output = append(s.output, iovec)
}

// flush writes as much as fits.
func (s *socket) flush() (err error) {
	wasBlocked := s.blocked
	if s.tunnel != nil {
		s.blocked, err = s.writeSealed()
	} else {
		s.blocked, err = s.writePlain()
	}
	if err == nil && s.blocked != wasBlocked {
		return s.watch(unix.EPOLL_CTL_MOD)
	}
	return err
}

func (s *socket) writePlain() (blocked bool, err error) {
	rest := s.output
	for len(rest) > 0 && !blocked {
		offered := min(len(rest), maxIovecs)
		beyond := len(rest) - offered
		written, err := transfer(unix.SYS_WRITEV, s.fd, rest[:offered])
		if err != nil && !errors.Is(err, unix.EAGAIN) {
			return false, fmt.Errorf("write: %w", err)
		}
		rest = skip(rest, written)
		blocked = len(rest) > beyond
	}
	s.output = s.output[:copy(s.output, rest)]
	return blocked, nil
}

// transfer is read, write or writev. The call is raw because it never blocks.
func transfer[T byte | unix.Iovec](call uintptr, fd int, data []T) (int, error) {
	n, _, errno := unix.RawSyscall(call, uintptr(fd), uintptr(unsafe.Pointer(&data[0])), uintptr(len(data)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}

// skip takes n bytes off the front of some output.
func skip(output []unix.Iovec, n int) []unix.Iovec {
	for len(output) > 0 && n >= int(output[0].Len) {
		n, output = n-int(output[0].Len), output[1:]
	}
	if n > 0 {
		output[0].Base = (*byte)(unsafe.Add(unsafe.Pointer(output[0].Base), n))
		output[0].SetLen(int(output[0].Len) - n)
	}
	return output
}

func (s *socket) watch(operation int) error {
	event := unix.EpollEvent{Events: unix.EPOLLIN, Fd: s.token}
	if s.blocked {
		event.Events |= unix.EPOLLOUT
	}
	return unix.EpollCtl(s.poller.fd, operation, s.fd, &event)
}

// receive reads once and hands the whole replies to the peer.
func (s *socket) receive() error {
	if s.tunnel != nil {
		return s.receiveSealed()
	}
	n, err := s.read(s.input[len(s.input):cap(s.input)])
	if n == 0 {
		return err
	}
	return s.deliver(s.input[:len(s.input)+n], s.poller.now())
}

// read returns 0 and no error if nothing has come.
func (s *socket) read(room []byte) (int, error) {
	n, err := transfer(unix.SYS_READ, s.fd, room)
	switch {
	case errors.Is(err, unix.EAGAIN):
		return 0, nil
	case err != nil:
		return 0, fmt.Errorf("read: %w", err)
	case n == 0:
		return 0, errClosed
	}
	return n, nil
}

func (s *socket) deliver(input []byte, now time.Duration) error {
	rest, needed := input, replyHeaderBytes
	for len(rest) >= replyHeaderBytes {
		size := sizeBytes + int(binary.BigEndian.Uint32(rest))
		if size < replyHeaderBytes || size > maxReplyBytes || s.unanswered() == 0 || binary.BigEndian.Uint32(rest[sizeBytes:]) != uint32(s.replies) {
			return errMalformed
		}
		if len(rest) < size {
			needed = size
			break
		}
		s.replies++
		if err := s.peer.onReply(rest[replyHeaderBytes:size], now); err != nil {
			return err
		}
		rest = rest[size:]
	}
	if len(rest) < len(input) {
		input = input[:copy(input, rest)]
	}
	s.input = slices.Grow(input, needed-len(input))
	return s.peer.onDrained()
}

// blame names the broker in an error, which may be nil.
func (s *socket) blame(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("broker %s: %w", s.addr, err)
}

// poller owns the sockets and the run's clock.
type poller struct {
	fd      int
	sockets []*socket
	events  [256]unix.EpollEvent
	origin  time.Time
	// Tunnels take turns with these: for the plain text of a record, and for a burst that was read.
	scratch, arrivals []byte
}

func newPoller() (*poller, error) {
	fd, err := unix.EpollCreate1(unix.EPOLL_CLOEXEC)
	if err != nil {
		return nil, fmt.Errorf("epoll: %w", err)
	}
	return &poller{fd: fd, origin: time.Now(), scratch: touched[byte](recordBytes), arrivals: touched[byte](burstBytes)}, nil
}

func (p *poller) now() time.Duration { return time.Since(p.origin) }

func (p *poller) dial(ctx context.Context, addr string, security Security, owner peer, inputBytes int) (*socket, error) {
	conn, err := new(net.Dialer).DialContext(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	raw, err := conn.(*net.TCPConn).SyscallConn()
	if err != nil {
		return nil, err
	}
	s := &socket{poller: p, peer: owner, addr: addr, token: int32(len(p.sockets)), input: touched[byte](inputBytes)[:0]}
	under := &tunnel{Conn: conn}
	opened, err := security.Open(ctx, under, addr)
	if err != nil {
		return nil, err
	}
	if session, ok := opened.(*tls.Conn); ok {
		s.tunnel, under.session, under.detached = under, session, true
	}
	// A copy of the descriptor stays non-blocking, but wakes no poller of Go's.
	var dupErr error
	err = raw.Control(func(fd uintptr) { s.fd, dupErr = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	if err := errors.Join(err, dupErr); err != nil {
		return nil, fmt.Errorf("connect to %s: %w", addr, err)
	}
	p.sockets = append(p.sockets, s)
	return s, s.watch(unix.EPOLL_CTL_ADD)
}

// touched returns zeros whose pages are mapped, so that none faults in the window.
func touched[T byte | time.Duration](n int) []T {
	memory := make([]T, n)
	for i := 0; i < n; i += 512 {
		memory[i] = 0
	}
	return memory
}

// wait returns the ready sockets' events, after sleeping for at most limit.
// Unless it is exact, it sleeps for whole milliseconds, as kernels before 5.11 must.
func (p *poller) wait(limit time.Duration, exact bool) ([]unix.EpollEvent, error) {
	var n uintptr
	var errno unix.Errno
	switch {
	case limit <= 0:
		n, _, errno = unix.RawSyscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), uintptr(len(p.events)), 0, 0, 0)
	case exact:
		timeout := unix.NsecToTimespec(int64(limit))
		n, _, errno = unix.Syscall6(unix.SYS_EPOLL_PWAIT2, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), uintptr(len(p.events)), uintptr(unsafe.Pointer(&timeout)), 0, 0)
	default:
		n, _, errno = unix.Syscall6(unix.SYS_EPOLL_PWAIT, uintptr(p.fd), uintptr(unsafe.Pointer(&p.events)), uintptr(len(p.events)), uintptr(max(1, limit.Milliseconds())), 0, 0)
	}
	switch errno {
	case 0:
		return p.events[:n], nil
	case unix.EINTR:
		return nil, nil
	default:
		return nil, fmt.Errorf("epoll: %w", errno)
	}
}

func (p *poller) serve(events []unix.EpollEvent) error {
	for _, event := range events {
		s := p.sockets[event.Fd]
		var err error
		if event.Events&^unix.EPOLLOUT != 0 {
			err = s.receive()
		}
		if err == nil && event.Events&unix.EPOLLOUT != 0 {
			err = s.flush()
		}
		if err != nil {
			return s.blame(err)
		}
	}
	return nil
}

// yield lets a disk's completion worker, or a broker, have the core that this
// thread spins on. Otherwise they would wait for the scheduler's next tick.
func yield() { _, _ = unix.RawSyscallNoError(unix.SYS_SCHED_YIELD, 0, 0, 0) }

func (p *poller) closeSockets() {
	for _, s := range p.sockets {
		_ = unix.Close(s.fd) // nothing is left to write
	}
	p.sockets = nil
}

func (p *poller) close() {
	p.closeSockets()
	_ = unix.Close(p.fd)
}
