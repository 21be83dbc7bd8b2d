package start

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"regexp"
	"slices"
	"strings"

	"github.com/magiconair/properties"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"pandad/cluster/settings"
)

// kafkaFile is the keys of a server.properties that have not been taken yet.
type kafkaFile map[string]string

func (k kafkaFile) take(key string) string {
	defer delete(k, key)
	return k[key]
}

func items(list string) []string {
	return strings.FieldsFunc(list, func(r rune) bool { return r == ',' || r <= ' ' })
}

// securityKey matches what restricts who may do what. To ignore it would open the broker to everybody.
var securityKey = regexp.MustCompile(`^((listener\.name\.[^.]+\.([^.]+\.)?)?(ssl|sasl)\..*|delegation\.token\..*|authorizer\.class\.name|` +
	`super\.users|allow\.everyone\.if\.no\.acl\.found|principal\.builder\.class|security\.providers|.*\.policy\.class\.name)$`)

// shutsOut matches a limit of no connections, for all addresses or for one.
var shutsOut = regexp.MustCompile(`(^|:)\s*0+\s*(,|$)`)

func (o *options) loadProperties(text []byte) error {
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), text)
	if err != nil {
		return err
	}
	text = bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n")) // the library does not continue a line over CRLF
	parsed, err := (&properties.Loader{Encoding: properties.UTF8, DisableExpansion: true}).LoadBytes(text)
	if err != nil {
		return err
	}
	file := kafkaFile{}
	for key, value := range parsed.Map() {
		// An empty value counts as unset, but an empty policy keeps every record.
		if value = strings.TrimSpace(value); value != "" || key == "log.cleanup.policy" {
			file[key] = value
		}
	}
	for _, key := range slices.Sorted(maps.Keys(file)) {
		if securityKey.MatchString(strings.ToLower(key)) || strings.HasPrefix(key, "max.connections.per.ip") && shutsOut.MatchString(file[key]) {
			return fmt.Errorf("%q cannot be honoured, as pandad has no TLS, login or permissions; remove it to serve without", key)
		}
	}
	if node, old := file["node.id"], file["broker.id"]; node != "" && old != "" && node != old {
		return fmt.Errorf("node.id is %q, but broker.id is %q; remove one", node, old)
	}
	if id := cmp.Or(file["node.id"], file.take("broker.id")); id != "" {
		file["node.id"] = id
	}
	if err := cmp.Or(o.takeListener(file), o.takeDataDir(file)); err != nil {
		return err
	}
	if rack := file.take("broker.rack"); rack != "" {
		if err := o.offer("rack", rack); err != nil {
			return err
		}
	}
	for _, key := range settings.BrokerNames() {
		if _, given := file[key]; given {
			if err := o.offer(key, file.take(key)); err != nil {
				return err
			}
		}
	}
	if len(file) > 0 {
		o.notef("ignoring %q", slices.Sorted(maps.Keys(file)))
	}
	return nil
}

func (o *options) notef(format string, values ...any) {
	o.notices = append(o.notices, fmt.Sprintf(format, values...))
}

func (o *options) takeDataDir(file kafkaFile) error {
	list := cmp.Or(file.take("log.dirs"), file.take("log.dir"))
	if list == "" {
		return nil
	}
	first, rest, several := strings.Cut(list, ",")
	if several {
		o.notef("pandad uses one data directory, so not %q", rest)
	}
	return o.offer("data-dir", first)
}

type listener struct{ name, host, port string }

func parseListeners(key, list string) (listeners []listener, err error) {
	for _, item := range items(list) {
		name, address, _ := strings.Cut(item, "://")
		host, port, err := net.SplitHostPort(address)
		if err != nil {
			return nil, fmt.Errorf("%s has %q; write NAME://HOST:PORT", key, item)
		}
		listeners = append(listeners, listener{strings.ToUpper(name), host, port})
	}
	return listeners, nil
}

func isLocal(host string) bool {
	ip, err := netip.ParseAddr(host)
	return strings.EqualFold(host, "localhost") || err == nil && ip.IsLoopback()
}

// clientListeners returns those that are not the controller's. All must be plain text.
func clientListeners(file kafkaFile) ([]listener, error) {
	protocols := map[string]string{}
	for _, item := range items(strings.ToUpper(file.take("listener.security.protocol.map"))) {
		name, protocol, _ := strings.Cut(item, ":")
		protocols[name] = protocol
	}
	controllers := items(strings.ToUpper(file.take("controller.listener.names")))
	listeners, err := parseListeners("listeners", cmp.Or(file.take("listeners"), "PLAINTEXT://:9092"))
	listeners = slices.DeleteFunc(listeners, func(l listener) bool { return slices.Contains(controllers, l.name) })
	for _, l := range listeners {
		if protocol := cmp.Or(protocols[l.name], l.name); protocol != "PLAINTEXT" {
			return nil, fmt.Errorf("listeners: %q uses %q, and pandad has no TLS or login; make it PLAINTEXT to serve without", l.name, protocol)
		}
	}
	if err == nil && len(listeners) == 0 {
		err = errors.New("listeners has none for clients; use a broker's file, not a controller's")
	}
	return listeners, err
}

// takeListener serves the first listener for clients: on loopback, unless --insecure allows more.
func (o *options) takeListener(file kafkaFile) error {
	listeners, err := clientListeners(file)
	advertised, advertisedErr := parseListeners("advertised.listeners", file.take("advertised.listeners"))
	if err := cmp.Or(err, advertisedErr); err != nil {
		return err
	}
	served := listeners[0]
	for _, l := range listeners[1:] {
		o.notef("pandad has one listener, so not %q", l.name)
	}
	if o.config.Insecure || isLocal(served.host) {
		err = o.offer("host", cmp.Or(served.host, "0.0.0.0"))
	} else {
		o.notef("serving on loopback only; --insecure serves %q, without authentication", served.host+":"+served.port)
	}
	if err := cmp.Or(err, o.offer("kafka-port", served.port)); err != nil {
		return err
	}
	// Clients that are sent to another port, or off loopback, would not find this broker.
	portKept := fmt.Sprint(o.config.KafkaPort) == served.port
	for _, l := range advertised {
		switch {
		case l.name != served.name || l.host == "":
		case portKept && (o.config.Insecure || isLocal(l.host)):
			return o.offer("advertised-address", net.JoinHostPort(l.host, l.port))
		default:
			o.notef("not advertising %q, where clients would not find this broker", l.host+":"+l.port)
		}
	}
	return nil
}
