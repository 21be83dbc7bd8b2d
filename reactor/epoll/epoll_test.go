package epoll

import (
	"testing"

	"pandad/reactor"
	"pandad/reactor/backendtest"
)

func open(root string) (reactor.Backend, error) { return New(root) }

func TestConformance(t *testing.T) { backendtest.Run(t, open) }

func BenchmarkBackend(b *testing.B) { backendtest.Benchmark(b, open) }
