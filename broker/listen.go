package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"

	"golang.org/x/sys/unix"
)

// listeners are the broker's bound sockets. The caller closes all.
type listeners struct {
	// kafka starts with the first listener.
	kafka []boundEndpoint
	// shardFDs are listening, non-blocking, close-on-exec, and unknown to Go's poller.
	shardFDs []int
	peerFD   int
	admin    net.Listener
}

// boundEndpoint has its real ports.
type boundEndpoint struct {
	endpoint
	fd int
}

func (l *listeners) closeShardSockets() {
	for _, fd := range l.shardFDs {
		_ = unix.Close(fd)
	}
}

// listen binds all ports, or none.
func (r *resolved) listen() (bound listeners, err error) {
	defer func() {
		if err != nil {
			bound.closeShardSockets()
		}
	}()
	flag := "--kafka-port"
	for _, e := range append([]endpoint{r.endpoint}, r.further...) {
		b := boundEndpoint{endpoint: e}
		if b.fd, b.kafkaPort, err = bound.listenForShards(e.bindIP, e.kafkaPort, flag); err != nil {
			return bound, err
		}
		b.advertisedPort = cmp.Or(b.advertisedPort, b.kafkaPort)
		bound.kafka, flag = append(bound.kafka, b), "--listener"
	}
	if len(r.seeds) > 0 {
		if bound.peerFD, _, err = bound.listenForShards(r.bindIP, r.peerPort, "--peer-port"); err != nil {
			return bound, err
		}
	}
	bound.admin, err = listenTCP(r.bindIP, r.adminPort, "--admin-port")
	return bound, err
}

func (l *listeners) listenForShards(ip netip.Addr, port int, flag string) (fd, boundPort int, err error) {
	listener, err := listenTCP(ip, port, flag)
	if err != nil {
		return 0, 0, err
	}
	defer listener.Close() // the duplicate keeps the socket open
	if fd, err = duplicateFD(listener); err != nil {
		return 0, 0, fmt.Errorf("cannot hand a listener to the shards: %w; raise the limit on open files", err)
	}
	l.shardFDs = append(l.shardFDs, fd)
	return fd, listener.Addr().(*net.TCPAddr).Port, nil
}

// listenTCP gives a broker that was just killed time to let go of the port.
func listenTCP(ip netip.Addr, port int, flag string) (*net.TCPListener, error) {
	return listenWith(func(try func() error) error { return outwait(unix.EADDRINUSE, try) }, ip, port, flag)
}

func listenAtOnce(ip netip.Addr, port int, flag string) (*net.TCPListener, error) {
	return listenWith(func(try func() error) error { return try() }, ip, port, flag)
}

func listenWith(attempts func(try func() error) error, ip netip.Addr, port int, flag string) (*net.TCPListener, error) {
	network := "tcp"
	if ip.Is4() {
		network = "tcp4" // or else 0.0.0.0 would open every IPv6 address too
	}
	// Go listens with Multipath TCP by default, which supports fewer socket options.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	var listener net.Listener
	err := attempts(func() (err error) {
		listener, err = config.Listen(context.Background(), network, netip.AddrPortFrom(ip, uint16(port)).String())
		return err
	})
	switch {
	case err == nil:
		return listener.(*net.TCPListener), nil
	case errors.Is(err, unix.EADDRINUSE):
		return nil, fmt.Errorf("port %d on %s is in use; stop the program that holds it or choose another with %s", port, ip, flag)
	case errors.Is(err, unix.EADDRNOTAVAIL):
		return nil, fmt.Errorf("%s is not an address of this machine; give --host one that is, and --advertised-address the one that clients use", ip)
	case errors.Is(err, unix.EACCES):
		return nil, fmt.Errorf("port %d needs privileges; choose one above 1023 with %s", port, flag)
	}
	return nil, fmt.Errorf("%w; check --host and %s", err, flag)
}

func duplicateFD(listener *net.TCPListener) (int, error) {
	raw, err := listener.SyscallConn()
	if err != nil {
		return 0, err
	}
	var duplicate int
	controlErr := raw.Control(func(fd uintptr) { duplicate, err = unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 0) })
	return duplicate, cmp.Or(controlErr, err)
}
