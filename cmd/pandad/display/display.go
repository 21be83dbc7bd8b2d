// Package display prints what others have named, without letting it steer the terminal.
package display

import (
	"encoding/json"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"
)

// Printable escapes all but printable ASCII, so that text can neither steer the terminal nor upset the columns.
func Printable(text string) string {
	quoted := strconv.QuoteToASCII(text)
	return strings.ReplaceAll(quoted[1:len(quoted)-1], `\"`, `"`)
}

// The JSON format lets these characters through, and a terminal may obey them.
var upperControls = regexp.MustCompile(`[\x{7f}-\x{9f}]`)

// JSON writes value, indented.
func JSON(out io.Writer, value any) error {
	encoded, err := json.MarshalIndent(value, "", "  ")
	if err != nil {
		return err
	}
	_, err = fmt.Fprintln(out, upperControls.ReplaceAllStringFunc(string(encoded), func(control string) string {
		return fmt.Sprintf(`\u%04x`, []rune(control)[0])
	}))
	return err
}

// ShellWord quotes a word if a shell would not take it as it is.
func ShellWord(word string) string {
	if !strings.ContainsAny(word, " \t\n\"'\\$`&|;<>()[]{}*?!#") {
		return word
	}
	return "'" + strings.ReplaceAll(word, "'", `'\''`) + "'"
}
