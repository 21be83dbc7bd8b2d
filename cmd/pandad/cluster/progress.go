package cluster

import (
	"context"
	"fmt"
	"io"
	"time"
)

const pollInterval = 250 * time.Millisecond

// await polls until nothing is left to wait for, and prints what is left whenever that changes.
// It bears with failing polls for as long as patience, since brokers lag and leave meanwhile.
func await(ctx context.Context, out io.Writer, patience time.Duration, poll func(context.Context) (left string, err error)) error {
	shown, answered := "", time.Now()
	for ; ; time.Sleep(pollInterval) {
		limited, cancel := context.WithTimeout(ctx, patience)
		left, err := poll(limited)
		cancel()
		switch {
		case err != nil && time.Since(answered) >= patience:
			return fmt.Errorf("stopped waiting: %w; see 'pandad cluster status', or run the command again", err)
		case err != nil:
			continue
		case left == "":
			return nil
		case left != shown:
			fmt.Fprintln(out, left)
		}
		shown, answered = left, time.Now()
	}
}
