package topic

import (
	"io"
	"math"
	"slices"
	"strings"
	"testing"
)

func TestScanLines(t *testing.T) {
	for input, want := range map[string][]string{
		"":                                  nil,
		"a\n\nb":                            {"a", "", "b"},
		"\xef\xbb\xbfa\r\nb\r\n":            {"a", "b"},
		"\xff\xfea\x00\r\x00\n\x00\xe9\x00": {"a", "é"},
		"\xf0\xff\x00 \n":                   {"\xf0\xff\x00 "},
	} {
		var got []string
		lines := scanLines(strings.NewReader(input), 100)
		for lines.Scan() {
			got = append(got, lines.Text())
		}
		if lines.Err() != nil || !slices.Equal(got, want) {
			t.Errorf("%q: got %q, %v; want %q", input, got, lines.Err(), want)
		}
	}
}

func TestScanLinesDeliversAShortLineAtOnce(t *testing.T) {
	typed, keyboard := io.Pipe()
	defer keyboard.Close()
	go io.WriteString(keyboard, "a\n") //nolint:errcheck // a failure shows below
	if lines := scanLines(typed, 100); !lines.Scan() || lines.Text() != "a" {
		t.Errorf("got %q, %v", lines.Text(), lines.Err())
	}
}

func TestPosition(t *testing.T) {
	for text, want := range map[string]int64{
		"start": 10, "end": 20, "0": 10, "15": 15, "25": 25, "-0": 20, "-3": 17, "-9223372036854775808": 10,
		"9223372036854775807": math.MaxInt64,
	} {
		var p position
		if err := p.parse(text); err != nil || p.in(10, 20) != want {
			t.Errorf("%s: got %d, %v; want %d", text, p.in(10, 20), err, want)
		}
	}
}
