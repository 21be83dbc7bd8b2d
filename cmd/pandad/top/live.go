package top

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"golang.org/x/term"

	"pandad/cmd/pandad/display"
	"pandad/net/admin/client"
	"pandad/net/admin/status"
)

const (
	// The alternate screen, without a cursor or line wrapping.
	enterScreen = "\x1b[?1049h\x1b[?25l\x1b[?7l"
	leaveScreen = "\x1b[?7h\x1b[?25h\x1b[?1049l"
	home        = "\x1b[H"
	clearLine   = "\x1b[K"
	clearBelow  = "\x1b[J"
	inverse     = "\x1b[7m"
	plain       = "\x1b[m"
	// A raw terminal delivers Ctrl-C and Ctrl-D as bytes.
	quitKeys = "qQ\x03\x04"
)

// frame is what the screen shows: a report, or why there is none.
type frame struct {
	report Report
	err    error
}

func live(ctx context.Context, admin *client.Client, interval time.Duration) error {
	first, err := admin.Status(ctx)
	if err != nil {
		return err
	}
	ctx, quit := signal.NotifyContext(ctx, syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT)
	defer quit()
	if saved, err := term.MakeRaw(int(os.Stdin.Fd())); err == nil {
		defer func() { _ = term.Restore(int(os.Stdin.Fd()), saved) }()
		go awaitQuitKey(quit)
	}
	fmt.Print(enterScreen)
	defer fmt.Print(leaveScreen)

	resized := make(chan os.Signal, 1)
	signal.Notify(resized, syscall.SIGWINCH)
	frames := make(chan frame)
	go follow(ctx, admin, first, interval, frames)
	// Until an interval has passed, the screen shows the averages since the broker's start.
	for shown := (frame{report: compare(status.Broker{}, first)}); ; {
		draw(shown, admin.Addr)
		select {
		case shown = <-frames:
		case <-resized:
		case <-ctx.Done():
			return nil
		}
	}
}

func awaitQuitKey(quit func()) {
	defer quit()
	for keys := make([]byte, 64); ; {
		if n, err := os.Stdin.Read(keys); err != nil || bytes.ContainsAny(keys[:n], quitKeys) {
			return
		}
	}
}

// follow sends a frame for each interval. It outlasts a restart of the broker.
func follow(ctx context.Context, admin *client.Client, before status.Broker, interval time.Duration, frames chan<- frame) {
	for range time.Tick(interval) {
		after, err := admin.Status(ctx)
		next := frame{compare(before, after), err}
		if err == nil {
			before = after
		}
		select {
		case frames <- next:
		case <-ctx.Done():
			return
		}
	}
}

func draw(shown frame, addr string) {
	width, height := terminalSize()
	lines := render(shown.report, addr, screen{width: width, height: height, styled: true})
	if shown.err != nil {
		lines = []string{clip("trying again, q quits: "+display.Printable(shown.err.Error()), width)}
	}
	// Each line is cleared before it is written: clearing after a full line would erase its last character.
	fmt.Print(home + clearLine + strings.Join(lines, "\r\n"+clearLine))
	if len(lines) < height {
		fmt.Print("\r\n" + clearBelow)
	}
}
