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
	kafkaFD        int // listening, non-blocking, close-on-exec, and unknown to Go's poller
	peerFD         int // likewise, or -1
	kafkaPort      int
	advertisedPort int
	admin          net.Listener
}

func (l listeners) closeShardSockets() {
	_ = unix.Close(l.kafkaFD)
	_ = unix.Close(l.peerFD)
}

// listen binds all ports, or none.
func (r *resolved) listen() (listeners, error) {
	bound, err := r.listenForClients()
	if bound.peerFD = -1; err != nil || len(r.seeds) == 0 {
		return bound, err
	}
	peers, err := listenTCP(r.bindIP, r.peerPort, "--peer-port")
	if err == nil {
		defer peers.Close()
		bound.peerFD, err = duplicateFD(peers)
	}
	if err != nil {
		bound.closeShardSockets()
		bound.admin.Close()
	}
	return bound, err
}

func (r *resolved) listenForClients() (listeners, error) {
	kafka, err := listenTCP(r.bindIP, r.kafkaPort, "--kafka-port")
	if err != nil {
		return listeners{}, err
	}
	defer kafka.Close() // the duplicate keeps the socket open
	port := kafka.Addr().(*net.TCPAddr).Port

	admin, err := listenTCP(r.bindIP, r.adminPort, "--admin-port")
	if err != nil {
		return listeners{}, err
	}
	fd, err := duplicateFD(kafka)
	if err != nil {
		admin.Close()
		return listeners{}, fmt.Errorf("cannot hand the Kafka listener to the shards: %w; raise the limit on open files", err)
	}
	return listeners{kafkaFD: fd, kafkaPort: port, advertisedPort: cmp.Or(r.advertisedPort, port), admin: admin}, nil
}

func listenTCP(ip netip.Addr, port int, flag string) (*net.TCPListener, error) {
	network := "tcp"
	if ip.Is4() {
		network = "tcp4" // or else 0.0.0.0 would open every IPv6 address too
	}
	// Go listens with Multipath TCP by default, which supports fewer socket options.
	var config net.ListenConfig
	config.SetMultipathTCP(false)
	var listener net.Listener
	err := outwait(unix.EADDRINUSE, func() (err error) {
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
