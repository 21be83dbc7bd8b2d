package backendtest

import (
	"testing"

	"golang.org/x/sys/unix"

	"pandad/reactor"
)

// Benchmark measures the back ends that factory makes, with a loop that sleeps and with one that polls.
func Benchmark(b *testing.B, factory Factory) {
	for _, loop := range []struct {
		name string
		idle func(*harness)
	}{
		{"sleeping", func(h *harness) { h.poll(reactor.Forever) }},
		{"polling", func(h *harness) {
			if h.poll(0); len(h.done) == 0 {
				h.backend.Yield()
			}
		}},
	} {
		measure := func(name string, prepare func(*harness) []*reactor.Op) {
			b.Run(name+"/"+loop.name, func(b *testing.B) {
				h := newHarness(b, factory, b.TempDir())
				ops := prepare(h)
				b.ReportAllocs()
				for b.Loop() {
					for _, op := range ops {
						h.submit(op)
					}
					for len(h.pending) > 0 {
						loop.idle(h)
					}
					for _, op := range ops {
						h.check(op.Err)
					}
				}
			})
		}
		measure("DurableWrite", prepareDurableWrite)
		measure("RoundTrip", prepareRoundTrip)
	}
}

// prepareDurableWrite returns a 4 KiB write over a block that is already written, as the journal's are.
func prepareDurableWrite(h *harness) []*reactor.Op {
	return []*reactor.Op{h.run(&reactor.Op{Kind: reactor.WriteSync, FD: h.create("file"), Vec: [][]byte{h.noise(block)}})}
}

// prepareRoundTrip returns an exchange of 200 bytes over loopback with a peer that echoes from blocking calls.
func prepareRoundTrip(h *harness) []*reactor.Op {
	server, client := h.connect()
	h.closeLater(server)
	go func() {
		defer func() { _ = unix.Close(int(client)) }()
		message := make([]byte, block)
		for {
			n, err := unix.Read(int(client), message)
			if err != nil || n == 0 {
				return
			}
			_, _ = unix.Write(int(client), message[:n])
		}
	}()
	return []*reactor.Op{sendOp(server, h.noise(200)), h.recvOp(server, block)}
}
