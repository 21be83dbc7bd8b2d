package linux

import (
	"net/netip"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

// AcceptFlags are the flags of an accepted socket.
const AcceptFlags = unix.SOCK_CLOEXEC | unix.SOCK_NONBLOCK

// maxUnread bounds what CloseSocket drops. It is above the kernel's usual limit for a receive buffer.
const maxUnread = 64 << 20

// PrepareAccepted sets the options that reactor.Accept promises.
func PrepareAccepted(fd int) {
	// On a connection that is already lost, the first Recv gives the better report.
	_ = unix.SetsockoptInt(fd, unix.IPPROTO_TCP, unix.TCP_NODELAY, 1)
}

// ShutdownSocket ends both directions of a socket or listener, so that its pending operations complete.
func (*Host) ShutdownSocket(fd reactor.FD) {
	_ = unix.Shutdown(int(fd), unix.SHUT_RDWR) // it fails on a connection that has already ended
}

// CloseSocket frees a socket on which nothing is pending.
func (*Host) CloseSocket(fd reactor.FD) {
	// Closing with unread input resets the connection and drops unsent output. MSG_TRUNC discards without copying.
	_, _, _ = unix.RawSyscall6(unix.SYS_RECVFROM, uintptr(fd), 0, maxUnread, unix.MSG_TRUNC|unix.MSG_DONTWAIT, 0, 0)
	_ = unix.Close(int(fd))
}

// PeerAddress returns that of a socket's other end, or the zero address if it has gone.
func (*Host) PeerAddress(fd reactor.FD) netip.Addr {
	switch peer, _ := unix.Getpeername(int(fd)); peer := peer.(type) {
	case *unix.SockaddrInet4:
		return netip.AddrFrom4(peer.Addr)
	case *unix.SockaddrInet6:
		return netip.AddrFrom16(peer.Addr).Unmap()
	}
	return netip.Addr{}
}
