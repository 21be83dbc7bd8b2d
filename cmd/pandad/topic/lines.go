package topic

import (
	"bufio"
	"io"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// scanLines splits input at LF or CRLF, failing on a line over longest bytes.
// A byte order mark is dropped and UTF-16 behind one becomes UTF-8; any other
// bytes pass unchanged.
func scanLines(input io.Reader, longest int) *bufio.Scanner {
	buffered := bufio.NewReader(input)
	input = buffered
	// The decoder holds back the first three bytes, which would delay a short
	// typed line, so it sees only input that may begin with a mark.
	if first, err := buffered.Peek(1); err == nil && first[0] >= 0xEF {
		input = transform.NewReader(buffered, unicode.BOMOverride(transform.Nop))
	}
	lines := bufio.NewScanner(input)
	lines.Buffer(make([]byte, 64<<10), longest+len("\r\n"))
	return lines
}
