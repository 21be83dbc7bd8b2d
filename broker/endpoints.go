package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"pandad/cluster"
)

// protocol is one of Kafka's security protocols.
type protocol string

var protocols = []protocol{"PLAINTEXT", "SSL", "SASL_PLAINTEXT", "SASL_SSL"}

func (p protocol) tls() bool  { return strings.HasSuffix(string(p), "SSL") }
func (p protocol) sasl() bool { return strings.HasPrefix(string(p), "SASL") }

// endpoint is a listener for Kafka clients.
type endpoint struct {
	// name is empty for the first.
	name           string
	protocol       protocol
	bindIP         netip.Addr
	kafkaPort      int
	advertisedHost string
	advertisedPort int // 0 stands for the real port
}

// setListeners runs after setSecurity.
func (r *resolved) setListeners(c Config) (err error) {
	r.host, r.kafkaPort, r.adminPort, r.insecure = c.host(), c.KafkaPort, c.AdminPort, c.Insecure
	if err := cmp.Or(checkPort("--kafka-port", c.KafkaPort), checkPort("--admin-port", c.AdminPort)); err != nil {
		return err
	}
	if c.KafkaPort != 0 && c.KafkaPort == c.AdminPort {
		return fmt.Errorf("--kafka-port and --admin-port are both %d; give each its own port", c.KafkaPort)
	}
	if r.bindIP, err = lookupIP(r.host); err != nil {
		return err
	}
	if r.protocol = protocol(strings.ToUpper(c.Protocol)); r.protocol == "" {
		if r.protocol = "PLAINTEXT"; r.hasTLS() {
			r.protocol = "SSL"
		}
		if r.hasSASL() {
			r.protocol = "SASL_" + r.protocol
		}
		if r.protocol == "SASL_PLAINTEXT" && r.exposed(&r.endpoint) {
			return fmt.Errorf("--host %s would send records unencrypted; pass --secrets from 'pandad secure', or --security SASL_PLAINTEXT on a network that you trust", c.Host)
		}
	}
	if err := r.checkProtocol(&r.endpoint, "--host "+r.host); err != nil {
		return err
	}
	if err := r.advertise(r.host, c.AdvertisedAddr); err != nil {
		return fmt.Errorf("--advertised-address %w", err)
	}
	return r.setFurther(c.Listeners)
}

// exposed reports whether other machines can reach e, though the operator has not called the network safe.
func (r *resolved) exposed(e *endpoint) bool { return !e.bindIP.IsLoopback() && !r.insecure }

func (r *resolved) checkProtocol(e *endpoint, given string) error {
	switch p := e.protocol; {
	case !slices.Contains(protocols, p):
		return fmt.Errorf("%q is not a security protocol; use PLAINTEXT, SSL, SASL_PLAINTEXT or SASL_SSL", p)
	case p.tls() && !r.hasTLS():
		return fmt.Errorf("%s needs --tls-cert and --tls-key, or --secrets with a directory from 'pandad secure'", p)
	case p.sasl() && !r.hasSASL():
		return fmt.Errorf("%s needs a first user: pass --superuser-file with NAME:PASSWORD in it, or set PANDAD_SUPERUSER", p)
	case p.sasl() || p.tls() && r.security.ClientCA != "" || !r.exposed(e):
		return nil
	case r.settings.LoginOn:
		return fmt.Errorf("%s would let in anyone who can reach it, as User:ANONYMOUS; use SASL_SSL, or pass --insecure on a network that you trust", given)
	}
	return fmt.Errorf("%s would let anyone who can reach it read and delete topics without authentication; "+
		"use 127.0.0.1, or --secrets from 'pandad secure', or pass --insecure on a network that you trust", given)
}

var listenerSyntax = regexp.MustCompile(`^([\w-]{1,64})=(\w+)://([^/]*):(\d{1,5})(?:/(.+))?$`)

func (r *resolved) setFurther(listeners []string) error {
	if len(listeners) > cluster.MaxListeners {
		return fmt.Errorf("there are %d of --listener; use at most %d", len(listeners), cluster.MaxListeners)
	}
	for _, text := range listeners {
		e, err := r.parseListener(text)
		if err != nil {
			return fmt.Errorf("--listener %q: %w", text, err)
		}
		r.further = append(r.further, e)
	}
	slices.SortFunc(r.further, func(a, b endpoint) int { return cmp.Compare(a.name, b.name) })
	return nil
}

func (r *resolved) parseListener(text string) (e endpoint, err error) {
	parts := listenerSyntax.FindStringSubmatch(text)
	if parts == nil {
		return e, errors.New("write NAME=PROTOCOL://HOST:PORT, and after it any /HOST:PORT to advertise")
	}
	host := unbracket(cmp.Or(parts[3], r.host))
	e.name, e.protocol = strings.ToUpper(parts[1]), protocol(strings.ToUpper(parts[2]))
	e.kafkaPort, _ = strconv.Atoi(parts[4]) // it is digits
	if slices.ContainsFunc(r.further, func(other endpoint) bool { return other.name == e.name }) {
		return e, errors.New("another has this name")
	}
	if e.bindIP, err = lookupIP(host); err != nil {
		return e, fmt.Errorf("%q is not an IP address or a name of this machine", host)
	}
	return e, cmp.Or(checkPort("the port", e.kafkaPort), r.checkProtocol(&e, "it"), e.advertise(host, parts[5]))
}

