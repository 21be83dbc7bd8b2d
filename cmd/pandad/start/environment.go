package start

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
)

const (
	variablePrefix = "PANDAD_"
	// superuserVariable has no flag, since any user can read a command line.
	superuserVariable = "PANDAD_SUPERUSER"
)

// foreignVariable matches NAME=VALUE for what shares the prefix but is not
// meant for the broker: the client commands' address and login, and what Kubernetes
// injects for a service named pandad or pandad-something.
var foreignVariable = regexp.MustCompile(`^PANDAD_(BROKERS=|LOGIN=|(\w+_)?(SERVICE_\w+=|PORT_\d+_\w+=|PORT=(tcp|udp|sctp)://))`)

func (o *options) loadEnvironment(environ []string) error {
	keys := o.keys()
	separators := strings.NewReplacer("-", "_", ".", "_")
	variables := make([]string, len(keys))
	for i, key := range keys {
		variables[i] = variablePrefix + strings.ToUpper(separators.Replace(key))
	}
	for _, entry := range environ {
		name, value, _ := strings.Cut(entry, "=")
		if !strings.HasPrefix(name, variablePrefix) || value == "" || foreignVariable.MatchString(entry) {
			continue
		}
		if name == superuserVariable {
			o.config.Superuser = value
			continue
		}
		i := slices.Index(variables, name)
		if i < 0 {
			return unknown("variable", name, slices.Concat(variables, []string{superuserVariable}))
		}
		if err := o.offer(keys[i], value); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	return nil
}
