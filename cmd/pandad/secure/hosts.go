package secure

import (
	"errors"
	"fmt"
	"net"
	"regexp"
	"strings"
)

// hostName cannot match a path that leaves a directory.
var hostName = regexp.MustCompile(`^\w[\w-]{0,62}(\.\w[\w-]{0,62})*$`)

const maxHostName = 253

// parseBrokers returns the names of each broker. The first is also that of its directory.
func parseBrokers(args []string) (brokers [][]string, err error) {
	if len(args) == 0 {
		return nil, errors.New("name each broker's host, as in 'pandad secure 10.0.0.1 10.0.0.2 10.0.0.3'")
	}
	seen := map[string]bool{}
	for _, arg := range args {
		names := strings.Split(arg, ",")
		for i, name := range names {
			if err := checkName(name, i > 0); err != nil {
				return nil, err
			}
		}
		switch dir := strings.ToLower(names[0]); {
		case dir == authorityDir || dir == clientDir:
			return nil, fmt.Errorf("the directory %q is taken; put another name of that broker first, as in 10.0.0.1,%[1]s", names[0])
		case seen[dir]:
			return nil, fmt.Errorf("%q is named twice; name each broker once", names[0])
		default:
			seen[dir] = true
		}
		brokers = append(brokers, names)
	}
	return brokers, nil
}

func checkName(name string, mayBeWildcard bool) error {
	ip, domain := net.ParseIP(name), name
	if mayBeWildcard {
		domain = strings.TrimPrefix(name, "*.")
	}
	switch {
	case ip.IsUnspecified():
		return fmt.Errorf("%q is no broker's address; use the one that clients and peers connect to", name)
	case ip == nil && (len(name) > maxHostName || !hostName.MatchString(domain)):
		return fmt.Errorf("%q is not a host name or an IP address; write one such as kafka.internal, without a port", name)
	}
	return nil
}
