package topic

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"
	"sync/atomic"

	"github.com/spf13/cobra"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kgo"

	"pandad/cmd/pandad/connection"
)

const (
	anyPartition = -1
	// Reading pauses while this much input awaits its acknowledgement.
	produceBufferBytes = 32 << 20
)

var codecs = map[string]func() kgo.CompressionCodec{
	"none":   kgo.NoCompression,
	"gzip":   kgo.GzipCompression,
	"snappy": kgo.SnappyCompression,
	"lz4":    kgo.Lz4Compression,
	"zstd":   kgo.ZstdCompression,
}

// producer is one run of "pandad topic produce".
type producer struct {
	*connection.Flags
	topic           string
	keySeparator    string
	partition       int32
	codec           kgo.CompressionCodec
	maxMessageBytes int32
	unanswered      sync.WaitGroup
	acknowledged    atomic.Int64
}

func produceCommand(c *connection.Flags) *cobra.Command {
	p := &producer{Flags: c, codec: kgo.NoCompression()}
	cmd := &cobra.Command{
		Use:   "produce TOPIC [FILE]",
		Short: "Write each line of a file or of standard input as a record",
		Long: `Write each line of a file or of standard input as a record, creating the topic if the broker allows that.
It succeeds only when the broker has acknowledged every line.`,
		Example: `  echo hello | pandad topic produce greetings
  pandad topic produce orders orders.jsonl --compression zstd
  echo 'ada:signed in' | pandad topic produce events --key-separator :`,
		Args: cobra.RangeArgs(1, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			p.topic = args[0]
			input := cmd.InOrStdin()
			if len(args) == 2 && args[1] != "-" {
				file, err := os.Open(args[1])
				if err != nil {
					return err
				}
				defer file.Close()
				input = file
			}
			if err := p.run(cmd.Context(), input); err != nil {
				return err
			}
			fmt.Fprintf(cmd.ErrOrStderr(), "records produced to %s: %d\n", p.topic, p.acknowledged.Load())
			return nil
		},
	}
	flags := cmd.Flags()
	flags.StringVarP(&p.keySeparator, "key-separator", "k", "", "take what precedes the first `TEXT` on each line as its key")
	flags.Int32VarP(&p.partition, "partition", "p", anyPartition, "write to partition `N`; -1 chooses by key, as Kafka's client does")
	flags.FuncP("compression", "z", "`CODEC`: none (default), gzip, snappy, lz4 or zstd", func(name string) error {
		codec, ok := codecs[name]
		if !ok {
			return errors.New("use none, gzip, snappy, lz4 or zstd")
		}
		p.codec = codec()
		return nil
	})
	flags.Int32Var(&p.maxMessageBytes, "max-message-bytes", 1<<20, "limit a batch, and so a line, to `N` bytes; the topic's max.message.bytes must allow it")
	return cmd
}

func (p *producer) run(ctx context.Context, input io.Reader) error {
	options := []kgo.Opt{
		kgo.DefaultProduceTopic(p.topic),
		kgo.AllowAutoTopicCreation(),
		kgo.ProducerBatchCompression(p.codec),
		kgo.ProducerBatchMaxBytes(p.maxMessageBytes),
		kgo.MaxBufferedBytes(max(produceBufferBytes, int(p.maxMessageBytes))),
		kgo.ProduceRequestTimeout(p.Timeout),
		kgo.RecordDeliveryTimeout(p.Timeout),
		// Otherwise a record in flight to a dead broker waits for ever. We never resend one.
		kgo.AllowIdempotentProduceCancellation(),
	}
	if p.partition != anyPartition {
		options = append(options, kgo.RecordPartitioner(kgo.ManualPartitioner()))
	}
	client, err := p.Open(ctx, options...)
	if err != nil {
		return err
	}
	defer client.Close()

	// Input is read on the side, so that a failure ends the command even while
	// it waits for a line.
	ctx, finish := context.WithCancelCause(ctx)
	go func() {
		inputErr := p.send(ctx, client, input, finish)
		flushErr := client.Flush(ctx)
		p.unanswered.Wait() // Flush overlooks records that the client refused outright
		finish(errors.Join(inputErr, flushErr))
	}()
	<-ctx.Done()
	if err := context.Cause(ctx); !errors.Is(err, context.Canceled) {
		return fmt.Errorf("%w (records acknowledged: %d)", err, p.acknowledged.Load())
	}
	return nil
}

// send returns what is wrong with the input, and gives fail what the broker refuses.
func (p *producer) send(ctx context.Context, client *kgo.Client, input io.Reader, fail func(error)) error {
	lines := scanLines(input, int(p.maxMessageBytes))
	number := 0
	for ctx.Err() == nil && lines.Scan() {
		number++
		// The copy is never nil: an empty line is an empty value, not a tombstone.
		record := &kgo.Record{Value: append([]byte{}, lines.Bytes()...), Partition: p.partition}
		if p.keySeparator != "" {
			var found bool
			if record.Key, record.Value, found = bytes.Cut(record.Value, []byte(p.keySeparator)); !found {
				return fmt.Errorf("line %d has no key separator %q", number, p.keySeparator)
			}
		}
		line := number
		p.unanswered.Add(1)
		client.Produce(ctx, record, func(_ *kgo.Record, err error) {
			defer p.unanswered.Done()
			if err != nil {
				fail(p.explain(line, err))
				return
			}
			p.acknowledged.Add(1)
		})
	}
	if err := lines.Err(); err != nil {
		return p.explain(number+1, err)
	}
	return nil
}

func (p *producer) explain(line int, err error) error {
	switch {
	case errors.Is(err, bufio.ErrTooLong), errors.Is(err, kerr.MessageTooLarge), errors.Is(err, kgo.ErrMaxBuffered):
		return fmt.Errorf("line %d or its batch is too large; --max-message-bytes (%d) must be above the longest line and within the topic's max.message.bytes", line, p.maxMessageBytes)
	case errors.Is(err, kerr.UnknownTopicOrPartition):
		return missingTopic(p.topic)
	case errors.Is(err, kerr.InvalidRecord):
		return fmt.Errorf("line %d or another of its batch was refused as INVALID_RECORD; a compacted topic needs a key on every line, and one with validation needs lines that fit its schema", line)
	case errors.Is(err, kgo.ErrRecordTimeout):
		return fmt.Errorf("line %d was not acknowledged within %s and may or may not be stored: %w", line, p.Timeout, err)
	}
	return fmt.Errorf("line %d: %w", line, err)
}

func missingTopic(name string) error {
	return fmt.Errorf("topic %q does not exist; create it with 'pandad topic create'", name)
}
