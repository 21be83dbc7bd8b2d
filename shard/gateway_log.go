package shard

import (
	"io"
	"slices"
	"sync/atomic"

	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// logRingLines is how many lines a shard may be ahead of the log's reader. Further lines are dropped and counted.
const logRingLines = 1024

// NewLogger returns a logger in the broker's format that writes each line to out.
func NewLogger(out io.Writer) *zap.Logger {
	format := zap.NewProductionEncoderConfig()
	format.EncodeTime = zapcore.ISO8601TimeEncoder
	format.EncodeDuration = zapcore.StringDurationEncoder
	return zap.New(zapcore.NewCore(zapcore.NewConsoleEncoder(format), zapcore.AddSync(out), zapcore.InfoLevel))
}

// logSink writes the shards' lines, so that a slow terminal or pipe never stalls a shard.
type logSink struct {
	out   io.Writer
	bell  *doorbell
	rings []*logRing
}

type logRing struct {
	shard   int
	name    string
	out     io.Writer
	lines   *spsc[[]byte]
	bell    *doorbell
	dropped atomic.Int64
}

func (s *logSink) attach(shard int, name string, out io.Writer) *logRing {
	ring := &logRing{shard: shard, name: name, out: out, lines: newSPSC[[]byte](logRingLines), bell: s.bell}
	s.rings = append(s.rings, ring)
	return ring
}

// Write runs on the shard.
func (r *logRing) Write(line []byte) (int, error) {
	if r.lines.hasRoom() {
		r.lines.push(slices.Clone(line))
		r.lines.publish()
	} else {
		r.dropped.Add(1)
	}
	r.bell.Wake()
	return len(line), nil
}

func (s *logSink) write() {
	for _, ring := range s.rings {
		ring.lines.drain(func(line []byte) { _, _ = ring.out.Write(line) }) // there is nowhere to report a broken log
		if dropped := ring.dropped.Swap(0); dropped > 0 {
			NewLogger(s.out).Warn("dropped "+ring.name+" lines", zap.Int("shard", ring.shard), zap.Int64("lines", dropped))
		}
	}
}