// advertise takes the address that was given, or else the host that e binds.
func (e *endpoint) advertise(host, address string) (err error) {
	switch e.advertisedHost = host; {
	case address != "":
		if e.advertisedHost, e.advertisedPort, err = parseAdvertised(address); err != nil {
			return fmt.Errorf("%q %w; give the HOST or HOST:PORT at which clients reach this broker", address, err)
		}
	case e.bindIP.IsUnspecified():
		if e.advertisedHost, err = os.Hostname(); err != nil {
			return fmt.Errorf("is needed, as there is no host name to advertise: %w", err)
		}
	}
	return nil
}

func checkPort(flag string, port int) error {
	if port < 0 || port > math.MaxUint16 {
		return fmt.Errorf("%s %d is out of range; use 1 to 65535, or 0 for a free port", flag, port)
	}
	return nil
}

func (c Config) host() string { return unbracket(cmp.Or(c.Host, "127.0.0.1")) }

func unbracket(name string) string {
	if strings.HasPrefix(name, "[") && strings.HasSuffix(name, "]") {
		return name[1 : len(name)-1]
	}
	return name
}

// hostName requires a letter because resolvers read "0" and "0.0" as addresses.
var hostName = regexp.MustCompile(`^[\w.-]*[A-Za-z][\w.-]*$`)

// lookupIP prefers a name's IPv4 address, as Java and most clients do.
func lookupIP(name string) (netip.Addr, error) {
	if ip, err := netip.ParseAddr(name); err == nil {
		return ip.Unmap(), nil
	}
	if !hostName.MatchString(name) {
		return netip.Addr{}, fmt.Errorf("--host %q is not an IP address or a host name; a port goes in --kafka-port", name)
	}
	ips, err := net.DefaultResolver.LookupNetIP(context.Background(), "ip", name)
	if err != nil {
		return netip.Addr{}, fmt.Errorf("--host: %w; use one of this machine's IP addresses", err)
	}
	firstIPv4 := slices.IndexFunc(ips, func(ip netip.Addr) bool { return ip.Unmap().Is4() })
	return ips[max(firstIPv4, 0)].Unmap(), nil
}

func parseAdvertised(address string) (name string, port int, err error) {
	name, portText, err := net.SplitHostPort(address)
	if err != nil {
		name = unbracket(address)
	} else if port, err = strconv.Atoi(portText); err != nil || port < 1 || port > math.MaxUint16 {
		return "", 0, errors.New("has no port between 1 and 65535")
	}
	ip, err := netip.ParseAddr(name)
	switch {
	case err == nil && ip.WithZone("").Unmap().IsUnspecified():
		return "", 0, errors.New("is a wildcard")
	case err != nil && (len(name) > 253 || !hostName.MatchString(name)):
		return "", 0, errors.New("names no host")
	}
	return name, port, nil
}

// DefaultPeerPort is where brokers of a cluster reach each other.
const DefaultPeerPort = 33145

// setPeers runs after setListeners.
func (r *resolved) setPeers(c Config) error {
	const maxRack = 255
	if r.rack = strings.TrimSpace(c.Rack); len(r.rack) > maxRack {
		return fmt.Errorf("--rack has %d bytes; use at most %d", len(r.rack), maxRack)
	}
	if r.peerPort = cmp.Or(c.PeerPort, DefaultPeerPort); len(c.Seeds) == 0 {
		return nil
	}
	if r.peerPort < 1 || r.peerPort > math.MaxUint16 || r.peerPort == c.KafkaPort || r.peerPort == c.AdminPort {
		return fmt.Errorf("--peer-port %d is out of range or in other use; give it its own port from 1 to 65535", r.peerPort)
	}
	if !r.hasTLS() && !c.Insecure && (r.settings.LoginOn || !r.bindIP.IsLoopback()) {
		return errors.New("without TLS, anyone who reaches the peer port can act as a broker; pass --secrets from 'pandad secure', or --insecure on a network that you trust")
	}
	for _, seed := range c.Seeds {
		name, port, err := parseAdvertised(strings.TrimSpace(seed))
		if err != nil {
			return fmt.Errorf("the seed %q %w; give --seeds the HOST or HOST:PORT of each broker's peer port", seed, err)
		}
		if ip, err := netip.ParseAddr(name); err == nil && !ip.IsLoopback() && r.bindIP.IsLoopback() {
			return fmt.Errorf("the seed %q could not reach a broker on loopback; pass --host with this machine's address", seed)
		}
		r.seeds = append(r.seeds, net.JoinHostPort(strings.ToLower(name), strconv.Itoa(cmp.Or(port, DefaultPeerPort))))
	}
	name := c.host()
	if r.bindIP.IsUnspecified() {
		name = r.advertisedHost
	}
	r.peerAddress = net.JoinHostPort(name, strconv.Itoa(r.peerPort))
	return nil
}
