package start

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"
)

const (
	plaintext = "PLAINTEXT"
	ssl       = "SSL"
)

var protocols = []string{plaintext, ssl, "SASL_PLAINTEXT", "SASL_SSL"}

// listener is one of a server.properties.
type listener struct {
	name, protocol string
	host, port     string
	advertised     *listener
}

func (l listener) hasTLS() bool  { return strings.HasSuffix(l.protocol, ssl) }
func (l listener) hasSASL() bool { return strings.HasPrefix(l.protocol, "SASL") }

// kafkaListeners are all of a file's.
type kafkaListeners struct {
	clients []listener
	// guarded is set if any has TLS or SASL, the controllers' included.
	guarded bool
}

func (k kafkaListeners) with(feature func(listener) bool) []listener {
	return slices.DeleteFunc(slices.Clone(k.clients), func(l listener) bool { return !feature(l) })
}

func parseListeners(key, list string) (listeners []listener, err error) {
	for _, item := range items(list) {
		name, address, _ := strings.Cut(item, "://")
		host, port, err := net.SplitHostPort(address)
		if err != nil || strings.ContainsAny(name+address, "/=") {
			return nil, fmt.Errorf("%s has %q; write NAME://HOST:PORT", key, item)
		}
		listeners = append(listeners, listener{name: strings.ToUpper(name), host: host, port: port})
	}
	return listeners, nil
}

func takeListeners(file kafkaFile) (k kafkaListeners, err error) {
	mapped := map[string]string{}
	for item := range strings.SplitSeq(strings.ToUpper(file.take("listener.security.protocol.map")), ",") {
		name, protocol, _ := strings.Cut(item, ":")
		mapped[strings.TrimSpace(name)] = strings.TrimSpace(protocol)
	}
	controllers := items(strings.ToUpper(file.take("controller.listener.names")))
	for _, name := range controllers {
		k.guarded = k.guarded || slices.Contains(protocols[1:], cmp.Or(mapped[name], name))
	}
	listeners, err := parseListeners("listeners", cmp.Or(file.take("listeners"), "PLAINTEXT://:9092"))
	advertised, advertisedErr := parseListeners("advertised.listeners", file.take("advertised.listeners"))
	if err := cmp.Or(err, advertisedErr); err != nil {
		return k, err
	}
	for _, l := range listeners {
		if slices.Contains(controllers, l.name) {
			continue
		}
		if l.protocol = cmp.Or(mapped[l.name], l.name); !slices.Contains(protocols, l.protocol) {
			return k, fmt.Errorf("listeners: %q has no known protocol; give it one of %s in listener.security.protocol.map", l.name, protocols)
		}
		if i := slices.IndexFunc(advertised, func(a listener) bool { return a.name == l.name && a.host != "" }); i >= 0 {
			l.advertised = &advertised[i]
		}
		k.clients, k.guarded = append(k.clients, l), k.guarded || l.protocol != plaintext
	}
	if len(k.clients) == 0 {
		return k, errors.New("listeners has none for clients; use a broker's file, not a controller's")
	}
	return k, nil
}

func isLocal(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// offerListeners makes the first the Kafka port, and the others further listeners.
func (o *options) offerListeners(k kafkaListeners, security kafkaSecurity) error {
	first := k.clients[0]
	// A file that says nothing of security leaves the protocol to flags such as --secrets.
	if k.guarded || security.keyStore != "" || security.oauthKeys != "" {
		if err := o.offer("security", first.protocol); err != nil {
			return err
		}
	}
	if err := o.offer("kafka-port", first.port); err != nil {
		return err
	}
	host, advertised := o.place(first, fmt.Sprint(o.config.KafkaPort))
	if err := o.offerGiven("host", host, "advertised-address", advertised); err != nil {
		return err
	}
	var further []string
	for _, l := range k.clients[1:] {
		host, advertised := o.place(l, l.port)
		further = append(further, strings.TrimSuffix(fmt.Sprintf("%s=%s://%s/%s", l.name, l.protocol, net.JoinHostPort(host, l.port), advertised), "/"))
	}
	return o.offerGiven("listener", strings.Join(further, ","))
}

// place keeps a listener on loopback unless it has a login or --insecure allows more. It is served on port.
func (o *options) place(l listener, port string) (host, advertised string) {
	public := o.config.Insecure || l.hasSASL() || l.protocol == ssl && o.config.ClientCA != ""
	if host = cmp.Or(l.host, "0.0.0.0"); !public && !isLocal(host) {
		o.notef("serving on loopback only; --insecure serves %q, without authentication", l.host+":"+l.port)
		host = "127.0.0.1"
	}
	switch a := l.advertised; {
	case a == nil:
	case port == l.port && (public || isLocal(a.host)):
		advertised = net.JoinHostPort(a.host, a.port)
	default:
		o.notef("not advertising %q, where clients would not find this broker", a.host+":"+a.port)
	}
	return host, advertised
}
