package speed

import (
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/tests/harness"
)

// disturbWriters runs a benchmark beside a steady load on 12 partitions, with each of two settings of the client.
func disturbWriters(b *testing.B, disturb func(*testing.B, replicated, *writers)) {
	for _, client := range []struct {
		name     string
		settings []kgo.Opt
	}{{"retry-100ms", promptClient}, {"client-defaults", nil}} {
		b.Run(client.name, func(b *testing.B) {
			topic := startCluster(b).create(12, "segment.bytes=16777216", "retention.bytes=33554432")
			load := topic.write(steadyRound, client.settings)
			disturb(b, topic, load)
			seen := load.stop()
			topic.expectRecords(seen)
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(seen.errors), "errors")
		})
	}
}

// BenchmarkClusterKill reports how long writes wait after kill -9 of a broker that leads a third of the partitions,
// and of one that is the controller besides. Each is the worst of all ops. The target is 1.5 s.
func BenchmarkClusterKill(b *testing.B) {
	disturbWriters(b, func(b *testing.B, topic replicated, load *writers) {
		kill := func(victim *harness.Broker) time.Duration {
			load.takePause()
			victim.Kill()
			defer topic.bringBack(victim)
			return load.takePause()
		}
		var leader, controller time.Duration
		for b.Loop() {
			leader = max(leader, kill(topic.other(topic.controller())))
			controller = max(controller, kill(topic.controller()))
		}
		b.ReportMetric(float64(leader.Milliseconds()), "resume-ms")
		b.ReportMetric(float64(controller.Milliseconds()), "controller-resume-ms")
	})
}

// BenchmarkClusterRollingRestart restarts each broker in turn by SIGTERM, and gives it its partitions back.
// The targets are no error, and no pause over 250 ms.
func BenchmarkClusterRollingRestart(b *testing.B) {
	disturbWriters(b, func(b *testing.B, topic replicated, load *writers) {
		time.Sleep(time.Second)
		b.ReportMetric(float64(load.takePause().Milliseconds()), "quiet-pause-ms")
		for b.Loop() {
			for _, broker := range topic.Brokers {
				broker.Stop()
				topic.bringBack(broker)
			}
		}
		b.ReportMetric(float64(load.takePause().Milliseconds()), "pause-ms")
	})
}
