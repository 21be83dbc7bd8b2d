// Package keyvalue owns the flag type behind every --set KEY=VALUE.
package keyvalue

import (
	"errors"
	"strings"
)

// Flag collects repeated KEY=VALUE arguments; the last one for a key wins.
// Unlike pflag's own map flag, it leaves commas and quotes in a value alone.
type Flag map[string]string

// Set adds one argument.
func (f Flag) Set(argument string) error {
	key, value, found := strings.Cut(argument, "=")
	if key = strings.TrimSpace(key); !found || key == "" {
		return errors.New("write it as KEY=VALUE")
	}
	f[key] = value
	return nil
}

// String is the default that the help shows: none.
func (Flag) String() string { return "" }

// Type is the argument's name in the help.
func (Flag) Type() string { return "KEY=VALUE" }
