package harness

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net"
	"testing"
)

// The kernel gives outgoing connections and listeners on port 0 the ports from
// 32768 up, so it could take one of those while a broker is down.
const firstPort, portCount = 12000, 20000

// ReservePorts returns the first of n consecutive loopback ports that stay free for t until it ends.
func ReservePorts(t testing.TB, n int) int {
	t.Helper()
	var err error
	for range 100 {
		first := firstPort + rand.IntN(portCount-n)
		for i := range n {
			var claim io.Closer
			if claim, err = claimPort(first + i); err != nil {
				break
			}
			t.Cleanup(func() { _ = claim.Close() })
		}
		if err == nil {
			return first
		}
	}
	t.Fatalf("found no free ports: %v", err)
	return 0
}

// claimPort holds the UDP port of the same number, which tells tests in other processes to keep off.
func claimPort(port int) (io.Closer, error) {
	claim, err := net.ListenPacket("udp", loopback(port))
	if err != nil {
		return nil, err
	}
	probe, err := net.Listen("tcp", loopback(port))
	if err != nil {
		_ = claim.Close()
		return nil, err
	}
	_ = probe.Close()
	return claim, nil
}

func loopback(port int) string { return fmt.Sprint("127.0.0.1:", port) }
